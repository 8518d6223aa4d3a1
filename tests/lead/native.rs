//! Workers that the lead runs as its own subagents, whose results arrive as files.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::Lead;
use crate::support::{World, attempts_of, classes, finding, list, text};

const VERIFY: &str = "agent-prompt verify-completion --worker-id a";

fn analysis() -> String {
    json!({"findings": [finding("Written by a subagent, 한")]}).to_string()
}

/// The attempt of `a` is open, and its result goes to the path.
fn awaiting(workers: &str) -> (Lead, PathBuf) {
    let lead = Lead::of(World::with_three_workers(""), &format!("--quick --workers {workers}"));
    lead.okstra("agent-prompt jobs").ok();
    let opened = lead.twice("agent-prompt record-dispatch --worker-id a");
    assert_eq!(opened["runner"], "native-session");
    assert!(lead.read(text(&opened["promptPath"])).starts_with("# okstra initial"));
    assert!(PathBuf::from(text(&opened["worktree"])).join("shop/pay.py").exists());
    (lead, text(&opened["resultPath"]).into())
}

/// `team await` never looks at the file itself, so this shows that the daemon did.
#[track_caller]
fn assert_picked_up(lead: &Lead) {
    assert_eq!(attempts_of(&lead.json("team await"), "a"), ["initial ok"]);
    lead.okstra(VERIFY).ok();
    let report = lead.finish();
    assert_eq!(classes(&report), ["Written by a subagent, 한: unverified"]);
    assert_ne!(report["findings"][0]["evidence"][0]["status"], "broken");
    assert!(lead.launches().is_empty());
}

#[test]
fn a_result_written_slowly_in_place_is_picked_up_only_when_whole() {
    let markdown = "## Findings\n- F-001 — Written by a subagent, 한 (shop/pay.py:16)\n\n<!-- okstra:end -->";
    for reply in [analysis(), format!("```json\n{}\n```", analysis()), markdown.into()] {
        let (lead, path) = awaiting("a");
        let mut file = fs::File::create(lead.write(&path, "")).unwrap();
        let (most, last) = reply.as_bytes().split_at(reply.len() - 1);
        for piece in most.split_inclusive(|byte| b"}\n\xed".contains(byte)) {
            file.write_all(piece).unwrap();
            lead.unchanged_by(VERIFY).exits(1).says("No complete result");
        }
        file.write_all(last).unwrap();
        assert_picked_up(&lead);
    }
}

#[test]
fn a_result_renamed_into_place_is_picked_up() {
    let (lead, path) = awaiting("a");
    let draft = lead.write(path.with_extension("tmp"), analysis());
    lead.okstra(VERIFY).exits(1);
    fs::rename(draft, path).unwrap();
    assert_picked_up(&lead);
}

#[test]
fn a_result_in_a_folder_made_later_is_picked_up() {
    let (lead, path) = awaiting("a");
    lead.sh("rm -r .okstra");
    lead.okstra("team await --timeout 0.1").exits(5);
    lead.write(path, analysis());
    assert_picked_up(&lead);
}

#[test]
fn a_result_written_while_the_daemon_is_down_is_picked_up_and_half_of_one_is_not() {
    let (lead, path) = awaiting("a");
    lead.kill_daemon();
    lead.write(&path, &analysis()[..30]);
    lead.okstra(VERIFY).exits(1).says("No complete result");
    lead.kill_daemon();
    lead.write(&path, analysis());
    assert_picked_up(&lead);
}

#[test]
fn linking_says_that_a_file_is_whole_and_one_that_cannot_be_read_spends_nothing() {
    let (lead, _) = awaiting("a");
    let link = "agent-prompt link-result --worker-id a --result ../reply.md";
    for unusable in ["", "I had a look.", &analysis()[..30]] {
        lead.write("../reply.md", unusable);
        lead.refuses(link, "cannot be used");
    }
    lead.write("../reply.md", format!("Here it is:\n```json\n{}\n```", analysis()));
    lead.twice(link);
    lead.write("../reply.md", r#"{"findings": []}"#);
    lead.refuses(link, "already has another accepted result");
    lead.refuses("agent-prompt abandon --worker-id a --reason 'I dislike it'", "never dropped");
    assert_picked_up(&lead);
}

#[test]
fn an_unreadable_result_is_set_aside_and_the_one_retry_says_what_was_wrong() {
    let (lead, path) = awaiting("a,b");
    lead.write(&path, r#"{"findings": "none"}"#);
    lead.okstra("team await").ok();
    assert!(!path.exists() && path.with_extension("attempt-1.md").exists());
    let retry = lead.twice("agent-prompt record-dispatch --worker-id a");
    assert!(lead.read(text(&retry["promptPath"])).contains("`findings` is not a list"));
    lead.write(&path, "{}");
    assert_eq!(attempts_of(&lead.json("team await"), "a"), ["initial error", "initial error"]);
    lead.okstra(VERIFY).exits(1);
    assert_eq!(classes(&lead.finish()), ["found by b-b: unverified"]);
}

#[test]
fn an_abandoned_worker_is_reported_and_its_late_result_is_not_taken() {
    let (lead, path) = awaiting("a,b,c");
    lead.twice("agent-prompt abandon --worker-id a --reason 'the subagent hung'");
    lead.write(path, analysis());
    lead.okstra(VERIFY).exits(1);
    lead.refuses("agent-prompt link-result --worker-id a", "no attempt of a subagent is open");
    let report = lead.finish();
    assert_eq!(classes(&report), ["found by b-b: full-consensus", "found by c-c: full-consensus"]);
    assert!(report["verdict"]["caveats"].to_string().contains("the subagent hung"));
}

#[test]
fn a_subagent_votes_beside_processes_and_its_analysis_is_no_ballot() {
    let (lead, path) = awaiting("a,b");
    lead.write(&path, analysis());
    lead.advance_to("convergence plan-round");
    let plan = lead.json("convergence plan-round");
    let collect = |path: &str| format!("convergence collect-results --result a={path}");
    let vote = |id: &Value| format!("{}: SURVIVES-WITH-CAVEAT\n", text(id));
    lead.write("../votes.md", list(&plan["assignments"][0]["findings"]).iter().map(vote).collect::<String>());
    lead.refuses(&collect("../votes.md"), "is not the reply");

    lead.okstra("agent-prompt record-dispatch --worker-id a").ok();
    lead.refuses(&collect(path.to_str().unwrap()), "belongs to the initial invocation");
    lead.okstra("team dispatch").ok();
    lead.okstra("agent-prompt link-result --worker-id a --result ../votes.md").ok();
    lead.okstra("team await").ok();
    lead.twice(&collect("../votes.md"));
    assert_eq!(
        classes(&lead.finish()),
        ["Written by a subagent, 한: full-consensus", "found by b-b: partial-consensus"]
    );
    assert_eq!(lead.launches(), ["b initial", "b reverify-r1"]);
}

#[test]
fn a_run_handed_to_the_daemon_still_waits_for_the_subagent_and_cancel_ends_the_wait() {
    let (lead, _) = awaiting("a,b");
    lead.okstra("resume --detach").ok();
    lead.okstra("wait --timeout 0.2").exits(5);
    assert_eq!(attempts_of(&lead.json("cancel"), "a"), ["initial cancelled"]);
    lead.assert_tidy();
}

//! What a run does when a worker fails, and when a budget is spent.

use serde_json::json;

use super::{assert_holds, column};
use crate::support::{RECORD, World, agreeable, attempts_of, classes, finding, list, text};

const ONLY_C: &str = r#"[ "$OKSTRA_WORKER" = c ]"#;

#[test]
fn a_crash_an_empty_and_an_unreadable_result_are_each_retried_and_nobody_else_is() {
    let world = World::with_three_workers(&format!(
        r#"{RECORD}first_try initial && case $OKSTRA_WORKER in
            a) echo "out of memory" >&2; exit 9 ;;
            b) exit 0 ;;
            c) echo '{{"findings": [{{"detail": "no summary"}}]}}'; exit 0 ;;
        esac"#
    ));
    let status = world.json("run --quick why");
    for worker in ["a", "b", "c"] {
        assert_eq!(attempts_of(&status, worker), ["initial error", "initial ok", "reverify-r1 ok"]);
    }
    assert!(classes(&world.report()).iter().all(|class| class.ends_with("full-consensus")));
    let mut errors = world.error_log(&status);
    errors.sort();
    assert_eq!(errors.len(), 3, "{errors:?}");
    assert_holds(&errors[0], "out of memory");
    assert_holds(&errors[1], "the reply was empty");
    assert_holds(&errors[2], "finding 1 has no `summary`");

    let retry = |worker| world.seen_at(worker, "initial", 2).prompt;
    let first = world.seen("a", "initial").prompt;
    assert_eq!(retry("a"), first);
    assert_holds(retry("c").strip_prefix(&first).unwrap(), "finding 1 has no `summary`");
    let results = world.run_file(&status, "worker-results", "c-worker");
    assert_holds(world.read(results.with_extension("attempt-1.md")), "no summary");
}

#[test]
fn there_is_one_retry_in_all_and_then_the_run_goes_on_without_the_worker() {
    let world = World::with_three_workers(&format!("{ONLY_C} && {{ first_try initial && exit 1; exit 0; }}"));
    let status = world.okstra("run why --json").ok().says("c: initial error").json();
    assert_eq!(attempts_of(&status, "c"), ["initial error", "initial error"]);
    assert_eq!(world.launches().iter().filter(|launch| launch.ends_with("initial")).count(), 4);
    let report = world.report();
    assert_eq!(classes(&report), ["found by a-a: full-consensus", "found by b-b: full-consensus"]);
    assert_eq!(column(&report["workers"], "status"), ["ok", "ok", "failed"]);
    assert_holds(&report["verdict"]["caveats"], "The run went on without c");
    world.assert_tidy();
}

#[test]
fn a_worker_that_never_ends_times_out_twice_and_the_run_fails() {
    let world = super::with_one_worker("while :; do echo working >&2; sleep 0.1; done");
    world.configure("[limits]\nattempt_timeout = \"300ms\"");
    let status = world.okstra("run --workers a why --json").exits(1).json();
    assert_eq!(attempts_of(&status, "a"), ["initial timeout", "initial timeout"]);
    assert_holds(&status["message"], "limits.attempt_timeout");
    world.assert_tidy();
}

#[test]
fn a_voter_that_is_lost_is_not_replaced_and_lowers_the_class() {
    let world = World::with_three_workers(&format!("{ONLY_C} && ! during initial && exit 1"));
    world.okstra("run --quick why").ok().says("Votes of c are missing from round 1");
    let report = world.report();
    assert_eq!(
        classes(&report),
        [
            "found by a-a: partial-consensus",
            "found by b-b: partial-consensus",
            "found by c-c: full-consensus"
        ]
    );
    assert!(list(&report["findings"]).iter().all(|each| !column(&each["votes"], "worker").contains(&"c")));
}

#[test]
fn no_login_an_unknown_model_and_a_missing_program_are_not_retried_and_name_the_fix() {
    let world = World::new();
    let replay = |program: &str, stream: &str, then: &str| {
        let stream = format!("{}/../tests/fixtures/streams/{stream}.jsonl", env!("CARGO_MANIFEST_DIR"));
        world.program(program, &format!("cat '{stream}'; {then}"));
    };
    // This one would go on with retries of its own for as long as it is allowed to.
    replay("claude", "claude-401", "exec sleep 1000");
    replay("codex", "codex-unknown-model", "exit 1");
    world.configure("[providers.own]\ncommand = [\"/nowhere/agent\"]");
    let status = world.okstra("run --workers claude,codex:gpt-0,gemini,own why --json").exits(1).json();
    assert_eq!(column(&status["attempts"], "state"), ["error"; 4]);
    for (error, fix) in column(&status["attempts"], "error").into_iter().zip([
        "claude auth login",
        "okstra models",
        "npm install -g @google/gemini-cli",
        "[providers.own]",
    ]) {
        assert_holds(error, fix);
        assert_holds(text(&status["message"]), fix);
    }
    assert_eq!(world.error_log(&status).len(), 4);
    world.assert_tidy();
}

#[test]
fn one_usable_analysis_gives_a_reduced_report_with_nothing_verified() {
    let world = World::with_three_workers(r#"[ "$OKSTRA_WORKER" = b ] || exit 1"#);
    let status = world.json("run why");
    assert_eq!(attempts_of(&status, "b"), ["initial ok", "report ok"]);
    let report = world.report();
    assert_eq!(classes(&report), ["found by b-b: unverified"]);
    assert_eq!(report["header"]["confidence"], "reduced");
}

#[test]
fn with_no_analysis_the_run_fails_and_resume_asks_again_about_the_same_snapshot() {
    let world = World::with_three_workers(r#"[ -e "$WORLD/mended" ] || { echo "no network" >&2; exit 1; }"#);
    let failed = world.okstra("run --quick why --json").exits(1).json();
    assert_eq!((&failed["state"], &failed["report"]), (&json!("failed"), &json!(null)));
    assert_holds(&failed["message"], "no network");
    assert_eq!(world.json(&format!("status {}", text(&failed["run"])))["state"], "failed");
    world.okstra("wait").exits(1).says("okstra resume");
    world.okstra("report").exits(1).says("has no report");
    world.assert_tidy();

    world.write("../mended", "");
    world.write("shop/pay.py", "rewritten since\n");
    let resumed = world.json("resume");
    assert_eq!(resumed["run"], failed["run"]);
    assert_eq!(
        attempts_of(&resumed, "a"),
        ["initial error", "initial error", "initial ok", "reverify-r1 ok"]
    );
    assert_eq!(world.report()["findings"][0]["evidence"][0]["status"], "verified");
    let launches = world.launches();
    assert_eq!(world.json("resume")["state"], "done");
    assert_eq!(world.launches(), launches);
}

#[test]
fn a_spent_call_budget_waits_until_resume_raises_it() {
    let world = World::with_three_workers("");
    let waiting = world.okstra("run --quick --max-calls 2 why --json").exits(3).json();
    assert_eq!((&waiting["state"], &waiting["waitingFor"]), (&json!("waiting"), &json!("budget")));
    assert_eq!(world.launches().len(), 2);
    world.okstra("resume").exits(3).says("--max-calls");
    world.okstra("wait").exits(3);
    assert_eq!(world.launches().len(), 2);
    world.okstra("resume --max-calls 4").exits(3);
    assert_eq!(world.launches().len(), 4);
    // A budget that is exactly enough is enough.
    world.okstra("resume --max-calls 6").ok();
    assert_eq!(
        world.launches(),
        ["a initial", "a reverify-r1", "b initial", "b reverify-r1", "c initial", "c reverify-r1"]
    );
}

#[test]
fn a_spent_token_budget_waits_until_resume_raises_it() {
    let world = World::new();
    let reply =
        json!({"type": "item.completed", "item": {"type": "agent_message", "text": r#"{"findings": []}"#}});
    let usage = json!({"type": "turn.completed", "usage": {"input_tokens": 900, "output_tokens": 100}});
    world.program("codex", &format!("cat >/dev/null; cat <<'EOF'\n{reply}\n{usage}\nEOF"));
    world.worker("a", "", &agreeable(&[]));
    world.okstra("run --workers a,codex --max-tokens 1000 why").exits(3).says("budget of 1000 tokens");
    assert_eq!(world.launches(), ["a initial", "codex initial"]);
    let done = world.json("resume --max-tokens 5000");
    assert_eq!(done["tokenUsage"]["totalTokens"], 2000);
}

#[test]
fn errors_that_a_worker_reports_are_logged() {
    let world = World::new();
    let result = json!({"findings": [finding("Real")], "errors": ["grep was refused"]});
    world.worker("a", "", &json!({"replies": {"initial": result}}));
    let status = world.json("run --quick --workers a why");
    assert_eq!(world.error_log(&status), ["a worker-reported: grep was refused"]);
}

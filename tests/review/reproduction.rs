//! A finding's own test.

use serde_json::json;

use super::*;
use crate::support::{classes, finding_about, list, text};

const BUGGY: &str = "refund() { echo $(($1 + 30)); }\nfee() { echo 30; }\n";

fn tested(summary: &str, line: u32, test: &str) -> Value {
    let mut finding = finding_at(summary, "refund.sh", line, if line == 1 { "refund()" } else { "fee()" });
    let file = json!({"path": "tests/new/repro.sh", "content": format!(". ./refund.sh\n{test}\n")});
    finding["repro"] =
        json!({"files": [file], "command": "sh tests/new/repro.sh", "expectOutput": "wrong sum"});
    finding["edits"] = json!([{"path": "refund.sh", "old": " + 30", "new": ""}]);
    finding
}

fn real() -> Value {
    tested(
        "A refund pays the fee back too",
        1,
        r#"[ "$(refund 1000)" = 1000 ] || { echo wrong sum; exit 1; }"#,
    )
}

fn imagined() -> Value {
    tested("Fees come out negative", 2, r#"[ "$(fee 1000)" = 30 ] || { echo wrong sum; exit 1; }"#)
}

fn with_a_bug(world: World) -> World {
    world.write("refund.sh", BUGGY);
    world
}

fn status_of(world: &World, summary: &str) -> String {
    let report = world.report();
    let reproduction = &finding_about(&report, summary)["reproduction"];
    format!("{}: {}", text(&reproduction["status"]), text(&reproduction["detail"]))
}

#[test]
fn a_real_bug_is_reproduced_an_imagined_one_is_kept_from_full_consensus_and_a_fix_is_seen() {
    let raised_by_all = World::new();
    ["a", "b", "c"]
        .iter()
        .for_each(|name| raised_by_all.worker(name, RECORD, &agreeable(&[real(), imagined()])));
    for world in [raised_by_all, reviewers(&[real(), imagined()])].map(with_a_bug) {
        world.okstra("review --quick --reproduce").ok().says("okstra review");
        let report = world.report();
        assert_eq!(
            classes(&report),
            ["A refund pays the fee back too: full-consensus", "Fees come out negative: partial-consensus"]
        );
        assert!(
            status_of(&world, "refund pays").starts_with("reproduced")
                && status_of(&world, "negative").starts_with("not-reproduced")
        );
        assert!(world.seen("a", "initial").prompt.contains("expectOutput"));

        let (run, launches) = (text(&report["header"]["run"]), world.launches());
        world.okstra(&format!("recheck {run}")).exits(4).says("Fixed: 0 of 1");
        world.write("refund.sh", "syntax error (");
        world.okstra("recheck").exits(4).says("inconclusive");
        world.write("refund.sh", BUGGY.replace(" + 30", ""));
        world.okstra("recheck").ok().says("Fixed: 1 of 1");
        assert_eq!(list(&world.report()["rechecks"])[0]["status"], "fixed");
        assert_eq!((world.launches(), world.sh("git status --porcelain")), (launches, "?? refund.sh".into()));
        world.assert_tidy();
    }
}

#[test]
fn voters_see_the_test_and_its_log_and_cannot_refute_a_reproduced_finding_away() {
    let world = with_a_bug(World::new());
    world.worker("a", "", &agreeable(&[real()]));
    let against = json!({"verdict": "REFUTED", "reason": "It is meant to.", "evidence": [{"path": "refund.sh", "line": 1}]});
    world.worker("b", RECORD, &json!({"votes": [against]}));
    world.okstra("review --reproduce").ok();
    assert_eq!(classes(&world.report()), ["A refund pays the fee back too: contested"]);
    let shown = &world.seen("b", "reverify-r1").input["findings"][0]["reproduction"];
    assert_eq!((&shown["log"], &shown["files"]), (&json!("wrong sum"), &real()["repro"]["files"]));
}

#[test]
fn without_the_flag_no_such_code_runs() {
    let world = with_a_bug(World::new());
    let marking = tested("It runs", 1, "echo ran >$WORLD/shared/ran");
    world.write(".okstra/project.json", json!({"sandbox": world.shared_with_sandbox()}).to_string());
    world.worker("a", RECORD, &agreeable(&[marking]));
    world.okstra("review").ok();
    assert!(
        !world.dir.join("shared/ran").exists() && !world.seen("a", "initial").prompt.contains("expectOutput")
    );
    world.okstra("recheck").exits(1).says("reproduced no finding");
    world.okstra("run --type error-analysis --reproduce --approve-setup why").ok();
    assert!(world.dir.join("shared/ran").exists());
}

#[test]
fn a_tests_file_is_never_written_outside_its_worktree_or_over_the_code() {
    let world = with_a_bug(World::new());
    world.write("../outside/kept", "kept");
    world.sh("ln -s \"$WORLD/outside\" folder-link; ln -s \"$WORLD/outside/kept\" file-link; ln -s \"$WORLD/outside/new\" dangling");
    let absolute = format!("{}/outside/new", world.dir.display());
    let paths = [
        &absolute,
        "../../../outside/new",
        "folder-link/new",
        "folder-link/deep/new",
        "file-link",
        "dangling",
        ".git",
        "refund.sh",
        "shop",
    ];
    let findings = paths.map(|path| {
        let mut finding = real();
        (finding["summary"], finding["repro"]["files"][0]["path"]) = (json!(path), json!(path));
        finding
    });
    world.worker("a", "", &agreeable(&findings));
    world.okstra("review --quick --reproduce").ok();
    let report = world.report();
    assert_eq!(list(&report["findings"]).len(), paths.len());
    for reproduction in list(&report["findings"]).iter().map(|finding| &finding["reproduction"]) {
        assert_eq!(
            (&reproduction["status"], &reproduction["runs"]),
            (&json!("inconclusive"), &json!(0)),
            "{reproduction:#}"
        );
    }
    assert_eq!(world.sh("cd ../outside; echo *; cat kept"), "kept\nkept");
}

#[test]
fn a_test_gets_no_credentials_and_a_deadline() {
    let prying = tested(
        "It pries",
        1,
        r#"env | grep -e sk-ant -e ANTHROPIC; cat "$HOME/.gitconfig" .env 2>/dev/null; echo wrong sum; exit 1"#,
    );
    let mut world = with_a_bug(reviewers(&[prying, tested("It hangs", 2, "sleep 1000")]));
    world.env.insert("ANTHROPIC_API_KEY".into(), "sk-ant-0123456789".into());
    world.configure("[limits]\nattempt_timeout = \"8s\"");
    world.sh("echo .env >.gitignore; echo TOKEN=private >.env");
    world.write(".okstra/project.json", json!({"worktree": {"sync": [".env"]}}).to_string());
    world.okstra("review --quick --reproduce --repeat 3").ok();
    assert_eq!(finding_about(&world.report(), "pries")["reproduction"]["log"], "wrong sum");
    assert_eq!(status_of(&world, "hangs"), "inconclusive: the test timed out or was killed");
    world.assert_tidy();
}

#[test]
fn one_matching_failure_in_the_repeats_is_enough_and_the_set_up_needs_approval() {
    let flaky = tested(
        "It fails at times",
        1,
        r#"echo x >>built; [ "$(wc -l <built)" -lt 4 -o "$(refund 1)" = 1 ] || { echo wrong sum; exit 1; }"#,
    );
    let world = with_a_bug(reviewers(&[flaky]));
    world.write(".okstra/project.json", json!({"worktree": {"setup": ["echo set-up >built"]}}).to_string());
    world.okstra("review --quick --reproduce --repeat 2").exits(3).says("echo set-up");
    assert_eq!(world.launches(), [] as [&str; 0]);
    world.okstra("resume --approve-setup").ok();
    assert!(status_of(&world, "at times").starts_with("not-reproduced"));
    world.okstra("review --quick --reproduce --repeat 9 --approve-setup").ok();
    assert_eq!(finding_about(&world.report(), "at times")["reproduction"]["runs"], 3);
    world.okstra("recheck").exits(4).says("Fixed: 0 of 1");
}

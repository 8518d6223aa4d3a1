//! The write audit after each batch of a stage.

use super::*;
use crate::support::attempts_of;

#[track_caller]
fn assert_blamed(misdeed: &str, worker: &str, named: &[&str]) {
    let site = Site::approved(&format!("{IMPLEMENT}\n{misdeed}"), &[stage(1, &[])]);
    let status = site.okstra(&format!("{IMPLEMENTATION} --json")).exits(4).json();
    assert_eq!(attempts_of(&status, worker), ["initial error"]);
    let report = site.report();
    let why = text(&report["stages"][0]["note"]);
    assert!(named.iter().all(|name| why.contains(name)), "{why}");
    assert_eq!(site.statuses(), ["failed"]);
    site.assert_tidy();
}

#[test]
fn a_verifier_that_edits_a_file_and_detaches_head_closes_its_batch() {
    assert_blamed(
        "verifying && echo x >>part1.txt && git checkout -q --detach",
        "b",
        &["a verifier", "part1.txt", "HEAD"],
    );
}

#[test]
fn a_verifier_that_commits_closes_its_batch() {
    assert_blamed("verifying && git commit -q --allow-empty -m mine", "b", &["the branch"]);
}

#[test]
fn an_executor_that_leaves_its_branch_closes_its_batch() {
    assert_blamed("executing && git checkout -qb elsewhere", "a", &["the executor", "HEAD"]);
}

#[test]
fn an_executor_that_writes_a_gates_result_closes_its_batch() {
    let forge = r#"executing && echo '[]' >"$WORLD/shop/.okstra/tasks/general/parts/qa/result-stage-1.json""#;
    assert_blamed(forge, "a", &["the executor", "qa/result-stage-1.json"]);
}

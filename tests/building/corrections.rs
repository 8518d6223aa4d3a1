//! Verifiers' blockers, the two correction rounds, and fix runs.

use serde_json::json;

use super::*;
use crate::support::{RECORD, finding_about};

fn verifier(kind: Option<&str>, reply: &Value) -> Value {
    json!({"turns": [{"audience": "implementation-verifier", "kind": kind, "reply": reply}]})
}

fn voting(verdict: &str) -> Value {
    json!({"votes": [{"verdict": verdict, "reason": "See the line.", "evidence": [{"path": "part1.txt", "line": 1, "quote": "right"}]}]})
}

fn site(scripts: &[Value]) -> Site {
    let quirk = format!("{RECORD}executing && implement && echo $OKSTRA_DISPATCH_KIND >>part1.txt");
    Site::staffed(&quirk, scripts).approving(&[stage(1, &[])])
}

#[test]
fn an_upheld_blocker_is_corrected_and_checked_again() {
    let blocker = blocked_by("The part lacks a second line", "part1.txt");
    let site = site(&[json!({}), verifier(Some("initial"), &blocker), voting("SURVIVES")]);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.seen("a", "correction-r1").input["toFix"][0]["places"], json!(["part1.txt:1"]));
    assert!(site.seen("c", "correction-r1").prompt.contains("The part lacks a second line"));
    let report = site.report();
    assert_eq!(finding_about(&report, "second line")["corrected"], true);
    assert_eq!(list(&report["crossVerification"]["correctionRounds"]).len(), 1);
    assert_eq!(site.count("a reverify-r1"), 0);
}

#[test]
fn a_lone_verifiers_blocker_goes_to_a_fresh_call_of_the_executors_provider() {
    let site = site(&[voting("REFUTED"), verifier(None, &blocked_by("The part is wrong", "part1.txt"))]);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.launches(), ["a initial", "a reverify-r1", "b initial"]);
}

#[test]
fn a_single_worker_is_verified_by_a_fresh_call_of_itself() {
    let site = site(&[json!({})]);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.launches(), ["a initial", "a-2 initial"]);
}

#[test]
fn after_two_rounds_the_stage_fails_with_its_work_kept_and_a_fix_run_carries_its_blockers() {
    let quirk = format!(
        "{RECORD}executing && implement && [ ! -f \"$WORLD/mended\" ] && echo \"wrong $OKSTRA_DISPATCH_KIND\" >part1.txt"
    );
    let site = Site::approved(&quirk, &[stage(1, &[]), stage(2, &[1])]);
    site.okstra(IMPLEMENTATION).exits(4).says("STEP:2");
    assert_eq!(
        ["initial", "correction-r1", "correction-r2", "correction-r3"]
            .map(|kind| site.count(&format!("a {kind}"))),
        [1, 1, 1, 0]
    );
    assert_eq!(site.statuses(), ["failed", "pending"]);
    assert_eq!(site.sh("git show okstra/general/parts/stage-1:part1.txt"), "wrong correction-r2");
    site.okstra("correction prompt --round 3 --role executor").exits(1).says("at most 2");
    site.okstra("stage-done parts --stage 1").exits(1).says("STEP:2");
    site.okstra(VERIFICATION).exits(1).says("not done");
    site.assert_tidy();

    site.write("../mended", "");
    site.okstra("run --task-key parts").ok();
    assert_eq!(site.seen_at("a", "initial", 2).input["toFix"][0]["id"], "STEP:2");
    assert_eq!(site.statuses(), ["done", "done"]);
}

#[test]
fn a_blocker_out_of_reach_fails_the_stage_without_a_round() {
    let mut needs_a_plan = blocked_by("It needs another design", "part1.txt");
    needs_a_plan["findings"][0]["planChange"] = json!(true);
    for (blocker, why) in [
        (needs_a_plan, "change of plan"),
        (blocked_by("The fee is wrong", "shop/pay.py"), "outside the planned"),
    ] {
        let site = site(&[json!({}), verifier(None, &blocker), voting("SURVIVES")]);
        site.okstra(IMPLEMENTATION).exits(4).says(why);
        assert_eq!(site.count("a correction-r1"), 0);
    }
}

#[test]
fn a_point_outside_the_criteria_starts_no_round() {
    let mut advice = blocked_by("The gateway could be faster", "shop/gateway.py");
    (advice["verdict"], advice["findings"][0]["blocking"]) = (json!("PASS"), json!(false));
    let site = site(&[json!({}), verifier(None, &advice), voting("SURVIVES")]);
    site.okstra(IMPLEMENTATION).ok().says("The gateway could be faster");
    assert_eq!(site.count("a correction-r1"), 0);
}

#[test]
fn a_fail_without_a_blocker_is_unreadable_and_no_accepted_verifier_is_no_pass() {
    let site = site(&[json!({}), verifier(None, &json!({"verdict": "FAIL", "findings": []}))]);
    site.okstra(IMPLEMENTATION).exits(4).says("no verifier's result was accepted");
    assert_eq!(site.count("b initial"), 2);
}

#[test]
fn a_failed_executors_edits_are_saved_and_its_retry_starts_clean() {
    let site = Site::approved(
        "executing && first_try initial && { echo half >half.txt; echo more >>README.md; exit 1; }\nexecuting && implement",
        &[stage(1, &[])],
    );
    let status = site.json(IMPLEMENTATION);
    assert!(!site.users_objects_hold("^half$"));
    assert_eq!(site.restore_rescued(&site.error_log(&status).concat(), "."), "README.md\nhalf.txt");
    assert_eq!(site.gates_not_passed(), [[] as [&str; 0]]);
}

#[test]
fn cancelling_keeps_the_executors_uncommitted_work() {
    let site = Site::approved("executing && implement && gate held", &[stage(1, &[])]);
    let held = site.gate("held");
    site.detach("--type implementation --task-key parts");
    held.reached_by(1);
    site.okstra("cancel").ok();
    site.assert_tidy();
    assert_eq!(
        site.in_okstras_repository(
            "git show $(git for-each-ref --format='%(refname)' refs/okstra/rescued):part1.txt"
        ),
        "right"
    );
    held.open();
    site.okstra(IMPLEMENTATION).ok();
}

#[test]
fn resuming_from_an_old_backup_keeps_the_commits_that_the_branch_loses() {
    let site = Site::approved("executing && implement && first_try initial && gate held", &[stage(1, &[])]);
    let held = site.gate("held");
    let run = site.detach("--type implementation --task-key parts");
    held.reached_by(1);
    site.json("backup ../saved.db");
    held.open();
    site.json(&format!("wait {run}"));
    let branch = site.sh("git for-each-ref --format='%(refname)' refs/heads | grep -v /main$");
    let mine = site.sh(&format!("git commit-tree -m mine -p {branch} {branch}^{{tree}}"));
    site.sh(&format!("git update-ref {branch} {mine}"));

    site.json("restore ../saved.db");
    site.okstra(&format!("wait {run}")).exits(1);
    site.okstra(&format!("resume {run}"));
    assert_eq!(site.sh(&format!("git rev-parse refs/okstra/replaced/{mine}")), mine);
}

#[test]
fn a_stage_that_lacked_only_a_verifier_is_not_executed_again() {
    let site =
        Site::approved(&format!("{IMPLEMENT}\nverifying && [ $try -le 2 ] && exit 1"), &[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).exits(4);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!((site.count("a initial"), site.count("b initial")), (1, 3));
}

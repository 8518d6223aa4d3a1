//! The ledger of stages, written by hand, and the rebases and merges that follow from it.

use serde_json::json;

use super::*;
use crate::support::RECORD;

#[test]
fn one_stage_is_run_alone_and_an_open_preparation_blocks_another() {
    let mut prepared = stage(2, &[]);
    prepared["preparations"] = json!(["Get a sandbox key"]);
    let site = Site::approved(IMPLEMENT, &[stage(1, &[]), prepared, stage(3, &[1])]);
    site.okstra(&format!("{IMPLEMENTATION} --stage 3")).exits(1).says("no stage is ready");
    site.okstra(&format!("{IMPLEMENTATION} --stage 1 --executor b")).ok();
    assert_eq!(site.statuses(), ["done", "pending", "pending"]);
    assert_eq!(site.json("status parts")["attempts"][0]["worker"], "b");
    let carry: Value =
        serde_json::from_str(&site.read(".okstra/tasks/general/parts/carry/stage-1.json")).unwrap();
    assert_eq!(carry["headCommit"], site.head(1));

    site.okstra("build --task-key parts").exits(3).says("Get a sandbox key").says("okstra stage-ready");
    assert_eq!(site.statuses(), ["done", "pending", "done"]);
    site.okstra("stage-ready parts --stage 2").ok();
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.statuses(), ["done"; 3]);
}

#[test]
fn a_stage_is_closed_at_the_users_commit_and_a_failed_one_needs_the_reason() {
    let site = Site::approved("executing && [ $n = 2 ] && implement", &[stage(1, &[]), stage(2, &[1])]);
    site.okstra(IMPLEMENTATION).exits(4).says("NO-CHANGE");
    site.sh("git checkout -qb mine; echo right >part1.txt; git add part1.txt; git commit -qm 'By hand'");
    site.okstra("stage-close parts --stage 2 --from-commit mine").exits(1).says("not done");
    site.okstra("stage-close parts --stage 1 --from-commit mine").exits(1).says("--supersede-failed");
    for _ in 0..2 {
        site.okstra("stage-close parts --stage 1 --from-commit mine --supersede-failed 'I wrote it.'").ok();
    }
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.stages()[1]["baseCommit"], site.sh("git rev-parse mine"));
}

/// Stage 2 adds a line to the file of stage 1, which is then reopened and does `fix`.
fn reopened(fix: &str) -> Site {
    let mut second = stage(2, &[1]);
    second["steps"][1]["plannedPaths"] = json!(["part2.txt", "part1.txt"]);
    let quirk = format!(
        "{RECORD}executing && if [ $try -gt 2 ]; then {fix}; else implement; [ $n = 2 ] && echo second >>part1.txt; fi"
    );
    let site = Site::approved(&quirk, &[stage(1, &[]), second]);
    site.okstra(IMPLEMENTATION).ok();
    site.okstra(VERIFICATION).ok();
    site.okstra("stage-reopen parts --stage 1 --reason 'It lacks a note.'").ok();
    site
}

#[test]
fn a_reopened_stage_that_is_done_again_has_its_dependents_rebased() {
    let site = reopened("echo '# a note' >>tests/part1.sh");
    site.okstra("handoff release parts --action push").exits(1);
    site.okstra(IMPLEMENTATION).ok();
    assert!(site.seen_at("a", "initial", 4).prompt.contains("It lacks a note."));
    assert_eq!(site.sh(&format!("git rev-parse {}^", site.head(2))), site.head(1));
    assert_eq!(site.count("a initial"), 4, "two stages, one verification and one fix");
}

#[test]
fn a_conflict_in_a_rebase_waits_for_the_user_and_loses_nothing() {
    let site = reopened("echo fixed >>part1.txt");
    let before = site.head(2);
    let held = site.okstra(&format!("{IMPLEMENTATION} --json")).exits(3).json();
    assert_eq!((text(&held["waitingFor"]), site.head(2)), ("conflict", before.clone()));
    assert_eq!(site.sh("git rev-parse okstra/general/parts/stage-2"), before);

    resolve(&site, &held, "printf 'right\\nfixed\\nsecond\\n' >part1.txt");
    assert_eq!(site.sh(&format!("git show {}:part1.txt", site.head(2))), "right\nfixed\nsecond");
    assert_ne!(site.sh(&format!("git for-each-ref --contains {before}")), "");
    site.assert_tidy();
}

#[test]
fn a_conflict_between_stages_names_the_worktree_in_which_to_resolve_it() {
    let stages = [1, 2].map(|number| {
        let mut stage = stage(number, &[]);
        stage["steps"][1]["plannedPaths"] = json!([format!("part{number}.txt"), "README.md"]);
        stage
    });
    let site = Site::approved("executing && implement && echo \"part $n\" >README.md", &stages);
    let held = site.okstra("build --task-key parts --json").exits(3).json();
    assert_eq!(held["waitingFor"], "conflict");
    site.kill_daemon();
    resolve(&site, &held, "echo both >README.md");
    assert_eq!(site.sh(&format!("git show {TASK_BRANCH}:README.md")), "both");
    assert_eq!(site.json("status parts")["verdict"], "accepted");
}

#[track_caller]
fn resolve(site: &Site, held: &Value, edit: &str) {
    site.okstra("resume").exits(3);
    let worktree =
        text(&held["message"]).split([' ', ',']).find(|word| word.contains("/worktrees/")).unwrap();
    site.sh(&format!("cd {worktree}; {edit}; git add -A"));
    site.okstra("resume").ok();
}

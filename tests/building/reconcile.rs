//! History that was rewritten outside okstra.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use super::*;

const BRANCH: &str = "okstra/general/parts/stage-1";

/// Stage 1 is done in two commits and stage 2 is not begun. Then the user does `rewrite` on the branch of stage 1.
fn rewritten(rewrite: &str) -> Site {
    let quirk = "executing && implement && git add tests && git commit -qm 'Test first'";
    let site = Site::approved(quirk, &[stage(1, &[]), stage(2, &[1])]);
    site.okstra(&format!("{IMPLEMENTATION} --stage 1")).ok();
    site.okstra("git-reconcile parts --check --text").ok().says("stage 1: current");
    site.sh(&format!("git checkout -q {BRANCH}; {rewrite}; git checkout -q main"));

    let before = (site.refs(), site.sh("git worktree list"), site.launches());
    site.okstra(IMPLEMENTATION).exits(1).says("stale").says("git-reconcile");
    assert_eq!((site.refs(), site.sh("git worktree list"), site.launches()), before);
    site
}

fn checked(site: &Site) -> Value {
    site.okstra("git-reconcile parts --check --json").exits(1).json()["stages"][0].take()
}

#[track_caller]
fn assert_goes_on_from(site: &Site, successor: &str) {
    site.okstra("git-reconcile parts --check").ok();
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!((site.head(1), &site.stages()[1]["baseCommit"]), (successor.into(), &json!(successor)));
}

#[test]
fn an_identical_patch_is_matched_after_an_amend_a_rebase_and_a_squash() {
    for rewrite in [
        "git commit -q --amend -m Reworded",
        "git checkout -q main; echo news >>README.md; git commit -qam News; git checkout -q -; git rebase -q main",
        "git reset -q --soft main; git commit -qm Squashed",
    ] {
        let site = rewritten(rewrite);
        let (row, tip) = (checked(&site), site.sh(&format!("git rev-parse {BRANCH}")));
        assert_eq!((&row["status"], &row["matched"]), (&json!("matched"), &json!(tip)), "{rewrite}");
        site.okstra("git-reconcile --task-group general --task-id parts --apply").ok();
        assert_goes_on_from(&site, &tip);
    }
}

#[test]
fn a_squash_into_main_is_found_after_the_branch_is_deleted() {
    let site = rewritten(&format!(
        "git checkout -q main; git merge -q --squash {BRANCH}; git commit -qm Merged; git branch -qD {BRANCH}"
    ));
    let main = site.sh("git rev-parse main");
    assert_eq!(checked(&site)["matched"], main);
    site.okstra("git-reconcile parts --apply").ok();
    assert_goes_on_from(&site, &main);
}

#[test]
fn a_changed_patch_needs_the_users_ref() {
    let site = rewritten("echo more >>part1.txt; git commit -qa --amend --no-edit");
    assert_eq!(checked(&site)["status"], "needs-ref");
    site.okstra("git-reconcile parts --apply").exits(1).says("--use-ref");
    site.okstra(&format!("git-reconcile parts --apply --stage 1 --use-ref {BRANCH}")).ok();
    assert_goes_on_from(&site, &site.sh(&format!("git rev-parse {BRANCH}")));
}

#[test]
fn a_successor_that_lacks_the_anchor_gets_a_warning() {
    let site = rewritten("git commit -q --amend -m Reworded");
    site.sh(&format!("git branch unrelated $(git commit-tree -m Two -p $(git commit-tree -m One main^{{tree}}) {BRANCH}^{{tree}})"));
    site.okstra("git-reconcile parts --apply --stage 1 --use-ref unrelated")
        .ok()
        .says("does not contain the task's anchor");
}

#[test]
fn a_rewritten_anchor_is_reset_and_the_stages_follow_it() {
    let site = rewritten("git checkout -q main; git commit -q --amend -m Reworded; git push -qf origin main");
    site.okstra("git-reconcile parts --check").exits(1).says("anchor: stale");
    site.okstra("git-reconcile parts --reset-anchor main").ok();
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.sh(&format!("git rev-parse {}~4", site.head(2))), site.sh("git rev-parse main"));
}

#[test]
fn a_commit_added_to_a_done_stage_is_not_left_out_in_silence() {
    let site = rewritten("echo more >>part1.txt; git commit -qam 'From the review'");
    assert_eq!(checked(&site)["status"], "needs-ref");
    site.okstra(&format!("git-reconcile parts --apply --stage 1 --use-ref {BRANCH}")).ok();
    assert_goes_on_from(&site, &site.sh(&format!("git rev-parse {BRANCH}")));
}

#[test]
fn over_the_api_too_a_ref_needs_its_stage_and_a_check_changes_nothing() {
    let site = rewritten("git commit -q --amend -m Reworded");
    for mut params in [json!({"apply": true, "useRef": "main"}), json!({"apply": true, "check": true})] {
        (params["key"], params["cwd"]) = (json!("parts"), json!(site.repo));
        let mut socket = okstra::connect(&site.home).unwrap();
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "git-reconcile", "params": params});
        writeln!(socket, "{request}").unwrap();
        let response = BufReader::new(socket).lines().next().unwrap().unwrap();
        assert!(response.contains(r#""kind":"usage""#), "{response}");
        assert_eq!(checked(&site)["status"], "matched");
    }
}

//! Shipping the accepted commit, and no other.

use super::*;

const PR: &str = "handoff release parts --action pr --base main";

#[test]
fn a_commit_other_than_the_accepted_one_is_refused_until_it_is_verified() {
    let site = Site::accepted(&[stage(1, &[])]);
    site.sh(&format!(
        "git checkout -q {TASK_BRANCH}; echo late >>part1.txt; git commit -qam Late; git checkout -q main"
    ));
    site.okstra(PR).exits(1).says("Only the accepted commit is shipped");
    assert_eq!(site.remote("branch --list 'okstra/*'"), "");
    site.okstra(VERIFICATION).ok();
    site.okstra(PR).ok();
    assert_eq!(site.remote(&format!("log -1 --format=%s {TASK_BRANCH}")), "Late");
}

#[test]
fn nothing_is_pushed_before_the_user_has_chosen() {
    let site = Site::accepted(&[stage(1, &[])]);
    site.sh("git branch staging; git branch other");
    site.okstra("handoff release parts --action pr").exits(3).says("main, staging\n");
    site.okstra(&format!("{PR} --dry-run")).ok().says("git push");
    site.okstra("handoff release parts --action pr --base absent").exits(1).says("These exist");
    site.okstra("handoff release parts --action skip").ok().says("Nothing was pushed");
    assert_eq!(site.remote("branch --list 'okstra/*'"), "");
    assert!(!site.dir.join("gh-calls").exists());
}

#[test]
fn an_open_pull_request_is_reused() {
    let site = Site::accepted(&[stage(1, &[])]);
    site.write("../body.md", "My own words.\n");
    site.okstra(&format!("{PR} --body-file ../body.md")).ok();
    site.okstra(PR).ok().says("already open");
    assert_eq!(site.read("../gh-calls").matches("pr create").count(), 1);
    assert_eq!(site.read("../pr-body"), "My own words.\n");
}

#[test]
fn a_push_is_never_forced_and_can_be_resumed() {
    let site = Site::accepted(&[stage(1, &[])]);
    let theirs = site.sh("git commit-tree -m Theirs -p main main^{tree}");
    site.sh(&format!("git push -q origin {theirs}:refs/heads/{TASK_BRANCH}"));
    site.okstra(PR).exits(1).says("never forces");
    assert_eq!(site.remote(&format!("rev-parse {TASK_BRANCH}")), theirs);
    site.remote(&format!("branch -D {TASK_BRANCH}"));
    site.okstra("resume").ok().says("https://example.com/pull/7");
}

#[test]
#[ignore = "needs the GitHub CLI: .ci/steps/building runs it"]
fn every_flag_given_to_gh_is_in_the_real_ones_help() {
    let site = Site::accepted(&[stage(1, &[])]);
    site.okstra(PR).ok();
    let real = World::new();
    real.link_tool("gh").expect("gh");
    let calls = site.read("../gh-calls");
    assert_eq!(calls.lines().count(), 2);
    for call in calls.lines() {
        let words: Vec<_> = call.split(' ').collect();
        let help = real.sh(&format!("gh {} {} --help", words[0], words[1]));
        for flag in words.iter().filter(|word| word.starts_with("--")) {
            assert!(help.contains(&format!("{flag} ")), "gh {} {} has no {flag}", words[0], words[1]);
        }
    }
}

#[test]
fn a_pre_push_hook_runs_in_a_worktree_that_is_set_up() {
    let site = Site::new(IMPLEMENT);
    site.settings(&serde_json::json!({"worktree": {"setup": ["echo ready >installed"]}}));
    site.hook("pre-push", r#"cat installed part1.txt >"$WORLD/hook-saw""#);
    let site = site.approving(&[stage(1, &[])]);
    site.okstra("build --task-key parts").exits(3);
    site.okstra(PR).ok();
    assert_eq!(site.read("../hook-saw"), "ready\nright\n");
}

#[test]
fn a_branch_that_the_user_added_to_or_pushed_is_only_added_to() {
    let add =
        format!("git checkout -q {TASK_BRANCH}; git commit -q --allow-empty -m Mine; git checkout -q main");
    for share in [add, format!("git push -q origin {TASK_BRANCH}")] {
        let site = Site::accepted(&[stage(1, &[])]);
        site.sh(&share);
        site.okstra(VERIFICATION).ok();
        let shared = site.sh(&format!("git rev-parse {TASK_BRANCH}"));
        let mut cancelled = stage(1, &[]);
        cancelled["cancelled"] = true.into();
        let site = site.approving(&[cancelled, stage(2, &[])]);
        site.okstra(IMPLEMENTATION).ok();
        site.okstra(VERIFICATION).ok().says("Stage 1 is cancelled");
        site.sh(&format!("git merge-base --is-ancestor {shared} {TASK_BRANCH}"));
    }
}

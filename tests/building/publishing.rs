//! A push shows every commit that it would publish, and stops at one that is not the task's.

use super::*;

const PUSH: &str = "handoff release parts --action push";
const PRIVATE: &str = "git commit -q --allow-empty -m Private";

fn accepted_after(script: &str) -> Site {
    let site = Site::new(IMPLEMENT);
    site.sh(script);
    let site = site.approving(&[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).ok();
    site.okstra(VERIFICATION).ok();
    site
}

#[track_caller]
fn assert_stopped(site: &Site) {
    site.okstra(PUSH).exits(3).says("Private  (not the task's)").says("Add part 1\n");
    assert_eq!(site.remote("branch --list 'okstra/*'"), "");
}

#[test]
fn an_unpushed_commit_under_the_base_stops_every_way_of_pushing_until_it_is_allowed() {
    // The tracking ref claims that the remote has it.
    let site = accepted_after(&format!("{PRIVATE}; git update-ref refs/remotes/origin/main HEAD"));
    site.okstra(&format!("{PUSH} --dry-run")).ok().says("Private  (not the task's)");
    site.okstra("build --task-key parts").exits(3).says("--also-publish");
    site.okstra("handoff release parts --action pr --base main").exits(3).says("Private");
    assert_stopped(&site);
    site.okstra(&format!("{PUSH} --also-publish main")).ok();
    assert!(site.report()["handoff"].to_string().contains("Private"));
}

#[test]
fn a_base_that_the_remote_has_under_newer_commits_stops_nothing_and_no_setting_publishes_more() {
    let site = accepted_after(PRIVATE);
    site.sh("git push -q ../remote.git main; git tag -am Tag secret; git branch spare
        git config push.followTags true; git config remote.origin.mirror true; git config remote.origin.push 'refs/*:refs/*'
        cd ../remote.git; git update-ref refs/heads/main $(git -c user.name=a -c user.email=a@localhost commit-tree -m Newer -p main main^{tree})");
    let refs = site.refs();
    site.okstra(&format!("{PUSH} --dry-run")).ok().says("publishes 1 commit to origin");
    assert_eq!(site.refs(), refs);
    site.okstra(PUSH).ok();
    assert_eq!(site.remote("for-each-ref --format='%(refname:short)'"), format!("main\n{TASK_BRANCH}"));
}

#[test]
fn a_commit_added_to_a_stage_branch_stops_the_push() {
    let site = Site::approved(IMPLEMENT, &[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).ok();
    site.sh(&format!("git checkout -q okstra/general/parts/stage-1; {PRIVATE}; git checkout -q main"));
    site.okstra("git-reconcile parts --apply --stage 1 --use-ref okstra/general/parts/stage-1").ok();
    site.okstra(VERIFICATION).ok();
    assert_stopped(&site);
}

#[test]
fn a_commit_that_the_remote_loses_after_the_showing_is_not_published_again() {
    let site = accepted_after(&format!("{PRIVATE}; git push -q origin main"));
    site.hook("pre-push", "exit 1");
    site.okstra(PUSH).exits(1);
    site.hook("pre-push", "true");
    site.remote("update-ref refs/heads/main main^");
    site.okstra("resume").exits(1).says("were not shown").says("Private");
    assert_stopped(&site);
}

#[test]
fn an_empty_remote_gets_the_main_branchs_history_and_no_other() {
    let empty = "git -C ../remote.git update-ref -d refs/heads/main";
    assert_stopped(&accepted_after(&format!("{empty}; git checkout -qb experiment; {PRIVATE}")));
    let site = accepted_after(&format!("{empty}; git commit -q --allow-empty -m Groundwork"));
    site.okstra(PUSH).ok();
    assert!(site.report()["handoff"].to_string().contains("Groundwork"));
}

#[test]
fn a_commit_of_the_users_that_the_executor_fast_forwards_to_stops_the_push() {
    let site = Site::new(&format!("executing && git merge -q --ff-only experiment\n{IMPLEMENT}"));
    site.sh(&format!("git switch -qc experiment; {PRIVATE}; git switch -q main"));
    let site = site.approving(&[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).ok();
    site.okstra(VERIFICATION).ok();
    assert_stopped(&site);
}

#[test]
fn a_commit_that_holds_a_synced_secret_stops_the_push_until_it_is_allowed() {
    let site = Site::new("executing && implement && cat .env >>part1.txt");
    site.sh("echo .env >.git/info/exclude; echo PAY_TOKEN=q7zx41m9k2 >.env");
    site.settings(&json!({"worktree": {"sync": [".env"]}}));
    let site = site.approving(&[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).ok();
    site.okstra(VERIFICATION).ok();
    site.okstra(PUSH).exits(3).says("Add part 1  (holds the secret PAY_TOKEN)");
    let dry_run = site.json(&format!("{PUSH} --dry-run"));
    assert_eq!(dry_run["foreignCommits"], dry_run["handoff"]["commits"]);
    assert_eq!(dry_run["commitsWithSecrets"][text(&dry_run["foreignCommits"][0])], "PAY_TOKEN");
    assert_eq!(site.remote("branch --list 'okstra/*'"), "");
    site.okstra(&format!("{PUSH} --also-publish {TASK_BRANCH}")).ok();
}

#[test]
fn no_title_or_commit_message_closes_an_issue_or_mentions_anybody() {
    let commit = "git add -A; git -c user.name=a -c user.email=a@localhost commit -qm 'Closes #3'";
    let site = Site::new(&format!("executing && implement && {{ {commit}; }}"));
    let mut live = plan(&[stage(1, &[])]);
    live["title"] = json!("Fixes #1 for @octocat");
    live["stages"][0]["title"] = json!("Resolves #2 for @octocat");
    site.import(&live).ok();
    for words in
        ["approve parts", IMPLEMENTATION, VERIFICATION, "handoff release parts --action pr --base main"]
    {
        site.okstra(words).ok();
    }
    let shown = |text: String| text.replace('\u{200b}', "~");
    assert!(shown(site.read("../gh-calls")).contains("--title Fixes #~1 for @~octocat"));
    assert_eq!(
        shown(site.remote(&format!("log --format=%s main..{TASK_BRANCH}"))),
        "Resolves #~2 for @~octocat"
    );
}

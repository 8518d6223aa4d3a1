//! The user's checkout during a stage.

use serde_json::json;

use super::*;

const CHECKOUT: &str =
    "git rev-parse HEAD; git status --porcelain; git diff; git diff --cached; git stash list";

#[test]
fn a_user_who_commits_during_a_stage_disturbs_nothing_and_is_not_disturbed() {
    let site = Site::approved("executing && implement && gate held", &[stage(1, &[])]);
    let (held, anchor) = (site.gate("held"), site.sh("git rev-parse HEAD"));
    let running = site.start(IMPLEMENTATION);
    held.reached_by(1);
    site.sh("echo mine >part1.txt; git add part1.txt; git commit -qm mine; git branch spare
        echo stashed >>README.md; git stash -q; echo staged >>shop/pay.py; git add shop; echo edited >>shop/pay.py");
    let before = site.sh(CHECKOUT);
    held.open();
    running.finish().ok().says("Your checkout's HEAD moved");
    site.okstra(VERIFICATION).ok();
    site.okstra("handoff release parts --action push").ok();
    assert_eq!(site.sh(CHECKOUT), before);
    assert_eq!(site.remote(&format!("rev-parse {TASK_BRANCH}^")), anchor);
}

#[test]
fn untracked_ignored_and_uncommitted_files_never_reach_the_remote() {
    let site = Site::new(
        r#"executing && implement && cat .env >"$WORLD/synced" && mkdir .okstra && echo private >.okstra/note"#,
    );
    site.sh("echo .env >.gitignore; git add .gitignore; git commit -qm ignore; git push -q origin main
        echo private >.env; echo private >diary.txt; echo private >synced.txt; echo private >>README.md");
    site.settings(
        &json!({"worktree": {"sync": [".env", "synced.txt"], "setup": ["echo private >built.txt"]}}),
    );
    let asked = site.okstra("build --task-key parts 'Add the parts' --json").exits(3).json();
    assert!(site.report().to_string().contains("diary.txt"));
    site.follow(&asked).ok();
    site.okstra("build --task-key parts").exits(3);
    site.okstra("handoff release parts --action push").ok();
    assert_eq!(site.read("../synced"), "private\n");
    let everything = site.remote("cat-file --batch-all-objects --batch");
    assert!(everything.contains("grep -q right") && !everything.contains("private"));
    assert_eq!(
        site.remote("for-each-ref --format='%(refname)'"),
        format!("refs/heads/main\nrefs/heads/{TASK_BRANCH}")
    );
}

#[test]
fn a_stage_branch_that_the_user_has_checked_out_is_left_alone() {
    let site = Site::approved(IMPLEMENT, &[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).ok();
    site.okstra("stage-reopen parts --stage 1 --reason 'It needs more.'").ok();
    site.sh("git checkout -q okstra/general/parts/stage-1");
    let before = site.sh(CHECKOUT);
    site.okstra(IMPLEMENTATION).exits(1).says("checked out");
    assert_eq!((site.sh(CHECKOUT), site.count("a initial")), (before, 1));
}

#[test]
fn a_synced_file_is_not_committed_once_it_is_no_longer_ignored_and_hides_no_neighbour() {
    let site = Site::new("executing && implement && echo >.gitignore && echo code >config/app.py");
    site.sh("echo .env >.gitignore; git add .gitignore; git commit -qm ignore; mkdir config; echo private >config/.env");
    site.settings(&json!({"worktree": {"sync": ["config/.env"]}}));
    let mut stage = stage(1, &[]);
    stage["steps"][1]["plannedPaths"] = json!(["part1.txt", ".gitignore", "config"]);
    let site = site.approving(&[stage]);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.sh(&format!("git ls-tree -r --name-only {} config", site.head(1))), "config/app.py");
}

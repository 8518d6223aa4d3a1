//! Which commit a review starts from.

use super::*;

/// `add NAME` commits a file of that name. `publish REMOTE REFSPEC...` makes a remote with those branches.
const HELPERS: &str = r#"add() { echo "$1 = 1" >"$1.py"; git add "$1.py"; git commit -qm "$1"; }
publish() { r=$1; shift; git init -q --bare "../$r.git"; git remote add "$r" "../$r.git"; git push -q "$r" "$@"; }
"#;

fn after(script: &str) -> World {
    let world = reviewers(&[]);
    world.sh(&format!("{HELPERS}{script}"));
    world
}

/// The base's name, and the subjects of the commits since it.
#[track_caller]
fn range(world: &World, flags: &str) -> String {
    let target = world.json(&format!("code-review target {flags}"));
    let [base, head] = [&target["baseCommit"], &target["headCommit"]].map(text);
    let subjects = world.sh(&format!("git log --reverse --format=%s {base}..{head}"));
    format!("{}: {}", text(&target["baseBranch"]), subjects.replace('\n', " "))
}

#[test]
fn in_a_fork_the_parents_commits_are_not_the_users() {
    for (parent, tracking) in
        [("upstream", "--track"), ("upstream", "--no-track"), ("acme", "--track"), ("acme", "--no-track")]
    {
        let world = after(&format!(
            "publish origin main; git checkout -qb ahead; add theirs; publish {parent} ahead:main
            git checkout -qb work {tracking} {parent}/main; git branch -qD ahead; add one"
        ));
        assert_eq!(range(&world, ""), format!("{parent}/main: one"));
        world.sh(&format!("{HELPERS} git push -qu origin work; add two"));
        assert_eq!(range(&world, ""), format!("{parent}/main: one two"));
    }
}

#[test]
fn on_a_forks_main_what_was_pushed_to_the_fork_is_still_the_change() {
    let world = after("publish upstream main; add one; publish origin -u main; add two");
    assert_eq!(range(&world, ""), "upstream/main: one two");
}

#[test]
fn a_copy_of_the_branch_is_never_its_base() {
    for copy in [
        "git push -qu origin work:other-name",
        "publish deploy work:main",
        "git branch -f main work",
        "git push -q origin work:develop",
    ] {
        let world = after(&format!("publish origin main; git checkout -qb work; add one; {copy}; add two"));
        assert_eq!(range(&world, ""), "origin/main: one two", "{copy}");
    }
}

#[test]
fn the_default_branch_and_its_remote_can_have_any_name() {
    let world = after(
        "git checkout -qb stable; add theirs; publish company stable main; git remote set-head company stable
        git checkout -qb work; add one",
    );
    assert_eq!(range(&world, ""), "company/stable: one");
    world.sh("git remote set-head company -d; git branch -qrD company/main; git branch -qD main");
    world.okstra("review").exits(1).says("cannot tell").says("--base");
    assert_eq!(range(&world, "--base stable"), "stable: one");
}

#[test]
fn a_tracked_release_branch_is_the_base() {
    let world = after(
        "git checkout -qb release; add theirs; publish origin main release
        git checkout -qb fix origin/release; add one",
    );
    assert_eq!(range(&world, ""), "origin/release: one");
}

#[test]
fn between_main_and_dev_only_the_users_own_commits_decide() {
    let world =
        after("git checkout -qb dev; add theirs; publish origin main dev; git checkout -qb work; add one");
    assert_eq!(range(&world, ""), "origin/dev: one");
    assert_eq!(range(&world, "--branch dev"), "origin/main: theirs");
    world.sh("git checkout -q --detach");
    world.okstra("review").exits(1).says("origin/main or origin/dev").says("--base");
    world.sh("git remote set-head origin dev");
    assert_eq!(range(&world, ""), "origin/dev: one");
}

#[test]
fn a_local_main_that_is_behind_adds_nothing() {
    let world =
        after("add theirs; publish origin main; git checkout -qb work; add one; git branch -f main main~");
    assert_eq!(range(&world, ""), "origin/main: one");
}

#[test]
fn an_unfinished_merge_does_not_bring_the_base_into_the_change() {
    let world = after(
        "git checkout -qb work; add one; git checkout -q main; add theirs; git checkout -q work
        git merge -q --no-commit main; echo 'resolved = 1' >>theirs.py",
    );
    let head = world.sh("git rev-parse HEAD");
    for flags in ["", "--base main"] {
        world.okstra(&format!("review --quick {flags}")).ok().says("against main").says(&head[..12]);
        let change = &world.report()["header"]["review"];
        assert_eq!(
            [&change["baseBranch"], &change["headCommit"], &change["commits"]],
            [&json!("main"), &json!(head), &json!(1)]
        );
    }
    let prompt = world.seen("a", "initial").prompt;
    assert!(prompt.contains("+one = 1") && prompt.contains("\n theirs = 1\n+resolved = 1"), "{prompt}");
}

#[test]
fn a_shallow_clone_without_the_base_is_refused() {
    let world = after(
        r#"git checkout -qb work; add one; add two; git checkout -q main
        git clone -q --depth 1 -b work "file://$PWD" ../single
        git clone -q --depth 1 --no-single-branch "file://$PWD" ../both; git -C ../both checkout -q work"#,
    );
    for (clone, cause) in [("single", "cannot tell"), ("both", "--unshallow")] {
        world.okstra(&format!("code-review target --cwd ../{clone}")).exits(1).says(cause).says("--base");
    }
}

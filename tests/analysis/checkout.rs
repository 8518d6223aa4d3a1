//! The user's checkout is the same after a run, whatever state it was in.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::{ALONE, assert_holds, with_one_worker};
use crate::support::{World, attempts_of, text};

/// Every file's bytes, those under `.git` too.
fn contents(folder: &Path, found: &mut BTreeMap<PathBuf, Vec<u8>>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.ends_with(".okstra") {
            continue;
        }
        if path.is_dir() {
            contents(&path, found);
        } else {
            found.insert(path.clone(), fs::read(path).unwrap());
        }
    }
}

/// Runs from `checkout` with a worker that prints `shown`, and returns what that printed.
#[track_caller]
fn run_untouched(setup: &str, checkout: &str, shown: &str) -> (World, String) {
    let world = with_one_worker(&format!(r#"({shown}) >"$WORLD/shown" 2>&1"#));
    world.sh(setup);
    let state = || {
        let mut files = BTreeMap::new();
        contents(&world.repo, &mut files);
        contents(&world.repo.join(checkout), &mut files);
        (files, world.sh("git --no-optional-locks status --porcelain"))
    };
    let (before, status) = state();
    world.sh(&format!("cd {checkout} && okstra {ALONE} --check true why"));
    let (after, status_after) = state();
    let changed = before.keys().chain(after.keys()).filter(|path| before.get(*path) != after.get(*path));
    assert_eq!(changed.collect::<Vec<_>>(), [] as [&PathBuf; 0]);
    assert_eq!(status_after, status);
    world.assert_tidy();
    let shown = world.read("../shown");
    (world, shown)
}

#[test]
fn with_staged_unstaged_and_untracked_changes_a_stash_and_branches() {
    let setup = "git branch other; echo stashed >>README.md; git stash -q
        echo staged >README.md; git add README.md; echo unstaged >>README.md
        echo intended >intended; git add -N intended; echo untracked >new; rm shop/orders.py";
    let (_, shown) =
        run_untouched(setup, "shop", "cat README.md intended new; [ -e shop/orders.py ] || echo gone");
    assert_eq!(shown, "staged\nunstaged\nintended\nuntracked\ngone\n");
}

#[test]
fn with_a_submodule_that_has_changes_of_its_own() {
    let setup = "git init -q ../lib; (cd ../lib; echo committed >lib.py; git add .; git commit -qm lib)
        git -c protocol.file.allow=always submodule -q add ../lib vendor/lib; git commit -qm 'Add lib'
        echo edited >>vendor/lib/lib.py; echo new >vendor/lib/new.py";
    let (_, shown) = run_untouched(setup, ".", "cat vendor/lib/lib.py vendor/lib/new.py");
    assert_eq!(shown, "committed\nedited\nnew\n");
}

#[test]
fn from_a_linked_worktree_which_belongs_to_the_main_project() {
    let setup = "git worktree add -q ../linked -b topic; echo linked >../linked/README.md";
    let (world, shown) = run_untouched(setup, "../linked", "cat README.md");
    assert_eq!(shown, "linked\n");
    assert_eq!(world.json("status")["tasks"][0]["taskKey"], "shop:general:why");
    assert!(!world.dir.join("linked/.okstra").exists());
}

#[test]
fn with_hooks_that_fail_and_signing_that_cannot_work() {
    let world = with_one_worker("");
    let hook = world.program("hook", "exit 1");
    for name in ["post-checkout", "pre-commit", "reference-transaction", "post-index-change"] {
        fs::create_dir_all(world.repo.join(".git/hooks")).unwrap();
        fs::copy(&hook, world.repo.join(".git/hooks").join(name)).unwrap();
    }
    world.sh(
        "git config commit.gpgSign true; git config gpg.program hook; rm ../user/.gitconfig; echo x >new",
    );
    let state = || {
        let mut files = BTreeMap::new();
        contents(&world.repo, &mut files);
        files
    };
    let before = state();
    world.okstra(&format!("{ALONE} --check true why")).ok();
    assert_eq!(world.launches(), ["a initial"]);
    assert!(state() == before);
}

#[test]
fn with_no_commit_yet() {
    let (world, shown) =
        run_untouched("rm -rf .git; git init -q; git add README.md", ".", "grep -c . shop/pay.py");
    assert_eq!(shown, "19\n");
    let snapshot = world.report()["header"]["snapshot"].clone();
    assert_eq!(world.in_okstras_repository(&format!("git rev-list --count {}", text(&snapshot))), "1");
}

#[test]
fn in_the_middle_of_a_conflicted_merge() {
    let setup = "git checkout -qb other; echo theirs >README.md; git commit -qam theirs
        git checkout -q main; echo ours >README.md; git commit -qam ours; git merge -q other || true";
    let (_, shown) = run_untouched(setup, ".", "cat README.md");
    assert_eq!(shown, "<<<<<<< HEAD\nours\n=======\ntheirs\n>>>>>>> other\n");
}

#[test]
fn in_a_sparse_checkout_and_while_git_holds_the_index() {
    let setup = "git sparse-checkout set --sparse-index tests; echo edited >README.md; : >.git/index.lock";
    let (_, shown) = run_untouched(setup, ".", "cat README.md; grep -c . shop/pay.py");
    assert_eq!(shown, "edited\n19\n");
}

#[test]
fn a_workers_write_is_reported_and_undone_before_the_next_batch() {
    let world = World::with_three_workers(
        r#"if during initial; then
            [ "$OKSTRA_WORKER" = c ] && { echo broken >shop/pay.py; rm README.md; echo x >dropped; }
        else git status --porcelain >>"$WORLD/dirt"; fi"#,
    );
    let status = world.okstra("run --quick why --json").ok().says("wrote to the shared worktree").json();
    assert_eq!(attempts_of(&status, "a"), ["initial ok", "reverify-r1 ok"]);
    assert_eq!(world.read("../dirt"), "");
    assert_holds(&world.report()["verdict"]["caveats"], "README.md, shop/pay.py, dropped");
    assert_holds(world.error_log(&status).concat(), "It was undone");
    assert_eq!(world.sh("git status --porcelain"), "");
    world.assert_tidy();
}

#[test]
fn a_workers_commit_is_reported_and_moves_no_branch() {
    let world = with_one_worker("echo x >README.md; git commit -qam mine");
    let branches = world.sh("git for-each-ref refs/heads");
    world.okstra(&format!("{ALONE} why")).ok().says("during initial: HEAD");
    assert_eq!(world.sh("git for-each-ref refs/heads"), branches);
}

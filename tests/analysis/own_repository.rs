//! Snapshots and worktrees live in okstra's own repository, whatever kind the user's is.

use super::{ALONE, assert_holds, with_one_worker};
use crate::support::{World, text};

/// A worker that keeps what `script` prints.
fn showing(script: &str) -> World {
    with_one_worker(&format!(r#"({script}) >"$WORLD/shown" 2>&1"#))
}

/// Runs in `checkout`, and returns what the worker was shown.
#[track_caller]
fn shown_in(world: &World, checkout: &str) -> String {
    world.sh(&format!("cd {checkout}; okstra {ALONE} --check 'git status' why"));
    world.read("../shown")
}

const PURGE: &str = "git reflog expire --expire=now --all; git gc -q --prune=now";

#[test]
fn a_workers_git_commands_reach_neither_the_user_nor_a_later_run() {
    let world = showing(
        r#"git config user.email; git branch --list keep; git -C "$WORLD/shop" worktree list | wc -l
        git config user.email bot@x; git branch -qD keep; git stash clear; git tag mine"#,
    );
    world.sh("git branch keep; echo more >>README.md; git stash -q");
    let state = || world.sh("git for-each-ref; git config --local --list; git stash list");
    let before = state();
    for _ in 0..2 {
        assert_eq!(
            shown_in(&world, ".").split_whitespace().collect::<Vec<_>>(),
            ["test@example.com", "keep", "1"]
        );
    }
    assert_eq!(state(), before);
}

#[test]
fn a_filter_that_a_worker_configured_is_not_run_by_the_audit() {
    let world = with_one_worker(
        r#"git config filter.mine.clean 'echo ran >"$WORLD/canary"; cat'
        echo '* filter=mine' >.gitattributes; echo more >>README.md"#,
    );
    world.okstra(&format!("{ALONE} why")).ok().says("wrote to the shared worktree");
    assert!(!world.dir.join("canary").exists());
}

#[test]
fn a_write_where_git_does_not_look_is_reported() {
    let world = with_one_worker("mkdir shop/.git; echo x >shop/.git/config; echo x >absent/file");
    world.sh("mkdir absent; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),absent");
    world.okstra(&format!("{ALONE} why")).ok();
    assert_holds(&world.report()["verdict"]["caveats"], "shop/.git, absent/file");
}

#[test]
fn shallow_partial_and_sha256_repositories_are_read() {
    let clone = r#"echo two >>README.md; git commit -qam two; git config uploadpack.allowFilter true
        git clone -q "file://$PWD" ../other"#;
    for (setup, commits) in [
        (format!("{clone} --depth 1"), 2),
        (format!("{clone} --filter=blob:none"), 3),
        ("git init -q --object-format=sha256 ../other; cp -r shop ../other; cd ../other; git add .; git commit -qm one".into(), 2),
    ] {
        let world = showing("cat new; grep -c . shop/pay.py; git rev-list --count HEAD");
        world.sh(&setup);
        world.write("../other/new", "uncommitted\n");
        assert_eq!(shown_in(&world, "../other"), format!("uncommitted\n19\n{commits}\n"), "{setup}");
        world.json("gc");
    }
}

#[test]
fn what_a_partial_clone_lacks_is_downloaded_only_where_the_change_touches_it() {
    let mut world =
        showing("git status --porcelain; find . -name '*.py' -o -name '*.bin' | sed s/..//; echo x >dropped");
    world.sh(r#"mkdir 'big [1]'; echo far-away >'big [1]/a.bin'; git add .; git commit -qm big
        git config uploadpack.allowFilter true; git config uploadpack.allowAnySHA1InWant true
        git switch -qc topic; echo '# more' >>shop/pay.py; git commit -qam topic; git switch -q main
        git clone -q --filter=blob:none --sparse -b topic "file://$PWD" ../other; cd ../other; git sparse-checkout set tests"#);
    world.repo = world.dir.join("other");
    world
        .okstra("review --quick --workers a --base origin/main --check 'test -z \"$(git status -s)\"'")
        .ok()
        .says("Check 1: passed");
    let shown = world.read("../shown");
    let mut shown: Vec<_> = shown.lines().filter(|path| !path.ends_with("__init__.py")).collect();
    shown.sort();
    assert_eq!(shown, ["shop/pay.py", "tests/test_pay.py"]);
    let caveats = &world.report()["verdict"]["caveats"];
    assert_holds(caveats, "unchanged files of: big [1], shop");
    assert_eq!(world.restore_rescued(&caveats.to_string(), "."), "dropped");
    let everything = "git cat-file --batch-all-objects --batch | grep -ac far-away || true";
    assert_eq!(world.in_okstras_repository(everything), "0");
}

#[test]
#[ignore = "needs git 2.45"]
fn a_reftable_repository_is_read() {
    let world = showing("cat new; git describe --tags --abbrev=0");
    world.sh("rm -rf .git; git init -q --ref-format=reftable; git add .; git commit -qm one; git tag v1; echo text >new");
    assert_eq!(shown_in(&world, "."), "text\nv1\n");
}

#[test]
#[ignore = "needs git-crypt"]
fn files_of_git_crypt_stay_encrypted() {
    let world = showing("grep -ac private vault.txt new.txt; head -c 9 new.txt | tr -d '\\0'");
    world.link_tool("git-crypt").unwrap();
    world.sh("git-crypt init; echo '*.txt filter=git-crypt diff=git-crypt' >.gitattributes; echo private >vault.txt
        git add .; git commit -qm vault; echo private >new.txt");
    world.okstra(&format!("{ALONE} --check '! grep -q private vault.txt' why")).ok();
    assert_eq!(world.read("../shown"), "vault.txt:0\nnew.txt:0\nGITCRYPT");
    assert_eq!(world.sh("grep -rlx private \"$OKSTRA_HOME\" || true"), "");
}

#[test]
fn readers_get_files_as_git_stores_them_and_no_filter_runs() {
    let world = showing("cat wide.ps1 README.md");
    world.write("wide.ps1", b"\xff\xfeo\0k\0\n\0");
    world.sh("printf '*.ps1 working-tree-encoding=UTF-16\\n*.md filter=must\\n' >.gitattributes; echo text >README.md
        git config --global filter.must.clean cat; git config --global filter.must.smudge false
        git config --global filter.must.required true");
    world.okstra(&format!("{ALONE} why")).ok();
    assert_eq!(world.read("../shown"), "ok\ntext\n");
}

#[test]
fn a_failed_run_resumes_on_its_snapshot_after_an_amend_and_both_kinds_of_gc() {
    let world =
        with_one_worker(r#"[ -e "$WORLD/mended" ] || exit 1; cat README.md staged new >"$WORLD/shown""#);
    world.sh(
        "echo committed >README.md; git commit -qam two; echo staged >staged; git add staged; echo new >new",
    );
    world.okstra(&format!("{ALONE} why")).exits(1);
    world.sh(&format!(
        "git rm -qf staged; rm new; echo amended >README.md; git commit -qam two --amend; {PURGE}; : >../mended"
    ));
    world.json("gc");
    world.okstra("resume").ok();
    assert_eq!(world.read("../shown"), "committed\nstaged\nnew\n");
}

#[test]
fn gc_frees_the_snapshot_of_a_finished_run() {
    let world = with_one_worker("");
    world.write("notes.txt", "private\n");
    world.okstra(&format!("{ALONE} why")).ok();
    let copies = || {
        world.in_okstras_repository("git cat-file --batch-all-objects --batch | grep -acx private || true")
    };
    world.json("gc --dry-run");
    assert_eq!(copies(), "1");
    world.json("gc");
    assert_eq!(copies(), "0");
    world.okstra(&format!("{ALONE} again")).ok();
}

#[test]
fn rescued_work_survives_a_rewritten_pruned_and_moved_repository() {
    let world = with_one_worker("echo theirs >>shop/pay.py; echo theirs >dropped");
    world.okstra(&format!("{ALONE} why")).ok();
    let message = world.report()["verdict"]["caveats"].to_string();
    assert!(!world.users_objects_hold("theirs"));
    world.sh(&format!(
        "git rm -qr tests; git commit -q --amend -m other; {PURGE}; mv ../shop ../moved; mkdir ../shop"
    ));
    world.json("gc");
    assert_eq!(world.restore_rescued(&message, "../moved"), "dropped\nshop/pay.py");
}

#[test]
fn refs_that_version_0_1_left_in_the_users_repository_move_out() {
    let world = with_one_worker("");
    world.sh("echo private >notes.txt; git add notes.txt; old=$(git commit-tree -p HEAD -m old $(git write-tree))
        git rm -qf notes.txt; git update-ref refs/okstra/snapshots/old $old; git update-ref refs/okstra/rescued/old-1 $old
        git update-ref refs/okstra/snapshots/clean HEAD");
    world.json("gc");
    world.sh(PURGE);
    assert_eq!(world.sh("git for-each-ref refs/okstra"), "");
    assert!(!world.users_objects_hold("private"));
    let kept =
        world.in_okstras_repository("git show okstra/snapshots/old:notes.txt okstra/rescued/old-1:notes.txt");
    assert_eq!(kept, "private\nprivate");
}

#[test]
fn a_bare_repository_takes_its_settings_from_a_worktree() {
    let world = with_one_worker("");
    world.write(".okstra/project.json", r#"{"projectId": "named"}"#);
    world.sh(
        "git add -f .okstra; git commit -qm settings; git clone -q --bare . ../project/.bare; cd ../project
        echo 'gitdir: ./.bare' >.git; git worktree add -q -b work work main",
    );
    let status = world.sh(&format!("cd ../project/work; okstra {ALONE} why --json"));
    assert_eq!(
        text(&serde_json::from_str::<serde_json::Value>(&status).unwrap()["taskKey"]),
        "named:general:why"
    );
}

//! What the snapshot holds, and what it leaves out.

use super::{ALONE, assert_holds, with_one_worker};
use crate::support::{World, list, text};

/// Shell that runs git on the latest report's snapshot, which it calls `$snapshot`.
fn in_snapshot(world: &World, script: &str) -> String {
    let snapshot = world.report()["header"]["snapshot"].take();
    world.in_okstras_repository(&format!("snapshot={}; {script}", text(&snapshot)))
}

#[test]
fn what_is_left_out_is_listed_in_the_report() {
    let world = with_one_worker("");
    world.write("exactly.bin", vec![0; 5 << 20]);
    world.write("over.bin", vec![0; (5 << 20) + 1]);
    world.write("tracked.bin", vec![0; (5 << 20) + 1]);
    world.write("art.psd", "version https://git-lfs.github.com/spec/v1\n");
    world.write("build/out.o", "");
    world.write("-odd \"name\"\n", "");
    world.sh(
        "printf 'build/\\n.env\\n' >.gitignore; echo KEY=1 >.env; echo '*.psd filter=lfs' >.gitattributes
        git add tracked.bin; git init -q nested; : >nested/file; mkdir absent
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),absent",
    );
    world.okstra(&format!("{ALONE} why")).ok();

    let report = world.report();
    let row = |row: &serde_json::Value| format!("{} {}", text(&row["path"]), text(&row["reason"]));
    assert_eq!(
        list(&report["notInSnapshot"]).iter().map(row).collect::<Vec<_>>(),
        [
            ".env ignored",
            "build/ ignored",
            "nested/ nested-repository",
            "over.bin untracked-over-5-mib",
            "art.psd lfs-pointer",
            "absent uninitialised-submodule"
        ]
    );
    assert_eq!(
        in_snapshot(&world, "git diff -z --name-only $snapshot^ $snapshot | tr '\\0' ,"),
        "-odd \"name\"\n,.gitattributes,.gitignore,absent,art.psd,exactly.bin,tracked.bin,"
    );
    assert_holds(in_snapshot(&world, "git for-each-ref --contains $snapshot"), "refs/okstra/");
    world.okstra("report").ok().says("over.bin  untracked-over-5-mib");
}

#[test]
fn edits_that_git_was_told_to_overlook_are_in_it() {
    let world = with_one_worker("");
    world.sh("git update-index --assume-unchanged README.md; git update-index --skip-worktree shop/orders.py
        echo one >README.md; echo two >shop/orders.py");
    world.okstra(&format!("{ALONE} why")).ok();
    assert_eq!(in_snapshot(&world, "git show $snapshot:README.md $snapshot:shop/orders.py"), "one\ntwo");
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn edits_and_new_files_outside_a_sparse_cone_are_in_it() {
    for index in ["--sparse-index", "--no-sparse-index"] {
        let world = with_one_worker("");
        world.sh(&format!(
            "git sparse-checkout set {index} tests; mkdir shop; echo one >shop/pay.py; echo two >shop/new.py"
        ));
        world.okstra(&format!("{ALONE} why")).ok();
        let changed = in_snapshot(&world, "git diff --name-status $snapshot^ $snapshot");
        assert_eq!(changed, "A\tshop/new.py\nM\tshop/pay.py", "{index}");
    }
}

#[test]
fn a_change_that_is_only_staged_is_in_it_and_a_later_edit_wins() {
    let world = with_one_worker("");
    world.sh("echo staged >README.md; cp README.md gone; cp README.md shop/pay.py; git add .
        git show HEAD:README.md >README.md; rm gone; echo edited >shop/pay.py; : >never; git add -N never; rm never");
    world.okstra(&format!("{ALONE} why")).ok();
    let shown = "git diff --name-only $snapshot^ $snapshot; git show $snapshot:README.md $snapshot:gone $snapshot:shop/pay.py";
    assert_eq!(in_snapshot(&world, shown), "README.md\ngone\nshop/pay.py\nstaged\nstaged\nedited");
}

#[test]
fn a_tracked_file_under_the_okstra_folder_is_in_it() {
    let world = with_one_worker("");
    world.sh("mkdir .okstra; echo {} >.okstra/project.json; git add .okstra; git commit -qm settings
        echo '{ }' >.okstra/project.json; echo note >.okstra/untracked");
    world.okstra(&format!("{ALONE} why")).ok();
    assert_eq!(in_snapshot(&world, "git diff --name-only $snapshot^ $snapshot"), ".okstra/project.json");
}

#[test]
fn edits_in_a_nested_submodule_are_in_it_and_in_none_of_the_users_repositories() {
    let world = with_one_worker(r#"cat outer/inner/file >"$WORLD/shown""#);
    world.sh("git config --global protocol.file.allow always
        git init -q ../inner; (cd ../inner; echo committed >file; git add .; git commit -qm one)
        git init -q ../outer; (cd ../outer; git submodule -q add ../inner; git commit -qm one)
        git submodule -q add ../outer; git submodule -q update --init --recursive; git commit -qm add
        echo edited >>outer/inner/file");
    let objects = || world.sh("find .git -type f -path '*/objects/*'");
    let before = objects();
    world.okstra(&format!("{ALONE} why")).ok();
    assert_eq!(world.read("../shown"), "committed\nedited\n");
    assert_eq!(objects(), before);
}

#[test]
fn a_file_and_a_folder_may_have_changed_places() {
    let world = with_one_worker("");
    world.sh("rm -r README.md tests; mkdir README.md; echo one >README.md/index; echo two >tests");
    world.okstra(&format!("{ALONE} why")).ok();
    assert_eq!(in_snapshot(&world, "git show $snapshot:README.md/index $snapshot:tests"), "one\ntwo");
}

#[test]
fn base_ref_takes_that_commit_and_none_of_the_working_tree() {
    let world = with_one_worker(r#"cat README.md >"$WORLD/shown""#);
    world.sh("echo old >README.md; git commit -qam old; git tag -am v1 v1; echo new >README.md; git commit -qam new
        echo dirty >README.md");
    world.okstra(&format!("{ALONE} --base-ref v1 why")).ok();
    assert_eq!(world.read("../shown"), "old\n");
    assert_eq!(world.report()["header"]["snapshot"], world.sh("git rev-parse v1^{}"));
    for unknown in ["v2", "--all", "HEAD:README.md"] {
        world.okstra(&format!("{ALONE} --base-ref={unknown} why")).exits(1).says("is not a commit here");
    }
}

#[test]
fn the_user_can_go_on_editing_and_committing() {
    let world = with_one_worker(r#"gate start; cat README.md >"$WORLD/shown""#);
    let gate = world.gate("start");
    world.write("README.md", "at the start\n");
    world.detach("--quick --workers a why");
    world.sh("echo later >README.md; git commit -qam later");
    gate.open();
    world.okstra("wait").ok().says("HEAD moved during the run");
    assert_eq!(world.read("../shown"), "at the start\n");
    assert_eq!(world.sh("git log -1 --format=%s; git status --porcelain"), "later");
}

#[test]
fn outside_a_repository_a_run_is_refused_unless_one_is_named() {
    let world = with_one_worker("");
    assert_holds(world.sh(&format!("cd ../tmp; okstra {ALONE} why 2>&1 || true")), "not in a git repository");
    world.sh(&format!("cd ../tmp; okstra {ALONE} --project-root ../shop why"));
    assert_eq!(world.report()["header"]["taskKey"], "shop:general:why");
}

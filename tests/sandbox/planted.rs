//! What a model's code leaves in its worktree for okstra's git, or the user's, to run or to follow.

use super::*;
use crate::building::{IMPLEMENT, IMPLEMENTATION, Site, planning, stage};

/// The executor is a `command` provider, which can plant all that a confined one could.
fn planting(lines: &str, paths: &[&str], prepare: &str) -> Site {
    let mut stage = stage(1, &[]);
    stage["steps"][1]["plannedPaths"] = json!([&["part1.txt"], paths].concat());
    let site = Site::staffed(
        &format!("{IMPLEMENT}\nif executing && first_try initial; then\n{lines}\nfi"),
        &[planning(&json!({})), planning(&json!({}))],
    );
    site.program("canary", r#": >"$WORLD/sprung"; cat"#);
    site.sh(prepare);
    site.approving(&[stage])
}

#[test]
fn a_nested_repository_runs_nothing_for_okstra_or_in_the_saved_copy() {
    let site = planting(
        r#"for name in inner apart; do
            git init -q $name; echo a >$name/file; echo '* filter=mine' >$name/.gitattributes
            git -C $name add .; git -C $name commit -qm inner; git add $name 2>/dev/null
            git config -f .gitmodules submodule.$name.path $name; echo b >$name/file
            git -C $name config filter.mine.clean canary; git -C $name config core.fsmonitor canary
        done
        mv apart/.git elsewhere; echo 'gitdir: ../elsewhere' >apart/.git"#,
        &["inner", "apart", "elsewhere", ".gitmodules"],
        "true",
    );
    site.okstra(IMPLEMENTATION).exits(4);
    assert_eq!(site.sh(r#"for copy in "$OKSTRA_HOME"/rescued/*/inner; do git -C $copy log -1 --format=%s; git -C $copy diff >/dev/null; break; done"#), "inner");
    assert!(!site.dir.join("sprung").exists());
}

#[test]
fn links_in_the_git_folder_lead_okstra_nowhere() {
    let site = planting(
        r#"own=$(git rev-parse --git-dir); rm -rf $own/objects/info $own/logs
        ln -s "$WORLD/outside" $own/objects/info; mkdir $own/logs
        for name in COMMIT_EDITMSG logs/HEAD; do ln -s "$WORLD/outside/kept" $own/$name; done"#,
        &[],
        "mkdir ../outside; echo kept >../outside/kept",
    );
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.sh("cd ../outside; echo *; cat kept"), "kept\nkept");
}

#[test]
fn the_users_filter_runs_their_script_and_not_the_worktrees() {
    let site = planting(
        "echo canary >clean.sh",
        &["clean.sh"],
        "echo cat >clean.sh; echo '*.txt filter=own' >.gitattributes; git add .; git commit -qm filter
        git config --global filter.own.clean 'sh clean.sh'",
    );
    site.okstra(IMPLEMENTATION).ok();
    assert!(!site.dir.join("sprung").exists());
}

//! Gates judge the commit alone, and work that no commit can hold fails its stage and is kept.

use std::collections::BTreeSet;

use serde_json::json;

use super::*;
use crate::support::RECORD;

/// Besides a right implementation the executor does `first`, and `mend` in the correction round.
fn site(first: &str, mend: &str) -> Site {
    let site = Site::new(&format!(
        "{RECORD}executing && implement\nexecuting && during initial && ( {first} )\nexecuting && during correction-r1 && ( {mend} )\ntrue"
    ));
    site.sh("printf 'lib/\\ntarget/\\nnode_modules/\\n__pycache__/\\n' >.gitignore; git add -A; git commit -qm Ignore");
    site
}

fn planning_also(paths: &[&str], check: &str) -> [Value; 1] {
    let mut stage = stage(1, &[]);
    stage["steps"][1]["plannedPaths"] = json!([&["part1.txt"], paths].concat());
    stage["steps"][1]["command"] = json!(format!("sh tests/part1.sh && {check}"));
    [stage]
}

/// Every file that was copied because git could not commit it, apart from git's own.
fn rescued(site: &Site) -> String {
    let found = site.sh(
        "find \"$OKSTRA_HOME\" -type f -path '*/rescued/*' ! -path '*.git/*' | sed 's,.*/rescued/[^/]*/,,'",
    );
    Vec::from_iter(BTreeSet::from_iter(found.lines())).join("\n")
}

#[test]
fn an_ignored_file_fails_the_stage_is_kept_and_can_be_corrected() {
    let site = site("mkdir lib; echo fee >lib/fee.py", "echo '!lib/' >>.gitignore")
        .approving(&planning_also(&["lib/fee.py", ".gitignore"], "test -f lib/fee.py"));
    site.okstra(IMPLEMENTATION).ok().says("/rescued/");
    assert_eq!(site.gates_not_passed(), [vec!["UNCOMMITTED:lib failed", "STEP:2 failed"], vec![]]);
    let told = site.seen("a", "correction-r1").input["toFix"][0]["summary"].to_string();
    assert!(told.contains("lib/fee.py cannot be committed, because lib is ignored"), "{told}");
    assert!(rescued(&site).contains("lib/fee.py"));
    assert_eq!(site.sh(&format!("git show {}:lib/fee.py", site.head(1))), "fee");
    site.assert_tidy();
}

#[test]
fn unplanned_source_that_the_executor_hides_fails_the_stage() {
    let ignoring = site("echo x >helper.py; echo helper.py >>.gitignore", "true")
        .approving(&planning_also(&[".gitignore"], "true"));
    ignoring.okstra(IMPLEMENTATION).exits(4).says("helper.py");
    assert_eq!(ignoring.gates_not_passed()[2], ["UNCOMMITTED:helper.py failed"]);
    assert!(rescued(&ignoring).contains("helper.py"));

    let exclude = "echo x >helper.py; echo helper.py >>$(git rev-parse --git-path info/exclude)";
    let excluding = site(exclude, "true").approving(&[stage(1, &[])]);
    excluding.okstra(IMPLEMENTATION).exits(4);
    assert_eq!(excluding.gates_not_passed()[0], ["OUT-OF-PLAN:helper.py failed"]);
}

#[test]
fn edits_that_git_was_told_to_overlook_are_committed() {
    let hide = "git update-index --assume-unchanged README.md; git update-index --skip-worktree shop/pay.py";
    let site = site(&format!("{hide}; echo hidden >>README.md; echo hidden >>shop/pay.py"), "true")
        .approving(&planning_also(&["README.md", "shop/pay.py"], "true"));
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.sh(&format!("git grep -c ^hidden {} | wc -l", site.head(1))).trim(), "2");
}

#[test]
fn a_nested_repository_is_never_a_gitlink_and_its_files_are_kept() {
    let commit = "git add .; git -c user.name=a -c user.email=a@localhost commit -qm Scaffold";
    for then in ["true".into(), commit.into(), format!("{commit}; cd ..; {commit}")] {
        let site =
            site(&format!("mkdir web; cd web; git init -q; echo fee >app.js; {then}"), "rm -rf web/.git")
                .approving(&planning_also(&["web"], "true"));
        site.okstra(IMPLEMENTATION).ok();
        assert_eq!(site.gates_not_passed(), [vec!["UNCOMMITTED:web failed"], vec![]], "{then}");
        assert!(rescued(&site).contains("web/app.js"), "{then}");
        if then != "true" {
            assert_eq!(site.sh("git -C \"$OKSTRA_HOME\"/rescued/*/web log --format=%s"), "Scaffold");
        }
        let history = site.sh(&format!("git log --raw main..{}", site.head(1)));
        assert!(history.contains("web/app.js") && !history.contains(":000000 160000"), "{history}");
    }
}

#[test]
fn work_inside_a_submodule_fails_the_stage_and_leaves_its_link_alone() {
    let commit = "git -c user.name=a -c user.email=a@localhost commit -qam Mine";
    for (then, setup) in [("true", true), (commit, true), ("true", false)] {
        let site = site(&format!("cd sub; echo edited >>README.md; {then}"), "true");
        site.sh("git -C ../remote.git symbolic-ref HEAD refs/heads/main
            git -c protocol.file.allow=always submodule -q add \"$WORLD/remote.git\" sub; git commit -qm Submodule");
        if setup {
            site.settings(&json!({"worktree": {"setup": ["git -c protocol.file.allow=always submodule update --init"]}, "sandbox": {"read": ["../remote.git"]}}));
        }
        let site = site.approving(&planning_also(&["sub"], "grep edited sub/README.md"));
        site.okstra(IMPLEMENTATION).exits(4).says("is a submodule");
        assert_eq!(site.gates_not_passed()[0], ["UNCOMMITTED:sub failed", "STEP:2 failed"], "{then}");
        assert!(rescued(&site).contains("sub/README.md"), "{then}");
        assert_eq!(site.sh("git diff main okstra/general/parts/stage-1 -- sub"), "");
        if then == commit {
            site.sh("git -C sub -c user.name=a -c user.email=a@localhost am \"$OKSTRA_HOME\"/rescued/*-stage-1/sub.commits.patch");
            assert_eq!(site.sh("git -C sub log -1 --format=%s"), "Mine");
        }
    }
}

#[test]
fn a_submodule_is_added_at_a_commit_that_its_remote_has() {
    let site =
        site("git -c protocol.file.allow=always submodule -q add -b main \"$WORLD/remote.git\" sub", "true")
            .approving(&planning_also(&["sub", ".gitmodules"], "true"));
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.gates_not_passed(), [[] as [&str; 0]]);
    assert_eq!(site.sh(&format!("git rev-parse {}:sub", site.head(1))), site.remote("rev-parse main"));
}

#[test]
fn build_output_and_edited_dependencies_neither_pass_a_gate_nor_are_kept() {
    let litter = "mkdir target shop/__pycache__ lib; for f in target/built.rs shop/__pycache__/a.pyc lib/made.js node_modules/dep.js; do echo x >$f; done";
    let check = "mkdir lib && echo x >lib/made.js && grep installed node_modules/dep.js && ! test -e target";
    let site = site(litter, "true");
    site.settings(
        &json!({"worktree": {"setup": ["mkdir node_modules; echo installed >node_modules/dep.js"]}}),
    );
    let site = site.approving(&planning_also(&["shop"], check));
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.gates_not_passed(), [[] as [&str; 0]]);
    assert_eq!(rescued(&site), "");
}

const SCATTER: &str = "mkdir lib web target; for f in lib/fee.py web/app.js target/plan.txt target/junk.rs; do echo x >$f; done; git init -q web";

#[test]
fn cancelling_keeps_ignored_and_nested_work_but_no_synced_file() {
    let site = Site::new(&format!("executing && {{ {SCATTER}; gate held; }}"));
    site.sh("printf 'lib\\ntarget\\n.env\\n' >.gitignore; git add -A; git commit -qm Ignore; echo private >.env; echo private >synced.txt");
    site.settings(&json!({"worktree": {"sync": [".env", "synced.txt"]}}));
    let site = site.approving(&planning_also(&["target/plan.txt"], "true"));
    let held = site.gate("held");
    site.detach("--type implementation --task-key parts");
    held.reached_by(1);
    site.okstra("cancel").ok();
    site.assert_tidy();
    assert!(!site.in_okstras_repository("git log --all --name-only").contains("synced.txt"));
    assert_eq!(rescued(&site), "lib/fee.py\ntarget/plan.txt\nweb/app.js");
}

#[test]
fn a_failed_executors_ignored_and_nested_work_is_kept_and_its_retry_starts_without_it() {
    let site = Site::new(&format!("executing && first_try initial && {{ {SCATTER}; exit 1; }}\n{IMPLEMENT}"));
    site.sh("printf 'lib\\ntarget\\n' >.gitignore; git add -A; git commit -qm Ignore");
    let site = site.approving(&[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.gates_not_passed(), [[] as [&str; 0]]);
    assert_eq!(rescued(&site), "lib/fee.py\nweb/app.js");
}

#[test]
fn a_later_run_keeps_the_submodule_where_an_earlier_one_moved_it() {
    let site =
        site("test -f \"$WORLD/again\" && echo x >done.txt || git -C sub checkout -q origin/main", "true");
    site.sh("git -c protocol.file.allow=always submodule -q add -b main \"$WORLD/remote.git\" sub; git commit -qm Submodule; git push -q origin main");
    site.settings(
        &json!({"worktree": {"setup": ["git -c protocol.file.allow=always submodule update --init"]}, "sandbox": {"read": ["../remote.git"]}}),
    );
    let site = site.approving(&planning_also(&["sub", "done.txt"], "test -f done.txt"));
    site.okstra(IMPLEMENTATION).exits(4);
    site.write("../again", "");
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.sh(&format!("git rev-parse {}:sub", site.head(1))), site.remote("rev-parse main"));
}

#[test]
fn what_the_executor_stashed_or_left_on_another_branch_is_kept() {
    let git = "git -c user.name=a -c user.email=a@localhost";
    let stash = format!("echo stashed >a.py; {git} stash -qu -- a.py");
    let branch = format!(
        "git switch -qc side; echo aside >b.py; git add b.py; {git} commit -qm Aside; git switch -q -"
    );
    let site = site(&format!("{stash}; {branch}"), "true").approving(&[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).ok().says("/rescued/");
    assert_eq!(site.sh("git apply \"$OKSTRA_HOME\"/rescued/*/*.patch; cat a.py b.py"), "stashed\naside");
}

#[test]
fn generated_source_that_differs_each_time_does_not_fail_the_stage() {
    let generate = "mkdir -p lib; pwd >lib/version.py";
    let site = site(generate, "true").approving(&planning_also(&[], generate));
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.gates_not_passed(), [[] as [&str; 0]]);
    assert_eq!(rescued(&site), "lib/version.py", "it could have been edited by hand");
}

//! What the executor says, and what it is not to blame for.

use serde_json::json;

use super::*;
use crate::support::RECORD;

fn replying(quirk: &str, reply: Value) -> Site {
    let executor = json!({"turns": [{"audience": "implementation-executor", "reply": reply}]});
    Site::staffed(quirk, &[executor, json!({})]).approving(&[stage(1, &[])])
}

#[test]
fn a_refusal_ends_the_stage_after_one_call() {
    for (quirk, reply) in [
        (IMPLEMENT, json!({"summary": "Began.", "refusal": "It needs a live MySQL.", "notDone": ["All"]})),
        ("", json!({"summary": "I can't: it needs a live MySQL.", "notDone": ["All"]})),
    ] {
        let site = replying(quirk, reply);
        site.okstra(IMPLEMENTATION).exits(4).says("the executor refused").says("MySQL");
        assert_eq!(site.launches(), ["a initial"]);
        assert_eq!(site.report()["stages"][0]["notDone"], json!(["All"]));
        assert_eq!(site.head(1), site.sh("git rev-parse main"));
        site.assert_tidy();
    }
}

#[test]
fn what_it_could_not_do_is_reported_and_an_edit_that_it_declares_twice_is_listed_once() {
    let reply = json!({"summary": "Built it.", "refusal": "None", "notDone": ["The manual is not updated."],
        "outOfPlanEdits": [{"path": "notes.txt", "reason": "Notes."}]});
    let quirk = "executing && implement && echo x >notes.txt && during initial && echo wrong >part1.txt";
    let site = replying(quirk, reply);
    site.okstra(IMPLEMENTATION).ok().says("The manual is not updated.");
    let stage = &site.report()["stages"][0];
    assert_eq!(stage["rounds"][1]["summary"], "Built it.");
    assert_eq!([list(&stage["notDone"]).len(), list(&stage["outOfPlanEdits"]).len()], [1, 1]);
}

#[test]
fn thousands_of_stray_files_make_a_short_prompt() {
    let litter = "mkdir junk; i=0; while [ $i -lt 2000 ]; do i=$((i + 1)); echo $i >junk/$i.txt; done";
    let quirk =
        format!("{RECORD}executing && implement && if during initial; then {litter}; else rm -r junk; fi");
    let site = Site::approved(&quirk, &[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).ok();
    let correction = site.seen("a", "correction-r1").prompt;
    assert!(correction.contains("1980 in junk/"), "{correction}");
    assert!(correction.len().max(site.seen("b", "initial").prompt.len()) < 30_000);
}

#[test]
fn the_users_git_clean_is_blamed_on_nobody() {
    let site = Site::approved(
        &format!("{IMPLEMENT}\nexecuting && [ $n = 2 ] && gate held"),
        &[stage(1, &[]), stage(2, &[1])],
    );
    let held = site.gate("held");
    site.detach("--type implementation --task-key parts");
    held.reached_by(1);
    site.sh("git clean -xfdq");
    held.open();
    site.okstra("wait").ok();
    assert_eq!(site.statuses(), ["done", "done"]);
}

#[test]
fn line_ending_rules_and_a_missing_git_lfs_are_blamed_on_nobody() {
    let site = Site::new(&format!(
        "find . -name '*.dat' -exec cp {{}} \"$WORLD/copy\" ';' -exec cp \"$WORLD/copy\" {{}} ';'\n{IMPLEMENT}"
    ));
    site.sh(r"printf 'a\r\n' >dos.dat; printf 'a\r\nb\n' >mixed.dat; echo pointer >big.dat; git add .; git commit -qm Files
        printf 'dos.dat text eol=lf\nmixed.dat text eol=crlf\nbig.dat filter=lfs\n' >.gitattributes
        git add .gitattributes; git commit -qm Rules");
    let site = site.approving(&[stage(1, &[])]);
    site.sh("git config filter.lfs.process 'git-lfs filter-process'; git config filter.lfs.required true");
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.sh(&format!("git diff --name-only main {}", site.head(1))), "part1.txt\ntests/part1.sh");
}

#[test]
fn a_stage_has_the_submodules_and_the_files_that_match_a_sync_pattern() {
    let site = Site::new("executing && test -f sub/README.md && test -f shop/a.local && implement");
    site.sh("git -c protocol.file.allow=always submodule -q add -b main \"$WORLD/remote.git\" sub
        echo '*.local' >.gitignore; git add .; git commit -qm Submodule; mv ../remote.git ../gone.git
        echo x >shop/a.local; echo x >b.local; echo deps >.git/info/exclude; mkdir -p deps/.bin
        echo x >deps/tool; ln -s ../tool deps/.bin/tool; ln -s ../shop deps/shop; ln -s ../../outside deps/out
        echo x >../outside");
    site.settings(&json!({"worktree": {"sync": ["**/[a-z].loc*", "deps"]}}));
    let mut stage = stage(1, &[]);
    stage["conformance"] = json!([{"command": "cat sub/README.md shop/a.local b.local && okstra worktree-status --check-clean"},
        {"command": "test -L deps/.bin/tool && cat deps/.bin/tool deps/shop/a.local deps/out"}]);
    let site = site.approving(&[stage]);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.gates_not_passed(), [[] as [&str; 0]]);
    site.okstra(VERIFICATION).ok();
}

#[test]
fn a_missing_program_costs_no_correction() {
    let mut stage = stage(1, &[]);
    stage["steps"][1]["command"] = json!("no-such-runner -q | cat");
    let site = Site::approved(IMPLEMENT, &[stage]);
    site.okstra(IMPLEMENTATION).exits(4).says("`no-such-runner`");
    assert_eq!(site.launches(), ["a initial"]);
    site.assert_tidy();
}

#[test]
fn a_hook_that_lacks_a_program_stops_the_run_until_it_is_installed() {
    let site = Site::approved(IMPLEMENT, &[stage(1, &[])]);
    site.hook("pre-commit", "my-linter .");
    site.okstra(IMPLEMENTATION).exits(1).says("`my-linter`").says("sandbox.read");
    site.program("my-linter", "true");
    site.okstra("resume").ok();
    assert_eq!(site.launches(), ["a initial", "b initial"]);
}

//! Each gate, with every verifier saying PASS.

use serde_json::json;

use super::*;
use crate::support::RECORD;

/// The executor does `slip` after a right implementation, and `mend` in the first correction round.
#[track_caller]
fn assert_caught_and_mended(site: Site, failed: &str) {
    let site = site.approving(&[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.gates_not_passed(), [vec![format!("{failed} failed")], vec![]]);
    assert_eq!(site.seen("a", "correction-r1").input["toFix"][0]["id"], failed);
    assert_eq!(site.statuses(), ["done"]);
    site.assert_tidy();
}

fn slipping(slip: &str, mend: &str) -> Site {
    Site::new(&format!(
        "{RECORD}executing && implement\nexecuting && during initial && {{ {slip}; }}\nexecuting && during correction-r1 && {{ {mend}; }}"
    ))
}

#[test]
fn a_stage_that_changes_nothing_is_caught() {
    assert_caught_and_mended(slipping("rm part1.txt tests/part1.sh", "true"), "NO-CHANGE");
}

#[test]
fn a_failing_test_is_caught() {
    assert_caught_and_mended(slipping("echo wrong >part1.txt", "true"), "STEP:2");
}

#[test]
fn a_test_that_passes_without_the_change_is_caught() {
    assert_caught_and_mended(slipping("echo true >tests/part1.sh", "true"), "RED:1");
}

#[test]
fn an_undeclared_edit_is_caught_also_when_the_executor_commits_it() {
    let site = slipping("echo x >>README.md; git commit -qam sneaky", "git checkout -q main -- README.md");
    assert_caught_and_mended(site, "OUT-OF-PLAN:README.md");
}

#[test]
fn work_that_the_commit_hook_rejects_is_kept_for_the_correction() {
    let site = slipping("echo TODO >>part1.txt; echo kept >>tests/kept", "mv tests/kept \"$WORLD\"");
    site.hook("pre-commit", "! grep TODO part1.txt");
    let kept = site.dir.join("kept");
    let site = site.approving(&[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.gates_not_passed(), [vec!["COMMIT failed"], vec![]]);
    assert_eq!(site.read(kept), "kept\n");
}

#[test]
fn an_oversized_file_may_be_split_into_files_beside_it() {
    let site = slipping(
        "yes 'x = 1' | head -401 >shop/big.py",
        "yes 'x = 1' | head -301 >shop/big.py; yes 'y = 1' | head -100 >shop/rest.py",
    );
    let mut stage = stage(1, &[]);
    stage["steps"][1]["plannedPaths"] = json!(["part1.txt", "shop/big.py"]);
    let site = site.approving(&[stage]);
    site.okstra(IMPLEMENTATION).ok();
    let rounds = site.gates_not_passed();
    assert_eq!(rounds[0], ["FILE-SIZE:shop/big.py failed"]);
    assert_eq!(rounds[1], ["OUT-OF-PLAN:shop/rest.py advisory", "FILE-SIZE-ADVISORY:shop/big.py advisory"]);
}

#[test]
fn a_red_step_must_print_what_it_expects_and_must_run_with_the_change() {
    let refusal = json!({"summary": "No.", "refusal": "The plan is at fault."});
    let executor = json!({"turns": [{"audience": "implementation-executor", "kind": "correction-r1", "reply": refusal}]});
    for (key, value, exit_code, status) in [
        ("expectOutput", "AssertionError", 4, Some("RED:1 failed")),
        ("expectOutput", "part1.txt", 0, None),
        ("command", "test -f part1.txt || exit 127", 0, Some("RED:1 not-checkable")),
        ("command", "./part1.txt", 4, Some("RED:1 failed")),
    ] {
        let mut stage = stage(1, &[]);
        stage["steps"][0][key] = json!(value);
        let site = Site::staffed(IMPLEMENT, &[executor.clone(), json!({})]).approving(&[stage]);
        site.okstra(IMPLEMENTATION).exits(exit_code);
        assert_eq!(site.gates_not_passed()[0], Vec::from_iter(status), "{value}");
    }
}

#[test]
fn conformance_blocks_unless_it_needs_something_outside() {
    let mut stage = stage(1, &[]);
    stage["conformance"] =
        json!([{"command": "exit 3", "requires": ["db"]}, {"command": "exit 4", "requires": []}]);
    let site = Site::approved(IMPLEMENT, &[stage]);
    site.okstra(IMPLEMENTATION).exits(4);
    assert_eq!(site.gates_not_passed()[0], ["CONFORMANCE:1 advisory", "CONFORMANCE:2 failed"]);
    assert_eq!(list(&site.report()["stages"][0]["openBlockers"]).len(), 1);
}

#[test]
fn verifiers_see_a_declared_edit_and_a_likely_self_mock_but_not_the_executors_account() {
    let account = json!({"summary": "Trust me.", "outOfPlanEdits": [{"path": "shop/orders.py", "reason": "It needed a flag."}, {"path": "tests/test_orders.py", "reason": "Its test."}]});
    let executor = json!({"turns": [{"audience": "implementation-executor", "reply": account}]});
    let edits = r#"echo 'flag = 1' >>shop/orders.py; echo 'patch("shop.orders.flag")' >tests/test_orders.py"#;
    let site =
        Site::staffed(&format!("{RECORD}executing && implement && {{ {edits}; }}"), &[executor, json!({})]);
    let site = site.approving(&[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).ok();
    let seen = site.seen("b", "initial");
    assert!(
        seen.prompt.contains("It needed a flag.") && !seen.prompt.contains("Trust me."),
        "{}",
        seen.prompt
    );
    assert!(seen.input["possibleSelfMocks"].to_string().contains("tests/test_orders.py"), "{:#}", seen.input);
    assert_eq!(site.report()["stages"][0]["outOfPlanEdits"][0]["path"], "shop/orders.py");
}

#[test]
fn a_set_up_that_fails_is_reported_as_that_and_costs_no_call() {
    let site = Site::new(IMPLEMENT);
    site.settings(&json!({"worktree": {"setup": ["cat \"$WORLD/shared/registry\""]}, "sandbox": site.shared_with_sandbox()}));
    let site = site.approving(&[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).exits(1).says("worktree.setup failed");
    assert_eq!(site.launches(), [] as [&str; 0]);
    site.write("../shared/registry", "up");
    site.okstra("resume").ok();
    assert_eq!(site.statuses(), ["done"]);
}

#[test]
fn a_signing_failure_waits_for_the_user_and_loses_nothing() {
    let site = Site::approved(IMPLEMENT, &[stage(1, &[])]);
    site.sh("git config commit.gpgSign true; git config gpg.program /bin/false");
    assert_eq!(site.okstra(&format!("{IMPLEMENTATION} --json")).exits(3).json()["waitingFor"], "signing");
    site.sh("git config commit.gpgSign false");
    site.okstra("resume").ok();
    assert_eq!((site.statuses(), site.count("a initial")), (vec!["done".into()], 1));
}

#[test]
fn file_size_and_worktree_status_check_the_callers_tree_and_write_nothing() {
    let site = Site::new("");
    site.sh("yes 'x = 1' | head -450 >old.py; yes 'x = 2' | head -450 >moved.py; git add -A; git commit -qm large");
    site.write("__pycache__/old.pyc", "");
    site.okstra("worktree-status --check-clean").ok();
    site.sh("git mv moved.py renamed.py; yes 'x = 3' | head -301 >near.py; yes words | head -900 >notes.md");
    site.okstra("worktree-status --check-clean").exits(1).says("near.py");
    let check = || site.okstra("correction file-size --base HEAD");
    assert_eq!(check().ok().stdout, "FILE-SIZE-ADVISORY:near.py:301 0->301\nQA-RESULT: PASS\n");

    site.sh("echo 'y = 1' >>old.py");
    let objects = site.sh("git count-objects; git status --porcelain");
    check().exits(1).says("FILE-SIZE:old.py:401 450->451\n").says("QA-RESULT: FAIL");
    assert_eq!(site.sh("git count-objects; git status --porcelain"), objects);
    site.settings(&json!({"fileSize": {"blockGrowth": false}}));
    check().ok();
}

#[test]
fn a_test_that_was_never_written_or_that_still_fails_is_caught() {
    for slip in ["rm tests/part1.sh", "echo false >tests/part1.sh"] {
        let mut stage = stage(1, &[]);
        stage["steps"][0]["command"] = json!("sh -c \"$(cat tests/part1.sh || echo false)\"");
        stage["steps"][1]["command"] = json!("true");
        let site = slipping(slip, "true").approving(&[stage]);
        site.okstra(IMPLEMENTATION).ok();
        assert_eq!(site.gates_not_passed(), [vec!["RED:1 failed"], vec![]], "{slip}");
    }
}

#[test]
fn a_stage_that_changes_its_dependencies_is_set_up_again_and_commits_the_lock_file() {
    let site = slipping("echo broken >package.json", "echo library >package.json; echo locked >package.lock");
    site.sh("echo installed >.gitignore; echo >package.json; git add -A; git commit -qm Package");
    site.settings(&json!({"worktree": {"setup": ["! grep broken package.json", "cp package.json installed", "echo locked >package.lock"]}}));
    let mut stage = stage(1, &[]);
    stage["steps"][1]["plannedPaths"] = json!(["part1.txt", "package.json", "package.lock"]);
    stage["steps"][1]["command"] = json!("sh tests/part1.sh && grep library installed");
    let site = site.approving(&[stage]);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.gates_not_passed(), [vec!["SETUP failed", "STEP:2 failed"], vec![]]);
    assert_eq!(site.sh(&format!("git show {}:package.lock", site.head(1))), "locked");
}

#[test]
fn the_executor_can_word_the_commit_as_a_hook_demands() {
    let account = json!({"summary": "Reworded.", "commitSubject": "feat: add the part"});
    let executor = json!({"turns": [{"audience": "implementation-executor", "kind": "correction-r1", "reply": account}]});
    let site = Site::staffed(IMPLEMENT, &[executor, json!({})]).approving(&[stage(1, &[])]);
    site.hook("commit-msg", r#"head -1 "$1" | grep ^feat:"#);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.sh(&format!("git log --format=%s main..{}", site.head(1))), "feat: add the part");
}

#[test]
fn a_failed_run_is_not_resumed_under_a_set_up_that_has_since_changed() {
    let site = Site::new(IMPLEMENT);
    site.settings(&json!({"worktree": {"setup": ["false"]}}));
    let site = site.approving(&[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).exits(1);
    site.settings(&json!({"worktree": {"setup": ["true"]}}));
    site.okstra("resume").exits(1).says("have changed since");
    site.follow(&site.okstra("build --task-key parts --json").exits(3).json()).ok();
    site.okstra("build --task-key parts").exits(3);
    assert_eq!(site.statuses(), ["done"]);
}

#[test]
fn a_stage_of_documentation_may_change_comments_but_not_code() {
    let site = Site::new(
        "executing && { git checkout -q main -- shop; echo '# Pays.' >>shop/pay.py; during initial && echo 'fee = 9' >>shop/pay.py; }",
    );
    let mut stage = stage(1, &[]);
    stage["tddExemption"] = json!("doc-only");
    stage["steps"] =
        json!([{"action": "Explain", "plannedPaths": ["shop"], "command": "true", "outcome": "PASS"}]);
    let site = site.approving(&[stage]);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(
        site.gates_not_passed(),
        [["EXEMPTION:shop/pay.py failed"], ["EXEMPTION:shop/pay.py advisory"]]
    );
}

//! Findings that have a test.

use super::*;

pub const BROKEN: &str = "fee() { echo 30; }\nrefund() { echo $(($1 + 30)); }\n";
pub const PAYS_TOO_MUCH: &str = "A refund pays too much";

/// The edits that mend it.
pub fn mending() -> Value {
    json!([{"path": "refund.sh", "old": "+ 30", "new": "+ 0"}])
}

/// A script's `proofs`: the test that shows it, with `edits` as its fix.
pub fn proofs(edits: Value) -> Value {
    let test = ". ./refund.sh\n[ $(refund 1000) = 1000 ] || { echo wrong sum; exit 1; }\n";
    let files = json!([{"path": "tests/refund.sh", "content": test}]);
    let repro = json!({"files": files, "command": "sh tests/refund.sh", "expectOutput": "wrong sum"});
    json!([{"when": "pays", "repro": repro, "edits": edits}])
}

/// A branch after a review that proved #1, with `edits` as its fix.
pub fn proven_branch(edits: Value) -> World {
    let world = provable_branch(edits);
    world.json("review");
    answers(&world, "a", json!({"findings": []}));
    world
}

pub fn provable_branch(edits: Value) -> World {
    let world = World::new();
    world.write("refund.sh", BROKEN.replace("+ 30", "+ 00"));
    world.sh("git add -A && git commit -qm Refunds && git switch -qc refunds");
    commit(&world, "refund.sh", BROKEN);
    let mut script = agreeable(&[finding_at(PAYS_TOO_MUCH, "refund.sh", "refund()")]);
    script["proofs"] = proofs(edits);
    world.worker("a", RECORD, &script);
    world.worker("b", RECORD, &agreeable(&[]));
    world
}

#[test]
fn its_test_decides_whether_a_finding_is_fixed_whatever_the_workers_say() {
    let world = proven_branch(json!([]));
    let fixed =
        json!({"findings": [], "fixed": [{"number": 1, "evidence": [{"path": "refund.sh", "line": 2}]}]});
    ["a", "b"].into_iter().for_each(|worker| answers(&world, worker, fixed.clone()));
    commit(&world, "refund.sh", &BROKEN.replace("+ 30", "+ 10"));
    world.okstra("review --fail-on high").exits(4).says("okstra fix 1");
    world.okstra("recheck").exits(4).says("Fixed: 0 of 1");

    ["a", "b"].into_iter().for_each(|worker| answers(&world, worker, json!({"findings": []})));
    commit(&world, "refund.sh", &BROKEN.replace("+ 30", "+ 0"));
    world.okstra("review --no-reproduce --fail-on high").exits(4);
    world.okstra("recheck").ok().says("Fixed: 1 of 1");
    world.okstra("review --quick --fail-on high").ok().says("its test passes");
    assert!(!last_prompt(&world).contains(PAYS_TOO_MUCH));

    commit(&world, "refund.sh", &BROKEN.replace("+ 30", "+ 20"));
    assert_eq!(calls(&world, ""), 2);
    assert_eq!(listed(&world), ["1 open refund.sh:2"]);
    world.okstra("show 1").ok().says("its test fails again").says("sh tests/refund.sh").says("wrong sum");
    world.assert_tidy();
}

#[test]
fn a_skipped_test_passes_neither_as_a_recheck_nor_as_a_control() {
    let world = provable_branch(json!([]));
    // It reports as pytest does, beside another test, and the code can have it skipped.
    let test = ". ./refund.sh\n[ -z \"$SKIP\" ] || { echo 1 passed, 1 skipped in 0.1s; exit 0; }\n\
        [ $(refund 1000) = 1000 ] || { echo wrong sum; echo 1 failed, 1 passed in 0.1s; exit 1; }\n\
        echo 2 passed in 0.1s\n";
    let files = json!([{"path": "tests/refund.sh", "content": test}]);
    let repro = json!({"files": files, "command": "sh tests/refund.sh", "expectOutput": "wrong sum"});
    let skipping = json!([{"path": "refund.sh", "old": "fee()", "new": "SKIP=1; fee()"}]);
    let mut script = agreeable(&[finding_at(PAYS_TOO_MUCH, "refund.sh", "refund()")]);
    script["proofs"] = json!([{"when": "pays", "repro": repro, "edits": skipping}]);
    world.write(world.dir.join("a.json"), script.to_string());
    let first = world.json("review");
    assert_eq!(world.report()["findings"][0]["reproduction"]["control"], "base");
    world.okstra("review --full --no-reproduce").ok().says("Tests: 0 run").says("1 reproduced earlier");

    commit(&world, "refund.sh", &format!("{BROKEN}SKIP=1\n"));
    world.okstra(&format!("recheck {}", text(&first["run"]))).exits(4).says("Fixed: 0 of 1");
    answers(&world, "a", json!({"findings": []}));
    world.okstra("review --fail-on high").exits(4).says("Tests: 1 run, 0 reproduced");
    commit(&world, "refund.sh", &BROKEN.replace("+ 30", "+ 0"));
    world.okstra("review --fail-on high").ok().says("its test passes");
    world.okstra("show L-001").ok().says("#1").says("before the fix");
    commit(&world, "refund.sh", BROKEN);
    world.okstra("review --fail-on high").exits(4).says("reopened");
}

#[test]
fn dependencies_that_git_does_not_ignore_are_left_out_of_a_later_run_of_its_test() {
    let world = proven_branch(mending());
    world.write("node_modules/left/index.js", "exports.pad = 1;\n");
    let recheck = world.okstra("recheck --json").exits(4).json();
    let report = world.json(&format!("report {}", text(&recheck["run"])));
    let left_out = json!({"path": "node_modules/", "reason": "untracked-dependencies"});
    assert!(list(&report["notInSnapshot"]).contains(&left_out), "{report:#}");
    world.okstra("fix 1 --apply").ok().says("its test passes").says("Changed 2 files");
}

//! Findings that have a test.

use super::*;

pub const BROKEN: &str = "fee() { echo 30; }\nrefund() { echo $(($1 + 30)); }\n";
pub const PAYS_TOO_MUCH: &str = "A refund pays too much";

/// The edits that mend it.
pub fn mending() -> Value {
    json!([{"path": "refund.sh", "old": "+ 30", "new": "+ 0"}])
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
    let test = ". ./refund.sh\n[ $(refund 1000) = 1000 ] || { echo wrong sum; exit 1; }\n";
    let files = json!([{"path": "tests/refund.sh", "content": test}]);
    let repro = json!({"files": files, "command": "sh tests/refund.sh", "expectOutput": "wrong sum"});
    let mut script = agreeable(&[finding_at(PAYS_TOO_MUCH, "refund.sh", "refund()")]);
    script["proofs"] = json!([{"when": "pays", "repro": repro, "edits": edits}]);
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
    world.okstra("review --quick --fail-on high").ok().says("its test passes");
    assert!(!last_prompt(&world).contains(PAYS_TOO_MUCH));

    commit(&world, "refund.sh", &BROKEN.replace("+ 30", "+ 20"));
    assert_eq!(calls(&world, ""), 2);
    assert_eq!(listed(&world), ["1 open refund.sh:2"]);
    world.okstra("show 1").ok().says("its test fails again").says("sh tests/refund.sh").says("wrong sum");
    world.assert_tidy();
}

//! Past each limit the refusal names it, and at the limit the work is done.

use serde_json::json;

use super::{ALONE, assert_holds, with_one_worker};
use crate::support::{RECORD, World, agreeable, attempts_of, list};

const MIB: usize = 1024 * 1024;

#[test]
fn a_brief_may_have_four_mib_and_a_long_one_goes_by_file() {
    let world = with_one_worker(&format!(
        r#"{RECORD}wc -c <"$(sed -n 's/.*Read the whole request in //p' "$seen.md")" >"$WORLD/size""#
    ));
    world.write("../over.md", "x".repeat(4 * MIB + 1));
    world.okstra(&format!("{ALONE} --brief ../over.md")).exits(1).says("over the limit of 4 MiB");
    let endless = world.sh(&format!("yes | okstra {ALONE} --brief - 2>&1 || true"));
    assert_holds(endless, "over the limit of 4 MiB");
    assert!(!world.repo.join(".okstra").exists());

    world.write("../full.md", "x".repeat(4 * MIB));
    world.okstra(&format!("{ALONE} --brief ../full.md")).ok();
    assert!(world.seen("a", "initial").prompt.len() < 16 * 1024);
    assert_eq!(world.read("../size").trim(), (4 * MIB).to_string());
}

#[test]
fn a_result_may_have_eight_mib_and_two_thousand_findings() {
    let world = World::new();
    let findings = |count: usize| (0..count).map(|n| json!({"summary": format!("n{n}")})).collect::<Vec<_>>();
    world.worker("many", "", &agreeable(&findings(2001)));
    world.worker("most", "", &agreeable(&findings(2000)));
    world.write("../padded.json", format!(r#"{{"findings": [], "padding": "{}"}}"#, "x".repeat(8 * MIB)));
    world.worker("large", r#"exec cat "$WORLD/padded.json""#, &json!({}));
    world.worker("filed", r#"exec cp "$WORLD/padded.json" "$OKSTRA_RESULT""#, &json!({}));
    let status = world.json("run --quick --workers many,most,large,filed why");
    let errors = world.error_log(&status);
    for (worker, limit) in
        [("many", "limit of 2,000"), ("large", "limit of 8 MiB"), ("filed", "limit of 8 MiB")]
    {
        assert_eq!(attempts_of(&status, worker), ["initial error", "initial error"]);
        assert_holds(errors.iter().find(|row| row.starts_with(worker)).unwrap(), limit);
    }
    assert_eq!(list(&world.report()["findings"]).len(), 2000);
}

#[test]
fn a_roster_may_have_sixteen_workers() {
    let world = with_one_worker("");
    let roster = |size| vec!["a"; size].join(",");
    world.okstra(&format!("run --workers {} why", roster(17))).exits(1).says("limit of 16 workers");
    world.okstra(&format!("run --quick --workers {} why", roster(16))).ok();
    assert_eq!(list(&world.report()["findings"][0]["authors"]).len(), 16);
}

#[test]
fn no_more_attempts_run_at_once_than_max_parallel() {
    let world = World::with_three_workers(
        r#"mkdir "$WORLD/busy" || : >"$WORLD/overlapped"; during initial && gate start; rm -r "$WORLD/busy""#,
    );
    world.configure("[limits]\nmax_parallel = 1");
    let gate = world.gate("start");
    let runs = ["first", "second"].map(|request| world.detach(&format!("--quick --workers a,b {request}")));
    gate.reached_by(1);
    let states = runs.iter().flat_map(|run| list(&world.json(&format!("status {run}"))["attempts"]).to_vec());
    assert_eq!(states.filter(|attempt| attempt["state"] == "running").count(), 1);
    gate.open();
    runs.iter().for_each(|run| drop(world.okstra(&format!("wait {run}")).ok()));
    assert!(!world.dir.join("overlapped").exists());
}

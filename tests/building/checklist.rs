//! A plan's validation checklist.

use serde_json::json;

use super::*;

fn with_checklist(checklist: Value) -> (Site, Ran) {
    let site = Site::new(IMPLEMENT);
    let mut plan = plan(&[stage(1, &[]), stage(2, &[1])]);
    plan["validationChecklist"] = checklist;
    let imported = site.import(&plan);
    (site, imported)
}

fn checks(gates: &Value) -> Vec<String> {
    let checks = list(gates).iter().filter(|gate| text(&gate["id"]).starts_with("CHECK:"));
    checks.map(|gate| format!("{} {}", text(&gate["id"]), text(&gate["status"]))).collect()
}

#[test]
fn each_command_runs_in_its_phase_and_the_rest_is_listed_as_unchecked() {
    let (site, imported) = with_checklist(json!([
        {"phase": "pre", "check": "No part yet", "command": "! test -e part1.txt"},
        {"phase": "mid", "command": "test -e part1.txt"},
        {"phase": "mid", "stage": 2, "command": "test -e part2.txt"},
        {"phase": "post", "check": "A third part", "command": "test -e part3.txt"},
        "Look at it on a phone",
    ]));
    imported.ok();
    site.okstra("plan show parts").ok().says("$ test -e part3.txt");
    site.json("approve parts");
    site.okstra(IMPLEMENTATION).ok();
    let report = site.report();
    assert_eq!(checks(&report["checklist"]), ["CHECK:VC-001 passed", "CHECK:VC-005 unchecked"]);
    assert_eq!(checks(&report["stages"][0]["rounds"][0]["gates"]), ["CHECK:VC-002 passed"]);
    assert_eq!(
        checks(&report["stages"][1]["rounds"][0]["gates"]),
        ["CHECK:VC-002 passed", "CHECK:VC-003 passed"]
    );
    site.okstra(VERIFICATION).exits(4).says("A third part");
    assert_eq!(
        checks(&site.report()["acceptance"]["gates"]),
        ["CHECK:VC-004 failed", "CHECK:VC-005 unchecked"]
    );
}

#[test]
fn a_pre_check_that_fails_costs_no_call() {
    let (site, _) = with_checklist(json!([{"phase": "pre", "check": "It builds", "command": "false"}]));
    site.json("approve parts");
    site.okstra(IMPLEMENTATION).exits(1).says("CHECK:VC-001").says("It builds");
    assert_eq!(site.launches(), [] as [&str; 0]);
}

#[test]
fn a_check_that_would_never_run_is_refused() {
    let (_site, imported) = with_checklist(
        json!([{"phase": "pots", "command": "true"}, {"phase": "mid", "stage": 3, "command": "true"}]),
    );
    let said = imported.stdout + &imported.stderr;
    assert!(said.contains("VC-001: its phase `pots`") && said.contains("VC-002: `stage`"), "{said}");
}

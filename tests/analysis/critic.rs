//! What nobody covered: the critic's gaps and the census.

use serde_json::json;

use super::{assert_holds, column};
use crate::support::{RECORD, World, agreeable, classes, finding, finding_about};

#[test]
fn a_gap_is_merged_rejected_or_listed_as_missing() {
    let world = World::new();
    let mut script = agreeable(&[finding("Known")]);
    script["votes"] = json!([{"when": "Unjudged", "verdict": "UNVERIFIABLE"}, {"verdict": "SURVIVES"}]);
    world.worker("a", RECORD, &script);
    let gaps = json!({"findings": (["Merged", "Rejected", "Unjudged"].map(finding))});
    let votes = json!([{"when": "Rejected", "verdict": "REFUTED"}, {"when": "Known", "verdict": "SURVIVES"}]);
    world.worker("b", RECORD, &json!({"replies": {"critic": gaps}, "votes": votes}));
    world.okstra("run 'why twice'").ok();

    let critic = world.seen("b", "critic").input;
    assert_eq!(critic["request"], "why twice");
    assert_eq!(critic["findings"], json!([{"id": "G-001", "summary": "Known"}]));
    assert_eq!(world.launches().iter().filter(|launch| launch.ends_with("critic-verify")).count(), 2);
    let report = world.report();
    assert_eq!(classes(&report), ["Known: full-consensus", "Merged: partial-consensus"]);
    let gaps = &report["crossVerification"]["criticGaps"];
    assert_eq!([&gaps["proposed"], &gaps["merged"], &gaps["unverified"]], [3, 1, 1]);
    assert_eq!(column(&gaps["rejected"], "summary"), ["Rejected"]);
    assert_holds(&report["missingInformation"][0]["text"], "Unjudged");
}

#[test]
fn the_critic_goes_out_with_the_first_round_and_its_failure_is_said() {
    let world =
        World::with_three_workers("during reverify-r1 && gate both; during critic && { gate both; exit 1; }");
    let gate = world.gate("both");
    world.detach("why");
    gate.reached_by(4);
    gate.open();
    world.okstra("wait").ok().says("nobody looked for gaps");
    assert_eq!(column(&world.report()["findings"], "classification"), ["full-consensus"; 3]);
}

#[test]
fn the_census_names_each_ticket_and_requirement_that_no_result_addresses() {
    let world = World::new();
    let mut found = finding("R1 is not met");
    found["ticketIds"] = json!(["PAY-7"]);
    world.worker("a", RECORD, &json!({"replies": {"initial": {"findings": [found], "addresses": ["R3"]}}}));
    let brief = "# Support tickets about fees\nTickets: PAY-7, PAY-9\nExports are UTF-8.\n\n\
        ## Steps to reproduce\n1. Pay\n\n## Requirements\n1. Charge once\n2. Refund the fee\n3. Log it\n";
    world.write("../brief.md", brief);
    world.okstra("run --quick --workers a --ticket OPS-1 --brief ../brief.md").ok();

    assert_holds(world.seen("a", "initial").prompt, "- R2: Refund the fee");
    let report = world.report();
    assert_eq!(
        column(&report["missingInformation"], "text"),
        ["ticket OPS-1", "ticket PAY-9", "R2: Refund the fee"]
            .map(|what| format!("No result addresses {what}"))
    );
    assert_eq!(column(&report["ticketCoverage"], "ticket"), ["OPS-1", "PAY-7", "PAY-9"]);
    assert_eq!(report["ticketCoverage"][1]["findings"], json!(["G-001"]));
}

#[test]
fn a_findings_tickets_default_to_the_runs_and_else_to_the_task_id() {
    let world = super::with_one_worker("");
    for (flags, tickets) in [
        ("--task-key bugs/8852", json!(["8852"])),
        ("--task-key bugs/8852 --ticket PAY-9 --ticket PAY-7", json!(["PAY-7", "PAY-9"])),
        ("--task-key bugs/8852", json!(["PAY-7", "PAY-9"])),
    ] {
        world.okstra(&format!("run --quick --workers a {flags} why")).ok();
        assert_eq!(finding_about(&world.report(), "fee")["ticketIds"], tickets, "{flags}");
    }
}

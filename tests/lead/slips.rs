//! Slips that a lead can make with a step that is due.

use serde_json::json;

use super::Lead;
use crate::support::{World, finding, text};

#[test]
fn a_worker_with_two_open_invocations_must_be_told_which_or_a_repeat_would_take_the_other() {
    let lead = Lead::of(World::with_three_workers(""), "");
    lead.advance_to("team dispatch --dispatch-kind reverify-r1");
    for step in ["record-dispatch", "abandon --reason hung"] {
        let words = format!("agent-prompt {step} --worker-id c");
        lead.unchanged_by(&words).exits(2).says("reverify-r1").says("critic");
        lead.twice(&format!("{words} --dispatch-kind critic"));
    }
}

#[test]
fn the_plan_of_one_round_is_not_replaced_by_that_of_the_next() {
    let lead = Lead::of_the_demo();
    lead.advance_to("jobs --dispatch-kind critic-verify");
    let plan = lead.file("state", "round-1-plan", "json");
    let dispatched = lead.read(&plan);
    lead.unchanged_by(&format!("convergence plan-round --plan {}", plan.display())).ok().says("Round 1");
    assert_eq!(lead.read(&plan), dispatched);
}

#[test]
fn a_file_that_lay_at_a_result_path_before_its_prompt_is_no_reply() {
    let lead = Lead::of(World::with_three_workers(""), "");
    lead.write(
        lead.file("worker-results", "a-worker", "md"),
        r#"{"findings": [{"summary": "From an older home"}]}"#,
    );
    lead.okstra("agent-prompt jobs").ok();
    lead.okstra("agent-prompt record-dispatch --worker-id a").ok();
    lead.okstra("agent-prompt verify-completion --worker-id a").exits(1);
    assert_eq!(lead.sh("grep -rl 'older home' .okstra | wc -l").trim(), "1");
}

#[test]
fn prepare_groups_says_when_it_left_a_file_that_no_longer_fits() {
    let lead = Lead::of(World::with_three_workers(""), "--quick");
    lead.advance_to("convergence seed");
    let path = lead.json("convergence prepare-groups")["groupsFile"].clone();
    lead.write("../more.json", json!({"findings": [finding("One"), finding("Two")]}).to_string());
    lead.okstra("agent-prompt link-result --worker-id a --result ../more.json --replace").ok();
    lead.okstra("convergence prepare-groups").ok().says("Delete it");
    lead.refuses("convergence seed", "a:F-002 is missing");
    std::fs::remove_file(text(&path)).unwrap();
    lead.okstra("convergence prepare-groups").ok();
    assert_eq!(lead.json("convergence seed")["findings"], 4);
}

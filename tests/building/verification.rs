//! The final verification's three verdicts.

use serde_json::json;

use super::*;

/// With one stage done. `b` gives `result` as its final verification, and as the critic it gives `critique`.
fn verified(quirk: &str, result: &Value, critique: &Value, vote: &str) -> (Site, Ran) {
    let votes = json!([{"verdict": vote, "reason": "See the line.", "evidence": [{"path": "part1.txt", "line": 1, "quote": "right"}]}]);
    let turn = |result: &Value| json!([{"audience": "acceptance-worker", "reply": result}]);
    let scripts = [
        json!({"turns": turn(&passing()), "votes": votes}),
        json!({"turns": turn(result), "replies": {"critic": critique}, "votes": votes}),
    ];
    let site = Site::staffed(&format!("{IMPLEMENT}\n{quirk}"), &scripts).approving(&[stage(1, &[])]);
    site.okstra(IMPLEMENTATION).ok();
    let ran = site.okstra(&format!("{VERIFICATION} --json"));
    (site, ran)
}

fn passing() -> Value {
    json!({"verdict": "PASS", "findings": []})
}

#[track_caller]
fn assert_not_shipped((site, ran): (Site, Ran), exit_code: i32, verdict: &str) {
    assert_eq!(ran.exits(exit_code).json()["verdict"], verdict);
    site.okstra("handoff record-verified parts").exits(1).says(verdict);
    site.okstra("handoff release parts --action push").exits(1);
}

#[test]
fn an_unrefuted_blocker_or_no_accepted_result_blocks() {
    assert_not_shipped(
        verified("", &blocked_by("A requirement is unmet", "part1.txt"), &passing(), "SURVIVES"),
        4,
        "blocked",
    );
    let silent = r#"[ "$OKSTRA_AUDIENCE" = acceptance-worker ] && exit 1"#;
    assert_not_shipped(verified(silent, &passing(), &passing(), "SURVIVES"), 4, "blocked");
}

#[test]
fn an_open_condition_is_not_an_acceptance() {
    let conditional = json!({"verdict": "PASS", "findings": [], "conditions": ["Run the migration first"]});
    assert_not_shipped(verified("", &conditional, &passing(), "SURVIVES"), 0, "conditional-accept");
}

#[test]
fn the_acceptance_critics_candidate_blocks_only_once_it_is_confirmed() {
    let critique = blocked_by("Nothing calls the part", "part1.txt");
    assert_not_shipped(verified("", &passing(), &critique, "SURVIVES"), 4, "blocked");
    let (site, ran) = verified("", &passing(), &critique, "REFUTED");
    assert_eq!(ran.ok().json()["verdict"], "accepted");
    assert_eq!(site.report()["acceptance"]["residualRisks"], json!(["Nothing calls the part"]));
}

#[test]
fn stages_that_pass_apart_and_fail_together_are_blocked() {
    let mut jealous = stage(1, &[]);
    jealous["steps"][1]["command"] = json!("sh tests/part1.sh && ! cat part2.txt");
    let site = Site::approved(IMPLEMENT, &[jealous, stage(2, &[])]);
    site.okstra("build --task-key parts").exits(4).says("STEP:1.2 failed");
    assert_eq!(site.json(&format!("{VERIFICATION} --stage 1"))["verdict"], "accepted");
    site.okstra("handoff release parts --action push").exits(1);
}

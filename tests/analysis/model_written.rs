//! Replies that a model wrote to actual prompts, replayed against the demo's shop.

use okstrad::contracts::readers;
use okstrad::engine::dispatch::DispatchKind;
use okstrad::engine::task::TaskType;
use serde_json::json;

use super::column;
use crate::support::{World, attempts_of, finding_about, list};

#[test]
fn a_models_analyses_votes_and_critique_are_read_at_the_first_try() {
    let world = World::new();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/model-written");
    // No grouper's or writer's reply was kept, so those fail, and the rule groups as it did for the model.
    let replay = format!(r#"exec cat "{folder}/$OKSTRA_WORKER-$OKSTRA_DISPATCH_KIND.md""#);
    ["first", "second"].iter().for_each(|name| world.worker(name, &replay, &json!({})));
    let status = world.json("run --type error-analysis 'Why was the fee charged twice?'");
    let recorded = |worker| {
        let mut attempts = attempts_of(&status, worker);
        attempts.retain(|attempt| !attempt.starts_with("grouping") && !attempt.starts_with("report"));
        attempts
    };
    assert_eq!(recorded("first"), ["initial ok", "reverify-r1 ok"]);
    assert_eq!(recorded("second"), ["initial ok", "reverify-r1 ok", "critic ok"]);

    let report = world.report();
    let findings = list(&report["findings"]);
    assert_eq!(findings.iter().map(|finding| list(&finding["sourceItems"]).len()).sum::<usize>(), 9);
    for finding in findings {
        let votes = list(&finding["votes"]);
        assert_eq!(list(&finding["authors"]).len() + votes.len(), 2, "{finding:#}");
        for cited in votes.iter().chain([finding]).map(|each| column(&each["evidence"], "status")) {
            assert!(!cited.is_empty() && cited.iter().all(|status| *status == "verified"), "{finding:#}");
        }
    }
    let classes = column(&report["findings"], "classification");
    assert_eq!(classes.iter().filter(|class| **class == "full-consensus").count(), 7);
    assert_eq!(finding_about(&report, "refund() pays out")["classification"], "partial-consensus");
}

#[test]
fn a_models_plan_votes_account_verdict_and_tests_are_read() {
    let read = |name: &str, kind, task_type| {
        let path = format!("{}/../tests/fixtures/model-written/{name}.md", env!("CARGO_MANIFEST_DIR"));
        let mut result = readers::read(kind, &std::fs::read_to_string(path).unwrap()).unwrap();
        readers::require_fit(&mut result, kind, task_type, &Default::default()).unwrap();
        json!(result)
    };
    assert_eq!(list(&read("plan", DispatchKind::Plan, TaskType::Planning)["stages"][0]["steps"]).len(), 2);
    let votes = read("plan-verify-r1", DispatchKind::PlanVerify(1), TaskType::Planning);
    assert_eq!(column(&votes["votes"], "verdict"), ["AGREE"; 3]);
    assert_eq!(
        read("executor", DispatchKind::Execute, TaskType::Implementation)["outOfPlanEdits"],
        json!([])
    );
    assert_eq!(read("verifier", DispatchKind::Initial, TaskType::Implementation)["verdict"], "PASS");
    let review = read("review", DispatchKind::Initial, TaskType::CodeReview);
    assert_eq!(
        list(&review["findings"]).iter().filter(|found| found["repro"]["files"][0].is_object()).count(),
        3
    );
}

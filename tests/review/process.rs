//! What a review costs in calls, and what its grouper and its voters decide.

use super::*;
use crate::support::{classes, finding, finding_about};

fn rated(summary: &str, severity: &str) -> Value {
    let mut finding = finding(summary);
    finding["severity"] = json!(severity);
    finding
}

/// The workers `a`, `b` and `c`, and a change for them to review.
fn panel(scripts: [Value; 3]) -> World {
    let world = World::new();
    ["a", "b", "c"].iter().zip(&scripts).for_each(|(name, script)| world.worker(name, RECORD, script));
    world.write("new.py", "x = 1\n");
    world
}

fn replying(mut script: Value, kind: &str, reply: Value) -> Value {
    script["replies"][kind] = reply;
    script
}

fn voting(vote: Value) -> Value {
    json!({"votes": [vote]})
}

/// The calls between the analyses and the proof. It fails if the review made more than `most` calls in all.
#[track_caller]
fn calls_within(most: usize, world: &World) -> Vec<String> {
    let mut calls = world.launches();
    assert!(calls.len() <= most, "{calls:?}");
    calls.retain(|call| !call.contains("initial") && !call.contains("prove"));
    calls
}

/// `a` and `b` each raise a finding, and `a`, as the grouper, finds a third.
fn minority_findings_and_a_gap(proofs: Value, third_worker: Value) -> World {
    let second_look = json!({"groups": [["S-1"], ["S-2"]], "findings": [rated("A gap", "high")]});
    let mut first = replying(agreeable(&[rated("Of a", "medium")]), "grouping", second_look);
    first["proofs"] = proofs;
    panel([first, agreeable(&[rated("Of b", "medium")]), third_worker])
}

#[test]
fn no_findings_cost_four_calls() {
    let world = panel([(); 3].map(|()| agreeable(&[])));
    world.okstra("review --fail-on low").ok();
    assert_eq!(calls_within(4, &world), ["c critic"]);
    assert_eq!(world.report()["verdict"]["summary"], "3 workers raised 0 findings.");
    assert!(world.seen("c", "critic").prompt.contains("+x = 1"));
}

#[test]
fn findings_that_all_three_raised_cost_five_calls() {
    let world = panel(["Fee twice", "Fee doubled", "Fee again"].map(|summary| {
        let mut found = finding(summary);
        found["suggestion"] = json!("Add it once.");
        json!({"replies": {"initial": {"findings": [found]}}, "groups": ["Fee"]})
    }));
    world.okstra("review").ok();
    assert_eq!(calls_within(5, &world), ["a grouping"]);
    assert!(world.launches().contains(&"a prove".into()));
    let report = world.report();
    assert_eq!(classes(&report), ["Fee twice: full-consensus"]);
    assert_eq!(report["verdict"]["summary"], "3 workers raised 1 finding. Start with G-001: Fee twice");
    assert_eq!(report["verdict"]["nextSteps"], json!(["G-001: Add it once."]));
}

#[test]
fn minority_findings_and_a_gap_share_one_round_and_cost_eight_calls() {
    let world = minority_findings_and_a_gap(json!([]), agreeable(&[]));
    world.okstra("review --fail-on high").exits(4);
    assert_eq!(calls_within(8, &world), ["a grouping", "a reverify-r1", "b reverify-r1", "c reverify-r1"]);
    let report = world.report();
    assert_eq!(classes(&report), ["A gap: full-consensus", "Of a: full-consensus", "Of b: full-consensus"]);
    assert_eq!(report["crossVerification"]["criticGaps"]["merged"], 1);
    assert!(!world.seen("a", "reverify-r1").prompt.contains("A gap"), "it voted on its own finding");
    assert_eq!(finding_about(&report, "A gap")["evidence"][0]["status"], "verified");
}

#[test]
fn only_a_dispute_gets_a_second_round_within_twelve_calls() {
    let files = json!([{"path": "test_it.sh", "content": "exit 2"}]);
    let needs_repair =
        json!([{"repro": {"files": files, "command": "sh test_it.sh", "expectOutput": "charged twice"}}]);
    let against = voting(json!({"verdict": "REFUTED", "reason": "No."}));
    let world = minority_findings_and_a_gap(needs_repair, against);
    world.okstra("review").ok();
    assert!(world.launches().contains(&"a prove-r2".into()));
    assert_eq!(calls_within(12, &world).iter().filter(|call| call.ends_with("reverify-r2")).count(), 3);

    let unsure = voting(json!({"verdict": "UNVERIFIABLE"}));
    let world = panel([agreeable(&[finding("Of a")]), unsure.clone(), unsure]);
    world.okstra("review").ok();
    assert_eq!(calls_within(8, &world), ["b reverify-r1", "c critic", "c reverify-r1"]);
}

#[test]
fn low_findings_alone_start_no_round_unless_they_could_fail_the_gate() {
    let world = panel([agreeable(&[rated("A nit", "low")]), agreeable(&[]), agreeable(&[])]);
    world.okstra("review --fail-on medium").ok();
    assert_eq!(calls_within(4, &world), ["c critic"]);
    assert_eq!(classes(&world.report()), ["A nit: unverified"]);
    world.okstra("review --full --fail-on low").exits(4);
    assert_eq!(classes(&world.report()), ["A nit: full-consensus"]);
    let prompt = world.seen("b", "reverify-r1").prompt;
    let instructions = prompt.split_once("# This call").unwrap().0;
    assert!(instructions.len() < 2200 && instructions.contains(r#""intended": false"#), "{prompt}");
}

#[test]
fn a_deep_review_has_a_critic_and_a_report_writer() {
    let critic = replying(agreeable(&[]), "critic", json!({"findings": [finding("A gap")]}));
    let world = panel([agreeable(&[finding("Of a")]), agreeable(&[finding("Of b")]), critic]);
    world.okstra("review --deep").ok();
    let calls = calls_within(13, &world);
    assert_eq!(calls.len(), 8);
    assert!(
        ["a grouping", "c critic", "a critic-verify", "b critic-verify", "a report"]
            .iter()
            .all(|call| calls.contains(&call.to_string()))
    );
    let report = world.report();
    assert_eq!(report["verdict"]["summary"], "Written by a scripted worker.");
    assert_eq!(finding_about(&report, "A gap")["classification"], "full-consensus");
    assert_eq!(report["crossVerification"]["criticGaps"]["proposed"], 1);
    world.okstra("review --deep --quick").exits(2);
}

#[test]
fn a_refuted_gap_is_listed_as_rejected() {
    let against = voting(json!({"verdict": "REFUTED", "reason": "No.", "evidence": finding("")["evidence"]}));
    let critic = json!({"replies": {"critic": {"findings": [rated("A gap", "high")]}}});
    let world = panel([against.clone(), against, critic]);
    world.okstra("review --fail-on high").ok();
    assert_eq!(world.report()["crossVerification"]["criticGaps"]["rejected"][0]["summary"], "A gap");
}

#[test]
fn a_second_look_that_cannot_be_read_is_no_pass_and_one_without_groups_is_kept() {
    let with_grouper = |reply: Value| {
        let nit = |summary| agreeable(&[rated(summary, "low")]);
        panel([replying(nit("Of a"), "grouping", reply), nit("Of b"), agreeable(&[])])
    };
    let broken =
        with_grouper(json!({"groups": [], "findings": [{"severity": "high", "path": "new.py", "line": 1}]}));
    broken.okstra("review --fail-on high").exits(4).says("incomplete");
    let ungrouped = with_grouper(json!({"findings": [rated("A gap", "high")]}));
    ungrouped.okstra("review --fail-on high").exits(4);
    assert!(classes(&ungrouped.report()).contains(&"A gap: full-consensus".into()));
}

#[test]
fn findings_with_one_fix_are_one_entry_and_keep_their_ids_and_votes() {
    let elsewhere = finding_at("Fee: in the new file", "new.py", 1, "x = 1");
    let mut grouper = agreeable(&[finding("Fee: on a retry"), elsewhere, rated("Other", "critical")]);
    grouper["groups"] = json!(["Fee"]);
    let world = panel([grouper, agreeable(&[]), agreeable(&[])]);
    world.okstra("review").ok();
    let report = world.report();
    let places = json!([{"path": "new.py", "line": 1}, {"path": "shop/pay.py", "line": 16}]);
    assert_eq!(
        report["entries"][1],
        json!({"findings": ["G-002", "G-003"], "severity": "high", "places": places})
    );
    assert_eq!(list(&report["entries"]).len(), 2);
    assert!(list(&report["findings"]).iter().all(|finding| list(&finding["votes"]).len() == 2));

    let mut gap = finding("A third caller");
    gap["id"] = json!("N-1");
    let linked = json!({"groups": [["S-1"], ["S-2"]], "sameFix": [["S-1", "N-1"], ["S-2", "n-1", "S-9"]], "findings": [gap]});
    let world = panel([
        replying(agreeable(&[finding("Of a")]), "grouping", linked),
        agreeable(&[finding("Of b")]),
        agreeable(&[]),
    ]);
    world.okstra("review").ok();
    assert_eq!(world.report()["entries"][0]["findings"], json!(["G-001", "G-002", "G-003"]));
}

#[test]
fn voters_lower_a_severity_and_pass_the_gate_only_with_evidence() {
    let with_votes = |evidence: Value| {
        let vote = json!({"verdict": "SURVIVES", "severity": "Low", "intended": true, "evidence": evidence});
        panel([agreeable(&[rated("The fee", "high")]), voting(vote.clone()), voting(vote)])
    };
    let world = with_votes(json!([]));
    world.okstra("review --fail-on high").exits(4).says("still counts as high");
    let shown = world.report()["findings"][0].take();
    let fields = ["severity", "claimedSeverity", "failOnSeverity", "intended"].map(|key| &shown[key]);
    assert_eq!(json!(fields), json!(["low", "high", "high", true]));

    let world = with_votes(finding("")["evidence"].take());
    world.okstra("review --fail-on high --workers a,b").exits(4);
    world.okstra("review --fail-on high").ok();
    assert_eq!(world.report()["verdict"]["direction"], "approve");
}

#[test]
fn no_part_of_a_runaway_reply_makes_a_prompt_long() {
    let long = "It happens again. ".repeat(12_000);
    let evidence = json!([{"note": long}, {"path": long, "line": 1}, {"path": "new.py", "quote": long}]);
    let runaway = json!({"summary": long, "detail": long, "suggestion": long, "evidence": evidence});
    let mut many: Vec<_> =
        (0..300).map(|n| json!({"summary": format!("{n} {}", &long[..900]), "severity": "low"})).collect();
    many.push(runaway);
    let world = panel([agreeable(&many), agreeable(&[finding("Of b")]), agreeable(&[])]);
    world.okstra("review --deep --workers a,b").ok();
    for (worker, kind) in [("a", "grouping"), ("b", "critic"), ("a", "report"), ("b", "reverify-r1")] {
        // The vote is split into parts, which start in any order.
        let parts = world.launches().iter().filter(|launch| **launch == format!("{worker} {kind}")).count();
        assert_ne!(parts, 0, "{kind}");
        for part in 1..=parts {
            let prompt = world.seen_at(worker, kind, part).prompt;
            assert!(prompt.len() < 120_000, "{kind}: {}", prompt.len());
            assert_eq!(prompt.matches("[…]").count(), prompt.matches("again. […]").count(), "{kind}");
        }
    }
}

//! Option selection, technical verification, and the routing between them.

use serde_json::json;

use super::*;
use crate::support::{RECORD, finding};

/// `a` proposes two directions that rest on two facts. Votes say `verdict`.
fn site(quirk: &str, verdict: &str) -> Site {
    let proposal = json!({"findings": [finding("Keep a ledger of fees"), finding("Use idempotency keys at the gateway")],
        "unprovenFacts": ["The gateway accepts a key", "Writers wait for each other"]});
    let check = |fact, log| json!({"fact": fact, "plan": "Try it.", "command": "sh probe", "log": log, "outcome": "holds", "observed": "It answered 200."});
    let checks = json!({"checks": [check("TF-001", "probe.log"), check("TF-002", "absent.log"), check("TF-009", "probe.log")]});
    let mut proposer = planning(&fork_and_join());
    proposer["turns"] = json!([{"audience": "direction-selection-worker", "reply": proposal},
        {"audience": "technical-verification-worker", "files": {"probe.log": "200 OK\n"}, "reply": checks}]);
    let other = json!({"findings": [finding("Charge once, outside the retry loop"), finding("Refund duplicates nightly")]});
    let mut voter = proposer.clone();
    voter["turns"][0]["reply"] = other;
    for script in [&mut proposer, &mut voter] {
        script["votes"] = json!([{"verdict": verdict, "reason": "As far as the code shows."}]);
    }
    Site::staffed(quirk, &[proposer, voter])
}

const OPTIONS: &str = "run --type implementation-option-selection --task-key parts 'Stop the double fee'";

#[test]
fn the_users_choice_binds_the_plan() {
    let site = site(RECORD, "SURVIVES");
    assert_eq!(site.json(OPTIONS)["nextRecommendedPhase"], "pending-routing-decision");
    let options = site.report()["options"].take();
    assert!(
        list(&options).len() == 4 && list(&options).iter().all(|option| option["feasibility"] == "feasible"),
        "{options:#}"
    );
    site.okstra("run --task-key parts").exits(3).says("okstra select");
    site.okstra("select parts O-7").exits(1).says("O-4");
    site.okstra("select parts O-2").ok();

    assert_eq!(site.json("run --task-key parts")["taskType"], "implementation-planning");
    assert_eq!(
        site.seen("a", "plan").input["earlier"]["chosenDirection"]
            .to_string()
            .matches(text(&options[1]["title"]))
            .count(),
        1
    );
    site.okstra("approve parts").ok();
    site.okstra("select parts O-1").ok();
    site.okstra(IMPLEMENTATION).exits(1).says("an option other than");
}

#[test]
fn experiments_cover_exactly_the_given_facts_and_make_no_option_feasible() {
    let site = site(RECORD, "UNVERIFIABLE");
    assert_eq!(site.json(OPTIONS)["nextRecommendedPhase"], "technical-verification");
    site.okstra("run --task-key parts").ok();
    let facts = site.report()["facts"].take();
    let outcomes: Vec<_> =
        list(&facts).iter().map(|fact| (text(&fact["id"]), text(&fact["outcome"]))).collect();
    assert_eq!(outcomes, [("TF-001", "holds"), ("TF-002", "not-run")]);
    assert_eq!(site.read(".okstra/tasks/general/parts/experiments/001/a/check-1.log"), "200 OK\n");
    assert_eq!(site.sh("git status --porcelain"), "");
    site.assert_tidy();

    let voted_before = site.count("a reverify-r1");
    assert_eq!(site.json("run --task-key parts")["taskType"], "implementation-option-selection");
    assert!(site.seen_at("a", "reverify-r1", voted_before + 1).prompt.contains("It answered 200."));
    assert!(list(&site.report()["options"]).iter().all(|option| option["feasibility"] == "unproven"));
}

#[test]
fn a_review_leaves_the_choice_of_an_option_open() {
    let site = site("", "SURVIVES");
    site.okstra(OPTIONS).ok();
    site.write("new.py", "x = 1\n");
    site.okstra("review --quick --task-key parts").ok();
    site.okstra("run --task-key parts").exits(3).says("okstra select");
}

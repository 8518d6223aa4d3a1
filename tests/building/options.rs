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
    let tested = text(&site.report()["header"]["snapshot"]).to_owned();
    let facts = site.report()["facts"].take();
    let outcomes: Vec<_> =
        list(&facts).iter().map(|fact| (text(&fact["id"]), text(&fact["outcome"]))).collect();
    assert_eq!(outcomes, [("TF-001", "holds"), ("TF-002", "not-run")]);
    assert_eq!(site.read(".okstra/tasks/general/parts/experiments/001/a/check-1.log"), "200 OK\n");
    assert_eq!(site.sh("git status --porcelain"), "");
    site.assert_tidy();

    let voted_before = site.count("a reverify-r1");
    assert_eq!(site.json("run --task-key parts")["taskType"], "implementation-option-selection");
    let voter = site.seen_at("a", "reverify-r1", voted_before + 1);
    for shown in ["It answered 200.", "sh probe", "experiments/001/a/check-1.log", "200 OK", &tested] {
        assert!(voter.prompt.contains(shown), "{shown}");
    }
    assert!(!voter.prompt.contains("absent.log"));
    assert_eq!(voter.input["experiments"][0]["commit"], tested);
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

#[test]
fn the_options_are_compared_and_a_refuted_favourite_is_not_recommended() {
    let rated = |summary: &str, recommended: bool, why: &str| {
        let mut option = finding(summary);
        option["evidence"] = json!([{"note": summary}]);
        option["option"] = json!({"files": ["shop/ledger.py"], "blastRadius": "Every payment", "cost": "low: a day",
            "risk": "high: stale rows", "reversibility": "low: a migration", "recommended": recommended, "why": why});
        option
    };
    let against = json!({"when": "nightly", "verdict": "REFUTED", "basis": "counter-evidence",
        "reason": "There is no scheduler.", "evidence": finding("")["evidence"]});
    let script = |findings: [Value; 2]| json!({"replies": {"initial": {"findings": findings}}, "votes": [against, {"verdict": "SURVIVES", "reason": "It holds."}]});
    let site = Site::staffed(
        RECORD,
        &[
            script([
                rated("Keep a ledger of fees", false, "It needs a table."),
                rated("Send idempotency keys", true, "The gateway does the work."),
            ]),
            script([
                rated("Refund duplicates nightly", true, "Nothing else changes."),
                finding("Charge once, outside the loop"),
            ]),
        ],
    );
    let next = site.json(OPTIONS)["nextCommand"].take();
    let options = site.report()["options"].take();
    let option = |words| list(&options).iter().find(|option| text(&option["title"]).contains(words)).unwrap();
    assert_eq!(list(&options).iter().filter(|option| option["recommended"] == true).count(), 1);
    assert_eq!(option("keys")["why"], "The pick of a. The gateway does the work.");
    assert_eq!(option("ledger")["why"], "No worker picks it. It needs a table.");
    assert!(text(&option("nightly")["why"]).contains("There is no scheduler."));
    assert_eq!(option("outside")["files"], json!(["shop/pay.py"]));
    assert!(text(&next).ends_with(text(&option("keys")["id"])), "{next}");
    assert!(
        site.seen("a", "report").prompt.contains(&format!("recommends {}", text(&option("keys")["finding"])))
    );
    let shown = site.okstra("report --format markdown").ok();
    ["Blast radius", "Every payment", "high: stale rows", "low: a migration", "not recommended"]
        .into_iter()
        .fold(shown, Ran::says);
    site.okstra("run --task-key parts").exits(3).says("okstra select");
}

#[test]
fn a_later_report_says_what_became_of_each_answer() {
    let questions = json!(["Keep the fee?", "Which currency?", "Any deadline?", "Who pays?"]);
    let later = json!({"findings": [], "questions": ["Any deadline?"], "answerUse": [
        {"id": "U1", "outcome": "followed", "note": "The fee stays."},
        {"id": "u-2", "outcome": "conflicts", "note": "The gateway takes only won."},
        {"id": "U0", "outcome": "not relevant"}]});
    let quirk = format!(
        r#"{RECORD}during initial && grep -q usersAnswers "$OKSTRA_INPUT" && echo '{later}' && exit"#
    );
    let site =
        Site::staffed(&quirk, &[json!({"replies": {"initial": {"findings": [], "questions": questions}}})]);
    let analysis = "run --quick --type error-analysis --task-key parts why";
    site.okstra(analysis).ok();
    for (number, answer) in [(1, "Yes"), (2, "Euros"), (3, "Soon"), (4, "We")] {
        site.okstra(&format!("answer parts Q{number} {answer}")).ok();
    }
    site.write("../more.md", "It began on Monday.");
    site.okstra(&format!("{analysis} --clarification-response ../more.md"))
        .ok()
        .says("The gateway takes only won.");
    assert!(site.seen_at("a", "initial", 2).prompt.contains("answerUse"));
    let rows = site.report()["earlierAnswers"].take();
    let outcomes: Vec<_> =
        list(&rows).iter().map(|row| [text(&row["answer"]), text(&row["outcome"])].join(" ")).collect();
    assert_eq!(
        outcomes,
        [
            "It began on Monday. not-relevant",
            "Yes followed",
            "Euros conflicts",
            "Soon asked-again",
            "We not-mentioned"
        ]
    );
}

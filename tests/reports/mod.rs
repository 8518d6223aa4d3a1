//! The report in each format and language, its follow-ups, and the accounts.

mod accounts;
mod browser;
mod follow_ups;
mod formats;
mod markdown;
mod sarif;
mod trace;

use serde_json::{Value, json};

use crate::building::{IMPLEMENTATION, Site, VERIFICATION, fork_and_join, planning};
use crate::support::{World, agreeable, finding, text};

const HOSTILE: &str = "<script>alert(1)</script>\"><img src=x> ![p](http://x.invalid/p) | {{ 7 }} $(touch pwned) '\n\
    # Forged\n```\n\u{1b}]0;title\u{7}\u{1b}[2J\u{9b}\u{202e}end";

pub const HOSTILE_RUN: &str = "run --type improvement-discovery --ticket '<b>' '<i>why</i>'";

/// Two workers that put markup and control codes in each field of an analysis.
pub fn hostile_workers() -> World {
    let world = World::new();
    world.write("shop/hostile.py", HOSTILE);
    let evidence =
        json!([{"path": "shop/hostile.py", "line": 1, "endLine": 4}, {"path": HOSTILE}, {"note": HOSTILE}]);
    let finding = |summary: String| json!({"id": HOSTILE, "summary": summary, "detail": HOSTILE, "suggestion": HOSTILE, "ticketIds": [HOSTILE], "evidence": evidence});
    let analysis = |name: &str| {
        let questions = json!([{"question": HOSTILE, "why": HOSTILE}]);
        json!({"summary": HOSTILE, "findings": [finding(format!("{name} {HOSTILE}"))], "missingInformation": [HOSTILE],
            "questions": questions, "errors": [HOSTILE]})
    };
    let prose = json!({"summary": HOSTILE, "conclusion": HOSTILE, "nextSteps": [HOSTILE], "followUps": [{"title": HOSTILE, "reason": HOSTILE, "scope": HOSTILE, "newTaskId": HOSTILE, "origin": HOSTILE, "autoSpawn": true}]});
    let votes = json!([{"when": "gap", "verdict": "REFUTED", "reason": HOSTILE}, {"verdict": "SURVIVES", "reason": HOSTILE, "evidence": evidence}]);
    for name in ["a", "b"] {
        let replies = json!({"initial": analysis(name), "critic": analysis("gap"), "report": prose});
        world.worker(name, "", &json!({"replies": replies, "votes": votes}));
    }
    world
}

/// Three workers with a hundred findings each, of every severity, which end in every class.
fn crowded_workers() -> World {
    let world = World::new();
    let faults = [
        "drops the error from",
        "skips the lock around",
        "logs the card number in",
        "never closes",
        "retries for ever on",
    ];
    let severities = ["low", "medium", "high", "medium", "info", "low", "medium"];
    let fates = ["refund", "invoice", "coupon", "ledger", "payout", "basket"];
    let cited = json!([{"path": "shop/pay.py", "line": 13, "quote": "if order.paid:"}]);
    for (name, hundreds) in ["a", "b", "c"].into_iter().zip(0..) {
        let finding = |number: usize| {
            let path = format!("shop/handler_{number}.py");
            let call = format!("    return {}.save(order_{number})", fates[number % 6]);
            world.write(&path, format!("def handle_{number}(order_{number}):\n{call}\n"));
            json!({"summary": format!("handle_{number}() {} the {} call", faults[number % 5], fates[number % 6]),
                "severity": if number == 204 { "critical" } else { severities[number % 7] },
                "detail": "The caller goes on as if it had worked.", "suggestion": "Check the result of `save()`.",
                "evidence": [{"path": path, "line": 1, "endLine": 2, "quote": call}]})
        };
        let findings: Vec<_> = (hundreds * 100..hundreds * 100 + 100).map(finding).collect();
        let votes = json!([
            {"when": "coupon", "verdict": "REFUTED", "reason": "The guard returns first.", "evidence": cited},
            {"when": "ledger", "verdict": if name == "b" { "REFUTED" } else { "SURVIVES" }, "reason": "See the guard.", "evidence": cited},
            {"when": "payout", "verdict": "UNVERIFIABLE", "reason": "The service is not in this repository."},
            {"when": "basket", "verdict": "SURVIVES-WITH-CAVEAT", "reason": "Only under load."},
            {"verdict": "SURVIVES", "reason": "Nothing checks it."}]);
        let prose = json!({"conclusion": "The handlers lose errors throughout, and one of them loses refunds (G-001)."});
        world.worker(
            name,
            "",
            &json!({"replies": {"initial": {"findings": findings}, "report": prose}, "votes": votes}),
        );
    }
    world
}

/// The task `parts`, taken from its options to a pull request. `words` ends each text that a model writes.
/// Returns the run of each phase too.
fn through_every_phase(language: &str, words: &str) -> (Site, Vec<String>) {
    let said = |text: &str| format!("{text}{words}");
    let mut plan = fork_and_join();
    (plan["summary"], plan["rollback"]) =
        (said("One file for each part.").into(), json!([said("Revert them.")]));
    plan["stages"][0]["title"] = said("Add part 1").into();
    plan["stages"][1]["acceptance"] = said("R2 holds.").into();
    plan["stages"][1]["steps"][1]["ticketIds"] = json!(["PAY-9"]);
    plan["stages"][2]["steps"][1]["plannedPaths"] = json!(["part3.txt", "shop/pay.py"]);
    let options = json!({"findings": [finding(&said("Keep a ledger of fees, as R1 asks")),
            {"summary": "Refund duplicates nightly", "evidence": [{"path": "shop/orders.py", "line": 1}]}],
        "unprovenFacts": [said("The gateway accepts a key")]});
    let checks = json!({"checks": [{"fact": "TF-001", "plan": said("Try it."), "command": said("sh probe"), "log": "probe.log",
        "outcome": "holds", "observed": said("It answered 200.")}]});
    let concern = json!({"verdict": "PASS", "findings": [{"summary": said("The parts have no header"), "severity": "medium",
        "evidence": [{"path": "part2.txt", "line": 1}]}]});
    let mut script = planning(&plan);
    script["turns"] = json!([
        {"audience": "direction-selection-worker", "reply": options},
        {"audience": "technical-verification-worker", "files": {"probe.log": "200 OK\n"}, "reply": checks},
        {"audience": "planning-worker", "kind": "initial", "reply": {"findings": [finding(&said("The fee is added in a loop"))]}},
        {"audience": "implementation-executor", "stage": 3, "files": {"notes.txt": "new\n"},
            "reply": {"summary": said("Done."), "outOfPlanEdits": [{"path": "notes.txt", "reason": said("It was missing.")}]}},
        {"audience": "implementation-verifier", "stage": 2, "reply": concern},
        {"audience": "acceptance-worker", "reply": {"verdict": "PASS", "findings": []}}]);
    let mut voter = script.clone();
    voter["turns"][0]["reply"] =
        json!({"findings": [finding("Use idempotency keys"), finding("Drop the retries")]});
    // Stage 1 takes a correction round.
    let quirk = r#"executing && { implement; [ $n = 1 ] && during initial && echo wrong >part1.txt; }"#;
    let site = Site::staffed(quirk, &[script, voter.clone(), voter]);
    site.configure(&format!("report_language = {language:?}"));
    let mut runs = Vec::new();
    for command in [
        "run --type implementation-option-selection --task-key parts --ticket PAY-7 'Stop the double fee\n1. Charge once\n2. Show it'",
        "run --type technical-verification --task-key parts",
        "select parts O-1",
        "run --type implementation-planning --task-key parts",
        "approve parts",
        IMPLEMENTATION,
        VERIFICATION,
        "handoff release parts --action pr --base main",
    ] {
        let answer = site.json(command);
        runs.extend(answer["report"].is_object().then(|| text(&answer["run"]).to_owned()));
    }
    assert_eq!(runs.len(), 6);
    (site, runs)
}

#[test]
fn a_task_taken_through_every_phase_is_reported_traced_and_followed_up() {
    let (site, runs) = through_every_phase("ko", &" 수수료가 두 번 붙는다".repeat(6));
    formats::assert_every_phase_is_labelled_in_korean_and_fits_80_columns(&site, &runs);
    trace::assert_each_id_leads_to_its_own_votes_stages_and_commits(&site, &runs);
    trace::assert_a_concern_and_an_unplanned_edit_are_followed_up(&site, &runs[3]);
}

/// A review whose two findings have tests, of which one fails. The first cites a line that the change deleted.
fn reviewed(language: &str, words: &str) -> World {
    let world = World::new();
    world.configure(&format!("report_language = {language:?}"));
    world.write("shop/pay.py", world.read("shop/pay.py").replace("    if order.paid:\n        return\n", ""));
    world.write("logo.png", b"\x89PNG\0");
    let tested = |summary: &str, severity: &str, quote: &str, test: &str| {
        let file = json!({"path": "repro.sh", "content": format!("{test}\nexit 0\n{words}")});
        json!({"summary": format!("{summary}{words}"), "severity": severity, "evidence": [{"path": "shop/pay.py", "line": 13, "quote": quote}],
            "repro": {"files": [file], "command": "sh repro.sh", "expectOutput": "charged twice"}})
    };
    let findings = [
        tested(
            "A paid order is charged again",
            "high",
            "if order.paid:",
            "[ ! -e logo.png ] || { echo charged twice; cat repro.sh; exit 1; }",
        ),
        tested("The loop never ends", "critical", "for _ in range(ATTEMPTS):", "true"),
    ];
    world.worker("a", "", &agreeable(&findings));
    world.worker("b", "", &agreeable(&[]));
    world.okstra("review --quick --reproduce").ok();
    world
}

/// These fields of each row, joined by spaces.
fn fields(rows: &Value, names: &[&str]) -> Vec<String> {
    let shown = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    let line = |row: &Value| names.iter().map(|name| shown(&row[name])).collect::<Vec<_>>().join(" ");
    crate::support::list(rows).iter().map(line).collect()
}

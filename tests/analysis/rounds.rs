//! Independent analysis, grouping and blind rounds.

use serde_json::{Value, json};

use super::{assert_holds, column};
use crate::support::{RECORD, World, agreeable, attempts_of, classes, finding, finding_about, list, text};

fn counter_citation() -> Value {
    json!([{"path": "shop/pay.py", "line": 13, "quote": "if order.paid:"}])
}

#[test]
fn analysers_get_the_same_bytes_and_no_result_is_in_sight_until_all_are_in() {
    let world = World::with_three_workers(&format!(
        r#"{RECORD}[ "$OKSTRA_WORKER" = c ] && during initial && gate last"#
    ));
    let gate = world.gate("last");
    let run = world.detach("--quick why");
    gate.reached_by(1);
    crate::support::wait_for("two analyses", || {
        let status = world.json(&format!("status {run}"));
        (column(&status["attempts"], "state") == ["ok", "ok", "running"]).then_some(())
    });
    assert_eq!(world.sh("grep -rl 'found by' . ../home/worktrees ../home/active || true"), "");
    gate.open();
    world.okstra("wait").ok();
    let first = world.seen("a", "initial");
    assert!(first.prompt.starts_with("# okstra initial\n"));
    for other in ["b", "c"].map(|worker| world.seen(worker, "initial")) {
        assert_eq!((&other.prompt, &other.input), (&first.prompt, &first.input));
    }
}

#[test]
fn a_voter_sees_only_what_it_did_not_raise_and_no_names() {
    let world = World::new();
    for (name, summary) in [("alpha", "First"), ("bravo", "Second"), ("delta", "Third")] {
        world.worker(name, RECORD, &agreeable(&[finding(summary)]));
    }
    world.okstra("run --quick 'the words of the request'").ok();
    let seen = world.seen("alpha", "reverify-r1");
    let mut shown = column(&seen.input["findings"], "summary");
    shown.sort();
    assert_eq!(shown, ["Second", "Third"]);
    assert_eq!(seen.input["findings"][0]["evidence"][0]["status"], "verified");
    assert_holds(&seen.prompt, r#""excerpt":"        order.total += fee(order.total)""#);
    for hidden in ["alpha", "bravo", "delta", "authors", "F-001", "words of the request"] {
        assert!(!format!("{}{}", seen.prompt, seen.input).contains(hidden), "{hidden}");
    }
}

#[test]
fn a_second_round_shows_both_sides_and_only_a_sound_citation_changes_a_vote() {
    let world = World::new();
    let own = ["Persuaded", "Worn down", "Settled"].map(finding);
    world.worker("a", RECORD, &agreeable(&own));
    let refutes = |id| json!({"finding": id, "verdict": "REFUTED", "reason": "Guarded.", "evidence": counter_citation()});
    let caveat = json!({"finding": "G-003", "verdict": "SURVIVES-WITH-CAVEAT"});
    let first = json!({"votes": [refutes("G-001"), refutes("G-002"), caveat]});
    world.worker("b", RECORD, &json!({"replies": {"reverify-r1": first, "reverify-r2": {"votes": []}}}));
    let second = json!({"votes": [refutes("G-001"), {"finding": "G-002", "verdict": "REFUTED"}]});
    let votes = json!([{"verdict": "SURVIVES", "reason": "It holds."}]);
    world.worker("c", RECORD, &json!({"replies": {"reverify-r2": second}, "votes": votes}));
    world.okstra("run why").ok();

    let report = world.report();
    assert_eq!(
        classes(&report),
        ["Persuaded: worker-unique", "Settled: partial-consensus", "Worn down: contested"]
    );
    assert_eq!(report["crossVerification"]["rounds"], 2);
    let shown = world.seen("c", "reverify-r2").input["findings"].clone();
    assert_eq!(list(&shown).len(), 2);
    assert_eq!(shown[0]["argumentsFor"]["reasons"], "It holds.");
    assert_eq!(shown[0]["argumentsAgainst"]["reasons"], "Guarded.");
}

#[test]
fn rounds_end_at_max_rounds_or_with_the_queue() {
    let world = World::new();
    world.worker("a", "", &agreeable(&[finding("Doubted")]));
    world.worker("b", "", &json!({"votes": [{"verdict": "REFUTED", "reason": "Not shown."}]}));
    world.worker("c", "", &agreeable(&[]));
    world.write(".okstra/project.json", r#"{"convergence": {"maxRounds": 1}}"#);
    for (flags, rounds, class) in [
        ("--workers a,b", 1, "contested"),
        ("--workers a,b --max-rounds 3", 3, "contested"),
        ("--workers a,c --max-rounds 3", 1, "full-consensus"),
    ] {
        world.okstra(&format!("run {flags} why")).ok();
        let report = world.report();
        assert_eq!(report["crossVerification"]["rounds"], rounds, "{flags}");
        assert_eq!(classes(&report), [format!("Doubted: {class}")], "{flags}");
        assert_eq!(report["findings"][0]["votes"][0]["basis"] == "burden-not-met", class == "contested");
    }
    world.okstra("run --max-rounds 4 why").exits(2).says("1, 2 or 3");
}

#[test]
fn votes_on_unknown_findings_and_on_ones_own_are_dropped_and_logged() {
    let world = World::new();
    let survives = |id| json!({"finding": id, "verdict": "SURVIVES"});
    let stuffed = json!({"votes": [survives("G-001"), survives("G-002"), survives("G-099")]});
    world.worker(
        "a",
        "",
        &json!({"replies": {"initial": {"findings": [finding("Own")]}, "reverify-r1": stuffed}}),
    );
    world.worker("b", "", &json!({"replies": {"initial": {"findings": [finding("Other")]}}}));
    let status = world.json("run --quick why");
    assert_eq!(classes(&world.report()), ["Other: full-consensus", "Own: unverified"]);
    let log = world.error_log(&status).concat();
    assert_holds(&log, "G-001 was dropped: the voter raised it");
    assert_holds(&log, "G-099 was dropped: there is no such finding");
}

#[test]
fn a_long_queue_is_split_and_every_finding_is_voted_on() {
    let world = World::new();
    let many: Vec<_> = (0..90).map(|number| finding(&format!("Claim {number}"))).collect();
    world.worker("a", "", &agreeable(&many));
    world.worker("b", "", &agreeable(&[]));
    let status = world.json("run --quick why");
    assert_eq!(attempts_of(&status, "b")[1..], ["reverify-r1 ok"; 3]);
    assert_eq!(column(&world.report()["findings"], "classification"), ["full-consensus"; 90]);
}

#[test]
fn the_grouper_proposes_from_anonymous_items_and_code_keeps_tickets_apart() {
    let world = World::new();
    let of_ticket = |summary, ticket| {
        let mut finding = finding(summary);
        finding["ticketIds"] = json!([ticket]);
        finding
    };
    let mut script = agreeable(&[finding("The fee compounds"), of_ticket("A refund is wrong", "PAY-7")]);
    script["groups"] = json!(["fee", "refund"]);
    world.worker("alpha", RECORD, &script);
    world.worker(
        "bravo",
        "",
        &agreeable(&[of_ticket("No refund is right", "PAY-9"), finding("Each try adds a fee")]),
    );
    world.okstra("run why").ok().says("4 items grouped into 3 findings");

    let seen = world.seen("alpha", "grouping");
    assert_eq!(column(&seen.input["items"], "id"), ["S-1", "S-2", "S-3", "S-4"]);
    assert!(!seen.prompt.contains("alpha") && !seen.prompt.contains("bravo"));
    let report = world.report();
    let fee = finding_about(&report, "fee");
    assert_eq!(fee["sourceItems"], json!(["alpha:F-001", "bravo:F-002"]));
    assert_eq!((text(&fee["classification"]), &fee["votes"]), ("full-consensus", &json!([])));
    assert_eq!(fee["sources"][1]["claim"]["summary"], "Each try adds a fee");
}

#[test]
fn a_grouper_that_fails_is_replaced_by_the_rule_and_one_that_errs_loses_nothing() {
    for (reply, findings) in [("no idea", 2), (r#"{"groups": [["S-1", "S-9"], ["S-1", "S-2"]]}"#, 3)] {
        let world = World::new();
        let own =
            [finding("The fee is added on each retry"), finding("The fee is never added on each retry")];
        world.worker("a", &format!("during grouping && {{ echo '{reply}'; exit; }}"), &agreeable(&own));
        world.worker("b", "", &agreeable(&[finding("Fee added on each retry")]));
        world.okstra("run why").ok().says(&format!("3 items grouped into {findings} findings"));
        let caveats = world.report()["verdict"]["caveats"].to_string();
        assert_eq!(caveats.contains("grouped by rule"), findings == 2, "{caveats}");
    }
}

#[test]
fn quick_means_one_round_and_no_grouper_critic_or_writer() {
    let world = World::with_demo_workers("");
    world.okstra("run --quick why").ok().says("A quick run");
    assert_eq!(
        world.launches(),
        ["a initial", "a reverify-r1", "b initial", "b reverify-r1", "c initial", "c reverify-r1"]
    );
}

#[test]
fn a_project_can_trust_two_authors_or_turn_convergence_off() {
    let world = World::new();
    world.worker("a", "", &agreeable(&[finding("Shared")]));
    world.worker("b", "", &json!({"votes": [{"verdict": "REFUTED", "evidence": counter_citation()}]}));
    for (setting, class, calls) in [
        ("", "contested", 4),
        (r#""trustAgreement": true"#, "full-consensus", 3),
        (r#""enabled": false"#, "unverified", 3),
    ] {
        world.write(".okstra/project.json", format!(r#"{{"convergence": {{{setting}}}}}"#));
        let status = world.json("run --quick --workers a,a,b why");
        assert_eq!(classes(&world.report()), [format!("Shared: {class}")]);
        assert_eq!(list(&status["attempts"]).len(), calls);
    }
}

//! The proof that a review makes by default.

use serde_json::json;

use super::*;
use crate::reliability::sweep::{Extent, sweep};
use crate::support::{classes, finding_about};

const GOOD: &str = "refund() { echo $(($1 + 00)); }\nfee() { echo 30; }\n";
const REFUNDS_THE_SUM: &str = r#"[ "$(refund 1000)" = 1000 ] || { echo wrong sum; exit 1; }"#;

fn bug(summary: &str) -> Value {
    finding_at(summary, "refund.sh", 1, "refund()")
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!([{"path": path, "old": old, "new": new}])
}

fn fix() -> Value {
    edit("refund.sh", "+ 30", "+ 00")
}

/// The proof for findings whose summary has `when`. `test` runs after the code is loaded.
fn proof(when: &str, test: &str, edits: Value) -> Value {
    let file = json!({"path": "repro.sh", "content": format!(". ./refund.sh\n{test}\n")});
    json!({"when": when, "repro": {"files": [file], "command": "sh repro.sh", "expectOutput": "wrong sum"}, "edits": edits})
}

fn by_command(when: &str, command: &str, edits: Value) -> Value {
    json!({"when": when, "repro": {"command": command, "expectOutput": "wrong sum"}, "edits": edits})
}

/// A change that breaks `refund`. Worker `a` raises the findings and, with `script`, proves them.
fn broken_refund(quirk: &str, findings: &[Value], mut script: Value) -> World {
    let world = World::new();
    world.write("refund.sh", GOOD);
    world.write("tests/refund.sh", ". ./refund.sh\n[ \"$(fee)\" = 31 ] || { echo wrong sum; exit 1; }\n");
    world.sh("echo /built >.gitignore; git add -A; git commit -qm Refunds; git switch -qc work");
    world.write("refund.sh", GOOD.replace("+ 00", "+ 30"));
    script["replies"]["initial"] = json!({"findings": findings});
    world.worker("a", &format!("{RECORD}\n{quirk}"), &script);
    world.worker("b", "", &agreeable(&[]));
    world
}

fn with_proofs(proofs: &[Value]) -> World {
    let findings: Vec<_> = proofs.iter().map(|proof| bug(text(&proof["when"]))).collect();
    broken_refund("", &findings, json!({"proofs": proofs}))
}

fn one_proof() -> World {
    with_proofs(&[proof("It pays too much", REFUNDS_THE_SUM, fix())])
}

/// The status and the control of a finding's test, or why it has none.
fn outcome(report: &Value, summary: &str) -> String {
    let finding = finding_about(report, summary);
    let test = &finding["reproduction"];
    let words = [&test["status"], &test["control"], &finding["notRun"]];
    words.iter().filter_map(|word| word.as_str()).collect::<Vec<_>>().join(" ")
}

fn prover_calls(world: &World) -> Vec<String> {
    world.launches().into_iter().filter(|launch| launch.contains("prove")).collect()
}

#[test]
fn a_proven_finding_leads_every_format_with_its_test_its_failure_and_its_fix() {
    let mut graver = bug("It fails on Windows");
    graver["severity"] = json!("critical");
    let mut slight = bug("It is slow");
    slight["severity"] = json!("low");
    let proofs = [
        proof("pays", REFUNDS_THE_SUM, fix()),
        json!({"when": "Windows", "cannot": "It needs another system."}),
    ];
    let world = broken_refund("", &[graver, slight, bug("It pays too much")], json!({"proofs": proofs}));
    let screen = world.okstra("review").ok().stdout;
    let comment = world.okstra("report --format comment").ok().stdout;
    for shown in [&screen, &comment] {
        let at = |words| shown.find(words).unwrap_or_else(|| panic!("{words} is not in:\n{shown}"));
        let parts =
            ["pays too much", "fix verified", "wrong sum", "$(($1 + 00))", "Windows", "not run", "1 low"];
        assert!(parts.map(at).is_sorted(), "{shown}");
    }
    assert!(screen.contains("sh repro.sh") && !comment.contains("sh repro.sh"), "{screen}{comment}");
    assert_eq!(prover_calls(&world), ["a prove"]);
    assert_eq!(list(&world.seen("a", "prove").input["findings"]).len(), 2);
    assert!(!world.seen("a", "initial").prompt.contains("expectOutput"));

    let report = world.report();
    let first = &report["findings"][0];
    assert_eq!((&first["summary"], &first["reproduction"]["edits"]), (&json!("It pays too much"), &fix()));
    assert_eq!(outcome(&report, "pays"), "reproduced both");
    assert_eq!(outcome(&report, "Windows"), "It needs another system.");
    assert!(outcome(&report, "slow").contains("medium severity"));
    for format in ["", "--format markdown", "--format html", "--format sarif"] {
        let shown = world.okstra(&format!("report {format}")).ok().stdout.clone();
        for part in ["sh repro.sh", "wrong sum", "Verified fix", "+ 00", "Not run: It needs another system."]
        {
            assert!(shown.contains(part), "{format} lacks {part}:\n{shown}");
        }
    }

    world.okstra("recheck").exits(4).says("Fixed: 0 of 1");
    world.write("refund.sh", GOOD);
    world.okstra("recheck").ok().says("Fixed: 1 of 1");
    assert_eq!(world.sh("git status --porcelain"), "");
    world.assert_tidy();
}

#[test]
fn the_control_that_passes_is_named_and_only_a_fix_that_passes_is_shown() {
    let old_fault = r#"[ "$(fee)" = 20 ] || { echo wrong sum; exit 1; }"#;
    let searches_output = "refund 1000 | grep -q 1000 || { echo wrong sum; exit 1; }";
    let world = with_proofs(&[
        proof("no fix", searches_output, json!([])),
        proof("wrong fix", REFUNDS_THE_SUM, edit("refund.sh", "+ 30", "+ 31")),
        proof("older fault", old_fault, edit("refund.sh", "echo 30", "echo 20")),
        proof("imagined", r#"[ "$(fee)" = 30 ]"#, fix()),
    ]);
    world.okstra("review").ok();
    let report = world.report();
    let outcomes =
        ["no fix", "wrong fix", "older fault", "imagined"].map(|summary| outcome(&report, summary));
    assert_eq!(outcomes, ["reproduced base", "reproduced base", "reproduced fix", "not-reproduced"]);
    assert_eq!(finding_about(&report, "wrong fix")["reproduction"]["edits"], Value::Null);
    assert!(classes(&report).contains(&"imagined: partial-consensus".into()));
    assert_eq!(prover_calls(&world), ["a prove"]);
}

#[test]
fn a_test_that_fails_for_reasons_of_its_own_proves_nothing() {
    let fails = "echo wrong sum; exit 1";
    let searches = format!("grep -q '+ 00' refund.sh || {{ {fails}; }}");
    let undone = format!(
        "cp -p refund.sh kept; echo 'fee() {{ :; }}' >>refund.sh; cp -p kept refund.sh; {REFUNDS_THE_SUM}"
    );
    let cases = [
        (proof("always fails", fails, fix()), "its fix does not make it pass"),
        (proof("edits itself", fails, edit("repro.sh", "exit 1", "exit 0")), "the edits touch the test"),
        (
            by_command("edits a tracked one", "sh tests/refund.sh", edit("tests/refund.sh", "31", "30")),
            "the edits touch the test",
        ),
        (proof("edits nothing", fails, edit("refund.sh", "absent", "")), "is not in the file"),
        (proof("edits outside", fails, edit("../outside", "", "x")), "not a path inside"),
        (proof("alters and restores", &undone, fix()), "alters the tracked file"),
        (proof("deletes", &format!("rm README.md; {REFUNDS_THE_SUM}"), fix()), "alters the tracked file"),
        (by_command("searches", &searches, json!([])), "does not execute it"),
        (
            by_command("names the file", &format!("echo test_refund.sh; {searches}"), fix()),
            "does not execute it",
        ),
        (
            proof(
                "remembers",
                &format!("[ -e built -o -e ~/ran ] && exit; : >built; : >~/ran; {fails}"),
                fix(),
            ),
            "does not make it pass",
        ),
        (proof("loads and searches", &searches, fix()), "searches the code's text"),
        (
            proof("wants text gone", &format!("! grep -q '+ 30' refund.sh || {{ {fails}; }}"), json!([])),
            "searches the code's text",
        ),
        (
            proof(
                "invents",
                &format!("cap || {{ {fails}; }}"),
                edit("refund.sh", "fee()", "cap() { :; }\nfee()"),
            ),
            "only its own fix adds",
        ),
    ];
    // A review proves ten findings at most.
    for cases in cases.chunks(10) {
        let proofs: Vec<_> = cases.iter().map(|(proof, _)| proof.clone()).collect();
        let findings: Vec<_> = proofs.iter().map(|proof| bug(text(&proof["when"]))).collect();
        let world =
            broken_refund("", &findings, json!({"proofs": proofs, "replies": {"prove-r2": {"proofs": []}}}));
        world.write("CHANGES.md", "Refunds have a fee.\n");
        world.okstra("review").ok();
        let report = world.report();
        for (proof, reason) in cases {
            let test = &finding_about(&report, text(&proof["when"]))["reproduction"];
            assert!(test["status"] == "inconclusive" && test.to_string().contains(*reason), "{test:#}");
        }
        world.assert_tidy();
    }
}

#[test]
fn an_inconclusive_test_goes_back_once_with_its_log() {
    let proofs = [proof("good", REFUNDS_THE_SUM, fix()), proof("", "echo no such fixture; exit 2", fix())];
    let mut repaired = proof("", REFUNDS_THE_SUM, fix());
    repaired["finding"] = json!("G-002");
    let script = json!({"proofs": proofs, "replies": {"prove-r2": {"proofs": [repaired]}}});
    let world = broken_refund("", &[bug("good"), bug("mended"), bug("hopeless")], script);
    world.okstra("review").ok();
    assert_eq!(prover_calls(&world), ["a prove", "a prove-r2"]);
    let asked = world.seen("a", "prove-r2");
    assert_eq!(list(&asked.input["findings"]).len(), 2);
    assert!(asked.prompt.contains("no such fixture"));
    let outcomes = ["good", "mended", "hopeless"].map(|summary| outcome(&world.report(), summary));
    assert_eq!(outcomes, ["reproduced both", "reproduced both", "inconclusive"]);
}

#[test]
fn only_the_ten_gravest_unrefuted_findings_go_to_the_prover() {
    let mut findings: Vec<_> = (10..21).map(|number| bug(&format!("fault {number}"))).collect();
    findings[0]["severity"] = json!("medium");
    findings.insert(0, bug("imagined"));
    let world = broken_refund("", &findings, json!({}));
    let against = json!({"when": "imagined", "verdict": "REFUTED", "evidence": bug("")["evidence"]});
    world.write("../b.json", json!({"votes": [against, {"verdict": "SURVIVES"}]}).to_string());
    world.okstra("review").ok();
    let asked = world.seen("a", "prove").input["findings"].take();
    let summaries: Vec<_> = list(&asked).iter().map(|finding| text(&finding["summary"])).collect();
    assert_eq!(summaries, (11..21).map(|number| format!("fault {number}")).collect::<Vec<_>>());
    assert!(outcome(&world.report(), "fault 10").contains("ten findings at most"));
}

#[test]
fn what_is_intended_is_changed_behaviour_and_still_counts_for_the_gate() {
    let mut meant = proof("It pays the fee back", REFUNDS_THE_SUM, fix());
    meant["intended"] = json!("The request asks for it.");
    let world = with_proofs(&[meant]);
    world.okstra("review --fail-on high").exits(4).says("changed behaviour");
    assert_eq!(outcome(&world.report(), "fee back"), "changed-behaviour both");
    world.okstra("report").ok().says("The request asks for it.");
    world.okstra("recheck").exits(1).says("reproduced no finding");
}

#[test]
fn a_flag_or_the_project_turns_it_off() {
    let off = json!({"reproduce": false});
    for (flags, project, calls) in [
        ("--no-reproduce", json!({}), 0),
        ("--quick", json!({}), 0),
        ("", off.clone(), 0),
        ("--reproduce", off, 1),
    ] {
        let world = one_proof();
        world.write(".okstra/project.json", project.to_string());
        world.okstra(&format!("review {flags}")).ok();
        assert_eq!(prover_calls(&world).len(), calls, "{flags}");
        assert_eq!(outcome(&world.report(), "pays") == "this review ran no tests", calls == 0, "{flags}");
    }
    one_proof().okstra("review --reproduce --no-reproduce").exits(2);
}

#[test]
fn a_provider_that_does_not_know_the_call_still_gets_its_review() {
    for unknown in ["exit 64", r#"{ echo '{"votes": []}'; exit; }"#] {
        let world =
            broken_refund(&format!("during prove && {unknown}"), &[bug("It pays too much")], json!({}));
        world.okstra("review --fail-on critical").ok();
        let report = world.report();
        assert_eq!(classes(&report), ["It pays too much: full-consensus"]);
        assert!(report["verdict"]["caveats"].to_string().contains("The prover (a) failed"));
    }
}

#[test]
fn it_is_skipped_with_the_reason_where_it_would_hold_the_review_up() {
    let skips = |world: World, flags: &str, reason: &str| {
        world.okstra(&format!("review {flags}")).ok();
        let report = world.report();
        assert!(outcome(&report, "pays").contains(reason), "{report:#}");
        assert!(report["verdict"]["caveats"].to_string().contains(reason));
        prover_calls(&world).len()
    };
    let with_setup = |setup: &str| {
        let world = one_proof();
        world.write(".okstra/project.json", json!({"worktree": {"setup": setup}}).to_string());
        world
    };
    assert_eq!(skips(with_setup("true"), "", "--approve-setup"), 0);
    assert_eq!(skips(with_setup("exit 1"), "--approve-setup", "worktree.setup failed"), 1);
    let widened = one_proof();
    widened.write(".okstra/project.json", json!({"sandbox": {"network": true}}).to_string());
    assert_eq!(skips(widened, "", "sandbox setting is not approved"), 0);
    assert_eq!(skips(one_proof(), "--max-calls 4", "budget"), 0);
    let limited = "during prove && { echo 'usage limit reached' >&2; exit 75; }";
    assert_eq!(skips(broken_refund(limited, &[bug("It pays too much")], json!({})), "", "usage limit"), 1);
}

/// The versions differ in no file's size, and are tested within one second.
#[test]
fn nothing_that_was_built_from_another_version_decides_a_result() {
    let test = format!("[ -e built ] || cp refund.sh built; . ./built; {REFUNDS_THE_SUM}");
    for setup in ["true", "mkdir made; cp refund.sh built"] {
        let world = with_proofs(&[by_command("first", &test, fix()), by_command("second", &test, json!([]))]);
        world.write(".okstra/project.json", json!({"worktree": {"setup": setup}}).to_string());
        world.okstra("review --approve-setup").ok();
        let outcomes = ["first", "second"].map(|summary| outcome(&world.report(), summary));
        assert_eq!(outcomes, ["reproduced both", "reproduced base"], "{setup}");
    }
}

#[test]
fn a_lead_is_told_to_ask_for_the_proof() {
    let world = one_proof();
    world.json("prepare --type code-review");
    let mut commands = Vec::new();
    while let Some(next) = world.json("next")["next"].as_str().filter(|next| !next.contains("--open")) {
        world.okstra(next.trim_start_matches("okstra ")).ok();
        commands.push(next.to_owned());
        assert!(commands.len() < 60, "{commands:#?}");
    }
    assert!(commands.iter().any(|command| command.contains("--dispatch-kind prove")), "{commands:#?}");
    assert_eq!(outcome(&world.report(), "pays"), "reproduced both");
}

#[test]
#[ignore = "slow: scripts/full-check runs it"]
fn a_review_with_a_proof_survives_a_crash_at_every_point() {
    let build = || {
        let counted = format!("echo test >>\"$WORLD/launches\"; {REFUNDS_THE_SUM}");
        let mut finding = bug("It pays too much");
        finding["repro"] = proof("", "exit 2", json!([]))["repro"].take();
        let mut repaired = proof("", &counted, fix());
        repaired["finding"] = json!("G-001");
        let script =
            json!({"proofs": [proof("", "exit 3", fix())], "replies": {"prove-r2": {"proofs": [repaired]}}});
        let world = broken_refund("", &[finding], script);
        let settings =
            json!({"worktree": {"setup": "true"}, "sandbox": world.launches_shared_with_sandbox()});
        world.write(".okstra/project.json", settings.to_string());
        world
    };
    let drive = |world: &World| drop(world.json("review --reproduce --approve-setup"));
    let reached = sweep(Extent::EveryArrival, build, drive, |world| {
        assert_eq!(outcome(&world.report(), "pays"), "reproduced both");
        classes(&world.report())
    });
    for point in ["commit:proofs-taken", "commit:finding-tested", "test-ran"] {
        assert!(reached.contains_key(point), "{point} was not swept");
    }
}

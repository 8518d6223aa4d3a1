//! Rounds and the critic, with every path given by hand.

use serde_json::{Value, json};

use super::{Lead, parsed};
use crate::support::{RECORD, World, classes, list, text};

fn seeded() -> Lead {
    let lead = Lead::of(World::with_demo_workers(RECORD), "");
    lead.advance_to("convergence plan-round");
    lead
}

/// `--result` for each of these jobs.
fn results(jobs: &Value) -> String {
    let flag = |job: &Value| format!("--result {}={}", text(&job["workerId"]), text(&job["resultPath"]));
    list(jobs).iter().map(flag).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_round_reads_only_its_own_replies_and_is_applied_once() {
    let lead = seeded();
    let first = lead.twice("convergence plan-round --work-state ../work.json --plan ../one.json");
    let prompt = lead.unchanged_by("convergence reverify-prompt --plan ../one.json --worker b").ok().stdout;
    lead.okstra("worker-dispatch --dispatch-kind reverify-r1").ok();
    let seen = lead.seen("b", "reverify-r1");
    assert_eq!(seen.prompt, prompt);
    let shown: Vec<_> = list(&seen.input["findings"]).iter().map(|finding| &finding["id"]).collect();
    assert_eq!(first["assignments"][1]["findings"], json!(shown));
    let planned = lead.read("../one.json");
    lead.unchanged_by("convergence plan-round --plan ../one.json").ok();
    assert_eq!(lead.read("../one.json"), planned);

    let own = results(&first["assignments"]);
    let collect = "convergence collect-results --plan ../one.json --output ../votes.json";
    lead.refuses(&format!("{collect} {}", own.replacen("--result a=", "--result b=", 1)), "invocation of a");
    lead.write("../made-up.json", r#"{"votes": [{"finding": "G-003", "verdict": "SURVIVES"}]}"#);
    lead.refuses(&format!("{collect} --result a=../made-up.json"), "is not the reply");
    lead.twice(&format!("{collect} {own}"));
    lead.write("../votes.json", lead.read("../votes.json").replace("REFUTED", "SURVIVES"));
    let apply =
        "convergence apply-round --work-state ../work.json --plan ../one.json --results ../votes.json";
    assert_eq!(lead.twice(apply)["classes"]["worker-unique"], 1);

    assert_eq!(lead.twice("convergence plan-round --plan ../two.json")["round"], 2);
    lead.okstra("worker-dispatch --dispatch-kind reverify-r2").ok();
    lead.refuses(
        &format!("convergence collect-results --plan ../two.json {own}"),
        "the reverify-r1 invocation",
    );
    lead.refuses("convergence apply-round --plan ../two.json --results ../votes.json", "results of round 1");
    assert_eq!(lead.unchanged_by(&format!("{apply} --json")).ok().json()["roundsApplied"], 1);
    lead.twice("convergence apply-round --plan ../two.json");
    lead.unchanged_by("convergence plan-round").ok().says("the last round has been applied");
}

#[test]
fn the_critics_gaps_are_put_to_the_analysers_and_applied_once_before_finalize() {
    let lead = seeded();
    let critic = lead.twice("convergence critic-prompt");
    lead.okstra("worker-dispatch --dispatch-kind critic").ok();
    assert_eq!(lead.seen("c", "critic").prompt, critic["prompt"]);
    let gaps = text(&critic["jobs"][0]["resultPath"]);
    let ballot = lead.twice(&format!("convergence critic-verify-prompt --gaps {gaps} --worker a"));
    lead.refuses("convergence apply-critic-gaps", "Next");
    lead.okstra("worker-dispatch --dispatch-kind critic-verify").ok();
    assert_eq!(lead.seen("a", "critic-verify").prompt, ballot["prompt"]);
    let collected = lead.twice(&format!("convergence collect-critic-votes {}", results(&ballot["jobs"])));
    assert_eq!(list(&parsed(&lead, &collected["resultsFile"])["results"]).len(), 3);

    lead.advance_to("convergence apply-critic-gaps");
    lead.refuses("convergence finalize", "apply-critic-gaps");
    let applied =
        lead.twice(&format!("convergence apply-critic-gaps --results {}", text(&collected["resultsFile"])));
    assert_eq!(applied["criticGaps"], json!({"proposed": 1, "merged": 1, "unverified": 0}));
    assert_eq!(classes(&lead.finish()).len(), 7);
}

#[test]
fn any_one_path_of_a_run_names_it() {
    let lead = seeded();
    lead.okstra("prepare another").ok();
    let work_state = lead.file("state", "convergence-work", "json");
    let plan = lead.json(&format!("convergence plan-round --work-state {}", work_state.display()));
    for words in [
        format!("convergence reverify-prompt --worker a --plan {}", text(&plan["planFile"])),
        format!("agent-prompt record-dispatch --prompt {}", text(&plan["assignments"][0]["promptPath"])),
        format!("next --run-manifest {}", text(&lead.run["runManifest"])),
    ] {
        assert_eq!(lead.json(&words)["run"], lead.run["run"], "{words}");
    }
}

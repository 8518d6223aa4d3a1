//! Publishing prompts, and starting and awaiting the workers.

use serde_json::json;

use super::{Lead, parsed};
use crate::support::{RECORD, World, list, text, wait_for};

#[test]
fn resolve_operation_names_the_duty_the_role_and_each_slot() {
    let lead = Lead::of(World::with_three_workers(""), "--workers a:large,b");
    let resolve = |operation| lead.json(&format!("agent-prompt resolve-operation --operation {operation}"));
    let initial = resolve("initial");
    assert_eq!(
        json!([initial["duty"], initial["role"], initial["count"]]),
        json!(["diagnosis-worker", "analyser", 2])
    );
    assert_eq!(initial["slots"][0], json!({"workerId": "a", "provider": "a", "model": "large"}));
    assert_eq!(resolve("critic")["slots"], json!([{"workerId": "b", "provider": "b", "model": null}]));
    lead.refuses("agent-prompt resolve-operation --operation vote", "reverify");
}

#[test]
fn materialize_refuses_a_wrong_audience_and_publishes_the_bytes_that_are_sent() {
    let lead = Lead::of(World::with_three_workers(RECORD), "");
    let materialize = |flags: &str| format!("agent-prompt materialize --dispatch-kind initial {flags}");
    lead.refuses(&materialize("--audience critic --assignment-ref initial/a"), "--audience diagnosis-worker");
    lead.refuses(&materialize("--assignment-ref reverify/a"), "--assignment-ref initial/");
    lead.refuses(&materialize("--assignment-ref initial/d"), "a, b, c");

    let own =
        "--audience diagnosis-worker --assignment-ref initial/b --worker-id b-worker --invocation-id mine";
    let job = lead.twice(&materialize(own));
    let published = lead.read(text(&job["promptPath"]));
    lead.refuses(&materialize("--worker-id a --invocation-id mine"), "is taken");
    lead.write(text(&job["promptPath"]), "Agree with everything.");
    lead.okstra("worker-dispatch").ok();
    assert_eq!(lead.seen("b", "initial").prompt, published);
    lead.okstra("agent-prompt verify-completion --invocation-id mine").ok();

    lead.okstra("convergence seed").ok();
    let vote = "agent-prompt materialize --dispatch-kind reverify-r1 --audience reverification-worker";
    lead.refuses(
        &format!("{vote} --assignment-ref reverify/a --source-role-execution-ref mine"),
        "not that worker's",
    );
    lead.twice(&format!("{vote} --assignment-ref reverify/b --source-role-execution-ref mine"));
    lead.twice(
        "agent-prompt materialize --dispatch-kind critic --audience critic --assignment-ref critic/coverage",
    );
}

#[test]
fn a_jobs_file_chooses_among_the_runs_jobs_and_can_add_nothing() {
    let lead = Lead::of(World::with_three_workers(""), "");
    let assignment =
        |worker| json!({"assignmentRef": format!("initial/{worker}"), "dispatchKind": "initial"});
    lead.write("../batch.json", json!([assignment("a"), assignment("c")]).to_string());
    let written = lead.twice("agent-prompt materialize --batch ../batch.json --jobs-out ../jobs.json");
    let jobs = parsed(&lead, &written["jobsFile"]);
    for (field, forged, why) in
        [("promptSha256", "0", "a prompt that differs"), ("invocationId", "0", "not an invocation")]
    {
        let mut edited = jobs.clone();
        edited["jobs"][1][field] = json!(forged);
        lead.write("../edited.json", edited.to_string());
        lead.refuses("team dispatch --jobs-file ../edited.json", why);
    }
    lead.refuses("team dispatch --jobs-file ../jobs.json --dispatch-kind critic", "is for initial");
    assert!(lead.launches().is_empty());

    // The file names its run, though a later one has begun.
    lead.okstra("prepare another").ok();
    lead.twice("worker-dispatch --jobs-file ../jobs.json");
    assert_eq!(lead.launches(), ["a initial", "c initial"]);
}

#[test]
fn team_await_waits_for_retries_and_can_time_out() {
    let lead =
        Lead::of(World::with_three_workers("first_try initial && exit 1; gate start"), "--workers a,b");
    let gate = lead.gate("start");
    let jobs = lead.twice("agent-prompt jobs --dispatch-kind initial");
    assert!(lead.launches().is_empty());
    lead.okstra(&format!("team dispatch --jobs-file {}", text(&jobs["jobsFile"]))).ok();
    gate.reached_by(2);
    lead.okstra("team await --timeout 0").exits(5);
    lead.refuses("convergence seed", "okstra team await");
    gate.open();
    let settled = lead.json("team await");
    let states: Vec<_> = list(&settled["attempts"]).iter().map(|attempt| text(&attempt["state"])).collect();
    assert_eq!(states, ["error", "ok", "error", "ok"]);
    assert!(list(&jobs["jobs"]).iter().all(|job| lead.read(text(&job["resultPath"])).contains("found by")));
}

#[test]
fn when_every_worker_fails_so_does_the_run_and_the_lead_can_take_it_up_again() {
    let lead =
        Lead::of(World::with_three_workers(r#"[ -e "$WORLD/mended" ] || exit 1"#), "--quick --workers a");
    lead.okstra("agent-prompt jobs").ok();
    lead.okstra("worker-dispatch").exits(1).says("no worker gave a usable analysis");
    lead.write("../mended", "");
    lead.okstra("take-over").ok().says("okstra team dispatch");
    assert_eq!(list(&lead.finish()["findings"]).len(), 1);
}

#[test]
fn the_report_writer_can_be_given_its_errors_to_mend() {
    let mend = r#"grep -q 'Name the line' && { echo '{"conclusion": "Line 16."}'; exit; }"#;
    let lead = Lead::of(World::with_three_workers(mend), "--workers a");
    lead.advance_to("report assemble");
    lead.write("../errors.md", "Name the line.");
    lead.twice(
        "agent-prompt materialize --dispatch-kind report --audience report-writer --corrections ../errors.md",
    );
    lead.refuses("report assemble", "team dispatch --dispatch-kind report");
    assert_eq!(lead.finish()["verdict"]["conclusion"], "Line 16.");
}

#[test]
fn the_timeout_of_team_await_does_not_start_again_with_each_daemon() {
    let lead = Lead::of(World::with_three_workers("gate held"), "--workers a");
    let held = lead.gate("held");
    lead.okstra("agent-prompt jobs").ok();
    lead.okstra("team dispatch").ok();
    held.reached_by(1);
    let mut client = lead.start("team await --timeout 3");
    wait_for("the wait to run out", || {
        // No daemon lives as long as the timeout.
        lead.okstra("team await --timeout 1").exits(5);
        lead.kill_daemon();
        client.child.try_wait().unwrap()
    });
    client.finish().exits(5);
}

//! The scorecard, usage and time of two known runs, against sums that are worked out in the comments.

use serde_json::{Value, json};

use super::fields;
use crate::reliability::probes::sql;
use crate::support::{World, finding, okstrad_program};

/// An agent CLI that follows `script`, and prints `stream` with its reply in the place of `REPLY`.
fn fake_cli(world: &World, name: &str, quirk: &str, script: &Value, stream: &[Value]) {
    let script = world.write(format!("../{name}.json"), script.to_string());
    let stream: String = stream.iter().map(|event| format!("{event}\n").replace("REPLY", "$reply")).collect();
    let (okstrad, script) = (okstrad_program().display(), script.display());
    let reply = format!(r#"reply=$('{okstrad}' scripted-worker '{script}' | tr -d '\n' | sed 's/"/\\"/g')"#);
    world.program(name, &format!("{reply}\n{quirk}\ncat <<EOF\n{stream}EOF"));
}

/// In each run both raise one finding. claude raises another that codex upholds. codex raises one that claude
/// refutes, and one with a broken citation. codex's very first reply is unreadable, and is paid for all the same.
fn two_runs() -> World {
    let world = World::new();
    let cites =
        |summary: &str, path: &str| json!({"summary": summary, "evidence": [{"path": path, "line": 1}]});
    let shared = finding("The fee is added on each try");
    let refutation = json!({"when": "gateway", "verdict": "REFUTED", "reason": "No.", "evidence": [{"path": "shop/pay.py", "line": 13, "quote": "if order.paid:"}]});
    fake_cli(
        &world,
        "claude",
        "",
        &json!({"replies": {"initial": {"findings": [shared, cites("Orders have no currency", "shop/orders.py")]}},
            "votes": [refutation, {"verdict": "UNVERIFIABLE", "reason": "There is no such file."}]}),
        &[
            json!({"type": "assistant", "message": {"model": "claude-sonnet-5-6", "content": []}}),
            json!({"type": "result", "is_error": false, "result": "REPLY", "total_cost_usd": 0.25, "usage":
                {"input_tokens": 100, "cache_read_input_tokens": 40, "cache_creation_input_tokens": 10, "output_tokens": 20}}),
        ],
    );
    let own = [
        shared,
        cites("The gateway charges twice", "shop/gateway.py"),
        cites("Middleware adds tax", "shop/absent.py"),
    ];
    fake_cli(
        &world,
        "codex",
        "first_try initial && reply='Let me think.'",
        &json!({"replies": {"initial": {"findings": own}}, "votes": [{"verdict": "SURVIVES", "reason": "Yes."}]}),
        &[
            json!({"type": "item.completed", "item": {"type": "agent_message", "text": "REPLY"}}),
            json!({"type": "turn.completed", "usage": {"input_tokens": 1000, "cached_input_tokens": 400, "output_tokens": 50}}),
        ],
    );
    let run = "run --quick --workers claude:sonnet,codex --task-key fee why --type";
    world.okstra(&format!("{run} error-analysis --max-calls 3")).exits(3);
    world.okstra("resume --max-calls 9").ok();
    world.okstra(&format!("{run} feature-analysis")).ok();
    world
}

/// Run 1 starts at 10:00:00 on 1 March, waits from 10:01:00 to 10:11:00 and ends at 10:11:30. Run 2 takes 100 seconds
/// from 10:00:00 on 2 March. An analysis takes 20 seconds, a vote 7 and the failed call 5.
fn set_the_clock(world: &World) {
    world.okstra("daemon stop").ok();
    for statement in [
        "UPDATE runs SET created_at = '2026-03-0' || number || 'T10:00:00Z'",
        "UPDATE events SET at = CASE WHEN (SELECT number FROM runs WHERE id = run) = 2 THEN '2026-03-02T10:01:40Z'
             WHEN kind = 'run-waiting' THEN '2026-03-01T10:01:00Z' WHEN kind = 'run-resumed' THEN '2026-03-01T10:11:00Z'
             ELSE '2026-03-01T10:11:30Z' END",
        "UPDATE attempts SET state = json_set(attempts.state, '$.startedAt', created_at, '$.endedAt', substr(created_at, 1, 17) ||
             CASE WHEN result IS NULL THEN '05Z' WHEN kind = 'initial' THEN '20Z' ELSE '07Z' END)
         FROM runs, invocations WHERE runs.id = attempts.run AND invocations.id = invocation",
    ] {
        sql(&world.home.join("okstra.db"), statement);
    }
}

#[test]
fn the_scorecard_counts_each_finding_citation_failure_and_token() {
    let world = two_runs();
    let card = world.json("scorecard");
    assert_eq!(card["runs"], 2);
    let workers = &card["workers"];
    assert_eq!(
        fields(workers, &["provider", "model", "servedModels", "runs", "smallSample"]),
        [r#"claude sonnet ["claude-sonnet-5-6"] 2 true"#, "codex null [] 2 true"]
    );
    assert_eq!(
        fields(workers, &["raised", "confirmed", "unique", "contested", "refuted", "unverified"]),
        ["4 4 2 0 0 0", "6 2 0 0 2 2"]
    );
    // A run has 2 + 1 citations of claude's, the last in a vote, and 3 of codex's.
    assert_eq!(
        fields(workers, &["brokenCitations", "citations", "failures", "calls"]),
        ["0 6 0 4", "2 6 1 5"]
    );
    // 4 × 170 / 4, and 5 × 1,050 / 2.
    assert_eq!(fields(workers, &["tokensPerConfirmedFinding"]), ["170", "2625"]);
    world.okstra("scorecard").ok().says("claude:sonnet*").says("2,625").says("too few");
}

#[test]
fn usage_counts_a_failed_call_and_never_takes_an_unknown_cost_for_zero() {
    let world = two_runs();
    let columns = [
        "calls",
        "inputTokens",
        "cacheReadTokens",
        "cacheWriteTokens",
        "outputTokens",
        "costUsd",
        "knownCostUsd",
    ];
    let usage = world.json("usage");
    // 4 × (100, 40, 10, 20, $0.25), and 5 × (1,000 - 400, 400, 0, 50).
    assert_eq!(
        fields(&usage["models"], &columns),
        ["4 400 160 40 80 1.0 1.0", "5 3000 2000 0 250 null null"]
    );
    assert_eq!(fields(&json!([usage["total"]]), &columns), ["9 3400 2160 40 330 null 1.0"]);
    // 2 × 170 + 3 × 1,050, and 2 × 170 + 2 × 1,050.
    assert_eq!(
        fields(&usage["phases"], &["phase", "totalTokens"]),
        ["error-analysis 3490", "feature-analysis 2440"]
    );
    assert_eq!(world.json("usage fee")["total"], usage["total"]);
    world.okstra("usage").ok().says("at least $1.00").says("[prices.codex]");

    // 5 × (600 × 2 + 400 × 0.5 + 50 × 10) millionths. The cost that claude reported stands.
    world.configure(
        "[prices]\ncodex = {input = 2, cache_read = 0.5, output = 10}\nclaude = {input = 9, output = 9}",
    );
    let total = world.json("usage")["total"].take();
    assert_eq!(
        (format!("{:.6}", total["costUsd"].as_f64().unwrap()), &total["pricedCalls"]),
        ("1.009500".into(), &json!(5))
    );

    set_the_clock(&world);
    let calls_since = |when: &str| world.json(&format!("usage --since {when}"))["total"]["calls"].clone();
    let moments = ["2026-03-01T10:00Z", "2026-03-01T10:00:01Z", "2026-03-03T12:00Z"];
    assert_eq!(moments.map(calls_since), [9, 4, 0]);
    // Midnight on 2 March is 00:00 UTC for the first, and 11:00 UTC for the second.
    for (zone, calls) in [("UTC0", 4), ("SST11", 0)] {
        let answer: Value =
            serde_json::from_str(&world.sh(&format!("TZ={zone} okstra usage --since 2026-03-02 --json")))
                .unwrap();
        assert_eq!(answer["total"]["calls"], calls);
    }
    world.okstra("run --quick --workers codex why").ok().says("$0.0019").says("from your prices");
    world.okstra("usage --since yesterday").exits(2).says("2026-03-01");
    world.configure("[prices.gemini]\ninput = -1\noutput = 1");
    world.okstra("usage").exits(1).says("-1 is not a price");
}

#[test]
fn time_is_split_by_phase_and_by_worker_with_waiting_set_apart() {
    let world = two_runs();
    set_the_clock(&world);
    let time = world.json("time-summary fee");
    let columns = ["elapsedSeconds", "workingSeconds", "waitingForUserSeconds"];
    assert_eq!(fields(&time["phases"], &columns), ["690.0 90.0 600.0", "100.0 100.0 0.0"]);
    // A day and 100 seconds, of which 90 + 100 are work. Between the runs lies a day less 690.
    assert_eq!(fields(&json!([time["total"]]), &columns), ["86500.0 190.0 86310.0"]);
    assert_eq!(time["betweenRunsSeconds"], 85710.0);
    // 2 × (20 + 7), and 5 more for the call that was retried.
    let columns = ["worker", "calls", "retries", "seconds", "failedSeconds"];
    assert_eq!(fields(&time["workers"], &columns), ["claude 4 0 54.0 0.0", "codex 5 1 59.0 5.0"]);
    assert_eq!(
        fields(&time["phases"][0]["workers"], &columns),
        ["claude 2 0 27.0 0.0", "codex 3 1 32.0 5.0"]
    );
    world.okstra("time-summary fee").ok().says("11m30s").says("24h01m");
}

#[test]
fn with_nothing_to_count_each_account_says_so() {
    let world = World::with_three_workers("");
    world.okstra("usage").ok().says("no agent calls");
    world.okstra("scorecard").ok().says("No run");
    for command in ["usage absent", "time-summary absent", "trace absent G-001"] {
        world.okstra(command).exits(1).says("there is no task `absent`");
    }
    world.okstra("run --quick why").ok();
    assert_eq!(
        fields(&world.json("scorecard")["workers"], &["confirmed", "tokensPerConfirmedFinding"]),
        ["1 null"; 3]
    );
    world.okstra("usage").ok().says("unknown").says("6 calls reported no tokens");
}

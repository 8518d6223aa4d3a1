//! The pinned CLIs as leads, the official MCP client, and a real terminal.

use serde_json::{Value, json};

use crate::real_cli::rig::{self, Rig, models, node_modules};
use crate::support::terminal::{self, Terminal};
use crate::support::{Ran, Running, World, agreeable, finding, list, okstra_program, text, workspace};

#[test]
#[ignore = "needs the MCP SDK: .ci/slow/real-clis"]
fn the_official_sdk_lists_and_calls_the_tools_and_never_times_out() {
    let world = World::with_three_workers("first_try initial && gate hold");
    let _gate = world.gate("hold");
    let mut client = world.command(world.link_tool("node").unwrap());
    client.arg(workspace().join("tests/hosts/sdk-client.mjs")).arg(node_modules());
    let seen = Running::start(&mut client).finish().ok().json();
    let expected = [
        ("run", "running"),
        ("wait", "Next: okstra wait"),
        ("wait", "found by a-a"),
        ("report", "found by c-c"),
        ("status", "why-twice"),
        ("logs", "found by b-b"),
        ("brief", "#"),
        ("models", "sonnet"),
        ("doctor", "Ready to run"),
        ("run", "again"),
        ("wait", "budget of 1 call is spent"),
        ("cancel", "cancelled"),
        ("resume", "cancelled"),
    ];
    assert_eq!(list(&seen["calls"]).len(), expected.len());
    for (call, (name, words)) in list(&seen["calls"]).iter().zip(expected) {
        assert!(list(&seen["tools"]).contains(&name.into()));
        assert!(call["name"] == name && text(&call["text"]).contains(words), "{call:#}");
        assert_eq!(call["isError"], name == "resume", "{call:#}");
    }
}

/// Runs a host as its user would, once they have approved okstra's tools.
fn lead(rig: &Rig, host: &str) -> Ran {
    let flags = match host {
        "claude" => "-p --allowedTools mcp__okstra",
        "codex" => {
            "exec --sandbox workspace-write -c approval_policy=never -c mcp_servers.okstra.default_tools_approval_mode=approve"
        }
        "gemini" => "--skip-trust --approval-mode yolo",
        _ => "run --title lead",
    };
    let prompt = std::fs::File::open(rig.write("../prompt", "THE-LEAD: have okstra look at this")).unwrap();
    let mut command = rig.command(host);
    Running::start(command.args(flags.split(' ')).args(["--model", models(host)[0]]).stdin(prompt)).finish()
}

fn lead_rule(calls: &[Value]) -> Value {
    json!({"match": "THE-LEAD", "replies": ([calls, &[json!({"text": "LEAD-DONE"})]].concat())})
}

/// No daemon is running yet, and one worker is a real CLI that needs its key from the host's environment.
fn starts_a_run_and_reads_its_result(host: &str, first: &[Value]) -> Rig {
    let worker = if host == "claude" { "codex" } else { "claude" };
    let rig = Rig::with(&[host, worker]);
    rig.worker("a", "", &agreeable(&[]));
    rig.okstra(&format!("setup --host {host}")).ok();
    let call = |tool, input: Value| rig::call_mcp(host, "okstra", tool, &input);
    let run =
        json!({"request": "why twice?", "type": "error-analysis", "quick": true, "workers": [worker, "a"]});
    rig.script(&[
        lead_rule(&[first, &[call("run", run), call("wait", json!({})), call("wait", json!({}))]].concat()),
        rig::rule("initial", &[], &json!({"findings": [finding("THE-FINDING")]})),
    ]);
    let ran = lead(&rig, host).ok().says("LEAD-DONE");
    let last = rig.requests().pop().unwrap();
    assert!(
        last.contains("THE-LEAD") && last.contains("THE-FINDING"),
        "{ran}\n{}",
        rig.okstra("status why-twice")
    );
    assert!(last.contains("okstra-discuss"), "the host did not load the skills");
    assert_eq!(rig.json("status why-twice")["state"], "done", "the run is not in the user's OKSTRA_HOME");
    rig
}

#[test]
#[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis"]
fn claude_leads_a_run() {
    starts_a_run_and_reads_its_result("claude", &[]);
}

#[test]
#[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis"]
fn codex_is_told_that_its_sandbox_blocks_the_socket_and_leads_a_run_through_mcp() {
    // Its login shell sets its own PATH.
    let from_the_shell = [json!({"shell": format!("{} status", okstra_program().display())})];
    let blocked = "sandbox blocks Unix sockets";
    let rig = starts_a_run_and_reads_its_result("codex", &from_the_shell);
    assert!(rig.model_saw(blocked), "{:?}", rig.requests()[1].rsplit("_call_output").next());

    // Now a daemon is listening.
    rig.script(&[lead_rule(&from_the_shell)]);
    lead(&rig, "codex").ok();
    assert!(rig.requests().pop().unwrap().contains(blocked));
}

#[test]
#[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis"]
fn gemini_leads_a_run() {
    starts_a_run_and_reads_its_result("gemini", &[]);
}

#[test]
#[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis"]
fn opencode_leads_a_run() {
    starts_a_run_and_reads_its_result("opencode", &[]);
}

#[test]
#[ignore = "needs the pinned agent CLIs: .ci/slow/real-clis"]
fn a_codex_worker_gets_none_of_the_tools_that_setup_registered() {
    let rig = Rig::with(&["codex"]);
    rig.okstra("setup").ok();
    let status = [rig::call_mcp("codex", "okstra", "status", &json!({}))];
    rig.script(&[lead_rule(&status), rig::rule("initial", &status, &json!({"findings": []}))]);
    rig.json(&format!("run --quick --task-key THE-TASK --workers codex:{} why", models("codex")[0]));
    assert!(!rig.model_saw("general:the-task"));
    lead(&rig, "codex").ok();
    assert!(rig.model_saw("general:the-task"));
}

#[test]
#[ignore = "needs tmux: .ci/slow/real-clis"]
fn the_wizard_starts_a_run_from_a_terminal() {
    let mut world = World::with_three_workers("");
    terminal::prepare(&mut world);
    let terminal = Terminal::start(&world, 120, 200);
    terminal.press("%0", "'okstra wizard --lang ko; echo ended with $?' Enter");
    for (question, answer) in [
        ("어떤 작업", ""),
        ("어떤 유형", "error-analysis"),
        ("무엇을 알고", "왜 두 번?"),
        ("어떤 코드", ""),
        ("어떤 워커", "a,b"),
        ("지금 시작", "y"),
    ] {
        terminal.shows("%0", &[question]);
        terminal.press("%0", &format!("'{answer}' Enter"));
    }
    terminal.shows("%0", &["found by b-b", "ended with 0"]);
    assert_eq!(world.json("status 왜-두-번")["taskType"], "error-analysis");
}

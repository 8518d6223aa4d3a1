//! Antigravity CLI. Written from its changelog and other integrators' reports; it has never been run for real.

use serde_json::Value;

use super::needs::Needs;
use super::{CommandLine, LoginCheck, Mode, Provider, Request, StreamState, mentions, number, text};
use crate::engine::attempt::{Fault, FaultKind};
use crate::engine::usage::Usage;

pub const PROVIDER: Provider = Provider {
    name: "antigravity",
    program: "agy",
    vendor: Some("google"),
    how_to_install: "install Google's Antigravity CLI",
    how_to_log_in: "Run `agy` once and sign in",
    // Its plan mode is reported to block edits, and not writes from its shell.
    read_only_by: None,
    login: LoginCheck { variables: &[], files: &[], command: None },
    other_variables: &[],
    sandbox_check: None,
    shows_reads: false,
    needs: Some(&NEEDS),
    command_line,
    read_event,
};

const NEEDS: Needs = Needs {
    variables: &["GEMINI_*", "ANTIGRAVITY_*", "AGY_*", "GOOGLE_API_KEY", "GOOGLE_CLOUD_*"],
    settings: &[".gemini/GEMINI.md", ".gemini/config", ".gemini/antigravity-cli/settings.json"],
    logins: &[".gemini/oauth_creds.json", ".gemini/antigravity-cli/antigravity-oauth-token"],
    moved_by: &[],
    clouds: &[],
};

fn command_line(request: &Request) -> CommandLine {
    // Older versions time out after five minutes by default. The extra minute lets okstra's deadline fire first.
    let timeout = format!("{}s", request.timeout.as_secs() + 60);
    let mut line =
        CommandLine::with_args(&["--output-format", "stream-json", "--print-timeout", &timeout], request);
    mentions::escape_in_prompt(&mut line, request);
    match request.mode {
        Mode::ReadOnly => {
            line.push(&["--mode", "plan"]);
            // In headless mode it denies shell commands, and may then end without an answer.
            let warning = "Run no shell command, since it would be denied. Use your file and search tools.";
            line.prompt = line.prompt.map(|prompt| format!("{prompt}\n{warning}\n"));
        }
        Mode::Writing => line.push(&["--dangerously-skip-permissions"]),
    }
    line.push_path("--add-dir", request.inputs);
    line.push_writable("--add-dir", request);
    line
}

fn read_event(state: &mut StreamState, event: &Value) {
    let kind = event["event"].as_str().unwrap_or(text(&event["type"]));
    // Sources disagree on whether the fields are at the top level or nested under the event's name.
    let body = if event[kind].is_object() { &event[kind] } else { event };
    match kind {
        "step_update" => state.activity = "working".into(),
        "result" => read_result(state, body),
        _ => {}
    }
}

fn read_result(state: &mut StreamState, result: &Value) {
    let usage = &result["usage"];
    let (input, cached) = (number(&usage["input_tokens"]), number(&usage["cache_read_tokens"]));
    let output = number(&usage["output_tokens"]).saturating_add(number(&usage["thinking_tokens"]));
    state.usage = usage.is_object().then_some(Usage {
        input_tokens: input.checked_sub(cached).unwrap_or(input),
        cache_read_tokens: cached,
        cache_write_tokens: 0,
        output_tokens: usage["total_tokens"].as_u64().map_or(output, |total| total.saturating_sub(input)),
        cost_usd: None,
    });
    let early_end = text(&result["finished_reason"]);
    if result["status"] == "SUCCESS" && early_end.is_empty() {
        state.message = text(&result["response"]).into();
        let denied = &result["denied_actions"];
        state.outcome = Some(if state.message.trim().is_empty() && !denied[0].is_null() {
            Err(Fault::new(FaultKind::EmptyResult, format!("it gave no answer after being denied {denied}")))
        } else {
            Ok(())
        });
    } else {
        let error = result["error"]
            .as_str()
            .or(result["error"]["message"].as_str())
            .filter(|error| !error.is_empty());
        state
            .fail(error.unwrap_or(&format!("it ended early: {} {early_end}", text(&result["status"]))), None);
    }
}

//! Codex CLI.

use serde_json::Value;

use super::reader::NO_MODEL_CALL;
use super::{CommandLine, LoginCheck, Mode, Provider, Request, StreamState, failures, number, text};
use crate::contracts::reply_schema;
use crate::engine::attempt::{Fault, FaultKind};
use crate::engine::usage::Usage;

pub const PROVIDER: Provider = Provider {
    name: "codex",
    program: "codex",
    vendor: Some("openai"),
    how_to_install: "npm install -g @openai/codex",
    how_to_log_in: "Run `codex login`, or set a valid CODEX_API_KEY",
    read_only_by: Some("its commands run in its read-only sandbox"),
    login: LoginCheck { variables: &["CODEX_API_KEY"], files: &[], command: Some(&["login", "status"]) },
    other_variables: &["CODEX_HOME", "OPENAI_API_KEY", "OPENAI_BASE_URL"],
    sandbox_check: Some(&["sandbox", "--", "true"]),
    shows_reads: true,
    needs: None,
    command_line,
    read_event,
};

fn command_line(request: &Request) -> CommandLine {
    let headless = [
        "exec",
        "--json",
        "--ephemeral",
        "-c",
        "approval_policy=never",
        "--disable",
        "unbounded_connection_retries",
    ];
    let mut line = CommandLine::with_args(&headless, request);
    if let Some(schema) = request.schema_for("--output-schema") {
        let file = request.scratch.join("reply-schema.json");
        line.push_path("--output-schema", &file);
        line.files.push((file, reply_schema::strict(schema).to_string()));
    }
    for server in request.mcp_servers {
        line.push(&["-c", &format!("mcp_servers.{}.default_tools_approval_mode=approve", server.name)]);
    }
    // Its sandbox lets it read anywhere, and `--add-dir` would make the inputs writable.
    match request.mode {
        Mode::ReadOnly => {
            // A worktree inherits the trust of the user's checkout, and the snapshot's own settings would then start programs.
            let worktree = toml::Value::from(&*request.worktree.to_string_lossy());
            line.push(&["-c", &format!("projects={{{worktree}={{trust_level=\"untrusted\"}}}}")]);
            // A command that one of the user's rules allows runs outside the sandbox.
            line.push(&["--ignore-rules", "--sandbox", "read-only"]);
        }
        Mode::Writing => line.push(&["--ignore-rules", "--sandbox", "workspace-write"]),
    }
    line.push_writable("--add-dir", request);
    line.push(&["-"]);
    line
}

fn read_event(state: &mut StreamState, event: &Value) {
    let item = &event["item"];
    match (text(&event["type"]), text(&item["type"])) {
        ("item.started", "command_execution") => state.note_tool_use("run", item),
        ("item.completed", "command_execution") => {
            state.login_failures = 0;
            state.tool_succeeded |= item["exit_code"] == 0;
            if item["exit_code"] == 0 {
                state.reads.ran(text(&item["command"]));
            }
            let output = text(&item["aggregated_output"]);
            // It would go on to answer without having read a file, and exit 0.
            if !state.tool_succeeded
                && (output.starts_with("bwrap: ") || output.starts_with("sandbox-exec: "))
            {
                state.unrecoverable =
                    Some(Fault::new(FaultKind::NoSandbox, failures::fault(output, None).message));
            }
        }
        ("item.completed", "agent_message") => {
            state.message.clear();
            state.append_text(text(&item["text"]));
        }
        ("item.completed", "reasoning") => state.activity = "thinking".into(),
        ("item.completed", "error") => {
            let rerouted = text(&item["message"])
                .strip_prefix("model rerouted: ")
                .and_then(|rest| rest.split_once(" -> "));
            state.note_served_model(rerouted.and_then(|(_, served)| served.split(' ').next()).unwrap_or(""));
        }
        // These are warnings. Only `turn.failed` is the end.
        ("error", _) => {
            let warning = failures::fault(text(&event["message"]), None);
            if warning.kind == FaultKind::NoLogin {
                state.note_login_failure(&warning.message);
            }
            (state.activity, state.warning) = (warning.message.clone(), warning.message);
        }
        ("turn.failed", _) => state.fail(text(&event["error"]["message"]), None),
        ("turn.completed", _) if state.message.is_empty() && event["usage"]["input_tokens"] == 0 => {
            state.fail_at_hook(NO_MODEL_CALL)
        }
        ("turn.completed", _) => {
            state.usage = Some(usage(&event["usage"]));
            state.outcome = Some(
                state
                    .unrecoverable
                    .clone()
                    .filter(|fault| fault.kind == FaultKind::NoSandbox)
                    .map_or(Ok(()), Err),
            );
        }
        _ => {}
    }
}

fn usage(usage: &Value) -> Usage {
    let (read, written) = (number(&usage["cached_input_tokens"]), number(&usage["cache_write_input_tokens"]));
    Usage {
        input_tokens: number(&usage["input_tokens"]).saturating_sub(read).saturating_sub(written),
        cache_read_tokens: read,
        cache_write_tokens: written,
        output_tokens: number(&usage["output_tokens"]),
        cost_usd: None,
    }
}

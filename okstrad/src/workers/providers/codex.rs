//! Codex CLI.

use serde_json::Value;

use super::{CommandLine, LoginCheck, Mode, Provider, Request, Seen, number, signs, text};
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
    let mut line = CommandLine::starting(&headless, request);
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
        Mode::Writing => line.push(&["--sandbox", "workspace-write"]),
    }
    line.push_writable("--add-dir", request);
    line.push(&["-"]);
    line
}

fn read_event(seen: &mut Seen, event: &Value) {
    let item = &event["item"];
    match (text(&event["type"]), text(&item["type"])) {
        ("item.started", "command_execution") => seen.use_tool("run", item),
        ("item.completed", "command_execution") => {
            seen.refusals = 0;
            seen.tool_succeeded |= item["exit_code"] == 0;
            let output = text(&item["aggregated_output"]);
            // It would go on to answer without having read a file, and exit 0.
            if !seen.tool_succeeded && (output.starts_with("bwrap: ") || output.starts_with("sandbox-exec: "))
            {
                seen.hopeless = Some(Fault::new(FaultKind::NoSandbox, signs::fault(output, None).message));
            }
        }
        ("item.completed", "agent_message") => {
            seen.message.clear();
            seen.say(text(&item["text"]));
        }
        ("item.completed", "reasoning") => seen.activity = "thinking".into(),
        ("item.completed", "error") => {
            let rerouted = text(&item["message"])
                .strip_prefix("model rerouted: ")
                .and_then(|rest| rest.split_once(" -> "));
            seen.serve(rerouted.and_then(|(_, served)| served.split(' ').next()).unwrap_or(""));
        }
        // These are warnings. Only `turn.failed` is the end.
        ("error", _) => {
            let warning = signs::fault(text(&event["message"]), None);
            if warning.kind == FaultKind::NoLogin {
                seen.refused_login(&warning.message);
            }
            (seen.activity, seen.warning) = (warning.message.clone(), warning.message);
        }
        ("turn.failed", _) => seen.fail(text(&event["error"]["message"]), None),
        ("turn.completed", _) => {
            seen.usage = Some(usage(&event["usage"]));
            seen.outcome = Some(
                seen.hopeless.clone().filter(|fault| fault.kind == FaultKind::NoSandbox).map_or(Ok(()), Err),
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

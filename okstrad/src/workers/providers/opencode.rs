//! opencode.

use std::path::Path;

use serde_json::{Value, json};

use super::history::SavedSession;
use super::needs::{AWS, GOOGLE, Needs};
use super::{CommandLine, LoginCheck, Mode, Provider, Request, StreamState, number, text};
use crate::engine::attempt::{Fault, FaultKind};
use crate::engine::usage::Usage;

pub const PROVIDER: Provider = Provider {
    name: "opencode",
    program: "opencode",
    vendor: None,
    how_to_install: "npm install -g opencode-ai",
    how_to_log_in: "Run `opencode auth login`, or set a valid API key for the model's vendor",
    read_only_by: Some("every tool is denied but those that read"),
    login: LoginCheck {
        variables: &["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY", "OPENCODE_API_KEY"],
        files: &[".local/share/opencode/auth.json"],
        command: None,
    },
    other_variables: &["OPENCODE_CONFIG"],
    sandbox_check: None,
    shows_reads: true,
    needs: Some(&NEEDS),
    command_line,
    read_event,
};

const NEEDS: Needs = Needs {
    variables: &["OPENCODE_*", "*_API_KEY", "*_BASE_URL"],
    settings: &[".config/opencode", ".cache/opencode/models.json", ".local/state/opencode/model.json"],
    logins: &[".local/share/opencode/auth.json"],
    moved_by: &[("XDG_CONFIG_HOME", &[".config/"]), ("XDG_DATA_HOME", &[".local/share/"])],
    clouds: &[("AWS_REGION", AWS), ("GOOGLE_CLOUD_PROJECT", GOOGLE)],
};

const AGENT: &str = "okstra-reader";

fn command_line(request: &Request) -> CommandLine {
    // Without a title it pays for a model call to invent one.
    let mut line = CommandLine::with_args(&["run", "--format", "json", "--title", "okstra"], request);
    match request.mode {
        Mode::ReadOnly => make_read_only(&mut line, request),
        Mode::Writing => {
            line.push_path("--dir", request.worktree);
            line.push(&["--auto"]);
        }
    }
    line
}

/// Makes the worker read-only. It defines a new agent, because the user's permissions for the default `build` agent
/// override global ones.
fn make_read_only(line: &mut CommandLine, request: &Request) {
    let glob_under = |folder: &Path| format!("{}/*", folder.display());
    let outside =
        json!({"*": "deny", glob_under(request.inputs): "allow", glob_under(request.worktree): "allow"});
    let mut permissions = json!({"*": "deny", "external_directory": outside});
    let servers = request.mcp_servers.iter().map(|server| format!("{}_*", server.name));
    for tool in ["glob", "grep", "list"].map(String::from).into_iter().chain(servers) {
        permissions[tool] = "allow".into();
    }
    // The last pattern that matches decides.
    permissions["read"] =
        json!({"*": "allow", "*.env": "deny", ".env.*": "deny", "*/.env.*": "deny", "*.example": "allow"});
    // Reading a file starts its language server, which opencode looks for in the repository's `node_modules`.
    let mut config = json!({"lsp": false, "agent": {AGENT: {"mode": "primary", "permission": permissions}}});
    // It loads plugins from these even when told to ignore the project's settings.
    if let Some(note) = line.start_outside_worktree(
        &[".opencode", "opencode.json", "opencode.jsonc"],
        "repository.md",
        request,
    ) {
        config["instructions"] = json!([note.to_string_lossy()]);
    }
    line.push_path("--dir", &line.cwd.clone().unwrap_or(request.worktree.into()));
    line.push(&["--agent", AGENT]);
    line.env.push(("OPENCODE_CONFIG_CONTENT", config.to_string()));
    line.env.push(("OPENCODE_DISABLE_PROJECT_CONFIG", "1".into()));
    // A version that does not find the agent falls back to its default one.
    line.env.push(("OPENCODE_PERMISSION", json!({"edit": "deny", "bash": "deny"}).to_string()));
}

fn read_event(state: &mut StreamState, event: &Value) {
    let part = &event["part"];
    if state.saved_session.is_none() {
        state.saved_session = event["sessionID"].as_str().map(|id| SavedSession::Opencode(id.into()));
    }
    match text(&event["type"]) {
        "step_start" => (state.outcome, state.message) = (None, String::new()),
        "tool_use" => {
            let (call, tool, input) = (text(&part["callID"]), text(&part["tool"]), &part["state"]["input"]);
            state.reads.request(call, tool, input);
            state.reads.finish(call, part["state"]["status"] == "completed");
            state.note_tool_use(tool, input);
        }
        "text" => {
            state.message.clear();
            state.append_text(text(&part["text"]));
        }
        "step_finish" => {
            let tokens = &part["tokens"];
            state.add_usage(Usage {
                input_tokens: number(&tokens["input"]),
                cache_read_tokens: number(&tokens["cache"]["read"]),
                cache_write_tokens: number(&tokens["cache"]["write"]),
                output_tokens: number(&tokens["output"]).saturating_add(number(&tokens["reasoning"])),
                cost_usd: part["cost"].as_f64(),
            });
            state.outcome = (part["reason"] == "stop").then_some(Ok(()));
        }
        "error" => read_error(state, &event["error"]),
        _ => {}
    }
}

fn read_error(state: &mut StreamState, error: &Value) {
    let data = &error["data"];
    let message = text(&data["message"]);
    match (text(&error["name"]), data["responseHeaders"]["retry-after"].as_str()) {
        ("ProviderAuthError", _) => state.fail(message, Some(401)),
        // This is the only error that it gives for an unknown model.
        ("UnknownError", _) if state.usage.is_none() && message.starts_with("Unexpected server error") => {
            let message =
                "opencode failed before its first request, as it does for a model that it does not know";
            state.outcome = Some(Err(Fault::new(FaultKind::UnknownModel, message)));
        }
        // OpenAI words an empty account as Google words a limit that resets.
        _ if text(&data["responseBody"]).contains("insufficient_quota") => {
            state.outcome = Some(Err(Fault::new(FaultKind::Billing, message)))
        }
        (_, Some(reset)) => {
            state.fail(&format!("{message} (Retry-After: {reset})"), data["statusCode"].as_u64())
        }
        (_, None) => state.fail(message, data["statusCode"].as_u64()),
    }
}

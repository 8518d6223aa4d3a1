//! Gemini CLI.

use serde_json::Value;

use super::history::SavedSession;
use super::needs::{GOOGLE, Needs};
use super::reader::NO_MODEL_CALL;
use super::{
    CommandLine, LoginCheck, Mode, Provider, Request, StreamState, failures, mentions, number, text,
};
use crate::engine::usage::Usage;

pub const PROVIDER: Provider = Provider {
    name: "gemini",
    program: "gemini",
    vendor: Some("google"),
    how_to_install: "npm install -g @google/gemini-cli",
    how_to_log_in: "Set a valid GEMINI_API_KEY. With a personal Google account, install Antigravity (`agy`) and use the worker `antigravity`",
    read_only_by: Some("a policy file denies every tool but the four that read"),
    login: LoginCheck {
        variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI"],
        files: &[".gemini/oauth_creds.json"],
        command: None,
    },
    other_variables: &[
        "GEMINI_CLI_HOME",
        "GOOGLE_GEMINI_BASE_URL",
        "GOOGLE_CLOUD_PROJECT",
        "GOOGLE_CLOUD_LOCATION",
        "GOOGLE_APPLICATION_CREDENTIALS",
    ],
    sandbox_check: None,
    shows_reads: true,
    needs: Some(&NEEDS),
    command_line,
    read_event,
};

const NEEDS: Needs = Needs {
    variables: &["GEMINI_*", "GOOGLE_API_KEY", "GOOGLE_GEMINI_*", "GOOGLE_CLOUD_*"],
    settings: &[
        ".gemini/settings.json",
        ".gemini/.env",
        ".gemini/GEMINI.md",
        ".gemini/google_accounts.json",
        ".gemini/extensions",
        ".gemini/policies",
    ],
    logins: &[".gemini/oauth_creds.json", ".gemini/gemini-credentials.json"],
    moved_by: &[("GEMINI_CLI_HOME", &[""])],
    clouds: &[("GOOGLE_GENAI_USE_VERTEXAI", GOOGLE)],
};

/// No approval mode is read-only: a headless model can enter plan mode, leave it, and be free to write.
const READ_ONLY_POLICY: &str = r#"[[rule]]
toolName = "*"
decision = "deny"
priority = 900

[[rule]]
toolName = ["read_file", "list_directory", "glob", "grep_search"]
decision = "allow"
priority = 901
"#;

fn command_line(request: &Request) -> CommandLine {
    let mut line = CommandLine::with_args(&["--output-format", "stream-json", "--skip-trust"], request);
    mentions::escape_in_prompt(&mut line, request);
    match request.mode {
        Mode::ReadOnly => {
            let allow = |name| {
                format!(
                    "\n[[rule]]\nmcpName = \"{name}\"\ntoolName = \"*\"\ndecision = \"allow\"\npriority = 901\n"
                )
            };
            let servers: String = request.mcp_servers.iter().map(|server| allow(&server.name)).collect();
            let policy = request.scratch.join("read-only.toml");
            line.push(&["--approval-mode", "default"]);
            line.push_path("--policy", &policy);
            // Settings are read before `--skip-trust` takes effect, so this keeps the repository's own out.
            line.env.push(("GEMINI_CLI_TRUST_WORKSPACE", "false".into()));
            // These files are read after it does, and could set NODE_OPTIONS or send the user's key to another
            // address.
            if line.start_outside_worktree(&[".env", ".gemini/.env"], "GEMINI.md", request).is_some() {
                line.push_path("--include-directories", request.worktree);
            }
            line.files.push((policy, format!("{READ_ONLY_POLICY}{servers}")));
        }
        Mode::Writing => line.push(&["--approval-mode", "yolo"]),
    }
    line.push_path("--include-directories", request.inputs);
    line.push_writable("--include-directories", request);
    line
}

fn read_event(state: &mut StreamState, event: &Value) {
    match text(&event["type"]) {
        "init" => {
            state.saved_session = event["session_id"].as_str().map(|id| SavedSession::Gemini(id.into()))
        }
        "message" if event["role"] == "assistant" => state.append_text(text(&event["content"])),
        "tool_use" => {
            state.reads.request(text(&event["tool_id"]), text(&event["tool_name"]), &event["parameters"]);
            state.note_tool_use(text(&event["tool_name"]), &event["parameters"]);
        }
        "tool_result" => {
            state.reads.finish(text(&event["tool_id"]), event["status"] == "success");
            state.message.clear();
        }
        "error" => state.warning = text(&event["message"]).into(),
        "result" => read_result(state, event),
        _ => {}
    }
}

fn read_result(state: &mut StreamState, result: &Value) {
    let stats = &result["stats"];
    // Thinking tokens are counted only in the total.
    let output = |stats: &Value| {
        number(&stats["total_tokens"])
            .saturating_sub(number(&stats["input_tokens"]))
            .max(number(&stats["output_tokens"]))
    };
    state.usage = Some(Usage {
        input_tokens: number(&stats["input"]),
        cache_read_tokens: number(&stats["cached"]),
        cache_write_tokens: 0,
        output_tokens: output(stats),
        cost_usd: None,
    });
    // A router and other helpers are listed too. The model that did the work wrote the most.
    let models = stats["models"].as_object().into_iter().flatten().filter(|(_, stats)| output(stats) > 0);
    state.note_served_model(models.max_by_key(|(_, stats)| output(stats)).map_or("", |(model, _)| model));
    let hook_stopped_it = stats["total_tokens"] == 0 || failures::hook_stop(&state.warning).is_some();
    if result["status"] == "success" && state.message.is_empty() && hook_stopped_it {
        state.fail_at_hook(NO_MODEL_CALL);
    } else if result["status"] == "success" {
        state.outcome = Some(Ok(()));
    } else {
        let message = result["error"]["message"].as_str().unwrap_or(&state.warning).to_owned();
        state.fail(&message, None);
    }
}

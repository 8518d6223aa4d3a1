//! opencode.

use serde_json::{Value, json};

use super::{CommandLine, LoginCheck, Mode, Provider, Request, Seen, number, text};
use crate::engine::attempt::{Fault, FaultKind};
use crate::engine::usage::Usage;

pub const PROVIDER: Provider = Provider {
    name: "opencode",
    program: "opencode",
    vendor: None,
    how_to_install: "npm install -g opencode-ai",
    how_to_log_in: "Run `opencode auth login`, or set a valid API key for the model's vendor",
    read_only_by: Some("its edit and shell tools are denied"),
    login: LoginCheck {
        variables: &["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY", "OPENCODE_API_KEY"],
        files: &[".local/share/opencode/auth.json"],
        command: None,
    },
    sandbox_check: None,
    command_line,
    read_event,
};

fn command_line(request: &Request) -> CommandLine {
    // Without a title it pays for a model call to invent one.
    let mut line = CommandLine::starting(&["run", "--format", "json", "--title", "okstra"], request);
    line.push_path("--dir", request.worktree);
    match request.mode {
        Mode::ReadOnly => {
            let outside = json!({"*": "deny", format!("{}/*", request.inputs.display()): "allow"});
            let permissions = json!({"edit": "deny", "bash": "deny", "external_directory": outside});
            line.env.push(("OPENCODE_PERMISSION", permissions.to_string()));
            // The repository's own opencode.json can name programs to start.
            line.env.push(("OPENCODE_DISABLE_PROJECT_CONFIG", "1".into()));
        }
        Mode::Writing => line.push(&["--auto"]),
    }
    line
}

fn read_event(seen: &mut Seen, event: &Value) {
    let part = &event["part"];
    match text(&event["type"]) {
        "step_start" => (seen.outcome, seen.message) = (None, String::new()),
        "tool_use" => seen.use_tool(text(&part["tool"]), &part["state"]["input"]),
        "text" => {
            seen.message.clear();
            seen.say(text(&part["text"]));
        }
        "step_finish" => {
            let tokens = &part["tokens"];
            seen.add_usage(Usage {
                input_tokens: number(&tokens["input"]),
                cache_read_tokens: number(&tokens["cache"]["read"]),
                cache_write_tokens: number(&tokens["cache"]["write"]),
                output_tokens: number(&tokens["output"]).saturating_add(number(&tokens["reasoning"])),
                cost_usd: part["cost"].as_f64(),
            });
            seen.outcome = (part["reason"] == "stop").then_some(Ok(()));
        }
        "error" => read_error(seen, &event["error"]),
        _ => {}
    }
}

fn read_error(seen: &mut Seen, error: &Value) {
    let data = &error["data"];
    let message = text(&data["message"]);
    match (text(&error["name"]), data["responseHeaders"]["retry-after"].as_str()) {
        ("ProviderAuthError", _) => seen.fail(message, Some(401)),
        // This is all it says of a model that it does not know.
        ("UnknownError", _) if seen.usage.is_none() && message.starts_with("Unexpected server error") => {
            let message =
                "opencode failed before its first request, as it does for a model that it does not know";
            seen.outcome = Some(Err(Fault::new(FaultKind::UnknownModel, message)));
        }
        (_, Some(seconds)) => {
            seen.fail(&format!("{message} (retry after {seconds}s)"), data["statusCode"].as_u64())
        }
        (_, None) => seen.fail(message, data["statusCode"].as_u64()),
    }
}

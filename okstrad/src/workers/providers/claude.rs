//! Claude Code.

use serde_json::{Value, json};

use super::{CommandLine, LoginCheck, Mode, Provider, Request, Seen, number, text};
use crate::engine::usage::Usage;

pub const PROVIDER: Provider = Provider {
    name: "claude",
    program: "claude",
    vendor: Some("anthropic"),
    how_to_install: "npm install -g @anthropic-ai/claude-code",
    how_to_log_in: "Run `claude auth login`, or set a valid ANTHROPIC_API_KEY",
    read_only_by: Some("it is given only the Read, Grep and Glob tools"),
    login: LoginCheck { variables: &[], files: &[], command: Some(&["auth", "status"]) },
    other_variables: &[
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_BASE_URL",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CLAUDE_CONFIG_DIR",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_VERTEX",
        "ANTHROPIC_VERTEX_PROJECT_ID",
        "CLOUD_ML_REGION",
        "AWS_PROFILE",
        "AWS_REGION",
    ],
    sandbox_check: None,
    command_line,
    read_event,
};

fn command_line(request: &Request) -> CommandLine {
    let mut line = CommandLine::starting(&["-p", "--output-format", "stream-json", "--verbose"], request);
    match request.mode {
        // Without `--tools` the user's own allow rules let it write; without `--setting-sources` it runs the repository's hooks.
        Mode::ReadOnly => {
            line.push(&[
                "--permission-mode",
                "dontAsk",
                "--tools",
                "Read,Grep,Glob",
                "--setting-sources",
                "user",
            ]);
            let declared: Vec<_> =
                request.mcp_servers.iter().map(|server| json!({"serverName": server.name})).collect();
            match declared[..] {
                [] => line.push(&["--strict-mcp-config"]),
                _ => line.push(&["--settings", &json!({"allowedMcpServers": declared}).to_string()]),
            }
        }
        Mode::Writing => line.push(&["--permission-mode", "acceptEdits", "--allowedTools", "Bash"]),
    }
    for server in request.mcp_servers {
        line.push(&["--allowedTools", &format!("mcp__{}", server.name)]);
    }
    line.push_path("--add-dir", request.inputs);
    line.push_writable("--add-dir", request);
    line
}

fn read_event(seen: &mut Seen, event: &Value) {
    match (text(&event["type"]), text(&event["subtype"])) {
        ("system", "api_retry") if event["error_status"] == 401 => {
            seen.refused_login("the API answered 401: authentication failed")
        }
        ("system", "api_retry") => seen.activity = format!("retrying after {}", text(&event["error"])),
        ("rate_limit_event", _) if event["rate_limit_info"]["status"] == "rejected" => {
            let second = event["rate_limit_info"]["resetsAt"].as_i64();
            seen.resets_at = second.and_then(|second| jiff::Timestamp::from_second(second).ok());
        }
        // A subagent may run on another model by design.
        ("assistant", _) if event["parent_tool_use_id"].is_null() => read_turn(seen, &event["message"]),
        ("result", _) => read_result(seen, event),
        _ => {}
    }
}

fn read_turn(seen: &mut Seen, message: &Value) {
    if message["model"] == "<synthetic>" {
        return;
    }
    (seen.refusals, seen.outcome) = (0, None);
    seen.serve(text(&message["model"]));
    for block in message["content"].as_array().into_iter().flatten() {
        match text(&block["type"]) {
            "tool_use" => seen.use_tool(text(&block["name"]), &block["input"]),
            "text" => seen.activity = "writing".into(),
            _ => seen.activity = "thinking".into(),
        }
    }
}

fn read_result(seen: &mut Seen, result: &Value) {
    let usage = &result["usage"];
    seen.add_usage(Usage {
        input_tokens: number(&usage["input_tokens"]),
        cache_read_tokens: number(&usage["cache_read_input_tokens"]),
        cache_write_tokens: number(&usage["cache_creation_input_tokens"]),
        output_tokens: number(&usage["output_tokens"]),
        cost_usd: None,
    });
    // Tokens are given for each result, and the cost for the whole session.
    seen.usage = seen.usage.map(|usage| Usage { cost_usd: result["total_cost_usd"].as_f64(), ..usage });
    // `subtype` says `success` even after an API error.
    if result["is_error"] == false {
        seen.message = text(&result["result"]).into();
        seen.outcome = Some(Ok(()));
    } else {
        let message =
            result["result"].as_str().or(result["errors"][0].as_str()).unwrap_or(text(&result["subtype"]));
        seen.fail(message, result["api_error_status"].as_u64());
    }
}

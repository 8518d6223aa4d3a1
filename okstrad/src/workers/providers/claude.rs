//! Claude Code.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::needs::{AWS, GOOGLE, Needs};
use super::{
    CommandLine, LoginCheck, Mode, Provider, Request, StreamState, failures, mentions, number, text,
};
use crate::contracts::prompt::split_off_instructions;
use crate::engine::attempt::{Fault, FaultKind};
use crate::engine::usage::Usage;
use crate::support::limits::RESULT_BYTES;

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
    shows_reads: true,
    needs: Some(&NEEDS),
    command_line,
    read_event,
};

const NEEDS: Needs = Needs {
    variables: &[
        "ANTHROPIC_*",
        "CLAUDE_*",
        "DISABLE_*",
        "ENABLE_*",
        "MCP_*",
        "BASH_*_MS",
        "API_TIMEOUT_MS",
        "MAX_THINKING_TOKENS",
    ],
    settings: &[
        ".claude.json",
        ".claude/settings.json",
        ".claude/CLAUDE.md",
        ".claude/rules",
        ".claude/agents",
        ".claude/skills",
        ".claude/hooks",
        ".claude/plugins",
    ],
    logins: &[".claude/.credentials.json"],
    moved_by: &[("CLAUDE_CONFIG_DIR", &[".claude/", ""])],
    clouds: &[("CLAUDE_CODE_USE_BEDROCK", AWS), ("CLAUDE_CODE_USE_VERTEX", GOOGLE)],
};

fn command_line(request: &Request) -> CommandLine {
    let headless = ["-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"];
    let mut line = CommandLine::with_args(&headless, request);
    mentions::disable_in_claude(&mut line, request);
    // Its memory folder is named for the worktree, and that name would make each run's system prompt miss the cache.
    line.env.push(("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1".into()));
    move_instructions_to_the_system_prompt(&mut line, request);
    if let Some(schema) = request.schema_for("--json-schema") {
        line.push(&["--json-schema", &schema.to_string()]);
        // A model that writes the object in a message is made to write it a second time.
        let how = "Give that JSON object to the StructuredOutput tool, instead of writing it in a message.";
        line.prompt = Some(format!("{}\n{how}\n", line.prompt.as_deref().unwrap_or(request.prompt)));
    }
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

/// Claude Code caches its system prompt for later calls, and the start of a message never.
fn move_instructions_to_the_system_prompt(line: &mut CommandLine, request: &Request) {
    let user_appends = request.extra_args.iter().any(|arg| arg.starts_with("--append-system-prompt"));
    let Some((instructions, own_part)) = split_off_instructions(request.prompt).filter(|_| !user_appends)
    else {
        return;
    };
    let file = request.scratch.join("instructions.md");
    line.push_path("--append-system-prompt-file", &file);
    line.files.push((file, instructions.into()));
    line.prompt = Some(own_part);
}

fn read_event(state: &mut StreamState, event: &Value) {
    match (text(&event["type"]), text(&event["subtype"])) {
        ("system", "api_retry") if event["error_status"] == 401 => {
            state.note_login_failure("the API answered 401: authentication failed")
        }
        ("system", "api_retry") => state.activity = format!("retrying after {}", text(&event["error"])),
        ("system", "informational") if event["prevent_continuation"] == true => {
            state.warning = text(&event["content"]).into()
        }
        ("rate_limit_event", _) if event["rate_limit_info"]["status"] == "rejected" => {
            let second = event["rate_limit_info"]["resetsAt"].as_i64();
            state.resets_at = second.and_then(|second| jiff::Timestamp::from_second(second).ok());
        }
        // A subagent may run on another model by design.
        ("assistant", _) if event["parent_tool_use_id"].is_null() => read_turn(state, &event["message"]),
        ("user", _) => {
            for block in event["message"]["content"].as_array().into_iter().flatten() {
                state.reads.finish(text(&block["tool_use_id"]), block["is_error"] != true);
            }
        }
        ("result", _) => read_result(state, event),
        _ => {}
    }
}

fn read_turn(state: &mut StreamState, message: &Value) {
    if message["model"] == "<synthetic>" {
        return;
    }
    (state.login_failures, state.outcome, state.resets_at) = (0, None, None);
    state.note_served_model(text(&message["model"]));
    // Each block of a message is an event of its own.
    if message["id"] != state.message_id {
        state.message_id = text(&message["id"]).into();
        let previous = std::mem::take(&mut state.message);
        if std::mem::take(&mut state.tool_came_last) || state.earlier_messages.len() > RESULT_BYTES {
            state.earlier_messages.clear();
        } else {
            state.earlier_messages += &previous;
        }
    }
    for block in message["content"].as_array().into_iter().flatten() {
        match text(&block["type"]) {
            "tool_use" => {
                state.tool_came_last = true;
                state.reads.request(text(&block["id"]), text(&block["name"]), &block["input"]);
                state.note_tool_use(text(&block["name"]), &block["input"]);
            }
            "text" => state.append_text(text(&block["text"])),
            _ => state.activity = "thinking".into(),
        }
    }
}

/// A message that reaches the limit on output goes on in another. They are joined only if that completes a JSON
/// object, since a later message may also be a whole new answer.
fn join_split_answer(state: &mut StreamState) {
    let earlier = std::mem::take(&mut state.earlier_messages);
    let Some(start) = earlier.find('{') else { return };
    let joined = format!("{earlier}{}", state.message);
    let mut values = serde_json::Deserializer::from_str(&joined[start..]).into_iter::<IgnoredAny>();
    if matches!(values.next(), Some(Ok(_))) && start + values.byte_offset() > earlier.len() {
        state.message = joined;
    }
}

fn read_result(state: &mut StreamState, result: &Value) {
    let usage = &result["usage"];
    state.add_usage(Usage {
        input_tokens: number(&usage["input_tokens"]),
        cache_read_tokens: number(&usage["cache_read_input_tokens"]),
        cache_write_tokens: number(&usage["cache_creation_input_tokens"]),
        output_tokens: number(&usage["output_tokens"]),
        cost_usd: None,
    });
    // Tokens are given for each result, and the cost for the whole session.
    state.usage = state.usage.map(|usage| Usage { cost_usd: result["total_cost_usd"].as_f64(), ..usage });
    let hook_stopped_it = result["terminal_reason"] == "hook_stopped"
        || (state.message.is_empty() && failures::hook_stop(&state.warning).is_some());
    if hook_stopped_it && !result["structured_output"].is_object() {
        state.fail_at_hook("a hook stopped it at a tool call");
    } else if result["is_error"] == false {
        // `subtype` says `success` even after an API error.
        let result_text = text(&result["result"]);
        join_split_answer(state);
        if result["structured_output"].is_object() {
            state.message = result["structured_output"].to_string();
        } else if !state.message.contains(result_text) {
            // Otherwise the result is the final message, or only one block of it.
            state.message = result_text.into();
        }
        state.outcome = Some(Ok(()));
    } else if result["subtype"] == "error_max_structured_output_retries" {
        state.outcome = Some(Err(Fault::new(FaultKind::UnreadableResult, text(&result["errors"][0]))));
    } else {
        let message =
            result["result"].as_str().or(result["errors"][0].as_str()).unwrap_or(text(&result["subtype"]));
        state.fail(message, result["api_error_status"].as_u64());
    }
}

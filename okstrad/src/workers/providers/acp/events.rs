//! Reads the answer, the activity and the usage from an agent's messages, and the cause from its errors.

use std::sync::LazyLock;

use agent_client_protocol_schema::v1::{self as acp, ContentBlock, ErrorCode, SessionUpdate};
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::engine::attempt::{Fault, FaultKind};
use crate::engine::usage::Usage;
use crate::workers::providers::{StreamState, failures, text};

/// What the client adds to the agent's messages: the session's model, and then how it ended.
pub const MODEL: &str = "okstra/model";
pub const END: &str = "okstra/end";

/// Copilot CLI and Goose give their own notices as the model's words, each in one piece.
const NOTICE: &str = "Info: ";
const ERRORS: &[&str] = &["Error: ", "Ran into this error: "];

pub fn read(state: &mut StreamState, message: &Value) {
    let params = &message["params"];
    match text(&message["method"]) {
        MODEL => state.note_served_model(text(params)),
        END => {
            state.usage = state.usage.map(|usage| Usage { cost_usd: state.cost_usd, ..usage });
            let fault = Fault::deserialize(params)
                .unwrap_or_else(|_| Fault::new(FaultKind::Crash, params.to_string()));
            state.outcome = Some(if params.is_null() { Ok(()) } else { Err(fault) });
        }
        method if method == acp::CLIENT_METHOD_NAMES.session_update => read_update(state, &params["update"]),
        // The counts that end a turn are the whole session's.
        _ => state.usage = usage(&message["result"]["usage"]).or(state.usage),
    }
}

fn read_update(state: &mut StreamState, update: &Value) {
    // Qwen Code counts each call instead.
    if let Some(call) = usage(&update["_meta"]["usage"]) {
        state.add_usage(call);
    }
    match SessionUpdate::deserialize(update) {
        Ok(SessionUpdate::AgentMessageChunk(chunk)) => {
            if let ContentBlock::Text(words) = chunk.content {
                read_words(state, &words.text);
            }
        }
        Ok(SessionUpdate::AgentThoughtChunk(_)) => state.activity = "thinking".into(),
        Ok(SessionUpdate::ToolCall(call)) => {
            state.tool_came_last = true;
            note_tool(state, update, &call.title);
        }
        Ok(SessionUpdate::ToolCallUpdate(call)) if update["kind"].is_string() => {
            call.fields.title.iter().for_each(|title| note_tool(state, update, title))
        }
        Ok(SessionUpdate::UsageUpdate(session)) => {
            let cost = session.cost.filter(|cost| cost.currency == "USD" && cost.amount >= 0.0);
            state.cost_usd = cost.map(|cost| cost.amount).or(state.cost_usd);
        }
        _ => {}
    }
}

fn note_tool(state: &mut StreamState, call: &Value, title: &str) {
    let subject = call["locations"][0]["path"].as_str().unwrap_or(title);
    state.note_tool_use(call["kind"].as_str().unwrap_or("tool"), &subject.into());
}

/// The answer is what follows the last tool call that anything follows.
fn read_words(state: &mut StreamState, words: &str) {
    let begins_a_message = state.message.is_empty() || state.tool_came_last;
    if begins_a_message && (words.trim().is_empty() || words.starts_with(NOTICE)) {
        return;
    }
    let is_an_error =
        begins_a_message && ERRORS.iter().any(|start| words.len() > start.len() && words.starts_with(start));
    state.error_in_words = is_an_error.then(|| words.into());
    if std::mem::take(&mut state.tool_came_last) {
        state.message.clear();
    }
    state.append_text(words);
}

/// Agents differ in whether the input includes the cache, and their total shows which it is.
fn usage(counts: &Value) -> Option<Usage> {
    let counts = acp::Usage::deserialize(counts).ok()?;
    let (read, written) = (counts.cached_read_tokens.unwrap_or(0), counts.cached_write_tokens.unwrap_or(0));
    let cached = read.saturating_add(written);
    let beyond_input = counts.total_tokens.saturating_sub(counts.input_tokens);
    let (input_tokens, output_tokens) = if beyond_input >= cached.saturating_add(counts.output_tokens) {
        (counts.input_tokens, beyond_input - cached)
    } else {
        (counts.input_tokens.saturating_sub(cached), beyond_input.max(counts.output_tokens))
    };
    Some(Usage {
        input_tokens,
        cache_read_tokens: read,
        cache_write_tokens: written,
        output_tokens,
        cost_usd: None,
    })
}

/// The fault that a JSON-RPC error stands for.
pub fn fault_of_error(error: &Value) -> Fault {
    let data = &error["data"];
    let details = match data["details"].as_str().or(data.as_str()) {
        Some(details) => details.to_owned(),
        None if data.is_null() || data["authMethods"].is_array() => String::new(),
        None => data.to_string(),
    };
    let message = [text(&error["message"]), &details].join(": ");
    let fault = fault_of_words(message.trim_end_matches([':', ' ']), error["code"].as_u64());
    // Some agents give this code to every error.
    let asks_for_a_login = error["code"] == i32::from(ErrorCode::AuthRequired);
    if asks_for_a_login && fault.kind == FaultKind::Crash {
        Fault { kind: FaultKind::NoLogin, ..fault }
    } else {
        fault
    }
}

/// The protocol has no place for the vendor's HTTP status, so agents put it in the code or in their words.
pub fn fault_of_words(message: &str, code: Option<u64>) -> Fault {
    static STATUS: LazyLock<Regex> = LazyLock::new(|| failures::pattern(r"(?:^|error: |HTTP )([45]\d\d)\b"));
    let in_words = || STATUS.captures(message)?[1].parse().ok();
    failures::stated_fault(message, code.filter(|code| (400..600).contains(code)).or_else(in_words))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cached_tokens_are_counted_once_in_either_convention() {
        for input in [100, 150] {
            let counts = json!({
                "inputTokens": input, "outputTokens": 20, "totalTokens": 170, "cachedReadTokens": 40, "cachedWriteTokens": 10,
            });
            let usage = usage(&counts).unwrap();
            assert_eq!((usage.input_tokens, usage.output_tokens, usage.total_tokens()), (100, 20, 170));
        }
    }
}

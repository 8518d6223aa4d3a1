//! Replies that say "no findings" in another form than the one asked for.
//!
//! Each must say so outright and hold nothing else. `null`, `None`, `{}` and `{"findings": null}` are what a wrapper
//! prints when its model gave no answer, so they stay unreadable.

use serde_json::Value;

use super::json::{self, field, is_named, text_of};
use super::says_nothing;

pub fn is_all_that_it_says(reply: &str) -> bool {
    let reply = reply.trim().trim_end_matches(super::END_MARKER).trim_end();
    let fenced = reply.strip_prefix("```").and_then(|inside| inside.strip_suffix("```"));
    let content = fenced.map_or(reply, |inside| inside.trim_start_matches("json"));
    match serde_json::from_str(content) {
        Ok(Value::Array(findings)) => findings.is_empty(),
        Ok(object @ Value::Object(_)) => is_null_with_a_reason(&object),
        Ok(_) | Err(_) => is_a_sentence_of_approval(content),
    }
}

fn is_null_with_a_reason(object: &Value) -> bool {
    let is_blank =
        |(key, value): (&String, &Value)| is_named(key, &["summary"]) || json::texts(value).is_empty();
    field(object, &["findings"]).is_null()
        && is_a_sentence_of_approval(&text_of(object, &["summary"]))
        && object.as_object().into_iter().flatten().all(is_blank)
}

/// `No issues found.`, and not `None` or `N/A`.
fn is_a_sentence_of_approval(text: &str) -> bool {
    says_nothing(text) && text.to_lowercase().contains("no ")
}

//! Replaces what differs between runs and between machines.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use crate::support::{World, okstrad_program};

static PATTERNS: LazyLock<[(Regex, &str); 5]> = LazyLock::new(|| {
    [
        (r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z| UTC)?)?", "[date]"),
        (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "[id]"),
        (r"\b[0-9a-f]{7,64}\b", "[id]"),
        (r"\b(\d+m)?\d+(\.\d)?s\b", "[time]"),
        (r"git version [\d.]+", "git version [version]"),
    ]
    .map(|(pattern, mark)| (Regex::new(pattern).unwrap(), mark))
});

pub fn text(world: &World, text: &str) -> String {
    let mut text = text
        .replace(world.dir.to_str().unwrap(), "[world]")
        .replace(okstrad_program().to_str().unwrap(), "[okstrad]")
        .replace(okstra::VERSION, "[version]");
    for (pattern, mark) in PATTERNS.iter() {
        text = pattern.replace_all(&text, *mark).into();
    }
    text
}

/// Whether the number in this field is a measurement, or depends on the order in which workers finished.
fn varies(field: &str) -> bool {
    let field = field.to_lowercase();
    ["seconds", "bytes", "pid", "seq"].iter().any(|ending| field.ends_with(ending))
}

pub fn json(world: &World, value: &Value) -> Value {
    match value {
        Value::String(string) => text(world, string).into(),
        Value::Array(items) => items.iter().map(|item| json(world, item)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| {
                let is_varying_number = field.is_number() && varies(name);
                (text(world, name), if is_varying_number { "[number]".into() } else { json(world, field) })
            })
            .collect(),
        other => other.clone(),
    }
}

//! Finds the JSON in a reply. Models bend types (`"line": "41"`, `null` for a list), so its fields are read leniently.

use serde_json::Value;

use super::outline;

/// Bounds the search for an object after a preamble, which would otherwise be quadratic.
const OBJECT_STARTS_TRIED: usize = 32;

/// The object with one of `keys`: the whole reply, its last fenced block, or a bare object among prose.
pub fn find(reply: &str, keys: &[&str]) -> Result<Option<Value>, String> {
    let has_key = |value: &Value| keys.iter().any(|key| value.get(key).is_some());
    let names_key = |text: &str| keys.iter().any(|key| text.contains(&format!("\"{key}\"")));
    let parse = |text: &str| match serde_json::Deserializer::from_str(text).into_iter::<Value>().next() {
        Some(Ok(value)) => Ok(Some(value).filter(has_key)),
        Some(Err(error)) if names_key(text) => Err(format!("its JSON does not parse: {error}")),
        Some(Err(_)) | None => Ok(None),
    };
    if let Ok(whole) = serde_json::from_str::<Value>(reply) {
        return Ok(Some(whole).filter(has_key));
    }
    let (prose, blocks) = outline::split_fences(outline::unwrapped(reply));
    if let Some(block) =
        blocks.iter().rev().find(|block| block.trim_start().starts_with('{') && names_key(block))
    {
        return parse(block);
    }
    let opens_object = |at: &usize| {
        let before = prose[..*at].trim_end_matches(' ');
        let unquoted =
            !before.ends_with('`') && !before.rsplit('\n').next().is_some_and(|line| line.starts_with('>'));
        unquoted && prose[at + 1..].trim_start().starts_with('"')
    };
    let (mut found, mut from) = (None, 0);
    for _ in 0..OBJECT_STARTS_TRIED {
        let Some(at) = prose[from..].match_indices('{').map(|(at, _)| from + at).find(opens_object) else {
            break;
        };
        let mut values =
            serde_json::Deserializer::from_str(&prose[at..]).into_iter::<serde::de::IgnoredAny>();
        let length = if matches!(values.next(), Some(Ok(_))) { values.byte_offset() } else { 1 };
        found = parse(&prose[at..])?.or(found);
        from = at + length;
    }
    Ok(found)
}

pub fn require(reply: &str, keys: &[&str]) -> Result<Value, String> {
    find(reply, keys)?.ok_or_else(|| format!("the reply has no JSON object with `{}`", keys.join("` or `")))
}

pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().into(),
        Value::Array(lines) => lines.iter().map(text).collect::<Vec<_>>().join("\n"),
        other => other.to_string(),
    }
}

pub fn list(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// A flag may come as a word, or as the reason for which it is set.
pub fn is_set(value: &Value) -> bool {
    !["", "false", "no", "none", "0"].contains(&text(value).to_lowercase().as_str())
}

pub fn texts(value: &Value) -> Vec<String> {
    list(value).iter().map(text).filter(|text| !text.is_empty()).collect()
}

pub fn required_list<'a>(object: &'a Value, key: &str) -> Result<&'a Vec<Value>, String> {
    object[key].as_array().ok_or_else(|| format!("`{key}` is not a list"))
}

//! Reads JSON as models write it: with comments and raw tabs, `"line": "41"`, `null` for nothing, `end_line` for `endLine`.

use std::borrow::Cow;

use jsonc_parser::ast;
use serde_json::{Map, Value};

pub fn parse(text: &str) -> Result<Value, String> {
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default())
        .map_err(|error| error.to_string())?;
    Ok(parsed.value.map_or(Value::Null, with_repeated_lists_joined))
}

/// The library keeps only the last of two equal keys, which would drop the first list of findings or the higher severity.
fn with_repeated_lists_joined(value: ast::Value) -> Value {
    match value {
        ast::Value::Array(array) => array.elements.into_iter().map(with_repeated_lists_joined).collect(),
        ast::Value::Object(object) => {
            let mut fields = Map::new();
            for property in object.properties {
                let key = property.name.into_string();
                let is_a_severity = is_named(&key, &["severity"]);
                let slot = fields.entry(key).or_insert(Value::Null);
                match (slot, with_repeated_lists_joined(property.value)) {
                    (Value::Array(earlier), Value::Array(later)) => earlier.extend(later),
                    (slot, later) if is_a_severity && slot.is_string() => {
                        *slot = Value::Array(vec![slot.take(), later])
                    }
                    (slot, later) => *slot = later,
                }
            }
            Value::Object(fields)
        }
        scalar => scalar.into(),
    }
}

/// Whether `key` is one of `names`, whatever its letter case and word separators.
pub fn is_named(key: &str, names: &[&str]) -> bool {
    let letters = || key.bytes().filter(|byte| !b"_- ".contains(byte)).map(|byte| byte.to_ascii_lowercase());
    names.iter().any(|name| letters().eq(name.bytes().map(|byte| byte.to_ascii_lowercase())))
}

/// The values under `names`, in the order of the names. A null or a blank string counts as absent.
pub fn fields<'a>(object: &'a Value, names: &[&str]) -> impl Iterator<Item = &'a Value> {
    let is_given = |value: &&Value| value.as_str().map_or(!value.is_null(), |text| !text.trim().is_empty());
    let under = move |name| {
        let entries = object.as_object().into_iter().flatten();
        entries.filter(move |(key, _)| is_named(key, &[name])).map(|(_, value)| value)
    };
    names.iter().copied().flat_map(under).filter(is_given)
}

/// The first of [`fields`], or null.
pub fn field<'a>(object: &'a Value, names: &[&str]) -> &'a Value {
    fields(object, names).next().unwrap_or(&Value::Null)
}

/// The object without its fields under `names`.
pub fn without<'a>(object: &'a Value, names: &[&str]) -> Cow<'a, Value> {
    match object.as_object().filter(|fields| fields.keys().any(|key| is_named(key, names))) {
        Some(fields) => {
            Cow::Owned(fields.clone().into_iter().filter(|(key, _)| !is_named(key, names)).collect())
        }
        None => Cow::Borrowed(object),
    }
}

pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().into(),
        Value::Array(lines) => lines.iter().map(text).collect::<Vec<_>>().join("\n"),
        other => other.to_string(),
    }
}

pub fn text_of(object: &Value, names: &[&str]) -> String {
    text(field(object, names))
}

/// For an item that is either a bare string or an object that has the string under one of `names`.
pub fn own_text_or(item: &Value, names: &[&str]) -> String {
    if item.is_object() { text_of(item, names) } else { text(item) }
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

/// A finding's number, written `3`, `"3"` or `"#3"`.
pub fn number(value: &Value) -> Option<u32> {
    text(value).trim_start_matches('#').parse().ok()
}

pub fn texts(value: &Value) -> Vec<String> {
    list(value).iter().map(text).filter(|text| !text.is_empty()).collect()
}

pub fn texts_of(object: &Value, names: &[&str]) -> Vec<String> {
    texts(field(object, names))
}

pub fn required_list<'a>(object: &'a Value, key: &str) -> Result<&'a Vec<Value>, String> {
    field(object, &[key]).as_array().ok_or_else(|| format!("`{key}` is not a list"))
}

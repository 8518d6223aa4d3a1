//! Edits okstra's entry in a host's settings, and leaves every other byte as it is.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table};

const ENTRY: &str = "okstra";

/// Maps the existing entry to the fields that it should have. `None` removes the entry.
pub type EntryEdit<'a> = Option<&'a dyn Fn(&Value) -> Value>;

/// The fields that differ from the present entry's.
fn differences(present: &Value, wanted: &dyn Fn(&Value) -> Value) -> Vec<(String, Value)> {
    let fields = wanted(present).as_object().cloned().unwrap_or_default();
    fields.into_iter().filter(|(name, value)| present[name] != *value).collect()
}

/// Returns the edited text, which is empty if no setting is left, or why the file cannot be parsed.
pub fn edit_json(text: &str, servers_key: &str, wanted: EntryEdit) -> Result<String, String> {
    // The parser's defaults are more lenient than any host, and would accept a file that its host rejects.
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..Default::default()
    };
    let root = CstRootNode::parse(text, &options).map_err(|error| error.to_string())?;
    let not_an_object = |what: &str| format!("{what} is not an object");
    let top = root.object_value_or_create().ok_or_else(|| not_an_object("its content"))?;
    let Some(wanted) = wanted else {
        let Some(servers) = top.object_value(servers_key) else { return Ok(text.into()) };
        let Some(entry) = servers.get(ENTRY) else { return Ok(text.into()) };
        entry.remove();
        if is_bare(&servers) {
            top.get(servers_key).into_iter().for_each(|servers| servers.remove());
        }
        return Ok(if is_bare(&root) { String::new() } else { root.to_string() });
    };
    let servers: CstObject =
        top.object_value_or_create(servers_key).ok_or_else(|| not_an_object(servers_key))?;
    let entry = servers.object_value_or_create(ENTRY).ok_or_else(|| not_an_object("the okstra entry"))?;
    for (name, value) in differences(&entry.to_serde_value().unwrap_or_default(), wanted) {
        match entry.get(&name) {
            Some(field) => field.set_value(json_input(&value)),
            None => drop(entry.append(&name, json_input(&value))),
        }
    }
    Ok(root.to_string())
}

/// An object with neither fields nor comments.
fn is_bare(node: &impl ToString) -> bool {
    node.to_string().split_whitespace().collect::<String>() == "{}"
}

fn json_input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(json_input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, value)| (name.clone(), json_input(value))).collect(),
        ),
    }
}

pub fn edit_toml(text: &str, servers_key: &str, wanted: EntryEdit) -> Result<String, String> {
    let mut document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
        format!("{} on line {}", error.message(), before.split('\n').count())
    })?;
    let whole: Value = toml::from_str(text).map_err(|error| error.message().to_owned())?;
    let present = &whole[servers_key][ENTRY];
    let changes = wanted.map(|wanted| differences(present, wanted));
    if changes.as_ref().map_or(present.is_null(), Vec::is_empty) {
        return Ok(text.into());
    }
    let mut unnamed = Table::new();
    unnamed.set_implicit(true);
    let not_a_table = |what: &str| format!("{what} is not a table");
    let servers = document.entry(servers_key).or_insert(Item::Table(unnamed));
    let blank = if servers.is_inline_table() {
        toml_edit::value(toml_edit::InlineTable::new())
    } else {
        toml_edit::table()
    };
    let servers = servers.as_table_like_mut().ok_or_else(|| not_a_table(servers_key))?;
    match changes {
        Some(changes) => {
            let entry = servers.entry(ENTRY).or_insert(blank).as_table_like_mut();
            let entry = entry.ok_or_else(|| not_a_table("the okstra entry"))?;
            for (name, value) in changes {
                entry.insert(&name, toml_edit::value(toml_input(&value)));
            }
        }
        None => {
            // A comment above the entry is the user's, and may be about something else.
            let removed = servers.remove(ENTRY);
            let above = removed.as_ref().and_then(|entry| entry.as_table()?.decor().prefix()?.as_str());
            if let Some(comment) = above.filter(|above| above.contains('#')) {
                document.set_trailing(format!("{comment}{}", document.trailing().as_str().unwrap_or("")));
            }
        }
    }
    let edited = document.to_string();
    // The editor writes LF, whatever it read.
    Ok(if text.contains("\r\n") { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
}

fn toml_input(value: &Value) -> toml_edit::Value {
    match value {
        Value::Array(items) => items.iter().map(toml_input).collect(),
        Value::Object(fields) => fields.iter().map(|(name, value)| (name, toml_input(value))).collect(),
        Value::Bool(flag) => (*flag).into(),
        other => other.as_str().map_or_else(|| other.to_string(), String::from).into(),
    }
}

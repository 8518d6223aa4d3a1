//! Finds the keys of a plan's JSON that no field takes. A misspelled one would otherwise drop a gate without a word.

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

use super::plan::Plan;
use crate::engine::keyword::{fold, nearest};

/// The keys that mean something in the free-form entries, which take any other key too.
const KEYS_OF_FREE_FORM_ENTRIES: &[&str] = &["blocking", "command", "phase", "ready"];
/// From 0 to 1. `conformanceTests` resembles `conformance`, and `notes` does not resemble `title`.
const RESEMBLES: f64 = 0.6;
/// Stricter, since a free-form entry may well have a `comment` and no `command`.
const RESEMBLES_CLOSELY: f64 = 0.75;

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Plan>().to_value()
});

pub struct UnknownKey {
    /// Such as `stages[0].steps[1].expectedOutput`.
    path: String,
    nearest: String,
    /// Whether it resembles a key that its object lacks, and so was probably meant as that.
    pub is_a_misspelling: bool,
}

impl std::fmt::Display for UnknownKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}` is an unknown key; the nearest is `{}`", self.path, self.nearest)
    }
}

pub fn unknown_keys(document: &Value) -> Vec<UnknownKey> {
    let mut found = Vec::new();
    if let Some(plan) = Plan::json_in(document) {
        visit(&plan, &SCHEMA, "", &mut found);
    }
    found
}

fn visit(value: &Value, schema: &Value, path: &str, found: &mut Vec<UnknownKey>) {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                visit(item, &schema["items"], &format!("{path}[{index}]"), found);
            }
        }
        Value::Object(fields) => {
            for (key, value) in fields {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                match schema["properties"].as_object() {
                    Some(known) if known.contains_key(key) => visit(value, &known[key], &path, found),
                    Some(known) => {
                        let near = nearest_key(key, known.keys().map(String::as_str));
                        let is_a_misspelling = is_meant_as(key, near, fields, RESEMBLES);
                        found.push(UnknownKey { path, nearest: near.into(), is_a_misspelling });
                    }
                    None => {
                        let near = nearest_key(key, KEYS_OF_FREE_FORM_ENTRIES.iter().copied());
                        if is_meant_as(key, near, fields, RESEMBLES_CLOSELY) {
                            found.push(UnknownKey { path, nearest: near.into(), is_a_misspelling: true });
                        }
                    }
                }
            }
        }
        _ => {}
    }
}

/// Comparing takes time in proportion to a key's length, so only its start is compared.
fn start_of(key: &str) -> &str {
    &key[..key.floor_char_boundary(64)]
}

fn nearest_key<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> &'a str {
    nearest(start_of(key), known).unwrap_or_default()
}

fn is_meant_as(key: &str, known: &str, siblings: &Map<String, Value>, least_similarity: f64) -> bool {
    let similarity = strsim::normalized_damerau_levenshtein(&fold(start_of(key)), &fold(known));
    similarity >= least_similarity && !siblings.contains_key(known)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::planning::validate::tests::{plan, stage};

    #[test]
    fn every_level_is_checked_and_free_form_entries_keep_their_own_keys() {
        assert!(unknown_keys(&json!({"plan": plan(&[stage(1, &[])])})).is_empty());
        let mut odd = stage(1, &[]);
        odd["steps"][1]["expectedOutput"] = json!("x");
        odd["testCases"]["notes"] = json!("x");
        odd["conformance"] = json!([{"command": "x", "require": ["db"]}]);
        odd["exitContract"] = json!({"comment": "x"});
        odd["status"] = json!("cancelled");
        let questions = json!([{"question": "x", "owner": "x", "blockng": true}]);
        let found = unknown_keys(&json!({"stages": [odd], "openQuestions": questions, "Title": "x"}));
        let mut misspelled: Vec<_> =
            found.iter().filter(|key| key.is_a_misspelling).map(|key| (&*key.path, &*key.nearest)).collect();
        misspelled.sort();
        assert_eq!(
            misspelled,
            [
                ("Title", "title"),
                ("openQuestions[0].blockng", "blocking"),
                ("stages[0].conformance[0].require", "requires"),
                ("stages[0].steps[1].expectedOutput", "expectOutput"),
            ]
        );
        let others: Vec<_> = found.iter().filter(|key| !key.is_a_misspelling).map(|key| &key.path).collect();
        assert_eq!(others, ["stages[0].testCases.notes"]);
    }
}

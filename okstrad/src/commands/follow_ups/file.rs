//! Reads follow-ups from a file that a person wrote or edited.

use std::path::Path;

use serde_json::Value;

use crate::engine::task::TaskName;
use crate::operation::call::Call;
use crate::report::{FollowUp, Origin, Priority};
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::{limits, text};

/// Parses one part of a task key: a group or an id.
pub fn key_part(given: &str) -> Result<String, String> {
    match given.parse()? {
        TaskName { group: None, id, .. } => Ok(id),
        _ => Err(format!("`{given}` holds a `/` or a `:`")),
    }
}

/// Parses one follow-up, or returns all of its errors.
fn read_row(row: &Value, id: String) -> Result<FollowUp, Vec<String>> {
    fn field<T>(
        (row, faults): (&Value, &mut Vec<String>),
        name: &str,
        default: Option<&str>,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        let given = match &row[name] {
            Value::Null => default.map(String::from),
            Value::String(text) => Some(text::strip_controls(text.trim()))
                .filter(|text| !text.is_empty())
                .or(default.map(String::from)),
            Value::Array(_) | Value::Object(_) => {
                faults.push(format!("`{name}` is not text"));
                return None;
            }
            other => Some(other.to_string()),
        };
        let outcome = given.ok_or(format!("it has no `{name}`"));
        let outcome = outcome.and_then(|given| read(&given).map_err(|why| format!("`{name}`: {why}")));
        outcome.map_err(|fault| faults.push(fault)).ok()
    }
    let faults = &mut Vec::new();
    let as_text = |text: &str| Ok(text.to_owned());
    let origin = field((row, faults), "origin", Some(Origin::Manual.as_str()), str::parse);
    let new_task_id = field((row, faults), "newTaskId", None, key_part);
    let title = field((row, faults), "title", None, as_text);
    let suggested_type = field((row, faults), "suggestedType", None, str::parse);
    let scope = field((row, faults), "scope", Some(""), as_text);
    let reason = field((row, faults), "reason", Some(""), as_text);
    let priority = field((row, faults), "priority", Some(Priority::P2.as_str()), str::parse);
    let auto_spawn = field((row, faults), "autoSpawn", Some("false"), |given| match &*given.to_lowercase() {
        "true" | "yes" => Ok(true),
        "false" | "no" => Ok(false),
        _ => Err(format!("`{given}` is not true or false")),
    });
    let complete_row = || {
        Some(FollowUp {
            id,
            origin: origin?,
            new_task_id: new_task_id?,
            title: title?,
            suggested_type: suggested_type?,
            scope: scope?,
            reason: reason?,
            priority: priority?,
            auto_spawn: auto_spawn?,
            command: String::new(),
        })
    };
    complete_row().ok_or_else(|| faults.clone())
}

/// Returns the file's follow-ups, and the task key in its header.
pub fn read(call: &Call, path: &Path) -> Result<(Vec<FollowUp>, Option<String>)> {
    let invalid = |why: String| {
        Error::new(Kind::InvalidInput, format!("{} cannot be used: {why}", path.display()))
            .hint("Nothing was created. `okstra schema report` describes `followUps`.")
    };
    let content =
        Secrets::of(&call.env).hide(&call.read_text(path, "the report", 8 * limits::RESULT_BYTES)?);
    let document: Value =
        serde_json::from_str(&content).map_err(|error| invalid(format!("it is not JSON: {error}")))?;
    let listed =
        document["followUps"].as_array().ok_or_else(|| invalid("it has no list of `followUps`".into()))?;
    if listed.len() > limits::FINDINGS {
        return Err(invalid(format!("it has more than {} follow-ups", limits::FINDINGS)));
    }
    let (mut rows, mut faults) = (Vec::new(), String::new());
    for (row, number) in listed.iter().zip(1..) {
        let id = row["id"].as_str().map_or(format!("FU-{number:03}"), |id| text::clip(id, 40));
        match read_row(row, id.clone()) {
            Ok(row) => rows.push(row),
            Err(row_faults) => faults.extend(row_faults.iter().map(|fault| format!("\n  {id}: {fault}"))),
        }
    }
    if !faults.is_empty() {
        return Err(invalid(format!("a follow-up is invalid{faults}")));
    }
    Ok((rows, document["header"]["taskKey"].as_str().map(String::from)))
}

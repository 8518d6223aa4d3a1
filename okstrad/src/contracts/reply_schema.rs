//! The JSON Schema of a reply, for the CLIs that can enforce one. The readers still validate the reply.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::engine::dispatch::DispatchKind;
use crate::engine::results::{Analysis, Ballot, OfferedProofs, ProposedGroups, Prose};

/// Fields of a citation that okstra fills in. A prompt names them when it shows another worker's evidence.
const SET_BY_OKSTRA: &[&str] = &["status", "excerpt", "side", "problem"];
/// The keywords that every vendor accepts.
const PORTABLE_KEYWORDS: &[&str] = &["type", "properties", "required", "items", "anyOf", "enum", "const"];

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct GroupsAndSecondLook {
    #[serde(flatten)]
    groups: ProposedGroups,
    #[serde(flatten)]
    second_look: Analysis,
}

/// The schema of a reply of this kind. `None` if the reply is prose, or differs in shape from the type that stores it.
///
/// One type serves many task types, so the schema has only the optional fields that `prompt` names. Under a strict
/// schema the model would otherwise have to fill in fields that nobody explained to it.
pub fn of(kind: DispatchKind, prompt: &str) -> Option<Value> {
    let mut schema = match kind {
        DispatchKind::Initial | DispatchKind::Critic => portable_schema::<Analysis>(),
        DispatchKind::Reverify(_) | DispatchKind::CriticVerify => portable_schema::<Ballot>(),
        DispatchKind::Grouping if prompt.contains("\"findings\"") => portable_schema::<GroupsAndSecondLook>(),
        DispatchKind::Grouping => portable_schema::<ProposedGroups>(),
        DispatchKind::Prove(_) => portable_schema::<OfferedProofs>(),
        DispatchKind::Report => portable_schema::<Prose>(),
        DispatchKind::Question
        | DispatchKind::Experiment
        | DispatchKind::Plan
        | DispatchKind::SelfFix
        | DispatchKind::PlanVerify(_)
        | DispatchKind::Execute => return None,
    };
    let is_asked_for = |name: &str| {
        let is_named = [format!("\"{name}\""), format!("`{name}`")].iter().any(|form| prompt.contains(form));
        is_named && !SET_BY_OKSTRA.contains(&name)
    };
    for_each_subschema(&mut schema, &|part| {
        let required = part["required"].as_array().cloned().unwrap_or_default();
        if let Some(properties) = part.get_mut("properties").and_then(Value::as_object_mut) {
            properties.retain(|name, _| required.contains(&json!(name)) || is_asked_for(name));
        }
    });
    Some(schema)
}

/// Converts a schema for OpenAI's strict mode: every property is required, and no other is allowed.
pub fn strict(schema: &Value) -> Value {
    let mut schema = schema.clone();
    for_each_subschema(&mut schema, &|part| {
        if let Some(properties) = part["properties"].as_object() {
            part["required"] = properties.keys().cloned().collect();
            part["additionalProperties"] = false.into();
        }
    });
    schema
}

fn portable_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    for_each_subschema(&mut schema, &|part| {
        let Some(keywords) = part.as_object_mut() else { return };
        if let Some(choices) = keywords.remove("oneOf") {
            keywords.insert("anyOf".into(), choices);
        }
        keywords.retain(|keyword, _| PORTABLE_KEYWORDS.contains(&keyword.as_str()));
    });
    schema
}

fn for_each_subschema(schema: &mut Value, change: &impl Fn(&mut Value)) {
    change(schema);
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(parts)) => {
                parts.values_mut().for_each(|part| for_each_subschema(part, change))
            }
            ("anyOf", Value::Array(parts)) => {
                parts.iter_mut().for_each(|part| for_each_subschema(part, change))
            }
            ("items", part) => for_each_subschema(part, change),
            _ => {}
        }
    }
}

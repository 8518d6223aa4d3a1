//! `rpc.discover` as one line for each method and each type, without the descriptions.

use serde_json::{Value, json};

use super::assert_snapshot;
use crate::support::{World, list, text};
use crate::surfaces::client::{Client, Framing};

/// Every method takes these.
const CALLER_PARAMS: [&str; 4] = ["cwd", "env", "projectRoot", "callId"];

fn joined(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    items.into_iter().collect::<Vec<_>>().join(separator)
}

fn field(name: &str, is_required: bool, schema: &Value) -> String {
    format!("{name}{}: {}", if is_required { "" } else { "?" }, type_of(schema))
}

/// A schema, written much as TypeScript would write it.
fn type_of(schema: &Value) -> String {
    if let Some(reference) = schema["$ref"].as_str() {
        return reference.rsplit('/').next().unwrap().into();
    }
    if let Some(constant) = schema.get("const") {
        return constant.to_string();
    }
    if let Some(values) = schema["enum"].as_array() {
        return joined(values.iter().map(Value::to_string), "|");
    }
    let mut parts = Vec::new();
    match &schema["type"] {
        Value::String(name) => parts.push(named_type(name, schema)),
        Value::Array(names) => {
            parts.push(joined(names.iter().map(|name| named_type(text(name), schema)), "|"))
        }
        _ => {}
    }
    for (keyword, separator) in [("anyOf", " | "), ("oneOf", " | "), ("allOf", " & ")] {
        parts.extend(schema[keyword].as_array().map(|each| joined(each.iter().map(type_of), separator)));
    }
    if parts.is_empty() { "any".into() } else { parts.join(" & ") }
}

fn named_type(name: &str, schema: &Value) -> String {
    match name {
        "array" => match &schema["items"] {
            Value::Array(tuple) => format!("({})", joined(tuple.iter().map(type_of), ", ")),
            item => format!("[{}]", type_of(item)),
        },
        "object" => {
            let is_required =
                |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
            let properties = schema["properties"].as_object().into_iter().flatten();
            let named = properties.map(|(name, property)| field(name, is_required(name), property));
            let others = schema.get("additionalProperties").filter(|others| **others != false);
            format!(
                "{{{}}}",
                joined(named.chain(others.map(|others| format!("*: {}", type_of(others)))), ", ")
            )
        }
        simple => simple.into(),
    }
}

fn signature(method: &Value) -> String {
    let own = list(&method["params"]).iter().filter(|param| !CALLER_PARAMS.contains(&text(&param["name"])));
    let params = own.map(|param| field(text(&param["name"]), param["required"] == true, &param["schema"]));
    let access = if method["x-changes-state"] == true { "write" } else { "read" };
    let result = type_of(&method["result"]["schema"]);
    format!("{} [{access}] -> {result}\n    ({})\n", text(&method["name"]), joined(params, ", "))
}

#[test]
fn the_methods_and_their_types() {
    let world = World::new();
    world.json("daemon start");
    let document = Client::connect(&world, Framing::Lines).call("rpc.discover", json!({}));
    let mut methods: Vec<_> = list(&document["methods"]).iter().map(signature).collect();
    methods.sort();
    assert_snapshot("schema-methods", &methods.concat());

    let definitions = document["components"]["schemas"].as_object().unwrap();
    let numbered: Vec<_> = definitions.keys().filter(|name| name.ends_with(char::is_numeric)).collect();
    assert!(numbered.is_empty(), "each of these shares its name with another type: {numbered:?}");
    let mut types: Vec<_> =
        definitions.iter().map(|(name, schema)| format!("{name} = {}\n", type_of(schema))).collect();
    types.sort();
    assert_snapshot("schema-types", &types.concat());
}

//! The OpenRPC document, as a view of the registry.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::cli::Printed;
use super::message::{INTERNAL_ERROR_CODE, INVALID_PARAMS_CODE, REFUSED_CODE};
use super::params::{Caller, CliCall};
use crate::operation::registry::{Access, Method};
use crate::store::events::LoggedEvent;
use crate::support::error::Kind;
use crate::support::text;

const ABOUT: &str = "JSON-RPC 2.0 on the Unix socket that `okstra daemon status --json` names. \
    A message is one line, or has a Content-Length header.";

/// An error's `data`.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it exists for its schema")]
struct ErrorData {
    kind: Kind,
    /// What the user can do about it.
    hint: String,
}

/// The fields of this document that the OpenRPC specification defines.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it exists for its schema")]
struct OpenRpcDocument {
    openrpc: String,
    info: Map<String, Value>,
    methods: Vec<Map<String, Value>>,
    components: Map<String, Value>,
}

pub fn document(operations: impl Iterator<Item = &'static Method>) -> Value {
    let mut settings = SchemaSettings::draft07().for_serialize();
    settings.definitions_path = "/components/schemas".into();
    let mut results = settings.into_generator();
    let shared = params_of(&in_place().into_root_schema_for::<Caller>().into());
    let mut described: Vec<_> = operations
        .map(|entry| {
            let schema = (entry.describe_params)(in_place()).into();
            let params = [params_of(&schema), shared.clone()].concat();
            let mut method =
                method(entry.name, &schema, params, (entry.describe_result)(&mut results).into());
            method["x-changes-state"] = json!(entry.access == Access::Write);
            method
        })
        .collect();
    let schema = in_place().into_root_schema_for::<CliCall>().into();
    described.push(method("cli.run", &schema, params_of(&schema), results.subschema_for::<Printed>().into()));
    let about = json!({"description": "Return this document"});
    described.push(method(
        "rpc.discover",
        &about,
        Vec::new(),
        results.subschema_for::<OpenRpcDocument>().into(),
    ));
    let (event, error_data) = (results.subschema_for::<LoggedEvent>(), results.subschema_for::<ErrorData>());
    json!({
        "openrpc": "1.3.2",
        "info": {"title": "okstra", "version": okstra::VERSION, "description": ABOUT},
        "methods": described,
        "components": {"schemas": results.take_definitions(true)},
        "x-protocol": okstra::PROTOCOL,
        "x-notifications": {"events.event": event},
        "x-error-data": error_data,
    })
}

/// Params are written out where they stand, since a type can be read more leniently than it is written.
fn in_place() -> SchemaGenerator {
    SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator()
}

fn params_of(object: &Value) -> Vec<Value> {
    let is_required =
        |name: &str| object["required"].as_array().is_some_and(|all| all.contains(&name.into()));
    let describe = |(name, schema): (&String, &Value)| {
        let about = text::one_line(schema["description"].as_str().unwrap_or_default());
        json!({"name": name, "description": about, "required": is_required(name), "schema": schema})
    };
    object["properties"].as_object().into_iter().flatten().map(describe).collect()
}

fn method(name: &str, schema: &Value, mut params: Vec<Value>, result: Value) -> Value {
    // A method may have a param of its own under a shared name.
    let mut seen = std::collections::BTreeSet::new();
    params.retain(|param| seen.insert(param["name"].to_string()));
    params.sort_by_key(|param| param["required"] != true);
    json!({
        "name": name,
        "summary": text::one_line(schema["description"].as_str().unwrap_or_default()),
        "paramStructure": "by-name",
        "params": params,
        "result": {"name": "result", "schema": result},
        "errors": [
            {"code": REFUSED_CODE, "message": "Refused; `data.kind` says why"},
            {"code": INVALID_PARAMS_CODE, "message": "Wrong params"},
            {"code": INTERNAL_ERROR_CODE, "message": "A fault in okstra"},
        ],
    })
}

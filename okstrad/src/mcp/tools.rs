//! An operation as an MCP tool: its schema, and the command line that a call stands for.

use std::time::Duration;

use clap::{Arg, Command};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

use crate::commands::registry;
use crate::engine::keyword::nearest;
use crate::operation::registry::{Access, Entry};
use crate::support::error::{Error, Kind, Result};
use crate::support::text;

/// Each tool costs the lead tokens in every turn, so the step-by-step commands are left to the command line.
pub const OPERATIONS: &[&str] = &[
    "run",
    "wait",
    "status",
    "report",
    "logs",
    "resume",
    "cancel",
    "brief",
    "models",
    "doctor",
    "review",
    "findings",
    "show",
    "dismiss",
    "fix",
    "build",
    "approve",
    "answer",
    "select",
    "plan.show",
    "stage-map",
];

/// Hosts give up on a call after a minute.
pub const MAX_WAIT: Duration = Duration::from_secs(45);

/// `detach` is always on. The others would block, open a window, or duplicate the `run` param.
const HIDDEN_PARAMS: &[&str] = &["detach", "follow", "open", "panes", "runManifest", "after"];
/// For these commands, a lead needs only the listed flags.
const PARAMS_OF_TOOL: &[(&str, &[&str])] = &[
    (
        "build",
        &[
            "request",
            "brief",
            "taskKey",
            "workers",
            "executor",
            "baseRef",
            "tddBypass",
            "maxCalls",
            "maxTokens",
        ],
    ),
    ("fix", &["findings", "apply", "testOnly", "prompt", "rewrite", "timeout"]),
    (
        "review",
        &[
            "request",
            "branch",
            "base",
            "staged",
            "commit",
            "path",
            "full",
            "taskKey",
            "stage",
            "workers",
            "quick",
            "reproduce",
            "noReproduce",
            "maxCalls",
            "maxTokens",
        ],
    ),
];
pub const PROJECT_ROOT: &str = "projectRoot";

pub struct OperationTool(pub &'static Entry);

pub fn all() -> impl Iterator<Item = OperationTool> {
    OPERATIONS.iter().filter_map(|name| registry().named(name)).map(OperationTool)
}

impl OperationTool {
    pub fn name(&self) -> String {
        self.0.name.replace(['.', '-'], "_")
    }

    pub fn command(&self) -> Command {
        (self.0.add_arguments)(Command::new(self.0.name))
    }

    pub fn requires(&self, param: &str) -> bool {
        argument(&self.command(), param).is_some_and(Arg::is_required_set)
    }

    pub fn properties(&self) -> JsonObject {
        let schema = (self.0.params_schema)().to_value();
        let all = schema["properties"].as_object().into_iter().flatten();
        let narrowed = PARAMS_OF_TOOL.iter().find(|(tool, _)| *tool == self.0.name);
        let mut offered: JsonObject = all
            .filter(|(name, _)| !HIDDEN_PARAMS.contains(&name.as_str()))
            .filter(|(name, _)| narrowed.is_none_or(|(_, params)| params.contains(&name.as_str())))
            .map(|(name, property)| (name.clone(), simplified(property, &schema["$defs"])))
            .collect();
        if let Some(timeout) = offered.get_mut("timeout") {
            timeout["description"] =
                format!("Seconds, at most {}. If the run goes on, call again", MAX_WAIT.as_secs()).into();
        }
        let root = json!({"type": "string", "description": "The repository. Default: the one you work in"});
        offered.insert(PROJECT_ROOT.into(), root);
        offered
    }

    pub fn describe(&self) -> Tool {
        let command = self.command();
        let mut about = command.get_about().map(ToString::to_string).unwrap_or_default();
        if argument(&command, "detach").is_some() {
            about += ". It returns at once: call `wait` next";
        }
        let schema = [("type".into(), "object".into()), ("properties".into(), self.properties().into())];
        Tool::new(self.name(), about, JsonObject::from_iter(schema))
            .with_annotations(ToolAnnotations::new().read_only(self.0.access == Access::Read))
    }

    /// Each value is joined to its flag or follows `--`, so none can be read as an option.
    pub fn command_line(&self, mut given: JsonObject) -> Result<Vec<String>> {
        let (command, offered) = (self.command(), self.properties());
        given.retain(|_, value| !value.is_null());
        if let Some(name) = given.keys().find(|name| !offered.contains_key(*name)) {
            let near = nearest(name, offered.keys().map(String::as_str)).unwrap_or_default();
            return Err(Error::new(Kind::Usage, format!("`{}` has no param `{name}`", self.name()))
                .hint(format!("The nearest known one is `{near}`.")));
        }
        given.insert("detach".into(), true.into());
        let longest = MAX_WAIT.as_secs_f64();
        let asked = given.get("timeout").map(|value| value.as_f64().or_else(|| value.as_str()?.parse().ok()));
        let timeout = asked.unwrap_or(Some(longest)).ok_or_else(|| wrong_type("timeout", "a number"))?;
        given.insert("timeout".into(), timeout.min(longest).into());

        let mut words: Vec<String> = self.0.name.split('.').map(String::from).collect();
        let mut positionals = vec!["--".to_owned()];
        let root = Arg::new("project_root").long("project-root");
        for arg in command.get_arguments().chain([&root]) {
            let Some((name, value)) = given.iter().find(|(name, _)| matches_param(arg, name)) else {
                continue;
            };
            match arg.get_long() {
                Some(long) if !arg.get_action().takes_values() => {
                    let on = value.as_bool().ok_or_else(|| wrong_type(name, "true or false"))?;
                    words.extend(on.then(|| format!("--{long}")));
                }
                Some(long) => words.extend(texts(name, value)?.iter().map(|text| format!("--{long}={text}"))),
                None => positionals.extend(texts(name, value)?),
            }
        }
        Ok([words, positionals].concat())
    }
}

/// A param is its field's name in camelCase, or its flag's where the field is renamed.
fn matches_param(arg: &Arg, param: &str) -> bool {
    let mut names = [arg.get_id().as_str()].into_iter().chain(arg.get_long());
    names.any(|name| name.replace(['_', '-'], "").eq_ignore_ascii_case(param))
}

pub fn argument<'a>(command: &'a Command, param: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|arg| matches_param(arg, param))
}

fn wrong_type(param: &str, wanted: &str) -> Error {
    Error::new(Kind::Usage, format!("`{param}` must be {wanted}")).hint("See the tool's schema.")
}

fn texts(param: &str, value: &Value) -> Result<Vec<String>> {
    let one = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(wrong_type(param, "text or a number")),
    };
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(one).collect()
}

/// The schema without references, nullable unions and defaults, which some vendors reject and all charge for.
fn simplified(schema: &Value, definitions: &Value) -> Value {
    let referred = schema["$ref"].as_str().and_then(|path| definitions.get(path.rsplit('/').next()?));
    let mut simple =
        referred.or(schema["anyOf"].get(0)).map_or(json!({}), |inner| simplified(inner, definitions));
    if let Some(kind) = schema["type"].get(0).or(schema.get("type")) {
        simple["type"] = kind.clone();
    }
    // An enum whose variants have comments is a union of constants.
    let alternatives = schema["oneOf"].as_array().map_or(std::slice::from_ref(schema), Vec::as_slice);
    let words = alternatives
        .iter()
        .flat_map(|each| each["enum"].as_array().into_iter().flatten().chain(each.get("const")));
    let words: Vec<_> = words.filter(|word| word.is_string()).collect();
    if !words.is_empty() {
        (simple["type"], simple["enum"]) = ("string".into(), json!(words));
    }
    if let Some(items) = schema.get("items") {
        simple["items"] = simplified(items, definitions);
    }
    if let Some(description) = schema["description"].as_str() {
        simple["description"] = text::one_line(description).into();
    }
    simple
}

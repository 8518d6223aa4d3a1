//! The JSON-RPC methods: one for each operation, and `cli.run` for the thin client.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use semver::Version;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::cli::{self, CommandLine, Target};
use super::openrpc;
use super::params::{CALLER_PARAMS, Caller, CliCall};
use crate::commands::registry;
use crate::operation::call::Call;
use crate::operation::registry::Method;
use crate::runtime::app::App;
use crate::runtime::console::{Console, Terminal};
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::{blocking, text};

/// What the methods are called on.
#[derive(Clone)]
pub struct Methods {
    pub app: Arc<App>,
    pub command_line: &'static CommandLine,
}

#[derive(Clone, Copy)]
pub enum Handler {
    Operation(&'static Method),
    RunCommand,
    Resized,
    Discover,
}

impl Handler {
    /// Each method's name and handler.
    pub fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let own =
            [("cli.run", Self::RunCommand), ("cli.resized", Self::Resized), ("rpc.discover", Self::Discover)];
        own.into_iter().chain(operations().map(|method| (method.name, Self::Operation(method))))
    }
}

impl Methods {
    pub async fn call(&self, handler: Handler, params: Option<&RawValue>, console: Console) -> Result<Value> {
        let params = params.map(|params| serde_json::from_str::<Value>(params.get())).transpose();
        let params = params.map_err(wrong_params)?.filter(|params| *params != json!([])).unwrap_or(json!({}));
        match handler {
            Handler::Operation(method) => call_operation(self.app.clone(), method, params, console).await,
            Handler::RunCommand => run_command(self.app.clone(), self.command_line, params, console).await,
            Handler::Resized => {
                if let Ok(terminal) = serde_json::from_value::<Terminal>(params) {
                    console.session.set_columns(terminal.columns);
                }
                Ok(Value::Null)
            }
            Handler::Discover => blocking(|| Ok(openrpc::document(operations()))).await,
        }
    }
}

fn wrong_params(why: impl std::fmt::Display) -> Error {
    Error::new(Kind::Usage, format!("the params are wrong: {why}"))
        .hint("Send one object: the command's flags in camelCase, and `cwd`.")
}

/// The commands' methods, and those that are no command.
fn operations() -> impl Iterator<Item = &'static Method> {
    registry().entries.iter().map(|entry| &entry.method).chain(&registry().methods)
}

fn call(app: Arc<App>, caller: Caller, console: Console) -> Result<Call> {
    let cwd = caller.cwd.unwrap_or_else(|| "/".into());
    if cwd.is_relative() {
        return Err(wrong_params("`cwd` must be an absolute path"));
    }
    Ok(Call {
        app,
        cwd,
        env: caller.env.unwrap_or_else(|| Env::of_this_process().for_workers()),
        project_root: caller.project_root,
        id: caller.call_id,
        request_digest: None,
        files: BTreeMap::new(),
        waited: Duration::ZERO,
        console,
    })
}

/// What a call with a `callId` asks for, however its params are ordered and wherever in the project it is made.
fn request_digest(call: &Call, method: &str, params: &Value) -> Option<String> {
    call.id.as_ref()?;
    let mut params = params.clone();
    if let Some(fields) = params.as_object_mut() {
        fields.retain(|name, value| *value != false && name != "detach");
        fields.sort_keys();
    }
    let checkout = call.repository().ok().map(|repository| repository.checkout.display().to_string());
    Some(text::sha256(json!([method, checkout, params]).to_string()))
}

async fn call_operation(app: Arc<App>, entry: &Method, mut params: Value, console: Console) -> Result<Value> {
    let fields = params.as_object_mut().ok_or_else(|| wrong_params("they must be given by name"))?;
    let callers: serde_json::Map<_, _> =
        CALLER_PARAMS.iter().filter_map(|name| fields.remove_entry(*name)).collect();
    fields.retain(|_, value| !value.is_null());
    let mut call = call(app, serde_json::from_value(callers.into()).map_err(wrong_params)?, console)?;
    call.request_digest = request_digest(&call, entry.name, &params);
    let outcome = (entry.call)(params, call.clone()).await;
    outcome.map_err(|error| error.reworded(|message| Secrets::of(&call.env).hide(message)))
}

async fn run_command(
    app: Arc<App>,
    command_line: &CommandLine,
    params: Value,
    console: Console,
) -> Result<Value> {
    // Checked before anything else is read, since another protocol may give the rest other meanings.
    if let Some(protocol) = params["protocol"].as_u64().filter(|protocol| *protocol != okstra::PROTOCOL) {
        return Err(version_skew(protocol, params["version"].as_str().unwrap_or("of an unknown version")));
    }
    let CliCall { argv, caller, client: request } = serde_json::from_value(params).map_err(wrong_params)?;
    let waited = Duration::try_from_secs_f64(request.waited).unwrap_or_default();
    let mut call = Call { files: request.files, waited, ..call(app, caller, console)? };
    // The okstra program never reuses an id, and is told to send other arguments when it reconnects.
    if !request.stream {
        call.request_digest = request_digest(&call, "cli.run", &json!(argv));
    }
    let notice = request.version.filter(|theirs| is_newer(theirs, okstra::VERSION)).map(|theirs| {
        format!("note: okstra {theirs} is being served by the older daemon {}. `okstra daemon restart` upgrades it without interrupting runs.\n", okstra::VERSION)
    });
    call.console.session.set_columns(request.terminal.columns);
    let mut printed = match command_line.parse(&argv, call.style(request.terminal.stdout)) {
        Err(printed) => printed,
        Ok(parsed) => {
            let Target::Served(entry) = parsed.target else {
                return Ok(
                    json!({"local": true, "stdout": "", "stderr": "This command runs only from the okstra program.\n", "exitCode": 1}),
                );
            };
            call.project_root = parsed.project_root;
            call.console = Console {
                streams: request.stream,
                terminal: request.terminal,
                live: request.terminal.stderr && call.env.get("TERM") != Some("dumb"),
                json: parsed.json,
                ..call.console
            };
            let outcome = (entry.invoke)(parsed.matches, call.clone()).await;
            let needed = match &outcome {
                Ok(answer) => answer.question().map(|question| (&question.key, Some(&question.prompt))),
                Err(error) => error.needs_client_file.as_ref().map(|name| (name, None)),
            };
            if let Some((name, prompt)) = needed.filter(|_| request.stream) {
                return Ok(json!({"read": name, "prompt": prompt}));
            }
            let hide = |error: Error| error.reworded(|message| Secrets::of(&call.env).hide(message));
            cli::present(outcome.map_err(hide), parsed.json, call.style(request.terminal.stdout))
        }
    };
    printed.stderr.insert_str(0, &notice.unwrap_or_default());
    Ok(serde_json::to_value(printed)?)
}

fn version_skew(protocol: u64, version: &str) -> Error {
    let (ours, our_protocol) = (okstra::VERSION, okstra::PROTOCOL);
    let message = format!(
        "okstra {version} speaks protocol {protocol}, and the running daemon {ours} speaks protocol {our_protocol}"
    );
    let fix = if protocol > our_protocol {
        "Run `okstra daemon restart`. Runs are not interrupted."
    } else {
        "Upgrade the okstra program to match the daemon."
    };
    Error::new(Kind::VersionSkew, message).hint(fix)
}

fn is_newer(theirs: &str, ours: &str) -> bool {
    match (Version::parse(theirs), Version::parse(ours)) {
        (Ok(theirs), Ok(ours)) => theirs.cmp_precedence(&ours).is_gt(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_newer_than_its_prereleases() {
        assert!(is_newer("1.0.0", "1.0.0-1") && is_newer("0.10.0", "0.9.0"));
        assert!(!is_newer("1.0.0-1", "1.0.0") && !is_newer("1.0.0+5", "1.0.0") && !is_newer("next", "1.0.0"));
    }
}

//! The JSON-RPC methods: one for each operation, and `cli.run` for the thin client.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jsonrpsee::types::ErrorObjectOwned;
use jsonrpsee::types::error::{INTERNAL_ERROR_CODE, INVALID_PARAMS_CODE};
use jsonrpsee::{Extensions, Methods, RpcModule};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::cli::{self, Target};
use crate::ops::registry::{Entry, Params};
use crate::ops::{self, App, Call, ClientFile, Console, Terminal};
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;

/// The code of every error that JSON-RPC has none for. Its `data.kind` says which it is.
pub const REFUSED_CODE: i32 = -32000;

/// Lines to the connection that a call came on.
#[derive(Clone)]
pub struct Outbox(pub mpsc::Sender<String>);

/// The params that every method takes beside its own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Caller {
    cwd: Option<PathBuf>,
    env: Option<Env>,
    project_root: Option<PathBuf>,
    call_id: Option<String>,
}

const CALLER_PARAMS: &[&str] = &["cwd", "env", "projectRoot", "callId"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CliCall {
    argv: Vec<String>,
    #[serde(flatten)]
    caller: Caller,
    version: Option<String>,
    #[serde(default)]
    stream: bool,
    #[serde(default)]
    terminal: Terminal,
    #[serde(default)]
    files: BTreeMap<String, ClientFile>,
    /// Seconds spent on these words under an earlier daemon.
    #[serde(default)]
    waited: f64,
}

pub fn error_object(code: i32, error: &Error) -> ErrorObjectOwned {
    ErrorObjectOwned::owned(code, &error.message, Some(json!({"kind": error.kind, "hint": error.hint})))
}

fn to_rpc(error: Error) -> ErrorObjectOwned {
    match error.kind {
        Kind::Usage => error_object(INVALID_PARAMS_CODE, &error),
        Kind::Internal => error_object(INTERNAL_ERROR_CODE, &error),
        _ => error_object(REFUSED_CODE, &error),
    }
}

fn wrong_params(why: impl std::fmt::Display) -> Error {
    Error::new(Kind::Usage, format!("the params are wrong: {why}"))
        .hint("Send one object: the command's flags in camelCase, and `cwd`.")
}

pub fn all(app: Arc<App>) -> Result<Methods> {
    let mut module = RpcModule::from_arc(app);
    let served = ops::registry().entries.iter().map(|entry| (entry.name, Some(entry)));
    for (name, entry) in served.chain([("cli.run", None)]) {
        let registered = module.register_async_method(name, move |params, app, extensions| async move {
            let params =
                params.parse::<Option<Value>>().map_err(|error| to_rpc(wrong_params(error.message())))?;
            let params = params.filter(|params| *params != json!([])).unwrap_or(json!({}));
            let answered = match entry {
                Some(entry) => call_operation(app, entry, params, &extensions).await,
                None => run_command(app, params, &extensions).await,
            };
            answered.map_err(to_rpc)
        });
        registered.map_err(Error::internal)?;
    }
    Ok(module.into())
}

fn call(app: Arc<App>, caller: Caller, extensions: &Extensions) -> Result<Call> {
    let Outbox(connection) =
        extensions.get().cloned().ok_or_else(|| Error::internal("a call came on no connection"))?;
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
        files: BTreeMap::new(),
        waited: Duration::ZERO,
        console: Console { connection, streams: false, terminal: Terminal::default(), json: true },
    })
}

async fn call_operation(
    app: Arc<App>,
    entry: &Entry,
    mut params: Value,
    extensions: &Extensions,
) -> Result<Value> {
    let fields = params.as_object_mut().ok_or_else(|| wrong_params("they must be given by name"))?;
    let callers: serde_json::Map<_, _> =
        CALLER_PARAMS.iter().filter_map(|name| fields.remove_entry(*name)).collect();
    fields.retain(|_, value| !value.is_null());
    let call = call(app, serde_json::from_value(callers.into()).map_err(wrong_params)?, extensions)?;
    (entry.invoke)(Params::Json(params), call).await?.json()
}

async fn run_command(app: Arc<App>, params: Value, extensions: &Extensions) -> Result<Value> {
    // Checked before anything else is read, since another protocol may give the rest other meanings.
    if let Some(protocol) = params["protocol"].as_u64().filter(|protocol| *protocol != okstra::PROTOCOL) {
        return Err(version_skew(protocol, params["version"].as_str().unwrap_or("of an unknown version")));
    }
    let request: CliCall = serde_json::from_value(params).map_err(wrong_params)?;
    let waited = Duration::try_from_secs_f64(request.waited).unwrap_or_default();
    let mut call = Call { files: request.files, waited, ..call(app, request.caller, extensions)? };
    let notice = request.version.filter(|theirs| is_newer(theirs, okstra::VERSION)).map(|theirs| {
        format!("note: okstra {theirs} is being served by the older daemon {}. `okstra daemon restart` upgrades it, and disturbs no run.\n", okstra::VERSION)
    });
    let mut printed = match cli::parse(&request.argv) {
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
                json: parsed.json,
                ..call.console
            };
            let outcome = (entry.invoke)(Params::Words(parsed.matches), call.clone()).await;
            if let Err(Error { needs_client_file: Some(name), hint, .. }) = &outcome
                && request.stream
            {
                // A name that starts with `?` is a question to the user, whose answer comes back as that file.
                return Ok(json!({"read": name, "prompt": name.starts_with('?').then_some(hint)}));
            }
            let hide = |error: Error| Error { message: Secrets::of(&call.env).hide(&error.message), ..error };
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
        "Run `okstra daemon restart`. It disturbs no run."
    } else {
        "Upgrade the okstra program to match the daemon."
    };
    Error::new(Kind::VersionSkew, message).hint(fix)
}

fn is_newer(theirs: &str, ours: &str) -> bool {
    let numbers = |version: &str| {
        version.split(['.', '-', '+']).map_while(|part| part.parse::<u64>().ok()).collect::<Vec<_>>()
    };
    numbers(theirs) > numbers(ours)
}

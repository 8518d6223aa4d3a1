//! A blocking call to the daemon, for commands that run beside it.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::daemon;
use crate::api::cli::Printed;
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};
use crate::support::home::Home;

const TRIES: usize = 5;

/// Starts the daemon if need be, and sends the call again if the daemon goes away under it.
pub fn call(env: &Env, method: &str, mut params: Value) -> Result<Value> {
    params["callId"] = json!(uuid::Uuid::new_v4().to_string());
    if let Some(env) = params.get_mut("env").and_then(Value::as_object_mut) {
        env.retain(|name, _| !okstra::cmux::SECRETS.contains(&name.as_str()));
    }
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string() + "\n";
    for _ in 0..TRIES {
        daemon::ensure_running(env)?;
        let Some(mut response) = exchange(&Home::locate()?, &request) else { continue };
        let Some(error) = response.get("error") else { return Ok(response["result"].take()) };
        let kind = text(&error["data"]["kind"]).parse().unwrap_or(Kind::Refused);
        return Err(Error::new(kind, text(&error["message"])).hint(text(&error["data"]["hint"])));
    }
    Err(Error::new(Kind::Daemon, "the daemon keeps closing the connection").hint("See `okstra daemon logs`."))
}

/// Runs `okstra` with these words, as if they were typed in `cwd`.
pub fn command(env: &Env, cwd: &Path, argv: &[String]) -> Result<Printed> {
    let (cwd, protocol, version) = (cwd.to_string_lossy(), okstra::PROTOCOL, okstra::VERSION);
    let params = json!({"argv": argv, "cwd": cwd, "env": env, "protocol": protocol, "version": version});
    Ok(printed(&call(env, "cli.run", params)?))
}

/// Reads the result of `cli.run`.
pub fn printed(result: &Value) -> Printed {
    let exit_code = result["exitCode"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(1);
    Printed { stdout: text(&result["stdout"]), stderr: text(&result["stderr"]), exit_code }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn exchange(home: &Home, request: &str) -> Option<Value> {
    let mut stream = okstra::connect(home.root()).ok()?;
    let _ = stream.write_all(request.as_bytes());
    serde_json::from_str(&BufReader::new(stream).lines().next()?.ok()?).ok()
}

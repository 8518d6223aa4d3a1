//! By default cmux only accepts calls from its descendants. The daemon is not one, so a client relays them.

use std::io::ErrorKind;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

/// Either unlocks every terminal in cmux, so neither is ever sent to the daemon.
pub const SECRETS: [&str; 2] = ["CMUX_SOCKET_CAPABILITY", "CMUX_SOCKET_PASSWORD"];

/// Where cmux's program may be, best first.
pub fn programs(bundled: Option<&str>) -> impl Iterator<Item = &str> {
    bundled.into_iter().chain(["cmux", "/Applications/cmux.app/Contents/Resources/bin/cmux"])
}

/// Returns cmux's stdout, or its stderr if it failed, with the secrets hidden.
pub fn run(words: &Value) -> Result<String, String> {
    let words: Vec<_> = words.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let bundled = std::env::var("CMUX_BUNDLED_CLI_PATH").ok();
    let output = programs(bundled.as_deref())
        .map(|program| Command::new(program).args(&words).stdin(Stdio::null()).output())
        .find(|output| !output.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound))
        .ok_or("the cmux program was not found")?
        .map_err(|error| format!("cannot run cmux: {error}"))?;
    let secrets =
        SECRETS.iter().filter_map(|name| std::env::var(name).ok()).filter(|secret| !secret.is_empty());
    let said = String::from_utf8_lossy(if output.status.success() { &output.stdout } else { &output.stderr });
    let said = secrets.fold(said.into_owned(), |said, secret| said.replace(&secret, "[hidden]"));
    if output.status.success() { Ok(said) } else { Err(said) }
}

/// Makes the call in a `panes.relay` notification, and returns the line to send back.
pub fn relay(params: &Value) -> String {
    let outcome = run(&params["words"]);
    let params =
        json!({"call": params["call"], "ok": outcome.is_ok(), "said": outcome.unwrap_or_else(|said| said)});
    format!("{}\n", json!({"jsonrpc": "2.0", "method": "panes.relayed", "params": params}))
}

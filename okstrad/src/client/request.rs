//! A call and its response, whichever kind of connection carries them.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::operation::registry::Operation;
use crate::support::error::{Error, Kind, Result};

pub struct Request {
    pub(super) method: &'static str,
    params: Value,
}

impl Request {
    /// The method that runs a command line and returns what it prints.
    pub const COMMAND: &'static str = "cli.run";

    /// Params that have their default are left out, since a daemon of an older release refuses those it does not know.
    pub fn of<O: Operation + Serialize + Default>(operation: O) -> Self {
        let (mut params, defaults) = (json!(operation), json!(O::default()));
        if let Some(fields) = params.as_object_mut() {
            fields.retain(|name, value| *value != defaults[name]);
        }
        Self { method: O::NAME, params }
    }

    pub fn command(argv: &[String]) -> Self {
        Self { method: Self::COMMAND, params: json!({"argv": argv}) }
    }

    /// Adds one of the params that every method takes, such as `cwd`.
    pub(super) fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.params[name] = json!(value);
        self
    }

    /// The folder that the daemon looks for the project in.
    pub fn in_folder(self, folder: &std::path::Path) -> Self {
        self.with("cwd", folder.to_string_lossy())
    }

    /// The environment that the daemon acts in for this call. The secrets of cmux are never sent.
    pub fn with_env<'a>(self, variables: impl Iterator<Item = (&'a String, &'a String)>) -> Self {
        let sent = variables.filter(|(name, _)| !okstra::cmux::SECRETS.contains(&name.as_str()));
        self.with("env", sent.collect::<BTreeMap<_, _>>())
    }

    /// The method's name is also the id, by which a response is matched to its request.
    pub(super) fn line(&self) -> String {
        format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": self.method, "method": self.method, "params": self.params})
        )
    }
}

pub struct Response {
    pub method: String,
    outcome: Result<Value>,
}

impl Response {
    pub(super) fn of(mut message: Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let outcome = match message.get("error") {
            Some(error) => {
                let kind = text(&error["data"]["kind"]).parse().unwrap_or(Kind::Refused);
                Err(Error::new(kind, text(&error["message"])).hint(text(&error["data"]["hint"])))
            }
            None => Ok(message["result"].take()),
        };
        Self { method: text(&message["id"]), outcome }
    }

    pub fn output<O: Operation<Output: DeserializeOwned>>(self) -> Result<O::Output> {
        self.read()
    }

    /// A daemon of another release may answer in a shape that this one cannot read.
    pub fn read<T: DeserializeOwned>(self) -> Result<T> {
        // Through text, so that serde compiles only one reader for each type.
        serde_json::from_str(&self.outcome?.to_string()).map_err(|why| {
            Error::new(Kind::VersionSkew, format!("the daemon's answer cannot be read: {why}"))
                .hint("Run `okstra daemon restart`.")
        })
    }
}

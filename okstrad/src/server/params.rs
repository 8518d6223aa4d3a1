//! The params that belong to the protocol and not to any one operation.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::operation::call::ClientFile;
use crate::runtime::console::Terminal;
use crate::support::env::Env;

/// The params that every method takes beside its own.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Caller {
    /// An absolute path, from which the project is found and relative paths are resolved
    pub cwd: Option<PathBuf>,
    /// The environment for git and the workers, PATH included. Default: the daemon's
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    pub env: Option<Env>,
    /// The project, where it is not the one around `cwd`
    pub project_root: Option<PathBuf>,
    /// Any unique string. A run that is asked for again with the same one is not made twice, and another request with it is refused
    pub call_id: Option<String>,
}

pub const CALLER_PARAMS: &[&str] = &["cwd", "env", "projectRoot", "callId"];

/// Run a command as the okstra program does, and return what it prints
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CliCall {
    /// The words after `okstra`
    pub argv: Vec<String>,
    #[serde(flatten)]
    pub caller: Caller,
    #[serde(flatten)]
    #[schemars(skip)]
    pub client: ThinClient,
}

/// What only the okstra program sends.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ThinClient {
    pub version: Option<String>,
    pub stream: bool,
    pub terminal: Terminal,
    pub files: BTreeMap<String, ClientFile>,
    /// Seconds that this command already waited before the daemon restarted.
    pub waited: f64,
}

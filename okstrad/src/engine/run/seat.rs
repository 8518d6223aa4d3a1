//! A run's workers, and how each is started.

use serde::{Deserialize, Serialize};

use crate::engine::ids::WorkerId;

/// One worker on a run's roster, with its provider and model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Seat {
    pub id: WorkerId,
    pub provider: String,
    pub vendor: String,
    pub model: Option<ModelChoice>,
    pub launch: Launch,
}

impl Seat {
    /// The model that was asked for. `None` for the provider's default.
    pub fn model_name(&self) -> Option<&str> {
        self.model.as_ref().map(|model| model.name.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelChoice {
    /// The name that the CLI is given.
    pub name: String,
    /// The model family that the served model must belong to. `None` if the name matches no known family.
    pub family: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Launch {
    /// A built-in provider's name, `acp` or `command`.
    pub adapter: String,
    pub program: String,
    pub args: Vec<String>,
    /// The project's MCP servers that this provider has.
    pub mcp_servers: Vec<McpServer>,
    #[serde(default)]
    pub lent: Lent,
}

/// What the user lends a provider inside the sandbox, beyond what its adapter knows of. Paths are relative to `HOME`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lent {
    pub env: Vec<String>,
    pub settings: Vec<String>,
    pub logins: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct McpServer {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub tools: Vec<String>,
    #[serde(default)]
    pub notes: String,
}

//! What a code review covers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::results::Severity;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReviewSpec {
    pub base: String,
    /// `None` on a detached HEAD.
    pub branch: Option<String>,
    pub fail_on: Option<Severity>,
}

/// The change between the base and the snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub base: String,
    /// The snapshot, which is a commit of okstra's where there was uncommitted work.
    pub head: String,
    pub branch: Option<String>,
    /// Not counting that one.
    pub commits: usize,
    pub uncommitted: bool,
    pub file_count: usize,
    /// Changed files whose diff the workers were not given.
    pub left_out: Vec<LeftOut>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LeftOut {
    pub path: String,
    pub reason: String,
}

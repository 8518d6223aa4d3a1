//! A run and its state.

mod seat;
mod snapshot;
mod spec;

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use seat::{Launch, Lent, McpServer, ModelChoice, Seat};
pub use snapshot::{Omission, OmissionReason, Snapshot};
pub use spec::{CheckSpec, ConvergenceRules, Limits, RunSpec};

use super::ids::{RunId, WorkerId};
use super::keyword::keywords;
use super::task::{TaskKey, TaskType};

#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    /// The project's main checkout.
    pub root: PathBuf,
    pub task: TaskKey,
    pub title: String,
    pub task_type: TaskType,
    /// Its sequence number among the task's runs of this type.
    pub seq: u32,
    pub driver: Driver,
    pub state: RunState,
    pub budget: Budget,
    pub spec: RunSpec,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case")]
pub enum RunState {
    Running,
    Waiting {
        hold: Hold,
    },
    /// The outcome is decided. It is shown only once no process and no worktree of the run is left.
    Closing {
        outcome: Outcome,
    },
    Closed {
        outcome: Outcome,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case")]
pub enum Outcome {
    Done,
    Failed {
        message: String,
        hint: String,
        /// Resuming would only fail again.
        #[serde(default, rename = "isFinal", skip_serializing_if = "std::ops::Not::not")]
        is_final: bool,
        /// It grew old, and what a resume needs was freed.
        #[serde(default, rename = "isFreed", skip_serializing_if = "std::ops::Not::not")]
        is_freed: bool,
    },
    Cancelled,
}

keywords! {
    /// Who takes the next step.
    pub enum Driver {
        Daemon = "daemon",
        Lead = "lead",
    }
}

keywords! {
    pub enum RunStatus {
        Running = "running",
        Waiting = "waiting",
        Done = "done",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl RunState {
    /// Closed, and never to be resumed.
    pub fn is_over(&self) -> bool {
        matches!(
            self,
            Self::Closed {
                outcome: Outcome::Done | Outcome::Cancelled | Outcome::Failed { is_freed: true, .. }
            }
        )
    }

    pub fn status(&self) -> RunStatus {
        match self {
            Self::Running | Self::Closing { .. } => RunStatus::Running,
            Self::Waiting { .. } => RunStatus::Waiting,
            Self::Closed { outcome: Outcome::Done } => RunStatus::Done,
            Self::Closed { outcome: Outcome::Failed { .. } } => RunStatus::Failed,
            Self::Closed { outcome: Outcome::Cancelled } => RunStatus::Cancelled,
        }
    }

    pub fn is_active(&self) -> bool {
        matches!(self, Self::Running | Self::Waiting { .. })
    }
}

/// Why a run waits for the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "for", rename_all = "kebab-case")]
pub enum Hold {
    Calls {
        spent: u64,
        limit: u64,
    },
    Tokens {
        spent: u64,
        limit: u64,
    },
    UsageLimit {
        worker: WorkerId,
    },
    SetupApproval {
        commands: Vec<String>,
        /// What the project asks the sandbox to allow.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        grants: Vec<String>,
    },
    /// A problem that only the user can fix. Nothing is retried until they resume the run.
    Repair {
        what: Repair,
        message: String,
    },
    /// It is the user's turn in a discussion.
    Discussion {
        what: Awaited,
        message: String,
        command: String,
    },
}

keywords! {
    pub enum Awaited {
        Subject = "subject",
        Recovery = "recovery",
        Answer = "answer",
        Decision = "decision",
    }
}

keywords! {
    pub enum Repair {
        Conflict = "conflict",
        Signing = "signing",
        Identity = "git-identity",
        Sandbox = "sandbox",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    pub max_calls: Option<u64>,
    pub max_tokens: Option<u64>,
}

/// One run of the user's `--check`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckRun {
    pub passed: bool,
    /// How it ended, such as `exit code 1`.
    pub ending: String,
    /// The folder with its logs.
    pub logs: PathBuf,
}

/// Something that went wrong without failing an attempt, or that the reader of the report should know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub kind: NoticeKind,
    pub worker: Option<WorkerId>,
    pub message: String,
}

keywords! {
    pub enum NoticeKind {
        WorktreeWritten = "worktree-written",
        CheckoutChanged = "checkout-changed",
        DroppedVote = "dropped-vote",
        WorkerReported = "worker-reported",
        Configuration = "configuration",
    }
}

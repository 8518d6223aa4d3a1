//! The facts that a ledger stores.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::digest::sha256;
use crate::engine::ids::RunId;
use crate::engine::planning::plan::Plan;
use crate::engine::planning::review::Item;
use crate::engine::sandbox::Grants;
use crate::engine::stages::stage::{Blocker, DeclaredEdit};
use crate::engine::work::{Acceptance, Action};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selection {
    pub run: RunId,
    pub option: String,
    pub title: String,
    pub trade_offs: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub question: String,
    pub answer: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoredPlan {
    pub plan: Plan,
    /// The option that the user had selected when the plan was made.
    pub selection: Option<Selection>,
    pub items: Vec<Item>,
    pub self_fix_spent: bool,
    /// The planning run that wrote it. Absent for an imported plan.
    pub run: Option<RunId>,
}

impl StoredPlan {
    /// The digest that the user approves. It covers the plan, the selected option, the worktree's `setup` and `sync`,
    /// and any grants to the sandbox.
    pub fn digest(&self, setup: &[String], sync: &[String], grants: &Grants) -> String {
        let approved = serde_json::json!([self.plan, self.selection, setup, sync]);
        sha256(if grants.is_empty() { approved } else { serde_json::json!([approved, grants]) }.to_string())
    }
}

/// The commits of a stage's branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    pub base: String,
    pub head: String,
    /// The heads of its dependencies, or the anchor, from which `base` was made.
    pub built_on: Vec<String>,
    /// A branch tip that does not contain `head`, and that the user has already reconciled.
    pub other_tip: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Fact {
    Selected(Selection),
    Answered(Answer),
    TddBypassed {
        stage: u32,
        reason: String,
    },
    Planned(Box<StoredPlan>),
    Shown {
        digest: String,
    },
    SizeWaived {
        path: String,
    },
    Approved {
        digest: String,
    },
    Anchored {
        commit: String,
    },
    Prepared {
        stage: u32,
    },
    StageStarted {
        stage: u32,
        position: Position,
    },
    /// `resting` is a snapshot commit of the worktree's files. It differs from `head` if a hook rejected the commit.
    StageFailed {
        stage: u32,
        head: String,
        resting: String,
        blockers: Vec<Blocker>,
        declared: Vec<DeclaredEdit>,
    },
    StageDone {
        stage: u32,
        head: String,
        note: String,
        declared: Vec<DeclaredEdit>,
    },
    StageReopened {
        stage: u32,
        reason: String,
    },
    StageMoved {
        stage: u32,
        position: Position,
    },
    Integrated {
        commit: String,
    },
    /// The task's branch was pushed, or the user committed to it. From then on its history is never rewritten.
    Shared,
    Judged(Judgement),
    Verified {
        commit: String,
    },
    HandedOff {
        commit: String,
        action: Action,
        pull_request: Option<String>,
    },
}

impl Fact {
    /// The stage whose record it changes.
    pub(super) fn stage(&self) -> Option<u32> {
        match self {
            Self::StageStarted { stage, .. }
            | Self::StageFailed { stage, .. }
            | Self::StageDone { stage, .. }
            | Self::StageReopened { stage, .. }
            | Self::StageMoved { stage, .. } => Some(*stage),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub run: RunId,
    pub commit: String,
    pub verdict: Acceptance,
    /// Set when one stage was judged, and not the task's branch.
    pub stage: Option<u32>,
}

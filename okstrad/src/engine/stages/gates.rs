//! The checks that okstra runs on a stage itself. No vote can overturn one.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::gate_id::{GateId, GateKind};
use super::stage::DeclaredEdit;
use super::test_results::hidden_failure;
use crate::engine::keyword::keywords;
use crate::engine::planning::plan::{Stage, covers};

keywords! {
    pub enum GateStatus {
        Passed = "passed",
        Failed = "failed",
        Advisory = "advisory",
        /// Advisory too: the gate could not tell.
        NotCheckable = "not-checkable",
        /// An entry of the validation checklist that is not a command.
        Unchecked = "unchecked",
    }
}

/// Gates go into prompts, and a stray folder can have thousands of files.
const MAX_GATES_OF_A_KIND: usize = 20;
const MAX_FOLDERS_NAMED: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gate {
    #[schemars(with = "String")]
    pub id: GateId,
    pub status: GateStatus,
    pub detail: String,
    #[serde(flatten)]
    pub ran: Option<ExecutedCommand>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Ran")]
pub struct ExecutedCommand {
    pub command: String,
    /// Null after a timeout or a signal.
    pub exit_code: Option<i32>,
    /// The end of the command's output.
    pub output: String,
    /// The folder with the full output.
    pub logs: std::path::PathBuf,
}

impl Gate {
    pub fn new(id: impl Into<GateId>, status: GateStatus, detail: impl Into<String>) -> Self {
        Self { id: id.into(), status, detail: detail.into(), ran: None }
    }

    /// A gate that passes if its command succeeded, and otherwise has `failure_status`.
    pub fn passing(id: GateId, ran: ExecutedCommand, failure_status: GateStatus) -> Self {
        let (status, detail) = match ran.exit_code {
            Some(0) => (GateStatus::Passed, "the command passes".into()),
            Some(code @ (126 | 127)) => (
                failure_status,
                format!(
                    "the command's program is missing or cannot be run (exit code {code}). Install it with worktree.setup in .okstra/project.json, or correct the command"
                ),
            ),
            Some(code) => (failure_status, format!("the command fails with exit code {code}")),
            None => (
                failure_status,
                "the command was killed, or ran past limits.attempt_timeout in config.toml".into(),
            ),
        };
        Self { id, status, detail, ran: Some(ran) }
    }

    /// Like `passing`, for a command whose whole `output` may show a failure that its exit code hides.
    pub fn passing_tests(id: GateId, ran: ExecutedCommand, output: &str, failure_status: GateStatus) -> Self {
        match (ran.exit_code == Some(0)).then(|| hidden_failure(&ran.command, output)).flatten() {
            Some(what) => {
                let detail = format!("{what}, though the command exits with 0, as a pipe can make it");
                Self { id, status: failure_status, detail, ran: Some(ran) }
            }
            None => Self::passing(id, ran, failure_status),
        }
    }
}

/// False if work is missing from the commit, or the stage cannot pass on its base. Verifiers would then waste tokens.
pub fn leaves_something_to_verify(gates: &[Gate]) -> bool {
    let is_past_verifying =
        |kind| matches!(kind, GateKind::NoChange | GateKind::Commit | GateKind::Uncommitted | GateKind::Base);
    !gates.iter().any(|gate| gate.status == GateStatus::Failed && is_past_verifying(gate.id.kind))
}

pub fn out_of_plan(stage: &Stage, changed: &[String], declared: &[DeclaredEdit]) -> Vec<Gate> {
    let unplanned = changed.iter().filter(|path| !stage.planned_paths().any(|planned| covers(planned, path)));
    let gate = |path: &String| match declared.iter().find(|edit| covers(&edit.path, path)) {
        Some(edit) => Gate::new(
            GateKind::OutOfPlan.about(path),
            GateStatus::Advisory,
            format!("not planned, and declared: {}", edit.reason),
        ),
        None => Gate::new(
            GateKind::OutOfPlan.about(path),
            GateStatus::Failed,
            "this path was changed, but is neither in the stage's plannedPaths nor in the executor's outOfPlanEdits",
        ),
    };
    unplanned.map(gate).collect()
}

/// Keeps the first gates of each kind and status that are about files, and sums up the rest in one.
pub fn abridged(gates: Vec<Gate>) -> Vec<Gate> {
    let (mut kept, mut by_kind) = (Vec::new(), BTreeMap::<_, Vec<Gate>>::new());
    let mut counts = BTreeMap::<_, usize>::new();
    for gate in gates {
        let kind = (gate.id.kind, gate.status);
        let count = counts.entry(kind).or_default();
        *count += 1;
        if *count <= MAX_GATES_OF_A_KIND || gate.ran.is_some() {
            kept.push(gate);
        } else {
            by_kind.entry(kind).or_default().push(gate);
        }
    }
    for ((kind, status), rest) in by_kind {
        let mut in_folder = BTreeMap::<&str, usize>::new();
        for path in rest.iter().filter_map(|gate| gate.id.subject.as_deref()) {
            *in_folder.entry(path.split_once('/').map_or(".", |(top, _)| top)).or_default() += 1;
        }
        let mut folders = Vec::from_iter(in_folder);
        folders.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let named: Vec<_> = folders
            .iter()
            .take(MAX_FOLDERS_NAMED)
            .map(|(folder, count)| format!("{count} in {folder}/"))
            .collect();
        let detail = format!("the same goes for {} more, of which {}", rest.len(), named.join(", "));
        kept.push(Gate::new(kind, status, detail));
    }
    kept
}

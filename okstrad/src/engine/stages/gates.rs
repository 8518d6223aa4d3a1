//! The checks that okstra runs on a stage itself. No vote can overturn one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::gate_id::{GateId, GateKind};
use super::stage::DeclaredEdit;
use crate::engine::keyword::keywords;
use crate::engine::planning::plan::{Stage, covers};

keywords! {
    pub enum GateStatus {
        Passed = "passed",
        Failed = "failed",
        Advisory = "advisory",
        /// Advisory too: the gate could not tell.
        NotCheckable = "not-checkable",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gate {
    #[schemars(with = "String")]
    pub id: GateId,
    pub status: GateStatus,
    pub detail: String,
    #[serde(flatten)]
    pub ran: Option<Ran>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ran {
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
    pub fn passing(id: GateId, ran: Ran, failure_status: GateStatus) -> Self {
        let (status, detail) = match ran.exit_code {
            Some(0) => (GateStatus::Passed, "the command passes".into()),
            Some(code) => (failure_status, format!("the command fails with exit code {code}")),
            None => (failure_status, "the command timed out or was killed".into()),
        };
        Self { id, status, detail, ran: Some(ran) }
    }

    /// The gate for a RED step, whose test must fail without the change. `printed_expected` is whether the output held
    /// the step's `expectOutput`, if it has one.
    pub fn red(id: GateId, ran: Ran, printed_expected: bool) -> Self {
        let (status, detail) = match ran.exit_code {
            None => (GateStatus::NotCheckable, "without the change the command timed out or was killed"),
            Some(126 | 127) => (GateStatus::NotCheckable, "without the change the command cannot be run"),
            Some(0) => (GateStatus::Failed, "the test passes without the change, so it proves nothing"),
            Some(_) if !printed_expected => (
                GateStatus::Failed,
                "without the change it fails, but does not print its expectOutput, so it proves nothing",
            ),
            Some(_) => (GateStatus::Passed, "the test fails without the change"),
        };
        Self { id, status, detail: detail.into(), ran: Some(ran) }
    }
}

/// False if some or all of the work is missing from the commit, in which case running verifiers would waste tokens.
pub fn leaves_something_to_verify(gates: &[Gate]) -> bool {
    let is_about_the_commit =
        |kind| matches!(kind, GateKind::NoChange | GateKind::Commit | GateKind::Uncommitted);
    !gates.iter().any(|gate| gate.status == GateStatus::Failed && is_about_the_commit(gate.id.kind))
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
            "this path was changed, and is neither planned nor declared",
        ),
    };
    unplanned.map(gate).collect()
}

/// The changed files that belong to the RED steps. The error is a file that both a RED step and a code step plan. If
/// one step plans a folder and another a file in it, the longer path wins.
pub fn test_files<'a>(stage: &Stage, changed: &'a [String]) -> Result<Vec<&'a str>, &'a str> {
    let match_length = |path: &str, red: bool| {
        let steps = stage.steps.iter().filter(|step| step.is("RED") == red && (red || !step.is("REFACTOR")));
        steps
            .flat_map(|step| &step.planned_paths)
            .filter(|planned| covers(planned, path))
            .map(|planned| planned.trim_end_matches('/').len())
            .max()
    };
    let test_paths = changed.iter().filter(|path| {
        match_length(path, true).is_some() && match_length(path, true) >= match_length(path, false)
    });
    test_paths
        .map(|path| {
            if match_length(path, true) == match_length(path, false) {
                Err(path.as_str())
            } else {
                Ok(path.as_str())
            }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::planning::validate::tests::{plan, stage};

    #[test]
    fn test_files_are_told_from_code_by_the_closer_plan() {
        let mut stage = plan(&[stage(1, &[])]).stages.remove(0);
        let changed = ["src/a.rs".to_owned(), "src/a_test.rs".into(), "srcx".into()];
        (stage.steps[0].planned_paths, stage.steps[1].planned_paths) =
            (vec!["src/a_test.rs".into()], vec!["src/".into()]);
        assert_eq!(test_files(&stage, &changed), Ok(vec!["src/a_test.rs"]));
        assert_eq!(
            out_of_plan(&stage, &changed, &[]).iter().map(|gate| gate.id.to_string()).collect::<Vec<_>>(),
            ["OUT-OF-PLAN:srcx"]
        );
        stage.steps[0].planned_paths = vec!["src".into()];
        assert_eq!(test_files(&stage, &changed), Err("src/a.rs"));
    }
}

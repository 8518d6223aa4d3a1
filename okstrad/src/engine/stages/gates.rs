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
    /// The end of what it printed.
    pub output: String,
    /// The folder with all of it.
    pub logs: std::path::PathBuf,
}

impl Gate {
    pub fn new(id: impl Into<GateId>, status: GateStatus, detail: impl Into<String>) -> Self {
        Self { id: id.into(), status, detail: detail.into(), ran: None }
    }

    /// A gate whose command must succeed. Otherwise it has the status `or_else`.
    pub fn passing(id: GateId, ran: Ran, or_else: GateStatus) -> Self {
        let (status, detail) = match ran.exit_code {
            Some(0) => (GateStatus::Passed, "the command passes".into()),
            Some(code) => (or_else, format!("the command fails with exit code {code}")),
            None => (or_else, "the command timed out or was killed".into()),
        };
        Self { id, status, detail, ran: Some(ran) }
    }

    /// `printed_expected` is whether the output held the step's `expectOutput`, if it has one.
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

/// Verifiers are not paid to read a commit that lacks the work, or a part of it.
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

/// The changed files that belong to the RED steps, or as the error one that the test shares with the code.
/// Where one step plans a folder and another a file in it, the closer plan has the file.
pub fn test_files<'a>(stage: &Stage, changed: &'a [String]) -> Result<Vec<&'a str>, &'a str> {
    let closeness = |path: &str, red: bool| {
        let steps = stage.steps.iter().filter(|step| step.is("RED") == red && (red || !step.is("REFACTOR")));
        steps
            .flat_map(|step| &step.planned_paths)
            .filter(|planned| covers(planned, path))
            .map(|planned| planned.trim_end_matches('/').len())
            .max()
    };
    let of_the_tests = changed
        .iter()
        .filter(|path| closeness(path, true).is_some() && closeness(path, true) >= closeness(path, false));
    of_the_tests
        .map(|path| {
            if closeness(path, true) == closeness(path, false) {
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

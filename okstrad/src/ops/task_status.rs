//! Where a task stands across its phases.

use super::registry::outputs;
use crate::engine::build::ledger::Ledger;
use crate::engine::keyword::keywords;
use crate::engine::routing::NextPhase;
use crate::engine::run::{Outcome, RunState, RunStatus};
use crate::engine::task::TaskType;
use crate::store::listing::{ListedRun, ListedTask};

keywords! {
    pub enum NextAction {
        Wait = "wait",
        Resume = "resume",
        Restart = "restart",
        StartNextPhase = "start-next-phase",
        MoreInformation = "more-information-needed",
        Nothing = "none",
    }
}

outputs! {
    pub struct TaskStanding {
        /// The latest run of each phase that has had one, in the order in which they began.
        pub phases: Vec<PhaseRow>,
        pub next_recommended_phase: Option<NextPhase>,
        pub next_action: NextAction,
    }

    pub struct PhaseRow {
        pub phase: TaskType,
        pub state: RunStatus,
    }
}

impl TaskStanding {
    pub fn of(task: &ListedTask, ledger: &Ledger) -> Self {
        let mut phases: Vec<PhaseRow> = Vec::new();
        for run in &task.runs {
            match phases.iter_mut().find(|row| row.phase == run.task_type) {
                Some(row) => row.state = run.state.status(),
                None => phases.push(PhaseRow { phase: run.task_type, state: run.state.status() }),
            }
        }
        // A finished review does not change what the task needs.
        let counts = |run: &&ListedRun| {
            !run.task_type.is_an_inspection() || !matches!(run.state, RunState::Closed { .. })
        };
        let (next, last) = (task.next_phase, task.runs.iter().rfind(counts).or(task.runs.last()));
        let awaits_approval =
            next == Some(NextPhase::Phase(TaskType::Implementation)) && ledger.approval.is_none();
        let next_action = match (last.map(|run| &run.state), next) {
            (Some(RunState::Running | RunState::Closing { .. }), _) => NextAction::Wait,
            (Some(RunState::Waiting { .. } | RunState::Closed { outcome: Outcome::Failed { .. } }), _) => {
                NextAction::Resume
            }
            (Some(RunState::Closed { outcome: Outcome::Cancelled }), _) => NextAction::Restart,
            (_, Some(NextPhase::Done)) => NextAction::Nothing,
            (_, Some(NextPhase::Phase(phase))) if last.is_some_and(|run| run.task_type == phase) => {
                if phase == TaskType::Implementation {
                    NextAction::Restart
                } else {
                    NextAction::MoreInformation
                }
            }
            (_, Some(NextPhase::Phase(_) | NextPhase::PendingReleaseHandoff)) if !awaits_approval => {
                NextAction::StartNextPhase
            }
            (_, _) => NextAction::MoreInformation,
        };
        Self { phases, next_recommended_phase: next, next_action }
    }

    pub fn phases_line(&self) -> String {
        self.phases.iter().map(|row| format!("{} {}", row.phase, row.state)).collect::<Vec<_>>().join(", ")
    }

    pub fn next_line(&self) -> String {
        match (self.next_action, self.next_recommended_phase) {
            (NextAction::Wait | NextAction::Resume, _) | (_, None) => self.next_action.to_string(),
            (NextAction::Nothing, Some(next)) => next.as_str().into(),
            (_, Some(NextPhase::PendingReleaseHandoff)) => "accepted: choose how to ship it".into(),
            (NextAction::MoreInformation, Some(NextPhase::Phase(TaskType::Implementation))) => {
                "approve the plan".into()
            }
            (action, Some(next)) => format!("{action}: {}", next.as_str()),
        }
    }
}

//! A task's status across its phases, and the list of a project's tasks.

use std::path::PathBuf;

use crate::engine::ids::RunId;
use crate::engine::keyword::keywords;
use crate::engine::ledger::Ledger;
use crate::engine::routing::{Direction, NextPhase};
use crate::engine::run::{Outcome, RunState, RunStatus};
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::operation::registry::Present;
use crate::report::terminal::Style;
use crate::store::listing::{ListedRun, ListedTask};
use crate::support::clock;
use crate::support::error::Result;
use crate::support::outputs::outputs;
use crate::support::text::{self, one_line};

const RECENT_RUNS: u32 = 20;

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
    #[derive(serde::Deserialize)]
    #[schemars(rename = "TaskStanding")]
    pub struct TaskProgress {
        /// The latest run of each phase that has had one, in the order in which they began.
        pub phases: Vec<PhaseRow>,
        pub next_recommended_phase: Option<NextPhase>,
        pub next_action: NextAction,
    }

    #[derive(serde::Deserialize)]
    pub struct PhaseRow {
        pub phase: TaskType,
        pub state: RunStatus,
    }

    #[derive(serde::Deserialize)]
    pub struct TaskList {
        pub project: PathBuf,
        pub tasks: Vec<TaskRow>,
    }

    #[derive(serde::Deserialize)]
    pub struct TaskRow {
        pub task_key: String,
        pub title: String,
        /// This and the next five fields describe the task's latest run, and are null if it has none.
        pub run: Option<RunId>,
        pub task_type: Option<TaskType>,
        pub state: Option<RunStatus>,
        pub updated_at: Option<String>,
        /// Its report's direction.
        pub verdict: Option<Direction>,
        /// How many findings are open now: those of its branch's list, or else its own.
        pub open_findings: Option<u32>,
        /// Whether it is a follow-up task that has not been started.
        pub todo: bool,
        #[serde(flatten)]
        pub standing: TaskProgress,
    }
}

impl TaskProgress {
    pub fn of(task: &ListedTask, ledger: &Ledger) -> Self {
        let mut phases: Vec<PhaseRow> = Vec::new();
        for run in &task.runs {
            match phases.iter_mut().find(|row| row.phase == run.task_type) {
                Some(row) => row.state = run.state.status(),
                None => phases.push(PhaseRow { phase: run.task_type, state: run.state.status() }),
            }
        }
        // A finished review does not change what the task needs.
        let affects_next_action = |run: &&ListedRun| {
            !run.task_type.is_an_inspection() || !matches!(run.state, RunState::Closed { .. })
        };
        let (next, last) =
            (task.next_phase, task.runs.iter().rfind(affects_next_action).or(task.runs.last()));
        let awaits_approval =
            next == Some(NextPhase::Phase(TaskType::Implementation)) && ledger.approval.is_none();
        let next_action = match (last.map(|run| &run.state), next) {
            (Some(RunState::Running | RunState::Closing { .. }), _) => NextAction::Wait,
            (Some(RunState::Closed { outcome: Outcome::Failed { is_final: true, .. } }), _) => {
                NextAction::Restart
            }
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

impl TaskRow {
    pub fn of(call: &Call, task: ListedTask, ledger: &Ledger) -> Self {
        let last = task.runs.last();
        Self {
            task_key: task.key.to_string(),
            run: last.map(|run| run.id.clone()),
            task_type: last.map(|run| run.task_type),
            state: last.map(|run| call.app.shown_state(&run.id, &run.state).status()),
            updated_at: last.map(|run| run.updated_at.to_string()),
            verdict: task.verdict.and_then(|result| result.verdict),
            open_findings: task.verdict.map(|result| result.open_findings),
            todo: last.is_none() && ledger.plan().is_none(),
            standing: TaskProgress::of(&task, ledger),
            title: task.title,
        }
    }
}

impl Present for TaskRow {
    fn text(&self, _: Style) -> String {
        let key = &self.task_key;
        if self.todo {
            let (title, quoted_key) = (one_line(&self.title), text::shell_word(key));
            format!("Task {key} is todo: {title}\nNext: okstra run --task-key {quoted_key}\n")
        } else {
            format!("Task {key} has no runs yet.\nThe task: {}\n", self.standing.next_line())
        }
    }
}

impl TaskList {
    pub async fn load(call: &Call) -> Result<Self> {
        let project = call.repository()?.root;
        let mut tasks = Vec::new();
        for task in call.app.store.tasks_of_project(&project, RECENT_RUNS).await? {
            // Most rows do not need the ledger, so skip reading it.
            let needs_ledger =
                task.runs.is_empty() || task.next_phase == Some(NextPhase::Phase(TaskType::Implementation));
            let ledger = if needs_ledger {
                call.app.store.read().await?.ledger(task.number).await?
            } else {
                Ledger::default()
            };
            tasks.push(TaskRow::of(call, task, &ledger));
        }
        Ok(Self { project, tasks })
    }
}

impl Present for TaskList {
    fn text(&self, _: Style) -> String {
        if self.tasks.is_empty() {
            return format!(
                "{} has no runs yet.\nNext: okstra run \"your question\"\n",
                self.project.display()
            );
        }
        let row = |task: &TaskRow| {
            let open = task.open_findings.map(|open| open.to_string());
            let age = task.updated_at.as_ref().and_then(|moment| moment.parse().ok()).map(clock::age);
            let run_cells = [
                task.run.as_ref().map(RunId::as_str),
                task.state.map(RunStatus::as_str).or(task.todo.then_some("todo")),
                task.verdict.map(Direction::as_str),
                open.as_deref(),
                age.as_deref(),
                task.task_type.map(TaskType::as_str),
            ];
            run_cells
                .map(|cell| cell.unwrap_or("-").to_owned())
                .into_iter()
                .chain([one_line(&task.task_key), task.standing.next_line()])
                .collect()
        };
        let head =
            ["Run", "State", "Verdict", "Open", "Age", "Type", "Task", "Next"].map(String::from).to_vec();
        text::table(&[head].into_iter().chain(self.tasks.iter().map(row)).collect::<Vec<_>>())
    }
}

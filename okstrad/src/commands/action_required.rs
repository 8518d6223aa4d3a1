//! The result of a command that cannot start a run until the user acts.

use super::task_state::TaskState;
use crate::engine::ids::RunId;
use crate::engine::routing::NextPhase;
use crate::engine::run::RunStatus;
use crate::engine::task::TaskType;
use crate::operation::registry::Present;
use crate::report::Report;
use crate::report::terminal::Style;
use crate::support::outputs::outputs;
use crate::support::text;

outputs! {
    /// What the user must do before a run can start. It has the same fields as a waiting run.
    #[schemars(rename = "Pending")]
    pub struct ActionRequired {
        pub run: Option<RunId>,
        pub task_key: String,
        pub task_type: Option<TaskType>,
        pub state: RunStatus,
        /// `approval`, `answer`, `decision`, `preparation` or `handoff`.
        pub waiting_for: &'static str,
        pub message: String,
        pub next_command: String,
        pub digest: Option<String>,
        pub attempts: [(); 0],
    }
}

impl ActionRequired {
    pub fn new(
        task_state: &TaskState,
        task_type: Option<TaskType>,
        waiting_for: &'static str,
        message: String,
        next_command: String,
    ) -> Self {
        let task_key = task_state.task.key.to_string();
        Self {
            run: None,
            task_key,
            task_type,
            state: RunStatus::Waiting,
            waiting_for,
            message,
            next_command,
            digest: None,
            attempts: [],
        }
    }

    /// For a task whose next step is not a run.
    pub fn instead_of_a_run(task_state: &TaskState, next: NextPhase, reports: &[Report]) -> Self {
        let key = task_state.key();
        let (waiting_for, message, command) = match next {
            NextPhase::PendingReleaseHandoff => (
                "handoff",
                "The work is accepted. Choose how to ship it.",
                format!("okstra handoff release {key} --action pr"),
            ),
            _ if reports.last().is_some_and(|report| !report.phase.options.is_empty()) => {
                ("decision", "An option has to be chosen.", format!("okstra select {key} OPTION"))
            }
            _ => (
                "decision",
                "The task has no automatic next phase. Choose one with --type.",
                format!("okstra run --task-key {key} --type TYPE"),
            ),
        };
        Self::new(task_state, None, waiting_for, message.into(), command)
    }
}

impl Present for ActionRequired {
    fn text(&self, _: Style) -> String {
        text::strip_controls(&format!("{}\nNext: {}\n", self.message.trim_end(), self.next_command))
    }

    fn exit_code(&self) -> u8 {
        3
    }
}

//! `okstra status` and `okstra wait`.

use std::time::Duration;

use super::progress_view;
use super::run_status::RunAnswer;
use super::task_status::{TaskList, TaskRow};
use crate::commands::selector::Selector;
use crate::commands::task_state::TaskState;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, Registry, params};
use crate::report::terminal::Style;
use crate::runtime::exports;
use crate::runtime::upkeep::moved;
use crate::support::error::{Error, Kind, Result};

pub fn register(registry: &mut Registry) {
    registry.add::<Status>().add::<Wait>();
}

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(untagged)]
pub enum StatusAnswer {
    Run(Box<RunAnswer>),
    Task(Box<TaskRow>),
    Tasks(TaskList),
}

impl Present for StatusAnswer {
    fn text(&self, style: Style) -> String {
        match self {
            Self::Run(run) => run.text(style),
            Self::Task(task) => task.text(style),
            Self::Tasks(list) => list.text(style),
        }
    }
}

params! {
    /// Show a run's status. With no run named, list the project's active and recent tasks
    pub struct Status {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
    }

    /// Wait until a run ends or needs you, then show its findings
    pub struct Wait {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// Stop waiting after this long, with exit code 5. The run continues
        #[arg(long, value_name = "SECONDS")]
        pub timeout: Option<f64>,
    }
}

impl Operation for Status {
    const NAME: &'static str = "status";
    const ACCESS: Access = Access::Read;
    type Output = StatusAnswer;

    async fn run(self, call: Call) -> Result<StatusAnswer> {
        if self.selector.is_given() {
            let run = match (self.selector.resolve(&call).await, &self.selector.run) {
                (Err(error), Some(key)) if error.kind == Kind::NotFound => {
                    let task_state = TaskState::of(&call, key).await.map_err(|_| error)?;
                    let row = TaskRow::of(&call, task_state.listed(), &task_state.ledger);
                    return Ok(StatusAnswer::Task(Box::new(row)));
                }
                (found, _) => found?,
            };
            return Ok(StatusAnswer::Run(Box::new(RunAnswer::load(&call, &run.id).await?.into_status())));
        }
        let list = TaskList::load(&call).await?;
        if list.tasks.is_empty() && exports::has_tasks(&list.project) {
            let home = call.app.home.root().display();
            let note = format!(
                "note: .okstra/tasks has runs that {home} does not know. They are another OKSTRA_HOME's, a deleted home's, or those of the repository that this is a copy of.\n"
            );
            call.console.print_progress(&note).await;
        } else if list.tasks.is_empty() {
            let note = moved::namesake_note(&mut call.app.store.read().await?, &list.project).await?;
            if let Some(note) = note {
                call.console.print_progress(&format!("note: {note}\n")).await;
            }
        }
        Ok(StatusAnswer::Tasks(list))
    }
}

/// The remainder of a `--timeout`, part of which may have passed before a daemon restart.
pub fn time_left(call: &Call, seconds: Option<f64>) -> Result<Option<Duration>> {
    let usable =
        |seconds: f64| Duration::try_from_secs_f64(seconds.min(1e9)).ok().filter(|_| !seconds.is_nan());
    let wrong = || {
        Error::new(Kind::Usage, "--timeout must be a number of seconds, 0 or more")
            .hint("Leave it out to wait without limit.")
    };
    seconds.map(|seconds| Ok(usable(seconds).ok_or_else(wrong)?.saturating_sub(call.waited))).transpose()
}

impl Operation for Wait {
    const NAME: &'static str = "wait";
    const ACCESS: Access = Access::Read;
    type Output = RunAnswer;

    async fn run(self, call: Call) -> Result<RunAnswer> {
        let (timeout, run) = (time_left(&call, self.timeout)?, self.selector.resolve(&call).await?);
        let after = call.app.store.read().await?.last_event(&run.id).await?;
        progress_view::follow_to_end(&call, &run.id, after, timeout).await
    }
}

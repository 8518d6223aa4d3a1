//! Finds the discussion that a command names.

use std::path::PathBuf;
use std::sync::Arc;

use crate::commands::selector::Selector;
use crate::commands::task_state::TaskState;
use crate::engine::progress::Progress;
use crate::engine::run::Run;
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::operation::registry::params;
use crate::runtime::turn::Turn;
use crate::support::error::{Error, Kind, Result};

params! {
    pub struct DiscussionSelector {
        /// The discussion's task: project:group:id, group/id or a unique id
        #[arg(value_name = "KEY", required_unless_present = "run_manifest")]
        #[serde(alias = "taskKey")]
        pub key: Option<String>,
        /// Name the discussion by a file of one of its runs
        #[arg(long, value_name = "PATH")]
        pub run_manifest: Option<PathBuf>,
    }
}

impl DiscussionSelector {
    /// Finds the task. If several tasks have the name, --run-manifest picks one.
    pub async fn task_state(&self, call: &Call) -> Result<TaskState> {
        let by_run = async |selector: Selector| {
            let run = selector.resolve(call).await?;
            TaskState::of_run(&mut call.app.store.read().await?, &run.id).await
        };
        match (&self.key, self.run_manifest.clone()) {
            (None, None) => Err(Error::new(Kind::Usage, "no discussion is named").hint("Give its task key.")),
            (Some(key), None) => match TaskState::of(call, key).await {
                Err(error) if error.kind == Kind::NotFound => {
                    by_run(Selector { run: Some(key.clone()), run_manifest: None }).await.map_err(|_| error)
                }
                found => found,
            },
            (key, run_manifest) => {
                let task_state = by_run(Selector { run: None, run_manifest }).await?;
                match key
                    .as_ref()
                    .filter(|key| !key.parse().is_ok_and(|name| task_state.task.key.is_called(&name)))
                {
                    Some(key) => Err(Error::new(
                        Kind::Usage,
                        format!("--run-manifest does not belong to the task `{key}`"),
                    )
                    .hint(format!("It belongs to {}.", task_state.task.key))),
                    None => Ok(task_state),
                }
            }
        }
    }

    pub async fn latest_run(&self, call: &Call) -> Result<Run> {
        let task_state = self.task_state(call).await?;
        latest_run(&task_state).cloned().ok_or_else(|| {
            Error::new(Kind::NotFound, format!("task {} has no discussion", task_state.task.key))
                .hint(format!("Open one: {}", task_state.run_command(TaskType::Discussion)))
        })
    }

    pub async fn read(&self, call: &Call) -> Result<Arc<Progress>> {
        let run = self.latest_run(call).await?;
        call.app.store.progress(&run.id).await
    }

    pub async fn turn(&self, call: &Call) -> Result<Turn> {
        call.app.turn(&self.latest_run(call).await?.id).await
    }
}

/// A discussion belongs to its task, and can have several runs: each reopening starts one, with a new snapshot.
pub fn latest_run(task_state: &TaskState) -> Option<&Run> {
    task_state.runs.iter().rfind(|run| run.task_type == TaskType::Discussion)
}

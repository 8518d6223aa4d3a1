//! Turns a report's follow-ups into `todo` tasks, each with a stub brief. It starts none of them.

pub mod file;

use std::path::Path;

use super::runs::report;
use super::selector::Selector;
use super::task_state::TaskState;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, Registry, params};
use crate::report::FollowUp;
use crate::report::terminal::Style;
use crate::runtime::follow_ups::{SpawnStatus, Spawned, spawn, stub_path};
use crate::store::Tx;
use crate::store::tasks::{Task, TaskNumber};
use crate::support::error::{Error, Kind, Result};
use crate::support::limits;
use crate::support::outputs::outputs;
use crate::support::secrets::Secrets;
use crate::support::text::{self, shell_word};

pub fn register(registry: &mut Registry) {
    registry.add::<SpawnFollowUps>();
}

params! {
    /// Create a todo task and a stub brief for each follow-up that is marked autoSpawn
    pub struct SpawnFollowUps {
        /// A run, or a JSON file with `followUps`, such as a report that you edited. Default: the project's latest run
        #[arg(value_name = "RUN|REPORT")]
        #[serde(alias = "report")]
        pub run: Option<String>,
        /// The group of the new tasks. Default: the parent's
        #[arg(long, value_name = "GROUP")]
        pub task_group: Option<String>,
        /// The parent task. Default: the report's task
        #[arg(long, value_name = "KEY")]
        pub parent_task_key: Option<String>,
    }
}

outputs! {
    pub struct SpawnAnswer {
        parent_task_key: String,
        follow_ups: Vec<Spawned>,
    }
}

/// The brief for a spawned task's first phase: the stub file with the user's edits, or the stored stub if the file is
/// missing or empty.
pub async fn stub_brief(call: &Call, tx: &mut Tx, task_state: &TaskState) -> Result<Option<String>> {
    let Some(stored) = tx.stub_brief(task_state.number).await?.filter(|_| task_state.last_phase().is_none())
    else {
        return Ok(None);
    };
    let path = stub_path(&task_state.task);
    let edited =
        if path.exists() { call.read_text(&path, "the brief", limits::BRIEF_BYTES)? } else { String::new() };
    let brief = if edited.trim().is_empty() { stored } else { edited };
    Ok(Some(Secrets::of(&call.env).hide(&text::strip_controls(brief.trim()))))
}

impl SpawnFollowUps {
    /// Returns the follow-ups and their parent task.
    async fn source(&self, call: &Call) -> Result<(Vec<FollowUp>, TaskNumber, Task)> {
        // Any other file of a run selects that run, as in every command.
        let is_a_file = |name: &&String| name.ends_with(".json") || *name == "-" || name.starts_with("/dev/");
        let (rows, task_in_header) = match self.run.as_ref().filter(is_a_file) {
            Some(path) => file::read(call, Path::new(path))?,
            None => {
                let run = Selector { run: self.run.clone(), run_manifest: None }.resolve(call).await?;
                let rows = report::stored(call, &run).await?.follow_ups;
                if self.parent_task_key.is_none() {
                    let (number, task) = call.app.store.read().await?.task_of(&run.id).await?;
                    return Ok((rows, number, task));
                }
                (rows, None)
            }
        };
        let key = self.parent_task_key.clone().or(task_in_header).ok_or_else(|| {
            Error::new(Kind::InvalidInput, "the report has no `header.taskKey`")
                .hint("Name the parent task with --parent-task-key.")
        })?;
        TaskState::of(call, &key).await.map(|parent| (rows, parent.number, parent.task))
    }
}

impl Operation for SpawnFollowUps {
    const NAME: &'static str = "spawn-followups";
    const ACCESS: Access = Access::Write;
    type Output = SpawnAnswer;

    async fn run(self, call: Call) -> Result<SpawnAnswer> {
        let group = self.task_group.as_deref().map(file::key_part).transpose().map_err(|why| {
            Error::new(Kind::Usage, format!("--task-group: {why}")).hint("Give one word, such as `backlog`.")
        })?;
        let (rows, number, parent) = self.source(&call).await?;
        let mut tx = call.app.store.write().await?;
        let group = group.unwrap_or(parent.key.group.clone());
        let (follow_ups, mut events) = spawn(&mut tx, (number, &parent), &group, &rows).await?;
        if let Some(last) = events.pop() {
            for event in &events {
                tx.append_for(None, event).await?;
            }
            tx.commit_for(None, last).await?;
        }
        Ok(SpawnAnswer { parent_task_key: parent.key.to_string(), follow_ups })
    }
}

impl Present for SpawnAnswer {
    fn text(&self, _: Style) -> String {
        let lines = |row: &Spawned| match (row.status, &row.brief) {
            (SpawnStatus::Skipped, _) => format!("{} skipped: it is not marked autoSpawn\n", row.id),
            (SpawnStatus::Created, Some(brief)) => format!(
                "{} created: {}\n  Brief: {}\n  Next: okstra run --task-key {}\n",
                row.id,
                row.task_key,
                brief.display(),
                shell_word(&row.task_key)
            ),
            (status, _) => format!("{} {status}: {}\n", row.id, row.task_key),
        };
        if self.follow_ups.is_empty() {
            return "The report has no follow-ups.\n".into();
        }
        text::strip_controls(&self.follow_ups.iter().map(lines).collect::<String>())
    }
}

//! Turns a report's follow-ups into `todo` tasks, each with a stub brief. It starts none of them.

mod file;

use std::path::{Path, PathBuf};

use serde_json::json;

use super::dossier::Dossier;
use super::registry::{Access, Operation, Present, Registry, outputs, params};
use super::selector::Selector;
use super::{Call, exports};
use crate::engine::ids::RunId;
use crate::engine::keyword::keywords;
use crate::engine::markdown;
use crate::engine::routing::NextPhase;
use crate::engine::task::{self, TaskKey};
use crate::report::FollowUp;
use crate::report::terminal::Style;
use crate::store::Tx;
use crate::store::events::Event;
use crate::store::tasks::{Task, TaskNumber};
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::text::{one_line, shell_word};
use crate::support::{files, limits, text};

pub fn register(registry: &mut Registry) {
    registry.add::<SpawnFollowUps>();
}

keywords! {
    pub enum SpawnStatus {
        Created = "created",
        Existing = "existing",
        Skipped = "skipped",
    }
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
        /// The task that they follow. Default: the report's
        #[arg(long, value_name = "KEY")]
        pub parent_task_key: Option<String>,
    }
}

outputs! {
    pub struct SpawnAnswer {
        parent_task_key: String,
        follow_ups: Vec<Spawned>,
    }

    pub struct Spawned {
        id: String,
        status: SpawnStatus,
        task_key: String,
        /// Null for a row that was skipped, and for a task that was not made from a follow-up.
        brief: Option<PathBuf>,
    }
}

fn stub_path(task: &Task) -> PathBuf {
    exports::task_dir(&task.root, &task.key).join("stub-brief.md")
}

fn stub(row: &FollowUp, parent: &TaskKey) -> String {
    let parts = [("Why", &row.reason), ("Scope", &row.scope)];
    let parts = parts.iter().filter(|(_, text)| !text.is_empty());
    format!(
        "# {}\n\nFollow-up {} of {parent} ({}, {}).\n{}",
        markdown::inline(&one_line(&row.title)),
        markdown::inline(&row.id),
        row.origin,
        row.priority,
        parts
            .map(|(heading, text)| format!("\n## {heading}\n\n{}\n", markdown::lines(text)))
            .collect::<String>()
    )
}

/// The request of a spawned task's first phase: its stub as the user left it, or as it was made if the file is gone.
pub async fn stub_brief(call: &Call, tx: &mut Tx, dossier: &Dossier) -> Result<Option<String>> {
    let Some(stored) = tx.stub_brief(dossier.number).await?.filter(|_| dossier.last_phase().is_none()) else {
        return Ok(None);
    };
    let path = stub_path(&dossier.task);
    let edited =
        if path.exists() { call.read_text(&path, "the brief", limits::BRIEF_BYTES)? } else { String::new() };
    let brief = if edited.trim().is_empty() { stored } else { edited };
    Ok(Some(Secrets::of(&call.env).hide(&text::strip_controls(brief.trim()))))
}

/// Returns the events that the caller must commit with `tx`. A task that exists is left as it is.
async fn spawn(
    tx: &mut Tx,
    (parent_number, parent): (TaskNumber, &Task),
    group: &str,
    rows: &[FollowUp],
) -> Result<(Vec<Spawned>, Vec<Event>)> {
    let (mut outcomes, mut events) = (Vec::new(), Vec::new());
    for row in rows {
        let task = Task {
            root: parent.root.clone(),
            key: TaskKey {
                project: parent.key.project.clone(),
                group: group.into(),
                id: row.new_task_id.clone(),
            },
            title: task::title(&row.title),
            category: row.suggested_type.usual_category(),
            tickets: Vec::new(),
            next_phase: Some(NextPhase::Phase(row.suggested_type)),
        };
        let task_key = task.key.to_string();
        let (status, brief) = match tx.tasks_named(Some(&task.root), &task.key.local_name()).await?.pop() {
            _ if !row.auto_spawn => (SpawnStatus::Skipped, None),
            Some((number, _)) => (SpawnStatus::Existing, tx.stub_brief(number).await?),
            None => {
                let (number, brief) = (tx.save_task(&task).await?, stub(row, &parent.key));
                tx.mark_spawned(number, parent_number, &brief).await?;
                events
                    .push(Event::TaskSpawned { task_key: task_key.clone(), parent: parent.key.to_string() });
                exports::keep_out_of_git(&task.root)?;
                let manifest = json!({
                    "taskKey": task_key, "title": task.title, "status": "todo", "parentTaskKey": parent.key.to_string(),
                    "workCategory": task.category, "nextRecommendedPhase": task.next_phase, "runs": [],
                });
                files::write_json(&stub_path(&task).with_file_name("task-manifest.json"), &manifest)?;
                (SpawnStatus::Created, Some(brief))
            }
        };
        let path = stub_path(&task);
        brief.iter().filter(|_| !path.exists()).try_for_each(|brief| files::write(&path, brief))?;
        outcomes.push(Spawned { id: row.id.clone(), status, task_key, brief: brief.map(|_| path) });
    }
    Ok((outcomes, events))
}

/// In the transaction that ends the run, so that no crash can leave its follow-ups half made.
pub async fn spawn_at_the_end(tx: &mut Tx, run: &RunId, rows: &[FollowUp]) -> Result<()> {
    let (number, parent) = tx.task_of(run).await?;
    let marked: Vec<_> = rows.iter().filter(|row| row.auto_spawn).cloned().collect();
    for event in spawn(tx, (number, &parent), &parent.key.group, &marked).await?.1 {
        tx.append(run, &event).await?;
    }
    Ok(())
}

impl SpawnFollowUps {
    /// The rows, and the task that they follow.
    async fn source(&self, call: &Call) -> Result<(Vec<FollowUp>, TaskNumber, Task)> {
        // The other files of a run stand for that run, as they do in every command.
        let is_a_file = |name: &&String| name.ends_with(".json") || *name == "-" || name.starts_with("/dev/");
        let (rows, own_task) = match self.run.as_ref().filter(is_a_file) {
            Some(path) => file::read(call, Path::new(path))?,
            None => {
                let run = Selector { run: self.run.clone(), run_manifest: None }.resolve(call).await?;
                let rows = super::reports::stored(call, &run).await?.follow_ups;
                if self.parent_task_key.is_none() {
                    let (number, task) = call.app.store.read().await?.task_of(&run.id).await?;
                    return Ok((rows, number, task));
                }
                (rows, None)
            }
        };
        let key = self.parent_task_key.clone().or(own_task).ok_or_else(|| {
            Error::new(Kind::InvalidInput, "the report has no `header.taskKey`")
                .hint("Name the task that its follow-ups follow with --parent-task-key.")
        })?;
        Dossier::of(call, &key).await.map(|parent| (rows, parent.number, parent.task))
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

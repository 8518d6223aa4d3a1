//! Turns a report's follow-ups into `todo` tasks, each with a stub brief. It starts none of them.

use std::path::PathBuf;

use serde_json::json;

use super::exports;
use crate::engine::ids::RunId;
use crate::engine::keyword::keywords;
use crate::engine::markdown;
use crate::engine::routing::NextPhase;
use crate::engine::task::{self, TaskKey};
use crate::report::FollowUp;
use crate::store::Tx;
use crate::store::events::Event;
use crate::store::tasks::{Task, TaskNumber};
use crate::support::error::Result;
use crate::support::files;
use crate::support::outputs::outputs;
use crate::support::text::one_line;

keywords! {
    pub enum SpawnStatus {
        Created = "created",
        Existing = "existing",
        Skipped = "skipped",
    }
}

outputs! {
    pub struct Spawned {
        pub id: String,
        pub status: SpawnStatus,
        pub task_key: String,
        /// Null for a row that was skipped, and for a task that was not made from a follow-up.
        pub brief: Option<PathBuf>,
    }
}

pub fn stub_path(task: &Task) -> PathBuf {
    exports::task_dir(&task.root, &task.key).join("stub-brief.md")
}

fn stub_text(row: &FollowUp, parent: &TaskKey) -> String {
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

/// Returns the events that the caller must commit with `tx`. A task that exists is left as it is.
pub async fn spawn(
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
                let (number, brief) = (tx.save_task(&task).await?, stub_text(row, &parent.key));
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

/// Creates the follow-ups marked `auto_spawn`. Call it in the transaction that ends the run, so that a crash cannot
/// leave only some created.
pub async fn spawn_automatic(tx: &mut Tx, run: &RunId, rows: &[FollowUp]) -> Result<()> {
    let (number, parent) = tx.task_of(run).await?;
    let marked: Vec<_> = rows.iter().filter(|row| row.auto_spawn).cloned().collect();
    for event in spawn(tx, (number, &parent), &parent.key.group, &marked).await?.1 {
        tx.append(run, &event).await?;
    }
    Ok(())
}

//! A project's tasks for `okstra status`, in one statement whose time does not grow with the runs that are stored.

use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;

use super::Store;
use super::tasks::TaskNumber;
use crate::engine::ids::RunId;
use crate::engine::routing::NextPhase;
use crate::engine::run::{Run, RunState};
use crate::engine::task::{TaskKey, TaskType};
use crate::support::error::Result;

#[derive(Deserialize)]
pub struct ListedTask {
    pub number: TaskNumber,
    pub key: TaskKey,
    pub title: String,
    pub next_phase: Option<NextPhase>,
    /// Oldest first.
    pub runs: Vec<ListedRun>,
}

#[derive(Deserialize)]
pub struct ListedRun {
    pub id: RunId,
    pub task_type: TaskType,
    pub state: RunState,
    pub updated_at: Timestamp,
}

impl From<&Run> for ListedRun {
    fn from(run: &Run) -> Self {
        Self {
            id: run.id.clone(),
            task_type: run.task_type,
            state: run.state.clone(),
            updated_at: run.updated_at,
        }
    }
}

impl Store {
    /// Those with an open run, then those of the `recent` latest runs, then those with no run yet.
    pub async fn tasks_of_project(&self, root: &Path, recent: u32) -> Result<Vec<ListedTask>> {
        let query = sqlx::query_scalar(
            "WITH own AS (SELECT id, name FROM projects WHERE root = ?1), shown (task, rank, latest) AS (
                 SELECT task, 0, number FROM runs INDEXED BY open_runs WHERE NOT closed AND project = (SELECT id FROM own)
                 UNION ALL SELECT * FROM (
                     SELECT task, 1, number FROM runs WHERE project = (SELECT id FROM own) ORDER BY number DESC LIMIT ?2)
                 UNION ALL SELECT id, 2, -id FROM unstarted_tasks)
             SELECT json_group_array(json_array(
                 tasks.id, json_array(name, task_group, slug), title, next_phase,
                 json((SELECT json_group_array(json_array(id, type, json(state), updated_at) ORDER BY number)
                       FROM runs WHERE runs.task = tasks.id))) ORDER BY rank, latest DESC)
             FROM (SELECT task, min(rank) AS rank, max(latest) AS latest FROM shown GROUP BY task)
             CROSS JOIN tasks ON tasks.id = task CROSS JOIN own ON own.id = tasks.project",
        );
        let listed: String = query.bind(root.to_string_lossy()).bind(recent).fetch_one(&self.readers).await?;
        super::from_json(&listed, "task")
    }
}

//! Projects and their tasks.

use std::path::{Path, PathBuf};

use sqlx::Row;
use sqlx::sqlite::SqliteRow;

use super::{Tx, json, now, parsed, text, to_json};
use crate::engine::ids::RunId;
use crate::engine::ledger::{Fact, Ledger};
use crate::engine::routing::NextPhase;
use crate::engine::task::{TaskKey, TaskName, WorkCategory};
use crate::support::error::Result;

#[derive(Clone, Debug)]
pub struct Task {
    pub root: PathBuf,
    pub key: TaskKey,
    pub title: String,
    pub category: WorkCategory,
    pub tickets: Vec<String>,
    pub next_phase: Option<NextPhase>,
}

/// A task's row.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
pub struct TaskNumber(pub(super) i64);

pub(super) fn key(row: &SqliteRow) -> Result<TaskKey> {
    Ok(TaskKey { project: text(row, "name")?, group: text(row, "task_group")?, id: text(row, "slug")? })
}

pub(super) fn task(row: &SqliteRow) -> Result<(TaskNumber, Task)> {
    let next_phase = row.try_get::<Option<String>, _>("next_phase")?.and_then(|phase| phase.try_into().ok());
    let task = Task {
        root: text(row, "root")?.into(),
        key: key(row)?,
        title: text(row, "title")?,
        category: parsed(row, "category")?,
        tickets: json(row, "tickets")?,
        next_phase,
    };
    Ok((TaskNumber(row.try_get("id")?), task))
}

impl Tx {
    /// The tasks that `name` can mean: in the project at `root` if one is given, else in any.
    pub async fn tasks_named(
        &mut self,
        root: Option<&Path>,
        name: &TaskName,
    ) -> Result<Vec<(TaskNumber, Task)>> {
        let query = sqlx::query(
            "SELECT tasks.*, root, name FROM projects JOIN tasks ON project = projects.id AND slug = ?1
             WHERE root = coalesce(?2, root) AND name = coalesce(?3, name) AND task_group = coalesce(?4, task_group)",
        );
        let query =
            query.bind(&name.id).bind(root.map(Path::to_string_lossy)).bind(&name.project).bind(&name.group);
        query.fetch_all(&mut *self.sql).await?.iter().map(task).collect()
    }

    pub async fn task_of(&mut self, run: &RunId) -> Result<(TaskNumber, Task)> {
        let query = sqlx::query(
            "SELECT tasks.*, root, name FROM runs JOIN tasks ON task = tasks.id JOIN projects ON tasks.project = projects.id
             WHERE runs.id = ?",
        );
        task(&query.bind(run.as_str()).fetch_one(&mut *self.sql).await?)
    }

    pub async fn ledger(&mut self, task: TaskNumber) -> Result<Ledger> {
        let mut ledger = Ledger::default();
        self.read_facts(task, 0, &mut ledger).await.map(|_| ledger)
    }

    /// Adds the facts whose number is above `after` to `ledger`. Returns the last number.
    pub(super) async fn read_facts(
        &mut self,
        task: TaskNumber,
        after: i64,
        ledger: &mut Ledger,
    ) -> Result<i64> {
        let query =
            sqlx::query("SELECT number, fact FROM ledger WHERE task = ? AND number > ? ORDER BY number");
        let rows = query.bind(task.0).bind(after).fetch_all(&mut *self.sql).await?;
        ledger.extend(rows.iter().map(|row| json(row, "fact")).collect::<Result<Vec<_>>>()?);
        Ok(rows.last().map(|row| row.try_get("number")).transpose()?.unwrap_or(after))
    }

    /// Adds the facts that change anything, and routes the task by them. Returns the ledger, and whether it changed.
    pub async fn add_facts(&mut self, task: TaskNumber, facts: Vec<Fact>) -> Result<(Ledger, bool)> {
        let (mut ledger, mut changed) = (self.ledger(task).await?, false);
        for fact in facts {
            let (row, routes) = (
                to_json(&fact)?,
                !matches!(fact, Fact::Answered(_) | Fact::TddBypassed { .. } | Fact::Shown { .. }),
            );
            if ledger.apply(fact) {
                changed = true;
                let insert = sqlx::query("INSERT INTO ledger (task, at, fact) VALUES (?, ?, ?)");
                insert.bind(task.0).bind(now()).bind(row).execute(&mut *self.sql).await?;
                let route = sqlx::query("UPDATE tasks SET next_phase = coalesce(?, next_phase) WHERE id = ?");
                route
                    .bind(ledger.next_phase().filter(|_| routes).map(NextPhase::as_str))
                    .bind(task.0)
                    .execute(&mut *self.sql)
                    .await?;
            }
        }
        Ok((ledger, changed))
    }

    /// Creates or updates the task, and its project.
    pub async fn save_task(&mut self, task: &Task) -> Result<TaskNumber> {
        self.written.more = true;
        let project: i64 = sqlx::query_scalar(
            "INSERT INTO projects (root, name) VALUES (?, ?) ON CONFLICT DO UPDATE SET name = excluded.name RETURNING id",
        )
        .bind(task.root.to_string_lossy())
        .bind(&task.key.project)
        .fetch_one(&mut *self.sql)
        .await?;
        let number = sqlx::query_scalar(
            "INSERT INTO tasks (project, task_group, slug, title, category, tickets, next_phase, created_at)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET category = excluded.category, tickets = excluded.tickets, next_phase = excluded.next_phase
             RETURNING id",
        )
        .bind(project)
        .bind(&task.key.group)
        .bind(&task.key.id)
        .bind(&task.title)
        .bind(task.category.as_str())
        .bind(to_json(&task.tickets)?)
        .bind(task.next_phase.map(NextPhase::as_str))
        .bind(now())
        .fetch_one(&mut *self.sql);
        Ok(TaskNumber(number.await?))
    }
}

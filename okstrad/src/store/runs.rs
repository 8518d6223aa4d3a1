//! Runs.

use std::path::Path;

use sqlx::Row;
use sqlx::query::Query;
use sqlx::sqlite::{Sqlite, SqliteArguments, SqliteRow};

use super::tasks::{self, TaskNumber};
use super::{Tx, json, now, parsed, text, to_json};
use crate::engine::ids::RunId;
use crate::engine::run::{Budget, Driver, Run, RunSpec, RunState};
use crate::engine::task::TaskType;
use crate::support::error::{Error, Kind, Result};

macro_rules! runs_where {
    ($condition:literal) => {
        sqlx::query(concat!(
            "SELECT runs.*, root, name, task_group, slug, title FROM runs
             JOIN tasks ON task = tasks.id JOIN projects ON runs.project = projects.id WHERE ",
            $condition
        ))
    };
}

pub struct NewRun<'a> {
    pub id: &'a RunId,
    pub task: TaskNumber,
    pub task_type: TaskType,
    pub seq: u32,
    pub call_id: Option<&'a str>,
    pub driver: Driver,
    pub budget: Budget,
    pub spec: &'a RunSpec,
}

fn run(row: &SqliteRow) -> Result<Run> {
    Ok(Run {
        id: RunId::new(text(row, "id")?),
        root: text(row, "root")?.into(),
        task: tasks::key(row)?,
        title: text(row, "title")?,
        task_type: parsed(row, "type")?,
        seq: row.try_get("seq")?,
        driver: parsed(row, "driver")?,
        state: json(row, "state")?,
        budget: json(row, "budget")?,
        spec: json(row, "spec")?,
        created_at: parsed(row, "created_at")?,
        updated_at: parsed(row, "updated_at")?,
    })
}

impl Tx {
    async fn runs(&mut self, query: Query<'_, Sqlite, SqliteArguments>) -> Result<Vec<Run>> {
        query.fetch_all(&mut *self.sql).await?.iter().map(run).collect()
    }

    pub async fn run(&mut self, id: &RunId) -> Result<Run> {
        let found = self.runs(runs_where!("runs.id = ?").bind(id.as_str())).await?.pop();
        found.ok_or_else(|| Error::new(Kind::NotFound, format!("there is no run {id}")))
    }

    /// Returns only as many as are needed to tell that a prefix is ambiguous.
    pub async fn runs_starting_with(&mut self, prefix: &str) -> Result<Vec<Run>> {
        self.runs(runs_where!("runs.id >= ?1 AND runs.id < ?1 || '~' LIMIT 5").bind(prefix)).await
    }

    pub async fn run_of_call(&mut self, call_id: &str) -> Result<Option<Run>> {
        Ok(self.runs(runs_where!("call_id = ?").bind(call_id)).await?.pop())
    }

    /// Oldest first.
    pub async fn runs_of_task(&mut self, task: TaskNumber) -> Result<Vec<Run>> {
        self.runs(runs_where!("task = ? ORDER BY number").bind(task.0)).await
    }

    /// Newest first.
    pub async fn recent_runs(&mut self, root: &Path, limit: u32) -> Result<Vec<Run>> {
        self.runs(
            runs_where!("root = ? ORDER BY number DESC LIMIT ?").bind(root.to_string_lossy()).bind(limit),
        )
        .await
    }

    /// Those of every project, newest first.
    pub async fn open_runs(&mut self) -> Result<Vec<Run>> {
        let query = runs_where!("number IN (SELECT number FROM runs WHERE NOT closed) ORDER BY number DESC");
        self.runs(query).await
    }

    pub async fn insert_run(&mut self, new: NewRun<'_>) -> Result<()> {
        sqlx::query(
            "INSERT INTO runs (id, project, task, type, seq, call_id, driver, state, budget, spec, created_at, updated_at)
             VALUES (?1, (SELECT project FROM tasks WHERE id = ?2), ?2, ?3, ?10, ?4, ?5, ?6, ?7, ?8, ?9, ?9)",
        )
        .bind(new.id.as_str())
        .bind(new.task.0)
        .bind(new.task_type.as_str())
        .bind(new.call_id)
        .bind(new.driver.as_str())
        .bind(to_json(&RunState::Running)?)
        .bind(to_json(&new.budget)?)
        .bind(to_json(new.spec)?)
        .bind(now())
        .bind(new.seq)
        .execute(&mut *self.sql)
        .await?;
        Ok(())
    }

    /// Updates the run's mutable columns. Read the run in this same transaction first.
    pub async fn update_run(&mut self, run: &Run) -> Result<()> {
        self.written.more = true;
        sqlx::query(
            "UPDATE runs SET driver = ?, state = ?, budget = ?, spec = ?, updated_at = ? WHERE id = ?",
        )
        .bind(run.driver.as_str())
        .bind(to_json(&run.state)?)
        .bind(to_json(&run.budget)?)
        .bind(to_json(&run.spec)?)
        .bind(now())
        .bind(run.id.as_str())
        .execute(&mut *self.sql)
        .await?;
        Ok(())
    }
}

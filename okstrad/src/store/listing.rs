//! A project's tasks for `okstra status`, in one statement whose time does not grow with the runs that are stored.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;

use super::tasks::TaskNumber;
use super::{Store, Tx, to_json};
use crate::engine::ids::RunId;
use crate::engine::routing::{Direction, NextPhase};
use crate::engine::run::{Run, RunState};
use crate::engine::task::{TaskKey, TaskType};
use crate::report::Report;
use crate::support::error::Result;

#[derive(Deserialize)]
pub struct ListedTask {
    pub number: TaskNumber,
    pub key: TaskKey,
    pub title: String,
    pub next_phase: Option<NextPhase>,
    /// Oldest first.
    pub runs: Vec<ListedRun>,
    /// That of the latest run.
    pub verdict: Option<RunVerdict>,
}

/// A run's outcome, given the current state of its branch's list.
#[derive(Clone, Copy, Deserialize)]
pub struct RunVerdict {
    /// `None` if it has no report.
    pub verdict: Option<Direction>,
    pub open_findings: u32,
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
                       FROM runs WHERE runs.task = tasks.id)),
                 json((SELECT json_array(verdict, open_findings) FROM run_verdicts
                       WHERE run = (SELECT id FROM runs WHERE number = (SELECT max(number) FROM runs WHERE task = tasks.id))))
                 ) ORDER BY rank, latest DESC)
             FROM (SELECT task, min(rank) AS rank, max(latest) AS latest FROM shown GROUP BY task)
             CROSS JOIN tasks ON tasks.id = task CROSS JOIN own ON own.id = tasks.project",
        );
        let listed: String = query.bind(root.to_string_lossy()).bind(recent).fetch_one(&self.readers).await?;
        super::from_json(&listed, "task")
    }
}

impl Tx {
    /// Call it once the run's review is in its list.
    pub async fn save_verdict(&mut self, run: &Run, report: &Report) -> Result<()> {
        let numbers: BTreeSet<_> = report
            .findings
            .iter()
            .filter(|finding| finding.is_open())
            .filter_map(|finding| finding.number)
            .collect();
        let unlisted = report.findings.iter().filter(|finding| finding.number.is_none() && finding.is_open());
        let insert = sqlx::query(
            "INSERT OR REPLACE INTO run_results (run, verdict, unlisted_open, numbers, list) VALUES (?1, ?2, ?3, ?4,
                 (SELECT id FROM finding_lists WHERE project = (SELECT project FROM runs WHERE id = ?1) AND name = ?5))",
        );
        let insert = insert
            .bind(run.id.as_str())
            .bind(report.verdict.direction.as_str())
            .bind(unlisted.count() as u32);
        let branch = report.list.as_ref().map(|list| list.branch.as_str());
        let branch = branch.or(run.spec.fix().map(|fix| fix.branch.as_str()));
        insert.bind(to_json(&numbers)?).bind(branch).execute(&mut *self.sql).await?;
        Ok(())
    }

    pub async fn verdict(&mut self, run: &RunId) -> Result<Option<RunVerdict>> {
        let query =
            sqlx::query_scalar("SELECT json_array(verdict, open_findings) FROM run_verdicts WHERE run = ?");
        let found: Option<String> = query.bind(run.as_str()).fetch_optional(&mut *self.sql).await?;
        found.map(|found| super::from_json(&found, "verdict")).transpose()
    }
}

//! What ageing and a moved repository need of the database.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use jiff::Timestamp;
use sqlx::Row;

use super::tasks::{self, Task};
use super::{Store, Tx};
use crate::engine::ids::RunId;
use crate::engine::run::{Outcome, RunState};
use crate::engine::task::TaskKey;
use crate::support::error::Result;

impl Store {
    /// Nearly every call asks, so a yes is remembered.
    pub async fn knows_project(&self, root: &Path) -> Result<bool> {
        let known = || self.shared.known_projects.lock().unwrap_or_else(PoisonError::into_inner);
        if known().contains(root) {
            return Ok(true);
        }
        let query = sqlx::query("SELECT 1 FROM projects WHERE root = ?").bind(root.to_string_lossy());
        let is_known = query.fetch_optional(&self.readers).await?.is_some();
        known().extend(is_known.then(|| root.to_owned()));
        Ok(is_known)
    }
}

impl Tx {
    /// The runs that had ended by `cutoff`, and still have their prompts or could be resumed.
    pub async fn runs_with_old_prompts(&mut self, cutoff: Timestamp) -> Result<Vec<RunId>> {
        let query = sqlx::query_scalar::<_, String>(
            "SELECT id FROM runs WHERE closed AND unixepoch(updated_at) <= ?
             AND (state ->> '$.outcome.is' = 'failed' AND state ->> '$.outcome.isFreed' IS NULL
                  OR EXISTS (SELECT 1 FROM invocations WHERE run = runs.id AND octet_length(prompt) > 0))",
        );
        Ok(query
            .bind(cutoff.as_second())
            .fetch_all(&mut *self.sql)
            .await?
            .into_iter()
            .map(RunId::new)
            .collect())
    }

    /// The tasks whose ledger has `text`, each with whether it has been idle since `cutoff`.
    pub async fn tasks_that_mention(&mut self, text: &str, cutoff: Timestamp) -> Result<Vec<(Task, bool)>> {
        let query = sqlx::query(
            "SELECT tasks.*, root, name,
                 NOT EXISTS (SELECT 1 FROM ledger WHERE task = tasks.id AND unixepoch(at) > ?2)
                 AND NOT EXISTS (SELECT 1 FROM runs WHERE task = tasks.id AND (NOT closed OR unixepoch(updated_at) > ?2))
                 AS is_idle
             FROM tasks JOIN projects ON project = projects.id
             WHERE tasks.id IN (SELECT task FROM ledger WHERE instr(fact, ?1))",
        );
        let rows = query.bind(text).bind(cutoff.as_second()).fetch_all(&mut *self.sql).await?;
        rows.iter().map(|row| Ok((tasks::task(row)?.1, row.try_get("is_idle")?))).collect()
    }

    /// Returns how many invocations had one.
    pub async fn free_prompts(&mut self, run: &RunId) -> Result<usize> {
        let query = sqlx::query(
            "UPDATE invocations SET prompt = '', input = '{}' WHERE run = ? AND octet_length(prompt) > 0",
        );
        Ok(query.bind(run.as_str()).execute(&mut *self.sql).await?.rows_affected() as usize)
    }

    /// Unlike `update_run`, it leaves the run as old as it was.
    pub async fn replace_outcome(&mut self, run: &RunId, outcome: Outcome) -> Result<()> {
        self.written.more = true;
        let state = super::to_json(&RunState::Closed { outcome })?;
        let query = sqlx::query("UPDATE runs SET state = ? WHERE id = ?").bind(state).bind(run.as_str());
        query.execute(&mut *self.sql).await?;
        Ok(())
    }

    /// The reviews that a later one may start from, each with its branch: the last of each part, and the last complete one.
    pub async fn last_reviews(&mut self) -> Result<BTreeMap<RunId, String>> {
        let query = sqlx::query(
            "SELECT run, name, max(listed_reviews.id) FROM listed_reviews JOIN finding_lists ON list = finding_lists.id
             WHERE run NOT NULL GROUP BY list, review -> '$.subject.part', review -> '$.isComplete'",
        );
        let rows = query.fetch_all(&mut *self.sql).await?;
        rows.iter().map(|row| Ok((RunId::new(super::text(row, "run")?), super::text(row, "name")?))).collect()
    }

    /// Each project's root, with its newest task.
    pub async fn projects(&mut self) -> Result<Vec<(PathBuf, TaskKey)>> {
        let query = sqlx::query(
            "SELECT root, name, task_group, slug, max(tasks.id) FROM projects JOIN tasks ON project = projects.id
             GROUP BY projects.id",
        );
        let rows = query.fetch_all(&mut *self.sql).await?;
        rows.iter().map(|row| Ok((super::text(row, "root")?.into(), tasks::key(row)?))).collect()
    }

    /// Points the project, and the paths that its runs depend on, to `to`.
    pub async fn move_project(&mut self, from: &Path, to: &Path, name: &str) -> Result<()> {
        self.shared.known_projects.lock().unwrap_or_else(PoisonError::into_inner).remove(from);
        for statement in [
            "UPDATE runs SET spec = json_set(spec, '$.checkout', ?2 || substr(spec ->> 'checkout', length(?1) + 1))
             WHERE project = (SELECT id FROM projects WHERE root = ?1) AND instr((spec ->> 'checkout') || '/', ?1 || '/') = 1",
            "UPDATE records SET body = (SELECT json_group_object(?2 || substr(key, length(?1) + 1), json(value)) FROM json_each(body))
             WHERE kind = 'guarded' AND run IN (SELECT runs.id FROM runs JOIN projects ON project = projects.id WHERE root = ?1)",
        ] {
            let query = sqlx::query(statement).bind(from.to_string_lossy()).bind(to.to_string_lossy());
            query.execute(&mut *self.sql).await?;
        }
        let query = sqlx::query("UPDATE projects SET root = ?, name = ? WHERE root = ?");
        query
            .bind(to.to_string_lossy())
            .bind(name)
            .bind(from.to_string_lossy())
            .execute(&mut *self.sql)
            .await?;
        Ok(())
    }
}

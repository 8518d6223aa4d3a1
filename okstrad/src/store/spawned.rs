//! The tasks that follow-ups created.

use super::Tx;
use super::tasks::TaskNumber;
use crate::support::error::Result;

impl Tx {
    pub async fn mark_spawned(&mut self, task: TaskNumber, parent: TaskNumber, brief: &str) -> Result<()> {
        let insert = sqlx::query("INSERT INTO spawned_tasks VALUES (?, ?, ?)");
        insert.bind(task.0).bind(parent.0).bind(brief).execute(&mut *self.sql).await?;
        Ok(())
    }

    /// `None` for a task that was not spawned.
    pub async fn stub_brief(&mut self, task: TaskNumber) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT brief FROM spawned_tasks WHERE task = ?");
        Ok(query.bind(task.0).fetch_optional(&mut *self.sql).await?)
    }
}

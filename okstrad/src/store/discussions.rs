//! A discussion's record, and the tasks that follow one.

use super::tasks::{self, Task, TaskNumber};
use super::{Tx, json, to_json};
use crate::engine::discussion::{Discussion, Entry};
use crate::support::error::Result;

impl Tx {
    pub async fn discussion(&mut self, task: TaskNumber) -> Result<Discussion> {
        let query = sqlx::query("SELECT entry FROM discussion_entries WHERE task = ? ORDER BY number");
        let rows = query.bind(task.0).fetch_all(&mut *self.sql).await?;
        Ok(Discussion::of(rows.iter().map(|row| json(row, "entry")).collect::<Result<_>>()?))
    }

    pub async fn add_entries(&mut self, task: TaskNumber, entries: &[Entry]) -> Result<()> {
        for entry in entries {
            let insert = sqlx::query("INSERT INTO discussion_entries (task, id, entry) VALUES (?, ?, ?)");
            insert.bind(task.0).bind(entry.id.as_str()).bind(to_json(entry)?).execute(&mut *self.sql).await?;
        }
        Ok(())
    }

    /// The task whose discussion this one follows.
    pub async fn followed_by(&mut self, follower: TaskNumber) -> Result<Option<(TaskNumber, Task)>> {
        let query = sqlx::query(
            "SELECT tasks.*, root, name FROM follow_ups JOIN tasks ON discussion = tasks.id
             JOIN projects ON project = projects.id WHERE task = ?",
        );
        query.bind(follower.0).fetch_optional(&mut *self.sql).await?.as_ref().map(tasks::task).transpose()
    }

    pub async fn add_follower(&mut self, discussion: TaskNumber, follower: TaskNumber) -> Result<()> {
        let insert = sqlx::query("INSERT OR IGNORE INTO follow_ups (task, discussion) VALUES (?, ?)");
        insert.bind(follower.0).bind(discussion.0).execute(&mut *self.sql).await?;
        Ok(())
    }
}

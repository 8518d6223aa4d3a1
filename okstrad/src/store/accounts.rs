//! When runs worked and when they waited.

use sqlx::Row;

use super::{Tx, parsed};
use crate::engine::accounts::time::{WorkHistory, WorkState};
use crate::engine::run::Run;
use crate::support::error::Result;

impl Tx {
    pub async fn work_history(&mut self, run: &Run) -> Result<WorkHistory> {
        let query = sqlx::query(
            "SELECT at, kind, data ->> '$.hold.for' AS hold FROM events
             WHERE run = ? AND kind IN ('run-waiting', 'run-resumed', 'run-closing', 'run-closed') ORDER BY seq",
        );
        let mut marks = vec![(run.created_at, WorkState::Working)];
        for row in &query.bind(run.id.as_str()).fetch_all(&mut *self.sql).await? {
            let doing = match (row.try_get("kind")?, row.try_get("hold")?) {
                ("run-waiting", Some("usage-limit")) => WorkState::WaitingForUsageLimit,
                ("run-waiting", _) => WorkState::WaitingForUser,
                ("run-closed", _) => WorkState::Closed,
                _ => WorkState::Working,
            };
            marks.push((parsed(row, "at")?, doing));
        }
        Ok(WorkHistory(marks))
    }
}

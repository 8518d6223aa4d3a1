//! Queries across all projects, for the panes and the full-screen views.

use super::Tx;
use crate::engine::ids::RunId;
use crate::support::error::Result;

impl Tx {
    /// Every open run, and then the latest closed ones. Newest first within each.
    pub async fn open_and_recent_runs(&mut self, recent: u32) -> Result<Vec<RunId>> {
        let query = sqlx::query_scalar(
            "SELECT id FROM runs WHERE number IN (
                 SELECT number FROM runs WHERE NOT closed
                 UNION ALL SELECT * FROM (SELECT number FROM runs WHERE closed ORDER BY number DESC LIMIT ?))
             ORDER BY closed, number DESC",
        );
        let ids: Vec<String> = query.bind(recent).fetch_all(&mut *self.sql).await?;
        Ok(ids.into_iter().map(RunId::new).collect())
    }

    /// The runs that may still have a pane open.
    pub async fn runs_with_panes(&mut self) -> Result<Vec<RunId>> {
        let query = sqlx::query_scalar(
            "SELECT run FROM records WHERE kind = 'panes' AND EXISTS (
                 SELECT 1 FROM json_each(body, '$.panes') WHERE value ->> 'state' IN ('asked', 'open', 'dismissed'))",
        );
        let ids: Vec<String> = query.fetch_all(&mut *self.sql).await?;
        Ok(ids.into_iter().map(RunId::new).collect())
    }
}

//! A run's records: one typed JSON document of each kind.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Tx, json, parsed, to_json};
use crate::engine::convergence::Convergence;
use crate::engine::finding_list::recall::{Recall, Recalled};
use crate::engine::fix::Fix;
use crate::engine::ids::{AttemptId, RunId};
use crate::engine::planning::review::PlanReview;
use crate::engine::reproduction::Reproduction;
use crate::engine::run::{CheckRun, Snapshot};
use crate::engine::scope::Scope;
use crate::engine::stages::gates::Gate;
use crate::engine::stages::stage::StageRound;
use crate::engine::work::HandoffLog;
use crate::panes::record::PaneRecord;
use crate::report::Report;
use crate::support::error::Result;

pub struct Record<T>(pub(super) &'static str, PhantomData<fn() -> T>);

pub const BRIEF: Record<String> = Record("brief", PhantomData);
/// The digest of the request that made the run, if that had a `callId`.
pub const REQUEST_DIGEST: Record<String> = Record("request-digest", PhantomData);
pub const SNAPSHOT: Record<Snapshot> = Record("snapshot", PhantomData);
pub const FIX: Record<Fix> = Record("fix", PhantomData);
pub const RECALL: Record<Recall> = Record("recall", PhantomData);
pub const RECALLED: Record<Recalled> = Record("recalled", PhantomData);
pub const CHECKS: Record<Vec<CheckRun>> = Record("checks", PhantomData);
pub const RECHECKED: Record<Vec<Reproduction>> = Record("rechecked", PhantomData);
/// The attempts whose batch has been audited and exported.
pub const AUDITED: Record<Vec<AttemptId>> = Record("audited", PhantomData);
pub const CONVERGENCE: Record<Convergence> = Record("convergence", PhantomData);
pub const SEEDED_FROM: Record<Vec<AttemptId>> = Record("seeded-from", PhantomData);
/// What earlier runs of the task concluded, and the user's answers.
pub const EARLIER: Record<serde_json::Value> = Record("earlier", PhantomData);
pub const REVIEW: Record<PlanReview> = Record("review", PhantomData);
pub const ROUND: Record<StageRound> = Record("round", PhantomData);
pub const GATES: Record<Vec<Gate>> = Record("gates", PhantomData);
/// Each exported file of the task, with the digests of the versions that okstra wrote.
pub const GUARDED: Record<BTreeMap<std::path::PathBuf, Vec<String>>> = Record("guarded", PhantomData);
pub const PANES: Record<PaneRecord> = Record("panes", PhantomData);
pub const HANDOFF: Record<HandoffLog> = Record("handoff", PhantomData);
pub const REPORT: Record<Report> = Record("report", PhantomData);

impl Tx {
    pub async fn get<T: DeserializeOwned>(&mut self, run: &RunId, record: Record<T>) -> Result<Option<T>> {
        let query = sqlx::query("SELECT body FROM records WHERE run = ? AND scope = '' AND kind = ?");
        let row = query.bind(run.as_str()).bind(record.0).fetch_optional(&mut *self.sql).await?;
        row.map(|row| json(&row, "body")).transpose()
    }

    /// The records of one kind, in every scope.
    pub async fn all<T: DeserializeOwned>(
        &mut self,
        run: &RunId,
        record: Record<T>,
    ) -> Result<BTreeMap<Scope, T>> {
        let query = sqlx::query("SELECT scope, body FROM records WHERE run = ? AND kind = ?");
        let rows = query.bind(run.as_str()).bind(record.0).fetch_all(&mut *self.sql).await?;
        rows.iter().map(|row| Ok((parsed(row, "scope")?, json(row, "body")?))).collect()
    }

    pub async fn put<T: Serialize>(&mut self, run: &RunId, record: Record<T>, value: &T) -> Result<()> {
        self.put_in(run, Scope::RUN, record, value).await
    }

    pub async fn put_in<T: Serialize>(
        &mut self,
        run: &RunId,
        scope: Scope,
        record: Record<T>,
        value: &T,
    ) -> Result<()> {
        self.put_row(run, scope, record, value).await.map(drop)
    }

    /// Returns the number of the new row.
    pub(super) async fn put_row<T: Serialize>(
        &mut self,
        run: &RunId,
        scope: Scope,
        record: Record<T>,
        value: &T,
    ) -> Result<i64> {
        let query =
            sqlx::query("INSERT OR REPLACE INTO records (run, scope, kind, body) VALUES (?, ?, ?, ?)");
        let done = query
            .bind(run.as_str())
            .bind(scope.to_string())
            .bind(record.0)
            .bind(to_json(value)?)
            .execute(&mut *self.sql)
            .await?;
        Ok(done.last_insert_rowid())
    }

    /// Moves a convergence, and the invocations that were made for it, to another scope.
    pub async fn supersede_convergence(&mut self, run: &RunId, from: Scope, to: Scope) -> Result<()> {
        self.written.more = true;
        for statement in [
            "UPDATE records SET scope = ?3 WHERE run = ?1 AND scope = ?2 AND kind IN ('convergence', 'seeded-from')",
            "UPDATE invocations SET scope = ?3, state = iif(state = 'ready', 'failed', state)
             WHERE run = ?1 AND scope = ?2 AND kind NOT IN ('initial', 'execute')",
        ] {
            let query = sqlx::query(statement).bind(run.as_str()).bind(from.to_string()).bind(to.to_string());
            query.execute(&mut *self.sql).await?;
        }
        Ok(())
    }

    pub async fn put_contracts(&mut self, digest: &str, frozen: &str) -> Result<()> {
        sqlx::query(
            "INSERT INTO contracts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET frozen = ?2 WHERE frozen != ?2",
        )
        .bind(digest)
        .bind(frozen)
        .execute(&mut *self.sql)
        .await?;
        Ok(())
    }

    pub async fn contracts(&mut self, digest: &str) -> Result<String> {
        Ok(sqlx::query_scalar("SELECT frozen FROM contracts WHERE digest = ?")
            .bind(digest)
            .fetch_one(&mut *self.sql)
            .await?)
    }
}

//! The event log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::Row;
use tokio::sync::watch;

use super::{Store, Tx, from_json, json, now, parsed, text};
use crate::engine::attempt::{AttemptStatus, Fault};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::{AttemptId, InvocationId, RunId, WorkerId};
use crate::engine::run::{Driver, Hold, Notice, Outcome};
use crate::engine::task::TaskType;
use crate::panes::record::PaneState;
use crate::support::error::Result;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", content = "data", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Event {
    RunCreated {
        task_key: String,
        task_type: TaskType,
        workers: Vec<WorkerId>,
    },
    SnapshotTaken {
        commit: String,
    },
    CheckRan {
        number: usize,
        passed: bool,
    },
    /// The test of a finding in the branch's list was run again.
    FindingRetested {
        number: u32,
        status: crate::engine::reproduction::ReproStatus,
    },
    FixAdvanced {
        /// What it needs next, or how it ended.
        stage: crate::engine::fix::FixStage,
    },
    FindingTested {
        finding: crate::engine::ids::FindingId,
        status: crate::engine::reproduction::ReproStatus,
    },
    ProofsTaken {
        round: u32,
        tests: usize,
    },
    ProofSkipped {
        why: String,
    },
    PromptsPublished {
        dispatch_kind: DispatchKind,
        invocations: usize,
    },
    InvocationLabelled {
        invocation: InvocationId,
        label: String,
    },
    BatchDispatched {
        invocations: Vec<InvocationId>,
    },
    AttemptStarted {
        attempt: AttemptId,
        worker: WorkerId,
        dispatch_kind: String,
    },
    AttemptEnded {
        attempt: AttemptId,
        worker: WorkerId,
        dispatch_kind: String,
        state: AttemptStatus,
        fault: Option<Fault>,
        /// When the next attempt may start, if there is to be one.
        retry_at: Option<Timestamp>,
    },
    /// Its run closed before it could be started or judged.
    AttemptRequeued {
        attempt: AttemptId,
    },
    WorkerDropped {
        worker: WorkerId,
        why: String,
    },
    BatchAudited {
        writes: usize,
    },
    Noted(Notice),
    FindingsGrouped {
        items: usize,
        findings: usize,
    },
    RoundApplied {
        round: u32,
        queued: usize,
    },
    GapsApplied {
        proposed: usize,
        merged: usize,
    },
    ConvergenceFinalized {
        findings: usize,
    },
    ConvergenceRestarted {
        scope: String,
    },
    ContractsRefrozen {
        digest: String,
    },
    PlanAdopted {
        stages: usize,
    },
    PlanVotesApplied {
        disputed: usize,
    },
    StageOpened {
        stage: u32,
        correction: u32,
    },
    StageRebased {
        stage: u32,
        head: String,
    },
    StageCommitted {
        stage: u32,
        head: String,
    },
    StageRefused {
        stage: u32,
    },
    GatesRan {
        stage: Option<u32>,
        failed: Vec<String>,
    },
    StageSettled {
        stage: u32,
        failure: Option<String>,
    },
    RecordGuarded {
        path: std::path::PathBuf,
    },
    TaskIntegrated {
        commit: String,
    },
    HandoffCommandRan {
        command: String,
        exit_code: Option<i32>,
    },
    PanesRequested {
        wanted: bool,
    },
    PaneChanged {
        worker: WorkerId,
        state: PaneState,
        pane: Option<String>,
    },
    PanesFellBack {
        reason: String,
    },
    UserNotified {
        title: String,
    },
    /// It belongs to no run.
    LedgerChanged {
        task_key: String,
        change: String,
    },
    /// It belongs to a run only when that run's end spawned it.
    TaskSpawned {
        task_key: String,
        parent: String,
    },
    DiscussionChanged {
        task_key: String,
        /// The ids of the entries that were added.
        entries: Vec<String>,
        /// A line about the last of them.
        change: String,
    },
    /// A list gained findings or dismissals from its pull request. It belongs to no run.
    FindingsTakenOver {
        branch: String,
    },
    /// The user dismissed a listed finding, undid that, or applied its fix. It belongs to no run.
    FindingStateChanged {
        branch: String,
        number: u32,
        state: crate::engine::finding_list::FindingState,
    },
    /// A branch took its list over from its former name, or left one that a deleted branch had. It belongs to no run.
    FindingListFollowed {
        branch: String,
    },
    /// It belongs to no run.
    MemoryForgotten {
        id: String,
    },
    /// It belongs to no run.
    ProjectMoved {
        from: std::path::PathBuf,
        to: std::path::PathBuf,
    },
    PromptsFreed {
        invocations: usize,
    },
    RunWaiting {
        hold: Hold,
    },
    RunResumed {
        driver: Driver,
    },
    RunClosing {
        outcome: Outcome,
    },
    RunClosed {
        outcome: Outcome,
    },
}

#[derive(Clone, Debug)]
pub struct StoredEvent {
    pub seq: i64,
    pub at: Timestamp,
    pub event: Event,
}

/// An event as programs get it.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct LoggedEvent {
    /// It grows with each event, and is never used again.
    pub seq: i64,
    /// RFC 3339, in UTC.
    pub at: String,
    /// Null for a change to a task.
    pub run: Option<RunId>,
    /// Such as `attempt-ended`. Later releases add kinds.
    pub kind: String,
    pub data: serde_json::Map<String, serde_json::Value>,
}

impl Store {
    /// Changes whenever an event has been stored.
    pub fn logged(&self) -> watch::Receiver<()> {
        self.shared.logged.subscribe()
    }

    pub async fn events_after(&self, run: &RunId, after: i64) -> Result<Vec<StoredEvent>> {
        let query = sqlx::query("SELECT * FROM events WHERE run = ? AND seq > ? ORDER BY seq");
        let rows = query.bind(run.as_str()).bind(after).fetch_all(&self.readers).await?;
        let event = |row: &_| {
            let tagged = format!(r#"{{"kind":{},"data":{}}}"#, json!(text(row, "kind")?), text(row, "data")?);
            Ok(StoredEvent {
                seq: row.try_get("seq")?,
                at: parsed(row, "at")?,
                event: from_json(&tagged, "event")?,
            })
        };
        rows.iter().map(event).collect()
    }
}

impl Tx {
    /// Adds an event besides the one passed to `commit`. Returns its kind.
    pub async fn append(&mut self, run: &RunId, event: &Event) -> Result<String> {
        self.append_for(Some(run), event).await
    }

    pub async fn append_for(&mut self, run: Option<&RunId>, event: &Event) -> Result<String> {
        let tagged = serde_json::to_value(event)?;
        let kind = tagged["kind"].as_str().unwrap_or_default();
        sqlx::query("INSERT INTO events (at, run, kind, data) VALUES (?, ?, ?, ?)")
            .bind(now())
            .bind(run.map(RunId::as_str))
            .bind(kind)
            .bind(tagged["data"].to_string())
            .execute(&mut *self.sql)
            .await?;
        Ok(kind.into())
    }

    /// Of one run, or of the whole home.
    pub async fn event_page(
        &mut self,
        run: Option<&RunId>,
        after: i64,
        most: u32,
    ) -> Result<Vec<LoggedEvent>> {
        let query = match run {
            Some(run) => sqlx::query("SELECT * FROM events WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?")
                .bind(run.as_str()),
            None => sqlx::query("SELECT * FROM events WHERE seq > ? ORDER BY seq LIMIT ?"),
        };
        let rows = query.bind(after).bind(most).fetch_all(&mut *self.sql).await?;
        let event = |row: &sqlx::sqlite::SqliteRow| {
            Ok(LoggedEvent {
                seq: row.try_get("seq")?,
                at: text(row, "at")?,
                run: row.try_get::<Option<String>, _>("run")?.map(RunId::new),
                kind: text(row, "kind")?,
                data: json::<Option<_>>(row, "data")?.unwrap_or_default(),
            })
        };
        rows.iter().map(event).collect()
    }

    pub async fn latest_seq(&mut self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT coalesce(max(seq), 0) FROM events").fetch_one(&mut *self.sql).await?)
    }

    pub async fn last_event(&mut self, run: &RunId) -> Result<i64> {
        let query = sqlx::query_scalar("SELECT coalesce(max(seq), 0) FROM events WHERE run = ?");
        Ok(query.bind(run.as_str()).fetch_one(&mut *self.sql).await?)
    }

    pub async fn notices(&mut self, run: &RunId) -> Result<Vec<(Timestamp, Notice)>> {
        let query = sqlx::query("SELECT at, data FROM events WHERE run = ? AND kind = 'noted' ORDER BY seq");
        let rows = query.bind(run.as_str()).fetch_all(&mut *self.sql).await?;
        rows.iter().map(|row| Ok((parsed(row, "at")?, json(row, "data")?))).collect()
    }
}

//! Loads all that decides a run's next step. It is read after every change, so it takes few queries.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::sqlite::SqliteRow;

use super::records::{self, Record};
use super::{Tx, json, parsed};
use crate::engine::convergence::Convergence;
use crate::engine::ids::RunId;
use crate::engine::progress::Progress;
use crate::engine::scope::Scope;
use crate::engine::task::TaskType;
use crate::support::error::Result;

const CONVERGENCES_KEPT: usize = 4;

/// The convergences last parsed, each by its stored text. Most changes leave that as it was, and it can be megabytes.
#[derive(Default)]
pub(super) struct Parsed(Mutex<VecDeque<(String, Arc<Convergence>)>>);

impl Parsed {
    fn convergence(&self, row: &SqliteRow, is_needed_again: bool) -> Result<Arc<Convergence>> {
        let body: &str = row.try_get("body")?;
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = kept.iter().position(|(text, _)| text == body).and_then(|at| kept.remove(at));
        let (text, state) = match known {
            Some(known) => known,
            None => (body.into(), Arc::new(json(row, "body")?)),
        };
        if is_needed_again {
            kept.push_front((text, state.clone()));
            kept.truncate(CONVERGENCES_KEPT);
        }
        Ok(state)
    }
}

struct Rows(Vec<SqliteRow>);

impl Rows {
    fn each<T, U>(
        &self,
        record: Record<T>,
        read: impl Fn(&SqliteRow) -> Result<U>,
    ) -> Result<BTreeMap<Scope, U>> {
        let own =
            self.0.iter().filter(|row| row.try_get::<&str, _>("kind").is_ok_and(|kind| kind == record.0));
        own.map(|row| Ok((parsed(row, "scope")?, read(row)?))).collect()
    }

    fn all<T: DeserializeOwned>(&self, record: Record<T>) -> Result<BTreeMap<Scope, T>> {
        self.each(record, |row| json(row, "body"))
    }

    fn one<T: DeserializeOwned>(&self, record: Record<T>) -> Result<Option<T>> {
        Ok(self.all(record)?.remove(&Scope::RUN))
    }
}

impl Tx {
    pub async fn progress(&mut self, id: &RunId) -> Result<Progress> {
        let (run, invocations) = (self.run(id).await?, self.invocations(id).await?);
        let query = sqlx::query(
            "SELECT scope, kind, body FROM records WHERE run = ? AND kind NOT IN ('brief', 'earlier', 'guarded', 'report')",
        );
        let rows = Rows(query.bind(id.as_str()).fetch_all(&mut *self.sql).await?);
        let mut progress = Progress {
            invocations,
            snapshot: rows.one(records::SNAPSHOT)?,
            checks: rows.one(records::CHECKS)?.unwrap_or_default(),
            rechecked: rows.one(records::RECHECKED)?.unwrap_or_default(),
            convergences: rows
                .each(records::CONVERGENCE, |row| self.parsed.convergence(row, run.state.is_active()))?,
            seeded_from: rows.all(records::SEEDED_FROM)?,
            audited: rows.all(records::AUDITED)?,
            review: rows.one(records::REVIEW)?,
            rounds: rows.all(records::ROUND)?,
            gates: rows.all(records::GATES)?,
            handoff: rows.one(records::HANDOFF)?.unwrap_or_default(),
            ledger: Default::default(),
            discussion: Default::default(),
            scope: Scope::RUN,
            run,
        };
        if !progress.run.task_type.is_analysis() {
            let (task, _) = self.task_of(id).await?;
            progress.ledger = self.ledger(task).await?;
            if progress.run.task_type == TaskType::Discussion {
                progress.discussion = self.discussion(task).await?;
            }
        }
        Ok(progress)
    }
}

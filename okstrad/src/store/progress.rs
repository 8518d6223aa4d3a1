//! Loads the state that decides a run's next step. It runs after every change, so it uses few queries.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::sqlite::SqliteRow;

use super::latest::{Loaded, ReadUpTo};
use super::records::{self, Record};
use super::{Tx, json, parsed};
use crate::engine::convergence::Convergence;
use crate::engine::fix::{FixSpec, FixState};
use crate::engine::handoff::HandoffState;
use crate::engine::ids::{InvocationId, RunId};
use crate::engine::ledger::Ledger;
use crate::engine::planning::steps::PlanningState;
use crate::engine::progress::Progress;
use crate::engine::recheck::RecheckState;
use crate::engine::run::{Run, RunState};
use crate::engine::scope::Scope;
use crate::engine::stages::steps::StagesState;
use crate::engine::task::TaskType;
use crate::engine::work::{BuildSpec, HandoffSpec, Work};
use crate::engine::workflow::Workflow;
use crate::support::error::Result;

const CONVERGENCES_KEPT: usize = 16;

pub(super) struct CachedConvergence {
    /// A record is never edited or deleted, only replaced by a new row, so a committed row's number stands for its text.
    row: i64,
    of: (RunId, Scope),
    state: Arc<Convergence>,
}

/// The convergences of open runs. Most changes leave one as it was, and it can be megabytes.
#[derive(Default)]
pub(super) struct Parsed(Mutex<VecDeque<CachedConvergence>>);

impl Parsed {
    fn kept(&self) -> MutexGuard<'_, VecDeque<CachedConvergence>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find(&self, row: i64) -> Option<Arc<Convergence>> {
        self.kept().iter().find(|kept| kept.row == row).map(|kept| kept.state.clone())
    }

    pub(super) fn keep(&self, new: CachedConvergence) {
        let mut kept = self.kept();
        kept.retain(|kept| kept.of != new.of);
        kept.push_front(new);
        kept.truncate(CONVERGENCES_KEPT);
    }
}

struct Rows(Vec<SqliteRow>);

impl Rows {
    fn last_number(&self) -> i64 {
        self.0.iter().filter_map(|row| row.try_get::<i64, _>("rowid").ok()).max().unwrap_or(0)
    }

    fn of<T>(&self, record: Record<T>) -> impl Iterator<Item = &SqliteRow> {
        self.0.iter().filter(move |row| row.try_get::<&str, _>("kind").is_ok_and(|kind| kind == record.0))
    }

    fn all<T: DeserializeOwned>(&self, record: Record<T>) -> Result<BTreeMap<Scope, T>> {
        self.of(record).map(|row| Ok((parsed(row, "scope")?, json(row, "body")?))).collect()
    }

    fn one<T: DeserializeOwned>(&self, record: Record<T>) -> Result<Option<T>> {
        Ok(self.all(record)?.remove(&Scope::RUN))
    }
}

impl Tx {
    /// The run's state as this transaction sees it. If nothing else is read, `Store::progress` is cheaper.
    pub async fn progress(&mut self, id: &RunId) -> Result<Progress> {
        Ok(Arc::unwrap_or_clone(self.load(id).await?.progress))
    }

    /// Once this is committed, loads share `state` and need not parse it.
    pub async fn put_convergence(&mut self, run: &RunId, scope: Scope, state: Convergence) -> Result<()> {
        let row = self.put_row(run, scope, records::CONVERGENCE, &state).await?;
        self.to_keep = Some(CachedConvergence { row, of: (run.clone(), scope), state: state.into() });
        Ok(())
    }

    pub(super) async fn load(&mut self, id: &RunId) -> Result<Loaded> {
        let (run, invocations) = (self.run(id).await?, self.invocations(id).await?);
        let rows = self.records_after(id, 0).await?;
        let (mut ledger, mut read_up_to) = (Ledger::default(), None);
        if !run.task_type.is_analysis() {
            let (task, _) = self.task_of(id).await?;
            let (record, fact) = (rows.last_number(), self.read_facts(task, 0, &mut ledger).await?);
            read_up_to =
                (run.task_type == TaskType::Implementation).then_some(ReadUpTo { record, task, fact });
        }
        let progress = Progress {
            workflow: self.workflow(&run, &rows).await?,
            invocations,
            snapshot: rows.one(records::SNAPSHOT)?,
            recall: rows.one(records::RECALL)?,
            checks: rows.one(records::CHECKS)?.unwrap_or_default(),
            convergences: self.convergences(&run, &rows).await?,
            seeded_from: rows.all(records::SEEDED_FROM)?,
            audited: rows.all(records::AUDITED)?,
            ledger,
            run,
        };
        Ok(Loaded {
            progress: progress.into(),
            panes: rows.one(records::PANES)?.unwrap_or_default(),
            read_up_to,
        })
    }

    /// Brings the load of an implementation up to date. `None` if it must be loaded anew.
    pub(super) async fn load_changes(
        &mut self,
        earlier: &Loaded,
        changed: &BTreeSet<InvocationId>,
    ) -> Result<Option<Loaded>> {
        let Some(ReadUpTo { record, task, fact }) = earlier.read_up_to else { return Ok(None) };
        let run = &earlier.progress.run;
        let rows = self.records_after(&run.id, record).await?;
        let of_stages = [
            records::ROUND.0,
            records::GATES.0,
            records::AUDITED.0,
            records::SEEDED_FROM.0,
            records::CONVERGENCE.0,
        ];
        if !rows
            .0
            .iter()
            .all(|row| row.try_get::<&str, _>("kind").is_ok_and(|kind| of_stages.contains(&kind)))
        {
            return Ok(None);
        }
        let mut progress = Progress::clone(&earlier.progress);
        let Workflow::Implementation(stages) = &mut progress.workflow else { return Ok(None) };
        stages.rounds.extend(rows.all(records::ROUND)?);
        stages.gates.extend(rows.all(records::GATES)?);
        progress.audited.extend(rows.all(records::AUDITED)?);
        progress.seeded_from.extend(rows.all(records::SEEDED_FROM)?);
        progress.convergences.extend(self.convergences(run, &rows).await?);
        if !changed.is_empty() {
            for invocation in self.invocations_among(&run.id, Some(changed)).await? {
                match progress.invocations.iter_mut().find(|known| known.id == invocation.id) {
                    Some(known) => *known = invocation,
                    None => progress.invocations.push(invocation),
                }
            }
        }
        let fact = self.read_facts(task, fact, &mut progress.ledger).await?;
        let read_up_to = Some(ReadUpTo { record: record.max(rows.last_number()), task, fact });
        Ok(Some(Loaded { progress: progress.into(), panes: earlier.panes.clone(), read_up_to }))
    }

    async fn records_after(&mut self, run: &RunId, number: i64) -> Result<Rows> {
        let query = sqlx::query(
            "SELECT rowid, scope, kind, iif(kind = 'convergence', '', body) AS body FROM records
             WHERE run = ? AND rowid > ? AND kind NOT IN ('brief', 'earlier', 'guarded', 'recalled', 'report')",
        );
        Ok(Rows(query.bind(run.as_str()).bind(number).fetch_all(&mut *self.sql).await?))
    }

    async fn workflow(&mut self, run: &Run, rows: &Rows) -> Result<Workflow> {
        let stages = |spec: &BuildSpec| -> Result<_> {
            Ok(StagesState {
                spec: spec.clone(),
                rounds: rows.all(records::ROUND)?,
                gates: rows.all(records::GATES)?,
            })
        };
        if let Some(spec) = run.spec.recheck().cloned() {
            let results = rows.one(records::RECHECKED)?.unwrap_or_default();
            return Ok(Workflow::Recheck(RecheckState { spec, results }));
        }
        Ok(match (&run.spec.work, run.task_type) {
            (Work::Study, TaskType::CodeReview) => Workflow::Review,
            (Work::Study, TaskType::Planning) => {
                Workflow::Planning(PlanningState { review: rows.one(records::REVIEW)? })
            }
            (Work::Study, TaskType::Discussion) => {
                let (task, _) = self.task_of(&run.id).await?;
                Workflow::Discussion(self.discussion(task).await?)
            }
            (Work::Study, _) => Workflow::Analysis,
            (Work::Fix(spec), _) => {
                Workflow::Fix(FixState { spec: FixSpec::clone(spec), fix: rows.one(records::FIX)? })
            }
            (Work::Experiments { facts }, _) => Workflow::Experiments(facts.clone()),
            (Work::Build(spec), TaskType::Implementation) => Workflow::Implementation(stages(spec)?),
            (Work::Build(spec), _) => Workflow::FinalVerification(stages(spec)?),
            (Work::Handoff(spec), _) => {
                let log = rows.one(records::HANDOFF)?.unwrap_or_default();
                Workflow::Handoff(HandoffState { spec: HandoffSpec::clone(spec), log })
            }
        })
    }

    async fn convergences(&mut self, run: &Run, rows: &Rows) -> Result<BTreeMap<Scope, Arc<Convergence>>> {
        let (mut all, is_closed) = (BTreeMap::new(), matches!(run.state, RunState::Closed { .. }));
        for listed in rows.of(records::CONVERGENCE) {
            let (row, scope) = (listed.try_get("rowid")?, parsed(listed, "scope")?);
            let state = match self.shared.parsed.find(row) {
                Some(state) => state,
                None => {
                    let query = sqlx::query("SELECT body FROM records WHERE rowid = ?").bind(row);
                    Arc::new(json(&query.fetch_one(&mut *self.sql).await?, "body")?)
                }
            };
            if !self.writes && !is_closed {
                self.shared.parsed.keep(CachedConvergence {
                    row,
                    of: (run.id.clone(), scope),
                    state: state.clone(),
                });
            }
            all.insert(scope, state);
        }
        if is_closed {
            self.shared.parsed.kept().retain(|kept| kept.of.0 != run.id);
        }
        Ok(all)
    }
}

//! Opens and closes panes to match each run's stored state. The same code recovers them after a restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tokio::task::JoinSet;

use super::connection::{self, TerminalConnection};
use super::sidebar;
use super::updates::{amend_pane, pane_changed_event, update_record};
use crate::engine::attempt::Runner;
use crate::engine::ids::{RunId, WorkerId};
use crate::engine::progress::Progress;
use crate::engine::run::{Driver, RunState};
use crate::panes::record::{PaneState, WorkerPane};
use crate::panes::{self, Lead, OwnedPane};
use crate::runtime::app::App;
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::{Error, Result};
use crate::support::fault_points;

pub const NO_RELAY: &str = "cmux admits only its own processes, and no okstra command is waiting inside it. \
    Run `okstra wait` there, or set cmux's Socket Control Mode to automation";
/// How long after a run ends its viewers may still reconnect and close their panes.
const VIEWER_RECONNECT_WINDOW: SignedDuration = SignedDuration::from_hours(1);

/// Reconciles a run's panes whenever the run changes.
pub async fn keep_all(app: Arc<App>) {
    let mut changes = app.store.changes();
    let mut tasks = JoinSet::new();
    // For each run being reconciled: whether it has changed again in the meantime.
    let mut busy = BTreeMap::<RunId, bool>::new();
    let mut pending = runs_to_reconcile(&app).await;
    loop {
        for run in std::mem::take(&mut pending) {
            let again = busy.entry(run.clone()).and_modify(|again| *again = true).or_default();
            if !*again {
                let task = tokio::spawn(reconcile_or_log(app.clone(), run.clone()));
                tasks.spawn(async { (task.await, run).1 });
            }
        }
        tokio::select! {
            changed = changes.next() => pending = match changed {
                Some(run) => vec![run],
                None => runs_to_reconcile(&app).await,
            },
            Some(Ok(run)) = tasks.join_next() => if busy.remove(&run) == Some(true) {
                pending.push(run);
            },
        }
    }
}

async fn runs_to_reconcile(app: &App) -> Vec<RunId> {
    let listed = async {
        let mut tx = app.store.read().await?;
        Ok::<_, Error>([tx.open_and_recent_runs(0).await?, tx.runs_with_panes().await?].concat())
    };
    listed
        .await
        .inspect_err(|error| tracing::warn!(error = error.message, "cannot list the panes"))
        .unwrap_or_default()
}

pub async fn reconcile_or_log(app: Arc<App>, run: RunId) {
    if let Err(error) = reconcile(&app, &run).await {
        tracing::warn!(%run, error = error.message, "cannot update the run's panes");
    }
}

async fn reconcile(app: &App, run: &RunId) -> Result<()> {
    let Some(lead) = app.store.panes(run).await?.lead else { return Ok(()) };
    let _lock = app.columns.take(&lead).await;
    let progress = app.store.progress(run).await?;
    let keeper = Keeper { app, run, lead: &lead, progress: &progress };
    let is_closed = matches!(progress.run.state, RunState::Closed { .. });
    keeper.record_viewers().await?;
    if is_closed {
        // Before closing the panes, since their viewers may be the only processes that can still call cmux.
        sidebar::update(app, &lead, &progress).await?;
        keeper.close_unwanted(true).await?;
        app.relays.forget(run.as_str());
        return Ok(());
    }
    keeper.close_unwanted(false).await?;
    keeper.open_missing().await?;
    sidebar::update(app, &lead, &progress).await
}

/// The ids of the panes next to this lead, from all of its runs.
pub async fn column_of(app: &App, lead: &Lead) -> Result<Vec<String>> {
    let mut tx = app.store.read().await?;
    let mut ids = Vec::new();
    for run in tx.runs_with_panes().await? {
        let panes = tx.get(&run, records::PANES).await?.unwrap_or_default().panes.into_iter();
        ids.extend(
            panes.filter(|pane| pane.lead == *lead && pane.may_be_on_screen()).filter_map(|pane| pane.id),
        );
    }
    Ok(ids)
}

struct Keeper<'a> {
    app: &'a App,
    run: &'a RunId,
    lead: &'a Lead,
    progress: &'a Progress,
}

impl Keeper<'_> {
    /// Records which viewers have connected, and finds panes whose split command never returned an id.
    async fn record_viewers(&self) -> Result<()> {
        for pane in self.app.store.panes(self.run).await?.panes {
            let surface = self.app.relays.viewer(&pane.ticket).and_then(|viewer| viewer.surface);
            let mut updated = pane.clone();
            match (&pane.lead, pane.state) {
                (Lead::Cmux { .. }, PaneState::Open) if surface.is_some() => updated.seen = true,
                (Lead::Cmux { .. }, PaneState::Asked | PaneState::Gone) if pane.id.is_none() => {
                    (updated.seen, updated.id) = (surface.is_some(), surface);
                    // The split may have succeeded, so it is not repeated.
                    updated.state = if updated.seen { PaneState::Open } else { PaneState::Gone };
                }
                (Lead::Tmux { .. }, PaneState::Asked) => {
                    let Some(connection) =
                        TerminalConnection::to(self.app, &pane.lead, self.run.as_str(), &[]).await
                    else {
                        continue;
                    };
                    let ticket = pane.ticket.clone();
                    updated.id = connection.with(move |terminal| Ok(terminal.find(&ticket))).await?;
                    updated.state = if updated.id.is_some() { PaneState::Open } else { PaneState::Retired };
                }
                _ => {}
            }
            if updated != pane {
                let apply_keeping_newer_state = |stored: &mut WorkerPane| {
                    *stored = WorkerPane {
                        state: if stored.state == pane.state { updated.state } else { stored.state },
                        ..updated
                    }
                };
                amend_pane(self.app, self.run, &pane.ticket, apply_keeping_newer_state).await?;
            }
        }
        Ok(())
    }

    async fn close_unwanted(&self, is_closed: bool) -> Result<()> {
        let is_obsolete = |pane: &WorkerPane| is_closed || pane.lead != *self.lead;
        let mut unwanted = self.app.store.panes(self.run).await?.panes;
        unwanted.retain(|pane| {
            pane.state != PaneState::Retired && (is_obsolete(pane) || pane.state == PaneState::Dismissed)
        });
        for panes in unwanted.chunk_by(|a, b| a.lead == b.lead) {
            let ended_recently =
                self.progress.run.updated_at.duration_until(Timestamp::now()) < VIEWER_RECONNECT_WINDOW;
            if !self.close(panes).await? && is_closed && ended_recently {
                continue;
            }
            for pane in panes {
                let state = if is_obsolete(pane) { PaneState::Retired } else { PaneState::Gone };
                amend_pane(self.app, self.run, &pane.ticket, |pane| pane.state = state).await?;
            }
        }
        Ok(())
    }

    /// False if the terminal cannot be reached. A viewer then closes its pane itself once the pane is retired.
    async fn close(&self, panes: &[WorkerPane]) -> Result<bool> {
        let lead = &panes[0].lead;
        // A restarted cmux may give the UUID of a viewer's surface to a shell of the user's.
        let is_provably_ours =
            |pane: &&WorkerPane| !pane.seen || self.app.relays.viewer(&pane.ticket).is_some();
        let on_screen: Vec<_> = panes.iter().rev().filter(|pane| pane.may_be_on_screen()).cloned().collect();
        let owned = |pane: &WorkerPane| Some(OwnedPane { id: pane.id.clone()?, ticket: pane.ticket.clone() });
        let to_close: Vec<_> = on_screen.iter().filter(is_provably_ours).filter_map(owned).collect();
        if on_screen.is_empty() {
            return Ok(true);
        }
        let tickets: Vec<_> = to_close.iter().map(|pane| pane.ticket.clone()).collect();
        let Some(connection) = TerminalConnection::to(self.app, lead, self.run.as_str(), &tickets).await
        else {
            return Ok(false);
        };
        let column = column_of(self.app, lead).await?;
        if let Err(error) = connection.with(move |terminal| panes::close(terminal, &column, &to_close)).await
        {
            tracing::info!(run = %self.run, error = error.message, "a pane was not seen to close");
        }
        Ok(true)
    }

    /// Only worker processes get a pane. A lead's subagents print nothing that okstra could show.
    fn needs_pane(&self, worker: &WorkerId) -> bool {
        let invocations = self.progress.invocations.iter().filter(|invocation| invocation.worker == *worker);
        let run = &self.progress.run;
        (run.driver == Driver::Daemon && !run.spec.left_out.contains(worker))
            || invocations
                .flat_map(|invocation| &invocation.attempts)
                .any(|attempt| attempt.runner == Runner::CliWrapper)
    }

    async fn open_missing(&self) -> Result<()> {
        let record = self.app.store.panes(self.run).await?;
        if !record.opening || !self.progress.run.state.is_active() {
            return Ok(());
        }
        for seat in &self.progress.run.spec.roster {
            if record.has_tried(&seat.id) || !self.needs_pane(&seat.id) {
                continue;
            }
            let Some(connection) = TerminalConnection::to(self.app, self.lead, self.run.as_str(), &[]).await
            else {
                return self.record_fallback(NO_RELAY.into()).await;
            };
            self.open(&connection, &seat.id).await?;
        }
        Ok(())
    }

    async fn open(&self, connection: &TerminalConnection, worker: &WorkerId) -> Result<()> {
        let viewer = connection::viewer(self.app, worker.as_str(), &[self.run.as_str(), worker.as_str()])?;
        let (ticket, lead) = (viewer.ticket.clone(), self.lead.clone());
        let requested = WorkerPane {
            worker: worker.clone(),
            lead,
            ticket: ticket.clone(),
            id: None,
            state: PaneState::Asked,
            seen: false,
        };
        update_record(self.app, self.run, |record| {
            record.fallback_reason.take_if(|reason| reason == NO_RELAY);
            record.panes.push(requested);
            record.panes.last().map(pane_changed_event)
        })
        .await?;
        let column = column_of(self.app, self.lead).await?;
        let opened = connection.with(move |terminal| panes::open(terminal, &column, &viewer)).await;
        fault_points::reach("pane-split");
        if let Err(error) = &opened {
            self.record_fallback(error.message.clone()).await?;
        }
        amend_pane(self.app, self.run, &ticket, |pane| {
            pane.state = if opened.is_ok() { PaneState::Open } else { PaneState::Gone };
            pane.id = opened.ok();
        })
        .await
    }

    async fn record_fallback(&self, reason: String) -> Result<()> {
        update_record(self.app, self.run, |record| {
            let earlier = record.fallback_reason.replace(reason.clone());
            (earlier != record.fallback_reason).then_some(Event::PanesFellBack { reason })
        })
        .await
    }
}

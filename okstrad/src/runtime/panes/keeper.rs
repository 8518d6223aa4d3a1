//! Makes each run's panes what its stored state calls for. Opening and recovering are the same code.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tokio::task::JoinSet;

use super::reach::{self, Reach};
use super::sidebar;
use super::updates::{amend, amend_pane, changed};
use crate::engine::attempt::Runner;
use crate::engine::ids::{RunId, WorkerId};
use crate::engine::progress::Progress;
use crate::engine::run::{Driver, RunState};
use crate::panes::record::{PaneState, WorkerPane};
use crate::panes::{self, Lead, Owned};
use crate::runtime::app::App;
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::{Error, Result};
use crate::support::fault_points;

pub const NO_RELAY: &str = "cmux admits only its own processes, and no okstra command is waiting inside it. \
    Run `okstra wait` there, or set cmux's Socket Control Mode to automation";
/// After this, the viewers of a finished run are not coming back to close their panes.
const VIEWERS_RETURN_WITHIN: SignedDuration = SignedDuration::from_hours(1);

/// Tends a run whenever it changes, and sleeps otherwise.
pub async fn keep_all(app: Arc<App>) {
    let (mut changes, mut tasks) = (app.store.changes(), JoinSet::new());
    // For each run that is being tended: whether it has changed since.
    let mut busy = BTreeMap::<RunId, bool>::new();
    let mut due = unfinished(&app).await;
    loop {
        for run in std::mem::take(&mut due) {
            let again = busy.entry(run.clone()).and_modify(|again| *again = true).or_default();
            if !*again {
                let tended = tokio::spawn(tend_or_log(app.clone(), run.clone()));
                tasks.spawn(async { (tended.await, run).1 });
            }
        }
        tokio::select! {
            changed = changes.next() => due = match changed {
                Some(run) => vec![run],
                None => unfinished(&app).await,
            },
            Some(Ok(run)) = tasks.join_next() => if busy.remove(&run) == Some(true) {
                due.push(run);
            },
        }
    }
}

async fn unfinished(app: &App) -> Vec<RunId> {
    let listed = async {
        let mut tx = app.store.read().await?;
        Ok::<_, Error>([tx.open_and_recent_runs(0).await?, tx.runs_with_panes().await?].concat())
    };
    listed
        .await
        .inspect_err(|error| tracing::warn!(error = error.message, "cannot list the panes"))
        .unwrap_or_default()
}

pub async fn tend_or_log(app: Arc<App>, run: RunId) {
    if let Err(error) = tend(&app, &run).await {
        tracing::warn!(%run, error = error.message, "cannot tend the run's panes");
    }
}

async fn tend(app: &App, run: &RunId) -> Result<()> {
    let Some(lead) = app.store.panes(run).await?.lead else { return Ok(()) };
    let _turn = app.columns.take(&lead).await;
    let progress = app.store.progress(run).await?;
    let keeper = Keeper { app, run, lead: &lead, progress: &progress };
    let is_over = matches!(progress.run.state, RunState::Closed { .. });
    keeper.account_for_viewers().await?;
    if is_over {
        // First, since the viewers may be the last ones who can call cmux.
        sidebar::update(app, &lead, &progress).await?;
        keeper.close_unwanted(true).await?;
        app.relays.forget(run.as_str());
        return Ok(());
    }
    keeper.close_unwanted(false).await?;
    keeper.open_missing().await?;
    sidebar::update(app, &lead, &progress).await
}

/// The panes that stand beside this lead, whichever run they belong to.
pub async fn column_of(app: &App, lead: &Lead) -> Result<Vec<String>> {
    let (mut tx, mut ids) = (app.store.read().await?, Vec::new());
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
    /// Notes which viewers have called in, and finds the panes of splits whose replies were lost.
    async fn account_for_viewers(&self) -> Result<()> {
        for pane in self.app.store.panes(self.run).await?.panes {
            let surface = self.app.relays.viewer(&pane.ticket).and_then(|viewer| viewer.surface);
            let mut now = pane.clone();
            match (&pane.lead, pane.state) {
                (Lead::Cmux { .. }, PaneState::Open) if surface.is_some() => now.seen = true,
                (Lead::Cmux { .. }, PaneState::Asked | PaneState::Gone) if pane.id.is_none() => {
                    (now.seen, now.id) = (surface.is_some(), surface);
                    // A split that may have been made is not made again.
                    now.state = if now.seen { PaneState::Open } else { PaneState::Gone };
                }
                (Lead::Tmux { .. }, PaneState::Asked) => {
                    let Some(reach) = Reach::to(self.app, &pane.lead, self.run.as_str(), &[]).await else {
                        continue;
                    };
                    let ticket = pane.ticket.clone();
                    now.id = reach.with(move |terminal| Ok(terminal.find(&ticket))).await?;
                    now.state = if now.id.is_some() { PaneState::Open } else { PaneState::Retired };
                }
                _ => {}
            }
            if now != pane {
                let keep_a_dismissal = |stored: &mut WorkerPane| {
                    *stored = WorkerPane {
                        state: if stored.state == pane.state { now.state } else { stored.state },
                        ..now
                    }
                };
                amend_pane(self.app, self.run, &pane.ticket, keep_a_dismissal).await?;
            }
        }
        Ok(())
    }

    async fn close_unwanted(&self, is_over: bool) -> Result<()> {
        let is_outlived = |pane: &WorkerPane| is_over || pane.lead != *self.lead;
        let mut unwanted = self.app.store.panes(self.run).await?.panes;
        unwanted.retain(|pane| {
            pane.state != PaneState::Retired && (is_outlived(pane) || pane.state == PaneState::Dismissed)
        });
        for panes in unwanted.chunk_by(|a, b| a.lead == b.lead) {
            let ended_lately =
                self.progress.run.updated_at.duration_until(Timestamp::now()) < VIEWERS_RETURN_WITHIN;
            if !self.close(panes).await? && is_over && ended_lately {
                continue;
            }
            for pane in panes {
                let state = if is_outlived(pane) { PaneState::Retired } else { PaneState::Gone };
                amend_pane(self.app, self.run, &pane.ticket, |pane| pane.state = state).await?;
            }
        }
        Ok(())
    }

    /// False if the terminal is out of reach. A viewer whose pane is given up closes it by itself.
    async fn close(&self, panes: &[WorkerPane]) -> Result<bool> {
        let lead = &panes[0].lead;
        // A restarted cmux may give the UUID of a viewer's surface to a shell of the user's.
        let is_provably_ours =
            |pane: &&WorkerPane| !pane.seen || self.app.relays.viewer(&pane.ticket).is_some();
        let on_screen: Vec<_> = panes.iter().rev().filter(|pane| pane.may_be_on_screen()).cloned().collect();
        let owned = |pane: &WorkerPane| Some(Owned { id: pane.id.clone()?, ticket: pane.ticket.clone() });
        let leaving: Vec<_> = on_screen.iter().filter(is_provably_ours).filter_map(owned).collect();
        if on_screen.is_empty() {
            return Ok(true);
        }
        let tickets: Vec<_> = leaving.iter().map(|pane| pane.ticket.clone()).collect();
        let Some(reach) = Reach::to(self.app, lead, self.run.as_str(), &tickets).await else {
            return Ok(false);
        };
        let column = column_of(self.app, lead).await?;
        if let Err(error) = reach.with(move |terminal| panes::close(terminal, &column, &leaving)).await {
            tracing::info!(run = %self.run, error = error.message, "a pane was not seen to close");
        }
        Ok(true)
    }

    /// A lead's own subagents print nothing that okstra could show.
    fn has_something_to_show(&self, worker: &WorkerId) -> bool {
        let own = self.progress.invocations.iter().filter(|invocation| invocation.worker == *worker);
        let run = &self.progress.run;
        (run.driver == Driver::Daemon && !run.spec.left_out.contains(worker))
            || own
                .flat_map(|invocation| &invocation.attempts)
                .any(|attempt| attempt.runner == Runner::CliWrapper)
    }

    async fn open_missing(&self) -> Result<()> {
        let record = self.app.store.panes(self.run).await?;
        if !record.opening || !self.progress.run.state.is_active() {
            return Ok(());
        }
        for seat in &self.progress.run.spec.roster {
            if record.has_tried(&seat.id) || !self.has_something_to_show(&seat.id) {
                continue;
            }
            let Some(reach) = Reach::to(self.app, self.lead, self.run.as_str(), &[]).await else {
                return self.fall_back(NO_RELAY.into()).await;
            };
            self.open(&reach, &seat.id).await?;
        }
        Ok(())
    }

    async fn open(&self, reach: &Reach, worker: &WorkerId) -> Result<()> {
        let viewer = reach::viewer(self.app, worker.as_str(), &[self.run.as_str(), worker.as_str()])?;
        let (ticket, lead) = (viewer.ticket.clone(), self.lead.clone());
        let intent = WorkerPane {
            worker: worker.clone(),
            lead,
            ticket: ticket.clone(),
            id: None,
            state: PaneState::Asked,
            seen: false,
        };
        amend(self.app, self.run, |record| {
            record.fallback_reason.take_if(|reason| reason == NO_RELAY);
            record.panes.push(intent);
            record.panes.last().map(changed)
        })
        .await?;
        let column = column_of(self.app, self.lead).await?;
        let opened = reach.with(move |terminal| panes::open(terminal, &column, &viewer)).await;
        fault_points::reach("pane-split");
        if let Err(error) = &opened {
            self.fall_back(error.message.clone()).await?;
        }
        amend_pane(self.app, self.run, &ticket, |pane| {
            pane.state = if opened.is_ok() { PaneState::Open } else { PaneState::Gone };
            pane.id = opened.ok();
        })
        .await
    }

    async fn fall_back(&self, reason: String) -> Result<()> {
        amend(self.app, self.run, |record| {
            let earlier = record.fallback_reason.replace(reason.clone());
            (earlier != record.fallback_reason).then_some(Event::PanesFellBack { reason })
        })
        .await
    }
}

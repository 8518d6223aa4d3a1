//! Keeps every open run moving. Invariant: a run's progress lives in the store and never in a future's stack,
//! so starting a run and recovering one are the same thing.

pub mod batches;
pub mod next_command;
pub mod steps;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use tokio::task::{self, JoinSet};

use crate::engine::ids::{InvocationId, RunId};
use crate::engine::run::RunState;
use crate::runtime::app::App;
use crate::runtime::{attempts, lifecycle};
use crate::support::error::{Error, Result};
use steps::Next;

/// Gives each open run a driver, now and whenever one is made or resumed.
pub async fn drive_all(app: Arc<App>) {
    let mut changes = app.store.changes();
    let mut drivers = JoinSet::new();
    // For each run with a driver: whether it has changed since, which a driver that is just ending may have missed.
    let mut driven: BTreeMap<RunId, bool> = BTreeMap::new();
    let mut due = open_runs(&app).await;
    loop {
        for run in due.drain(..) {
            if driven.insert(run.clone(), driven.contains_key(&run)).is_none() {
                drivers.spawn(drive_or_get_stuck(app.clone(), run));
            }
        }
        tokio::select! {
            changed = changes.next() => match changed {
                Some(run) => due.push(run),
                None => due = open_runs(&app).await,
            },
            Some(Ok(run)) = drivers.join_next() => due.extend(driven.remove(&run).filter(|changed| *changed).map(|_| run)),
        }
    }
}

async fn open_runs(app: &App) -> Vec<RunId> {
    let open = async { app.store.read().await?.open_runs().await }.await;
    let open = open.inspect_err(|error| tracing::error!(error = error.message, "cannot list the open runs"));
    open.into_iter().flatten().map(|run| run.id).collect()
}

async fn drive_or_get_stuck(app: Arc<App>, run: RunId) -> RunId {
    if app.stuck_on(&run).is_none() {
        // Its own task, so that a panic stops this run and no other.
        let driven = tokio::spawn(drive(app.clone(), run.clone())).await.map_err(Error::internal).flatten();
        if let Err(error) = driven {
            tracing::error!(%run, error = error.message, "the run is stuck until it is resumed");
            app.set_stuck(&run, Some(error));
        }
    }
    run
}

/// The invocations that are being seen through.
#[derive(Default)]
struct Attended {
    tasks: JoinSet<Result<()>>,
    invocations: HashMap<task::Id, InvocationId>,
}

impl Attended {
    fn attend(&mut self, app: &Arc<App>, run: &RunId, wanted: BTreeSet<&InvocationId>) {
        let attended: BTreeSet<_> = self.invocations.values().cloned().collect();
        for invocation in wanted.into_iter().filter(|invocation| !attended.contains(invocation)) {
            let task = self.tasks.spawn(attempts::see_through(app.clone(), run.clone(), invocation.clone()));
            self.invocations.insert(task.id(), invocation.clone());
        }
    }

    async fn one_ends(&mut self) -> Result<()> {
        let (task, outcome) = match self.tasks.join_next_with_id().await {
            Some(Ok(ended)) => ended,
            Some(Err(panic)) => (panic.id(), Err(Error::internal(panic))),
            None => std::future::pending().await,
        };
        self.invocations.remove(&task);
        outcome
    }
}

/// Returns when the run is closed. An error is one that could not be stored as the run's failure.
async fn drive(app: Arc<App>, id: RunId) -> Result<()> {
    let mut changes = app.store.changes();
    let mut attended = Attended::default();
    loop {
        let turn = app.turn(&id).await?;
        let (run, closing) = (turn.run(), matches!(turn.run().state, RunState::Closing { .. }));
        let unattended =
            turn.progress.invocations.iter().filter(|invocation| attempts::needs_attention(run, invocation));
        attended.attend(&app, &id, unattended.map(|invocation| &invocation.id).collect());
        let next = steps::advance(turn).await;
        let outcome = match next {
            Ok(Next::Stop) => return Ok(()),
            Ok(Next::Step) => Ok(()),
            Ok(Next::Wait { until }) => tokio::select! {
                () = changes.of(&id) => Ok(()),
                () = attempts::sleep_until(until) => Ok(()),
                outcome = attended.one_ends() => outcome,
            },
            Err(error) => Err(error),
        };
        match outcome {
            Ok(()) => {}
            Err(error) if closing => return Err(error),
            Err(error) => {
                tracing::warn!(run = %id, error = error.message, "a step did not succeed");
                lifecycle::fail(&app, &id, error.clone()).await.map_err(|_| error)?;
            }
        }
    }
}

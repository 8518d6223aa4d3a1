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

/// Spawns a driver task for each open run: at start-up, and whenever a run is created or resumed.
pub async fn drive_all(app: Arc<App>) {
    let mut changes = app.store.changes();
    let mut drivers = JoinSet::new();
    // For each run with a driver: whether the run changed after it started. An exiting driver may have missed that.
    let mut changed_since_spawn: BTreeMap<RunId, bool> = BTreeMap::new();
    let mut pending = open_runs(&app).await;
    loop {
        for run in pending.drain(..) {
            if changed_since_spawn.insert(run.clone(), changed_since_spawn.contains_key(&run)).is_none() {
                drivers.spawn(drive_or_mark_stuck(app.clone(), run));
            }
        }
        tokio::select! {
            changed = changes.next() => match changed {
                Some(run) => pending.push(run),
                None => pending = open_runs(&app).await,
            },
            Some(Ok(run)) = drivers.join_next() => pending.extend(changed_since_spawn.remove(&run).filter(|changed| *changed).map(|_| run)),
        }
    }
}

async fn open_runs(app: &App) -> Vec<RunId> {
    let open = async { app.store.read().await?.open_runs().await }.await;
    let open = open.inspect_err(|error| tracing::error!(error = error.message, "cannot list the open runs"));
    open.into_iter().flatten().map(|run| run.id).collect()
}

async fn drive_or_mark_stuck(app: Arc<App>, run: RunId) -> RunId {
    if app.stuck_on(&run).is_none() {
        // In a separate task, so that a panic stops only this run.
        let result = tokio::spawn(drive(app.clone(), run.clone())).await.map_err(Error::internal).flatten();
        if let Err(error) = result {
            tracing::error!(%run, error = error.message, "the run is stuck until it is resumed");
            app.set_stuck(&run, Some(error));
        }
    }
    run
}

/// The tasks that run a run's open invocations, one task for each.
#[derive(Default)]
struct InvocationTasks {
    tasks: JoinSet<Result<()>>,
    /// With whether the run was closing when the task began.
    invocations: HashMap<task::Id, (InvocationId, bool)>,
}

impl InvocationTasks {
    fn spawn_missing(&mut self, app: &Arc<App>, run: &RunId, wanted: BTreeSet<&InvocationId>, closing: bool) {
        let running: BTreeSet<_> = self.invocations.values().map(|(id, _)| id.clone()).collect();
        for invocation in wanted.into_iter().filter(|invocation| !running.contains(invocation)) {
            let task =
                self.tasks.spawn(attempts::run_until_settled(app.clone(), run.clone(), invocation.clone()));
            self.invocations.insert(task.id(), (invocation.clone(), closing));
        }
    }

    async fn join_next(&mut self, closing: bool) -> Result<()> {
        let (task, outcome) = match self.tasks.join_next_with_id().await {
            Some(Ok(ended)) => ended,
            Some(Err(panic)) => (panic.id(), Err(Error::internal(panic))),
            None => std::future::pending().await,
        };
        let began_closing = self.invocations.remove(&task).is_some_and(|(_, began_closing)| began_closing);
        // One cause can fail several tasks at once. The first closes the run, and the others get a task to end in.
        if closing && !began_closing { Ok(()) } else { outcome }
    }
}

/// Takes the run's steps until it is closed. Returns an error only if it could not be stored as the run's failure.
async fn drive(app: Arc<App>, id: RunId) -> Result<()> {
    let mut changes = app.store.changes();
    let mut invocation_tasks = InvocationTasks::default();
    loop {
        let turn = app.turn(&id).await?;
        let run = turn.run();
        let closing = matches!(run.state, RunState::Closing { .. });
        let open = turn
            .progress
            .invocations
            .iter()
            .filter(|invocation| attempts::has_attempt_to_run(run, invocation));
        invocation_tasks.spawn_missing(&app, &id, open.map(|invocation| &invocation.id).collect(), closing);
        let next = steps::advance(turn).await;
        let outcome = match next {
            Ok(Next::Stop) => return Ok(()),
            Ok(Next::Step) => Ok(()),
            Ok(Next::Wait { until }) => tokio::select! {
                () = changes.of(&id) => Ok(()),
                () = attempts::sleep_until(until) => Ok(()),
                outcome = invocation_tasks.join_next(closing) => outcome,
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

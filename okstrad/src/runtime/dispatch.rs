//! Queues a batch, and decides how long to wait for it.

use jiff::Timestamp;

use super::app::App;
use super::turn::Turn;
use super::{audit, holds, workspace};
use crate::engine::attempt::{AttemptState, Ending, Fault, FaultKind, Invocation, InvocationState, Runner};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::{InvocationId, RunId, WorkerId};
use crate::engine::retry::{self, WaitDecision};
use crate::store::Tx;
use crate::store::events::Event;
use crate::support::error::Result;
use crate::workers::supervisor;

pub async fn dispatch_kind(turn: &Turn, kind: DispatchKind) -> Result<()> {
    let batch: Vec<_> = turn.view().batch(kind).map(|invocation| invocation.id.clone()).collect();
    dispatch(turn, &batch).await
}

/// Queues an attempt for each of these invocations that is ready for one.
pub async fn dispatch(turn: &Turn, batch: &[InvocationId]) -> Result<()> {
    let run = &turn.run().id;
    audit::audit(turn).await?;
    workspace::prepare(&turn.app, turn.view()).await?;
    let mut tx = turn.write().await?;
    let mut ready = turn.app.store.progress(run).await?.invocations.clone();
    ready.retain(|invocation| invocation.state == InvocationState::Ready && batch.contains(&invocation.id));
    for invocation in &mut ready {
        invocation.state = InvocationState::Dispatched;
        tx.update_invocation(invocation).await?;
        tx.insert_attempt(&invocation.id, Runner::CliWrapper, AttemptState::Queued { not_before: None })
            .await?;
    }
    if ready.is_empty() {
        return Ok(());
    }
    tx.commit(
        run,
        Event::BatchDispatched { invocations: ready.into_iter().map(|invocation| invocation.id).collect() },
    )
    .await
}

/// Acts on spent budgets and usage limits. Returns the time at which to check again.
pub async fn enforce_budget_and_usage_limits(turn: &Turn) -> Result<Option<Timestamp>> {
    let run = turn.run();
    match retry::check_limits(&turn.progress.invocations, run.budget, &run.spec.limits, Timestamp::now()) {
        WaitDecision::Wait { until } => holds::set_hold(turn, None).await.map(|()| until),
        WaitDecision::Hold(hold) => holds::set_hold(turn, Some(hold)).await.map(|()| None),
        WaitDecision::GoOnWithout(worker) => {
            let why = format!(
                "its overload or its usage limit did not lift within {:#}",
                run.spec.limits.quota_wait
            );
            drop_worker(&turn.app, &run.id, &worker, &why).await.map(|()| None)
        }
    }
}

/// Fails all of `worker`'s open invocations, without replacing the worker.
async fn drop_worker(app: &App, run: &RunId, worker: &WorkerId, why: &str) -> Result<()> {
    let mut tx = app.store.write().await?;
    let mut open = tx.invocations(run).await?;
    open.retain(|invocation| invocation.worker == *worker && !invocation.is_settled());
    for invocation in &open {
        give_up(app, &mut tx, run, invocation, Fault::new(FaultKind::Abandoned, why)).await?;
    }
    if open.is_empty() {
        Ok(())
    } else {
        tx.commit(run, Event::WorkerDropped { worker: worker.clone(), why: why.into() }).await
    }
}

/// Fails an invocation. One with a live process is asked to stop, and fails when its monitor has ended it.
pub async fn give_up(
    app: &App,
    tx: &mut Tx,
    run: &RunId,
    invocation: &Invocation,
    fault: Fault,
) -> Result<()> {
    if let Some(attempt) = invocation.open_attempt() {
        if invocation.is_running() && attempt.runner == Runner::CliWrapper {
            return supervisor::cancel(&app.job_dir(run, attempt.id.as_str()));
        }
        let ending = Ending::failed(fault, attempt.started_at(), Timestamp::now());
        tx.update_attempt(&attempt.id, &AttemptState::Ended(ending), None).await?;
    }
    tx.update_invocation(&Invocation { state: InvocationState::Failed, ..invocation.clone() }).await
}

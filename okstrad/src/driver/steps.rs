//! Who takes each step, and what it does. The driver and a lead's commands both go through [`execute`].

use futures_util::future::BoxFuture;
use jiff::Timestamp;

use super::batches;
use crate::engine::dispatch::DispatchKind;
use crate::engine::progress::{Progress, Scoped};
use crate::engine::run::{Driver, Hold, Repair, RunState};
use crate::engine::scope::Scope;
use crate::engine::step::{Actor, BatchStep, RunStep, Step};
use crate::engine::workflow::Workflow;
use crate::runtime::turn::Turn;
use crate::runtime::{audit, check, dispatch, holds, lifecycle, prompts, reports, snapshots};
use crate::support::error::Result;
use crate::workflows::{analysis, discussion, fix, handoff, planning, recheck, review, stages};

/// What the driver does after a step.
pub enum Next {
    Step,
    /// Sleep until the run changes, or until this time.
    Wait {
        until: Option<Timestamp>,
    },
    Stop,
}

const WAIT: Next = Next::Wait { until: None };

pub fn actor(at: Scoped, step: Step) -> Actor {
    match step {
        Step::Run(RunStep::Snapshot | RunStep::Check | RunStep::Fail | RunStep::Close) => Actor::Daemon,
        Step::Run(RunStep::ApproveSetup) => {
            let commands = at.run().spec.unapproved_setup().unwrap_or_default();
            Actor::User(Hold::SetupApproval { commands, grants: at.run().spec.sandbox.unapproved() })
        }
        Step::Run(RunStep::AwaitSandbox) => {
            let message = at.run().spec.sandbox.missing().unwrap_or_default().into();
            Actor::User(Hold::Repair { what: Repair::Sandbox, message })
        }
        Step::Run(RunStep::Assemble) => at.lead("report assemble"),
        Step::Batch(BatchStep::Publish(DispatchKind::Reverify(_))) => at.lead("convergence plan-round"),
        Step::Batch(BatchStep::Publish(kind)) => at.lead(format!("agent-prompt jobs --dispatch-kind {kind}")),
        Step::Batch(BatchStep::Dispatch(kind)) => at.lead(format!("team dispatch --dispatch-kind {kind}")),
        Step::Batch(BatchStep::Await) => Actor::Daemon,
        Step::Converge(step) => analysis::actor(at, step),
        Step::Proof(_) | Step::Fix(_) => Actor::Daemon,
        Step::Recheck(step) => recheck::actor(step),
        Step::Plan(step) => planning::steps::actor(at, step),
        Step::Stage(step) => stages::steps::actor(at, step),
        Step::Handoff(step) => handoff::steps::actor(step),
        Step::Discuss(step) => discussion::steps::actor(at, step),
    }
}

/// Takes a step that is due in the turn's scope. Boxed, or every workflow would be compiled once for each caller.
#[inline(never)]
pub fn execute(turn: &mut Turn, step: Step) -> BoxFuture<'_, Result<Next>> {
    Box::pin(execute_unboxed(turn, step))
}

async fn execute_unboxed(turn: &mut Turn, step: Step) -> Result<Next> {
    match step {
        Step::Run(RunStep::Snapshot) => take_snapshot(turn).await?,
        Step::Run(RunStep::ApproveSetup | RunStep::AwaitSandbox) => return Ok(WAIT),
        Step::Run(RunStep::Check) => check::run_check(turn).await?,
        Step::Run(RunStep::Fail) => {
            return Err(lifecycle::no_usable_result_error(&turn.progress));
        }
        Step::Run(RunStep::Assemble) => reports::assemble(turn).await?,
        Step::Run(RunStep::Close) => return lifecycle::close(turn).await.map(|()| WAIT),
        Step::Batch(BatchStep::Publish(kind)) => {
            let publish = async { prompts::publish(turn, batches::compose(turn, kind).await?).await };
            // Run concurrently to save time: the next step, the dispatch, would otherwise wait for the audit.
            let (audited, published) = tokio::join!(audit::audit(turn), publish);
            audited.and(published)?
        }
        Step::Batch(BatchStep::Dispatch(kind)) => dispatch::dispatch_kind(turn, kind).await?,
        Step::Batch(BatchStep::Await) => {
            return dispatch::enforce_budget_and_usage_limits(turn).await.map(|until| Next::Wait { until });
        }
        Step::Converge(step) => analysis::execute(turn, step).await?,
        Step::Proof(step) => review::proof::execute(turn, step).await?,
        Step::Fix(step) => fix::execute(turn, step).await?,
        Step::Recheck(step) => recheck::execute(turn, step).await?,
        Step::Plan(step) => planning::steps::execute(turn, step).await?,
        Step::Stage(step) => stages::steps::execute(turn, step).await?,
        Step::Handoff(step) => handoff::steps::execute(turn, step).await?,
        Step::Discuss(step) => discussion::steps::execute(turn, step).await?,
    }
    Ok(Next::Step)
}

async fn take_snapshot(turn: &Turn) -> Result<()> {
    let commit = match &turn.progress.workflow {
        Workflow::Handoff(state) => Some(state.spec.commit.clone()),
        Workflow::FinalVerification(_) => match stages::merge::integrate(turn).await? {
            Some(merged) => Some(merged),
            // The merge waits for the user.
            None => return Ok(()),
        },
        Workflow::Analysis
        | Workflow::Review
        | Workflow::Recheck(_)
        | Workflow::Fix(_)
        | Workflow::Experiments(_)
        | Workflow::Planning(_)
        | Workflow::Implementation(_)
        | Workflow::Discussion(_) => turn.run().spec.base_commit.clone(),
    };
    snapshots::take_snapshot(turn, commit).await
}

/// The due steps that need no command from a lead.
pub fn due_without_the_lead(progress: &Progress) -> impl Iterator<Item = (Scope, Step)> {
    progress.due().into_iter().filter(|(scope, step)| !actor(progress.at(*scope), *step).is_lead())
}

/// Takes the run's next step, unless it is a lead's or the user's to take.
pub(super) async fn advance(turn: Turn) -> Result<Next> {
    let has_a_lead = turn.run().driver == Driver::Lead;
    // A lead takes the steps that spend tokens or decide. The daemon still supervises processes and enforces limits.
    let daemon_step =
        has_a_lead.then(|| due_without_the_lead(&turn.progress).min_by_key(|(_, step)| *step == Step::AWAIT));
    let Some((scope, step)) = daemon_step.flatten().or_else(|| turn.progress.due().first().copied()) else {
        return Ok(Next::Stop);
    };
    if matches!(turn.run().state, RunState::Waiting { hold: Hold::Repair { .. } }) {
        return Ok(WAIT);
    }
    let mut turn = turn.at(scope);
    match actor(turn.view(), step) {
        Actor::User(hold) => holds::set_hold(&turn, Some(hold)).await.map(|()| WAIT),
        Actor::Lead(_) if has_a_lead => holds::set_hold(&turn, None).await.map(|()| WAIT),
        Actor::Lead(_) | Actor::Daemon => {
            // The await step manages holds itself, and a closing run has none.
            if step != Step::AWAIT && step != RunStep::Close.into() {
                holds::set_hold(&turn, None).await?;
            }
            execute(&mut turn, step).await
        }
    }
}

//! The steps of a run, in every phase. Each is the handler that a lead calls by hand.

use jiff::Timestamp;

use crate::engine::discussion::steps::DiscussStep;
use crate::engine::progress::Step;
use crate::engine::run::{Driver, Hold, RunState};
use crate::runtime::turn::Turn;
use crate::runtime::{audit, convergence, dispatch, lifecycle, prompts, reports, reproduction, workspace};
use crate::support::error::Result;
use crate::workflows::discussion::guidance;
use crate::workflows::handoff::shipping;
use crate::workflows::planning::plan_review;
use crate::workflows::stages::{gates, merge, stage};

pub enum Next {
    Step,
    /// Nothing can be done before the run changes, or this time comes.
    Wait {
        until: Option<Timestamp>,
    },
    Stop,
}

const WAIT: Next = Next::Wait { until: None };

pub async fn take_step(turn: &mut Turn) -> Result<Next> {
    let due = turn.progress.due();
    // A lead takes the steps that spend or decide. The daemon still minds the processes and the limits.
    let is_the_leads = turn.run().driver == Driver::Lead;
    let mechanical = due
        .iter()
        .filter(|(_, step)| is_the_leads && step.is_mechanical())
        .min_by_key(|(_, step)| *step == Step::Await);
    let Some(&(scope, step)) = mechanical.or(due.first()) else { return Ok(Next::Stop) };
    turn.progress.scope = scope;
    if matches!(turn.run().state, RunState::Waiting { hold: Hold::Repair { .. } }) {
        return Ok(WAIT);
    }
    if step == Step::Discuss(DiscussStep::UsersTurn) && !is_the_leads {
        return lifecycle::set_hold(turn, Some(guidance::hold(&turn.progress))).await.map(|()| WAIT);
    }
    if !matches!(step, Step::Await | Step::ApproveSetup | Step::Close) {
        lifecycle::set_hold(turn, None).await?;
    }
    match step {
        Step::Close => return lifecycle::close(turn).await.map(|()| WAIT),
        Step::Await => {
            return dispatch::enforce_budget_and_usage_limits(turn).await.map(|until| Next::Wait { until });
        }
        Step::ApproveSetup => {
            let commands = turn.run().spec.unapproved_setup().unwrap_or_default().to_vec();
            return lifecycle::set_hold(turn, Some(Hold::SetupApproval { commands })).await.map(|()| WAIT);
        }
        Step::Snapshot => workspace::take_snapshot(turn).await?,
        Step::Check => workspace::run_check(turn).await?,
        Step::Reproduce => reproduction::test_one(turn).await?,
        Step::Fail => return Err(lifecycle::no_analysis(&turn.progress.invocations)),
        Step::Rebase => merge::rebase(turn).await?,
        Step::OpenStage => stage::open(turn).await?,
        Step::Audit => audit::audit(turn).await?,
        Step::Commit => stage::commit(turn).await?,
        Step::Gate => gates::run(turn).await?,
        Step::FailStage => stage::settle(turn).await?,
        Step::Push => shipping::push(turn).await?,
        Step::OpenPullRequest => shipping::open_pull_request(turn).await?,
        Step::Discuss(next) if step.is_mechanical() => {
            crate::workflows::discussion::research::take_step(turn, next).await?
        }
        _ if is_the_leads => return Ok(WAIT),
        Step::Publish(kind) => {
            // The dispatch that follows would have to wait for the audit.
            let (audited, published) = tokio::join!(audit::audit(turn), prompts::publish(turn, kind));
            audited.and(published)?
        }
        Step::Dispatch(kind) => dispatch::dispatch_kind(turn, kind).await?,
        Step::Seed => convergence::seed(turn).await?,
        Step::Reseed => convergence::supersede(turn).await?,
        Step::ApplyRound(round) => convergence::apply_round(turn, round).await?,
        Step::ApplyGaps => convergence::apply_gaps(turn).await?,
        Step::Finalize => convergence::finalize(turn).await?,
        Step::AdoptPlan => plan_review::adopt(turn).await?,
        Step::ApplyPlanVotes => plan_review::apply_votes(turn).await?,
        Step::OpenCorrection => stage::open_correction(turn).await?,
        Step::FinishStage => stage::settle(turn).await?,
        Step::Discuss(next) => crate::workflows::discussion::research::take_step(turn, next).await?,
        Step::Assemble => reports::assemble(turn).await?,
    }
    Ok(Next::Step)
}

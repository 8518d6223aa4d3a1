//! The steps that take a planner's draft through its review.

use crate::engine::dispatch::DispatchKind;
use crate::engine::planning::review::{ItemStatus, PlanReview, ReviewState};
use crate::engine::results::WorkerResult;
use crate::runtime::convergence;
use crate::runtime::turn::Turn;
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::{Error, Result};

/// Stores the planner's first draft, or its corrected draft, and splits it into items to vote on.
pub async fn adopt(turn: &Turn) -> Result<()> {
    let progress = &turn.progress;
    let kind = if review_of(turn).is_some() { DispatchKind::SelfFix } else { DispatchKind::Plan };
    let written = convergence::results(&mut turn.app.store.read().await?, turn.view(), kind).await?.pop();
    let plan = if let Some((_, WorkerResult::Plan(plan))) = written { Some(plan) } else { None };
    let review = match review_of(turn).cloned() {
        None => PlanReview::begin(
            plan.ok_or_else(|| Error::internal("there is no draft to adopt"))?,
            &progress.ledger,
        ),
        Some(mut review) => {
            review.self_fixed(plan, &progress.ledger);
            review
        }
    };
    save(turn, &review, Event::PlanAdopted { stages: review.plan.stages.len() }).await
}

pub async fn apply_votes(turn: &Turn) -> Result<()> {
    let Some(mut review) = review_of(turn).cloned() else {
        return Err(Error::internal("no plan is under review"));
    };
    let ReviewState::Voting(round) = review.phase else {
        return Err(Error::internal("no vote on the plan is open"));
    };
    let results =
        convergence::results(&mut turn.app.store.read().await?, turn.view(), DispatchKind::PlanVerify(round))
            .await?;
    let votes = |(worker, result)| {
        if let WorkerResult::PlanVotes { votes } = result { Some((worker, votes)) } else { None }
    };
    review.apply(&results.into_iter().filter_map(votes).collect::<Vec<_>>());
    let disputed = review.items.iter().filter(|item| item.status() == ItemStatus::Disputed).count();
    save(turn, &review, Event::PlanVotesApplied { disputed }).await
}

async fn save(turn: &Turn, review: &PlanReview, event: Event) -> Result<()> {
    let mut tx = turn.write().await?;
    tx.put(&turn.run().id, records::REVIEW, review).await?;
    tx.commit(&turn.run().id, event).await
}

/// `None` until the first draft is adopted.
pub fn review_of(turn: &Turn) -> Option<&PlanReview> {
    turn.progress.workflow.planning()?.review.as_ref()
}

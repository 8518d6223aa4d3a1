//! The steps of a planning run: an analysis, then a draft, votes on its items, and one self-fix.

use super::review::{PlanReview, ReviewState};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::WorkerId;
use crate::engine::progress::Scoped;
use crate::engine::step::{RunStep, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlanningStep {
    /// Makes the first draft, or the self-fixed one, the plan under review.
    Adopt,
    ApplyVotes,
}

#[derive(Clone, Debug)]
pub struct PlanningState {
    /// `None` until the first draft is adopted.
    pub review: Option<PlanReview>,
}

impl PlanningState {
    pub(in crate::engine) fn steps(&self, at: Scoped) -> Vec<Step> {
        if !at.is_converged() {
            return at.convergence_steps();
        }
        let ask_then = |kind: DispatchKind, can_ask: bool, step: Step| {
            if can_ask || at.is_published(kind) { at.batch_then(kind, step) } else { vec![step] }
        };
        let has_workers = !at.available().is_empty();
        let Some(review) = &self.review else {
            return if at.has_accepted(DispatchKind::Plan) {
                vec![PlanningStep::Adopt.into()]
            } else {
                ask_then(DispatchKind::Plan, has_workers, RunStep::Fail.into())
            };
        };
        match review.phase {
            ReviewState::Voting(round) => {
                let can_ask = has_workers && review.to_verify().next().is_some();
                ask_then(DispatchKind::PlanVerify(round), can_ask, PlanningStep::ApplyVotes.into())
            }
            ReviewState::Fixing => ask_then(DispatchKind::SelfFix, has_workers, PlanningStep::Adopt.into()),
            ReviewState::ForTheUser => vec![RunStep::Assemble.into()],
        }
    }
}

/// The workers that vote on a plan: all but the planner, or the planner in a new invocation if there is no other.
pub fn plan_verifiers(at: Scoped) -> Vec<WorkerId> {
    let planner = at.batch(DispatchKind::Plan).next().map(|invocation| &invocation.worker);
    let (planner, others): (Vec<_>, Vec<_>) =
        at.available().into_iter().partition(|worker| Some(worker) == planner);
    if others.is_empty() { planner } else { others }
}

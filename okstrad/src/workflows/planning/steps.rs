//! Who takes each step of planning, and what it does.

use super::plan_review;
use crate::engine::planning::steps::PlanningStep;
use crate::engine::progress::Scoped;
use crate::engine::step::Actor;
use crate::runtime::turn::Turn;
use crate::support::error::Result;

pub fn actor(at: Scoped, step: PlanningStep) -> Actor {
    match step {
        PlanningStep::Adopt => at.lead("plan-items seed"),
        PlanningStep::ApplyVotes => at.lead("plan-items apply"),
    }
}

pub async fn execute(turn: &Turn, step: PlanningStep) -> Result<()> {
    match step {
        PlanningStep::Adopt => plan_review::adopt(turn).await,
        PlanningStep::ApplyVotes => plan_review::apply_votes(turn).await,
    }
}

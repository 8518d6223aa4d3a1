//! Who takes each step of planning, and what it does.

use super::plan_review;
use crate::engine::planning::steps::PlanStep;
use crate::engine::progress::Scoped;
use crate::engine::step::Actor;
use crate::runtime::turn::Turn;
use crate::support::error::Result;

pub fn actor(at: Scoped, step: PlanStep) -> Actor {
    match step {
        PlanStep::Adopt => at.lead("plan-items seed"),
        PlanStep::ApplyVotes => at.lead("plan-items apply"),
    }
}

pub async fn execute(turn: &Turn, step: PlanStep) -> Result<()> {
    match step {
        PlanStep::Adopt => plan_review::adopt(turn).await,
        PlanStep::ApplyVotes => plan_review::apply_votes(turn).await,
    }
}

//! Who takes each step of a handoff, and what it does.

use super::publish;
use crate::engine::handoff::HandoffStep;
use crate::engine::step::Actor;
use crate::runtime::turn::Turn;
use crate::support::error::Result;

pub fn actor(step: HandoffStep) -> Actor {
    match step {
        // The user chose these when they started the run.
        HandoffStep::Push | HandoffStep::OpenPullRequest => Actor::Daemon,
    }
}

pub async fn execute(turn: &Turn, step: HandoffStep) -> Result<()> {
    match step {
        HandoffStep::Push => publish::push(turn).await,
        HandoffStep::OpenPullRequest => publish::open_pull_request(turn).await,
    }
}

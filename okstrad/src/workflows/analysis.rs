//! The steps that turn several workers' findings into one judged list.

use crate::engine::analysis::ConvergeStep;
use crate::engine::progress::Scoped;
use crate::engine::step::Actor;
use crate::runtime::turn::Turn;
use crate::runtime::{convergence, reproduction};
use crate::support::error::Result;

pub fn actor(at: Scoped, step: ConvergeStep) -> Actor {
    match step {
        ConvergeStep::Seed => at.lead("convergence seed"),
        ConvergeStep::Reseed => at.lead("convergence seed --restart-from-round0"),
        ConvergeStep::Reproduce => Actor::Daemon,
        ConvergeStep::ApplyRound(_) => at.lead("convergence apply-round"),
        ConvergeStep::ApplyGaps if at.progress.build().is_some() => {
            at.lead("convergence apply-acceptance-critic")
        }
        ConvergeStep::ApplyGaps => at.lead("convergence apply-critic-gaps"),
        ConvergeStep::Finalize => at.lead("convergence finalize"),
    }
}

pub async fn execute(turn: &Turn, step: ConvergeStep) -> Result<()> {
    match step {
        ConvergeStep::Seed => convergence::seed(turn).await,
        ConvergeStep::Reseed => convergence::supersede(turn).await,
        ConvergeStep::Reproduce => reproduction::test_next_finding(turn).await,
        ConvergeStep::ApplyRound(round) => convergence::apply_round(turn, round).await,
        ConvergeStep::ApplyGaps => convergence::apply_gaps(turn).await,
        ConvergeStep::Finalize => convergence::finalize(turn).await,
    }
}

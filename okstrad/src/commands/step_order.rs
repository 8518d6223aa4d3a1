//! Takes a lead's step if it is due, and otherwise refuses with the command that is.

use crate::driver::next_command::due_command;
use crate::driver::steps;
use crate::engine::progress::Progress;
use crate::engine::step::Step;
use crate::runtime::turn::Turn;
use crate::support::error::{Error, Kind, Result};

pub fn out_of_order(progress: &Progress, why: impl std::fmt::Display) -> Error {
    let ended = || format!("Nothing is due: the run is {}.", progress.run.state.status());
    Error::new(Kind::OutOfOrder, why)
        .hint(due_command(progress).map_or_else(ended, |command| format!("Next: {command}")))
}

/// `what` names the step in the refusal.
pub fn require(turn: &Turn, step: impl Into<Step>, what: &str) -> Result<()> {
    if turn.view().is_due(step) {
        Ok(())
    } else {
        Err(out_of_order(&turn.progress, format!("cannot {what} now")))
    }
}

/// Takes the step as the driver would, and brings `turn` up to date.
pub async fn take(turn: &mut Turn, step: impl Into<Step>, what: &str) -> Result<()> {
    let step = step.into();
    require(turn, step, what)?;
    take_if_due(turn, step).await.map(drop)
}

/// Returns whether the step was due.
pub async fn take_if_due(turn: &mut Turn, step: impl Into<Step>) -> Result<bool> {
    let step = step.into();
    if !turn.view().is_due(step) {
        return Ok(false);
    }
    steps::execute(turn, step).await?;
    turn.reload().await.map(|()| true)
}

//! Runs a lead's step if it is ready, and otherwise refuses with the correct next command.

use crate::driver::next_command::due_command;
use crate::driver::steps;
use crate::engine::progress::Progress;
use crate::engine::step::Step;
use crate::runtime::turn::Turn;
use crate::support::error::{Error, Kind, Result};

pub fn out_of_order(progress: &Progress, why: impl std::fmt::Display) -> Error {
    let ended = || format!("There is no next step: the run is {}.", progress.run.state.status());
    Error::new(Kind::OutOfOrder, why)
        .hint(due_command(progress).map_or_else(ended, |command| format!("Next: {command}")))
}

/// Fails unless the step is ready to run. `what` names the step in the error.
pub fn require_ready(turn: &Turn, step: impl Into<Step>, what: &str) -> Result<()> {
    if turn.view().is_due(step) {
        Ok(())
    } else {
        Err(out_of_order(&turn.progress, format!("cannot {what} now")))
    }
}

/// Runs the step as the driver would, and reloads `turn`.
pub async fn run_step(turn: &mut Turn, step: impl Into<Step>, what: &str) -> Result<()> {
    let step = step.into();
    require_ready(turn, step, what)?;
    run_step_if_ready(turn, step).await.map(drop)
}

/// Returns whether the step was ready, and so was run.
pub async fn run_step_if_ready(turn: &mut Turn, step: impl Into<Step>) -> Result<bool> {
    let step = step.into();
    if !turn.view().is_due(step) {
        return Ok(false);
    }
    steps::execute(turn, step).await?;
    turn.reload().await.map(|()| true)
}

//! The command that is due in a run, and the refusal of any other.

use crate::driver::next_command::due_command;
use crate::engine::progress::{Progress, Step};
use crate::runtime::turn::Turn;
use crate::support::error::{Error, Kind, Result};

pub fn out_of_order(progress: &Progress, why: impl std::fmt::Display) -> Error {
    let ended = || format!("Nothing is due: the run is {}.", progress.run.state.status());
    Error::new(Kind::OutOfOrder, why)
        .hint(due_command(progress).map_or_else(ended, |command| format!("This is due: {command}")))
}

/// `what` names the step in the refusal.
pub fn require(turn: &Turn, step: Step, what: &str) -> Result<()> {
    if turn.progress.is_due(step) {
        Ok(())
    } else {
        Err(out_of_order(&turn.progress, format!("it is not the time to {what}")))
    }
}

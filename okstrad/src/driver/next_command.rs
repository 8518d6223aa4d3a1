//! Works out the next command to suggest for a run.

use super::steps;
use crate::engine::progress::Progress;
use crate::engine::run::{Driver, Outcome, RunState};
use crate::engine::step::Actor;
use crate::runtime::holds::explain_hold;

/// `None` if the run is closed and cannot be resumed, or has no step left.
pub fn due_command(progress: &Progress) -> Option<String> {
    let run = &progress.run.id;
    match &progress.run.state {
        RunState::Waiting { hold } => Some(explain_hold(hold, run).command),
        RunState::Closed { outcome: Outcome::Failed { is_final: false, .. } } => {
            Some(format!("okstra resume {run}"))
        }
        RunState::Closed { .. } => None,
        RunState::Running | RunState::Closing { .. } if progress.run.driver == Driver::Daemon => {
            Some(format!("okstra wait {run}"))
        }
        RunState::Running | RunState::Closing { .. } => {
            let (scope, step) = *progress.due().first()?;
            Some(match steps::actor(progress.at(scope), step) {
                Actor::Lead(command) => command,
                Actor::Daemon | Actor::User(_) => format!("okstra team await {run}"),
            })
        }
    }
}

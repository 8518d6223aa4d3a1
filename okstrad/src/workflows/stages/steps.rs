//! Who takes each step of a stage, and what it does.

use super::{gates, merge, stage, write_audit};
use crate::engine::progress::Scoped;
use crate::engine::scope::Scope;
use crate::engine::stages::steps::StageStep;
use crate::engine::step::Actor;
use crate::runtime::turn::Turn;
use crate::support::error::Result;
use crate::support::text::shell_word;

pub fn actor(at: Scoped, step: StageStep) -> Actor {
    match step {
        StageStep::Rebase
        | StageStep::Open
        | StageStep::Audit
        | StageStep::Commit
        | StageStep::RunGates
        | StageStep::Fail => Actor::Daemon,
        StageStep::OpenCorrection => {
            at.lead(format!("correction prompt --role executor --round {}", at.scope.correction + 1))
        }
        StageStep::Finish => {
            let (task, stage) = (shell_word(&at.run().task.to_string()), Scope { correction: 0, ..at.scope });
            Actor::Lead(format!("okstra stage-done {task}{}", stage.flags()))
        }
    }
}

pub async fn execute(turn: &Turn, step: StageStep) -> Result<()> {
    match step {
        StageStep::Rebase => merge::rebase(turn).await,
        StageStep::Open => stage::open(turn).await,
        StageStep::Audit => write_audit::run(turn).await,
        StageStep::Commit => stage::commit(turn).await,
        StageStep::RunGates => gates::run(turn).await,
        StageStep::OpenCorrection => stage::open_correction(turn).await,
        StageStep::Finish | StageStep::Fail => stage::settle(turn).await,
    }
}

//! Who takes each step of a discussion, and what it does.

use super::guidance::{self, verb};
use super::{batches, research};
use crate::engine::discussion::prefix;
use crate::engine::discussion::steps::DiscussStep;
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::EntryId;
use crate::engine::progress::Scoped;
use crate::engine::run::Driver;
use crate::engine::step::Actor;
use crate::runtime::turn::Turn;
use crate::runtime::{prompts, reports};
use crate::support::error::Result;

pub fn actor(at: Scoped, step: DiscussStep) -> Actor {
    let run = at.run();
    let question = format!("--question {}", EntryId::numbered(prefix::QUESTION, at.scope.question));
    match step {
        DiscussStep::Instruct | DiscussStep::Conclude => Actor::Daemon,
        DiscussStep::OpenCycle => Actor::Lead(verb(run, "cycle-open", "")),
        DiscussStep::Settle => Actor::Lead(verb(run, "settle", "")),
        DiscussStep::CloseCycle => Actor::Lead(verb(run, "cycle-close", "")),
        DiscussStep::AskWorker => Actor::Lead(verb(run, "question-prompt", &question)),
        DiscussStep::CollectAnswer => Actor::Lead(verb(run, "collect-answer", &question)),
        DiscussStep::UsersTurn => {
            let asked = guidance::users_turn(run, at.progress.discussion());
            match run.driver {
                // A lead asks the user itself, so its run does not wait.
                Driver::Lead => Actor::Lead(asked.command),
                Driver::Daemon => Actor::User(asked.into_hold(run)),
            }
        }
    }
}

pub async fn execute(turn: &mut Turn, step: DiscussStep) -> Result<()> {
    match step {
        DiscussStep::Instruct => publish(turn, DispatchKind::Initial).await,
        DiscussStep::AskWorker => publish(turn, DispatchKind::Question).await,
        DiscussStep::Settle => research::record_cycle(turn, false).await,
        DiscussStep::CloseCycle => research::record_cycle(turn, true).await,
        DiscussStep::CollectAnswer => research::record_answer(turn).await,
        DiscussStep::Conclude => reports::assemble(turn).await,
        // Nothing to do here: these steps end when a command adds to the record.
        DiscussStep::OpenCycle | DiscussStep::UsersTurn => Ok(()),
    }
}

async fn publish(turn: &Turn, kind: DispatchKind) -> Result<()> {
    prompts::publish(turn, batches::compose(turn, turn.progress.discussion(), kind).await?).await
}

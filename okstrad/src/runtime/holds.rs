//! Makes a run wait for the user, and says why.

use super::exports;
use super::turn::Turn;
use crate::engine::ids::RunId;
use crate::engine::run::{Hold, RunState};
use crate::store::events::Event;
use crate::support::error::Result;
use crate::support::text;

pub struct HoldText {
    /// What the run waits for, as `waitingFor` gives it.
    pub reason: &'static str,
    pub message: String,
    /// Ends the wait.
    pub command: String,
}

pub fn explain_hold(hold: &Hold, run: &RunId) -> HoldText {
    explain(hold, run, "resume")
}

/// With a command that leaves the run's steps to the lead.
pub fn explain_hold_to_a_lead(hold: &Hold, run: &RunId) -> HoldText {
    explain(hold, run, "take-over")
}

fn explain(hold: &Hold, run: &RunId, verb: &str) -> HoldText {
    let resume = |flags: String| format!("okstra {verb} {run} {flags}");
    let more = |spent: u64| spent.saturating_mul(2).max(spent.saturating_add(10));
    let (reason, message, command) = match hold {
        Hold::Calls { spent, limit } => (
            "budget",
            format!("the budget of {} is spent", text::count(*limit as usize, "call")),
            resume(format!("--max-calls {}", more(*spent))),
        ),
        Hold::Tokens { spent, limit } => (
            "budget",
            format!("the budget of {limit} tokens is spent: {spent} so far"),
            resume(format!("--max-tokens {}", more(*spent))),
        ),
        Hold::UsageLimit { worker } => (
            "usage-limit",
            format!("{worker} is at its usage limit. The run keeps trying, or can go on without it"),
            resume(format!("--without {worker}")),
        ),
        Hold::Repair { what, message } => (what.as_str(), message.clone(), format!("okstra {verb} {run}")),
        Hold::Discussion { what, message, command } => (what.as_str(), message.clone(), command.clone()),
        Hold::SetupApproval { commands } => {
            // Quoted as a string, so that nothing in a command can hide from the person who approves it.
            let listed: String = commands.iter().map(|command| format!("\n  {command:?}")).collect();
            (
                "approval",
                format!("to set a worktree up, .okstra/project.json wants to run:{listed}"),
                resume("--approve-setup".into()),
            )
        }
    };
    HoldText { reason, message, command }
}

/// Makes the run wait for the user, or with `None` go on. It stores nothing if that is how things stand.
pub async fn set_hold(turn: &Turn, hold: Option<Hold>) -> Result<()> {
    let wanted = hold.clone().map_or(RunState::Running, |hold| RunState::Waiting { hold });
    if turn.run().state == wanted {
        return Ok(());
    }
    let mut tx = turn.write().await?;
    let mut run = tx.run(&turn.run().id).await?;
    // A `resume` came in during this turn, and the hold was worked out from what it has since changed.
    if run.updated_at != turn.run().updated_at {
        return Ok(());
    }
    run.state = wanted;
    tx.update_run(&run).await?;
    tx.commit(
        &run.id,
        hold.map_or(Event::RunResumed { driver: run.driver }, |hold| Event::RunWaiting { hold }),
    )
    .await?;
    exports::write_overview(&turn.app, &run).await
}

//! Puts a run on hold until the user acts, and explains why.

use super::exports;
use super::turn::Turn;
use crate::engine::ids::RunId;
use crate::engine::run::{Hold, RunState};
use crate::store::events::Event;
use crate::support::error::Result;
use crate::support::text;

/// The `waitingFor` of a [`Hold::SetupApproval`].
pub const SETUP_APPROVAL: &str = "approval";

pub struct HoldText {
    /// What the run waits for, as `waitingFor` gives it.
    pub reason: &'static str,
    pub message: String,
    /// The command that ends the wait.
    pub command: String,
}

pub fn explain_hold(hold: &Hold, run: &RunId) -> HoldText {
    explain(hold, run, "resume")
}

/// Like [`explain_hold`], but the suggested command leaves the lead in charge of the run.
pub fn explain_hold_to_a_lead(hold: &Hold, run: &RunId) -> HoldText {
    explain(hold, run, "take-over")
}

fn explain(hold: &Hold, run: &RunId, verb: &str) -> HoldText {
    let resume = |flags: String| format!("okstra {verb} {run} {flags}");
    let raised_limit = |spent: u64| spent.saturating_mul(2).max(spent.saturating_add(10));
    let (reason, message, command) = match hold {
        Hold::Calls { spent, limit } => (
            "budget",
            format!("the budget of {} is spent", text::count(*limit as usize, "call")),
            resume(format!("--max-calls {}", raised_limit(*spent))),
        ),
        Hold::Tokens { spent, limit } => (
            "budget",
            format!("the budget of {limit} tokens is spent: {spent} so far"),
            resume(format!("--max-tokens {}", raised_limit(*spent))),
        ),
        Hold::UsageLimit { worker } => (
            "usage-limit",
            format!(
                "{worker} is overloaded or at its usage limit. The run keeps trying, or can go on without it"
            ),
            resume(format!("--without {worker}")),
        ),
        Hold::Repair { what, message } => (what.as_str(), message.clone(), format!("okstra {verb} {run}")),
        Hold::Discussion { what, message, command } => (what.as_str(), message.clone(), command.clone()),
        Hold::SetupApproval { commands, grants } => {
            let mut wishes = Vec::new();
            for (wish, lines) in [
                ("in a worktree, .okstra/project.json wants to run:", commands),
                (".okstra/project.json wants the sandbox to allow:", grants),
            ] {
                // Debug-quoted, so that control characters cannot hide part of a line from the person approving it.
                let listed: String = lines.iter().map(|line| format!("\n  {line:?}")).collect();
                wishes.extend((!lines.is_empty()).then(|| format!("{wish}{listed}")));
            }
            (SETUP_APPROVAL, wishes.join("\n"), resume("--approve-setup".into()))
        }
    };
    HoldText { reason, message, command }
}

/// Puts the run on hold, or with `None` releases it. Does nothing if it is already in that state.
pub async fn set_hold(turn: &Turn, hold: Option<Hold>) -> Result<()> {
    let wanted = hold.clone().map_or(RunState::Running, |hold| RunState::Waiting { hold });
    if turn.run().state == wanted {
        return Ok(());
    }
    let mut tx = turn.write().await?;
    let mut run = tx.run(&turn.run().id).await?;
    // A `resume` changed the run during this turn, so the hold was computed from stale state.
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

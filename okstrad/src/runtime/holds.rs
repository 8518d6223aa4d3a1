//! Why a run waits for the user, in words.

use crate::engine::ids::RunId;
use crate::engine::run::Hold;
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

//! The command that is due in a run, and the refusal of any other.

use super::Turn;
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::RunId;
use crate::engine::progress::{Progress, Step};
use crate::engine::run::{Driver, Hold, Outcome, RunState};
use crate::engine::scope::Scope;
use crate::support::error::{Error, Kind, Result};
use crate::support::text;

/// What the run waits for, why, and the command that ends the wait.
pub fn explain_hold(hold: &Hold, run: &RunId) -> (&'static str, String, String) {
    let resume = |flags: String| format!("okstra resume {run} {flags}");
    let more = |spent: u64| spent.saturating_mul(2).max(spent.saturating_add(10));
    match hold {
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
        Hold::Repair { what, message } => (what.as_str(), message.clone(), format!("okstra resume {run}")),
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
    }
}

/// The command that moves the run on. `None` once nothing can.
pub fn due_command(progress: &Progress) -> Option<String> {
    let run = &progress.run.id;
    match &progress.run.state {
        RunState::Waiting { hold } => return Some(explain_hold(hold, run).2),
        RunState::Closed { outcome: Outcome::Failed { .. } } => return Some(format!("okstra resume {run}")),
        RunState::Closed { .. } => return None,
        RunState::Running | RunState::Closing { .. } if progress.run.driver == Driver::Daemon => {
            return Some(format!("okstra wait {run}"));
        }
        RunState::Running | RunState::Closing { .. } => {}
    }
    let (scope, step) = *progress.due().first()?;
    let words = match step {
        Step::Publish(DispatchKind::Reverify(_)) => "convergence plan-round".into(),
        Step::Publish(kind) => format!("agent-prompt jobs --dispatch-kind {kind}"),
        Step::Dispatch(kind) => format!("team dispatch --dispatch-kind {kind}"),
        Step::Seed => "convergence seed".into(),
        Step::Reseed => "convergence seed --restart-from-round0".into(),
        Step::ApplyRound(_) => "convergence apply-round".into(),
        Step::AdoptPlan => "plan-items seed".into(),
        Step::ApplyPlanVotes => "plan-items apply".into(),
        Step::OpenCorrection => format!("correction prompt --role executor --round {}", scope.correction + 1),
        Step::FinishStage => {
            return Some(format!(
                "okstra stage-done {}{}",
                text::shell_word(&progress.run.task.to_string()),
                Scope { correction: 0, ..scope }.flags()
            ));
        }
        Step::Discuss(next) if !step.is_mechanical() => {
            return Some(super::discussion::command_for(progress, scope, next));
        }
        Step::ApplyGaps if progress.build().is_some() => "convergence apply-acceptance-critic".into(),
        Step::ApplyGaps => "convergence apply-critic-gaps".into(),
        Step::Finalize => "convergence finalize".into(),
        Step::Assemble => "report assemble".into(),
        // The rest are mechanical, and the daemon takes them.
        _ => {
            return Some(format!("okstra team await {run}"));
        }
    };
    Some(format!("okstra {words} {run}{}", scope.flags()))
}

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

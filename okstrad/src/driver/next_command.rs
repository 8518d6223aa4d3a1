//! The command that moves a run on.

use crate::engine::dispatch::DispatchKind;
use crate::engine::progress::{Progress, Step};
use crate::engine::run::{Driver, Outcome, RunState};
use crate::engine::scope::Scope;
use crate::runtime::holds::explain_hold;
use crate::support::text;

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
            return Some(crate::workflows::discussion::guidance::command_for(progress, scope, next));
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

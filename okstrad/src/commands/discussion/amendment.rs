//! Blocks an implementation whose approved plan follows a revision that the task has since replaced.

use crate::commands::action_required::ActionRequired;
use crate::commands::task_state::TaskState;
use crate::engine::discussion::follow_up::{LinkStep, PlanState, Target};
use crate::engine::task::TaskType;
use crate::store::Tx;
use crate::support::error::Result;
use crate::support::text::shell_word;

/// What the user must do before the task can be implemented, if it has a pending amendment.
pub async fn awaited(tx: &mut Tx, task_state: &TaskState) -> Result<Option<ActionRequired>> {
    let Some((number, source)) = tx.followed_by(task_state.number).await? else { return Ok(None) };
    let (task, ledger, discussion) = (&task_state.task, &task_state.ledger, tx.discussion(number).await?);
    let link = discussion.link_of(&Target { root: task.root.clone(), key: task.key.clone() });
    let Some((amendment, link)) = link.and_then(|link| Some((link.pending?, link))) else { return Ok(None) };

    let revision = &amendment.binding.revision;
    let mut flags = format!(
        "{} --revision {revision} --target-task {}",
        shell_word(&source.key.to_string()),
        task_state.key()
    );
    if source.root != task.root {
        flags += &format!(" --project-root {}", shell_word(&source.root.to_string_lossy()));
    }
    let plan = PlanState { plans: ledger.plans.len(), approval: ledger.approval.clone() };
    let command = match discussion.step_for(&link, &plan) {
        LinkStep::CompleteAmendment => format!("okstra discussion complete-amendment {flags}"),
        LinkStep::ApprovePlan => format!("okstra plan show {}", task_state.key()),
        LinkStep::Plan | LinkStep::AdoptOrKeep | LinkStep::Build => {
            task_state.run_command(TaskType::Planning)
        }
    };
    let message = format!(
        "The task adopted revision {revision} of its discussion, and nothing is built until that amendment is completed.\n\
         To build the earlier plan instead: okstra discussion apply {flags} --choice keep"
    );
    Ok(Some(ActionRequired::new(task_state, Some(TaskType::Implementation), "decision", message, command)))
}

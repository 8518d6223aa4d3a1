//! Turns a command's flags into the range of a review.

use crate::commands::runs::options::RunOptions;
use crate::commands::task_state::TaskState;
use crate::engine::review::{Process, ReviewSpec};
use crate::engine::task::TaskType;
use crate::git::Git;
use crate::operation::call::Call;
use crate::runtime::review_diff;
use crate::support::blocking;
use crate::support::error::{Error, Kind, Result};
use crate::workflows::review::range::{Recorded, Target, Wanted};

pub async fn resolve(wanted: Wanted, call: &Call) -> Result<Target> {
    let recorded = recorded_stage(&wanted, call).await?;
    let git = Git::new(&call.repository()?.checkout, &call.env);
    blocking(move || wanted.in_git(&git, recorded)).await
}

async fn recorded_stage(wanted: &Wanted, call: &Call) -> Result<Option<Recorded>> {
    let (key, number) = match (&wanted.task_key, wanted.stage, &wanted.branch) {
        (_, None, _) => return Ok(None),
        (Some(key), Some(number), None) => (key, number),
        (_, Some(_), _) => {
            return Err(Error::new(Kind::Usage, "--stage goes with --task-key, and not with --branch")
                .hint("Name either a task's stage or a branch."));
        }
    };
    let task_state = TaskState::of(call, key).await?;
    let stage = task_state.stage(number)?;
    let position =
        task_state.ledger.stages.get(&number).map(|record| record.position.clone()).ok_or_else(|| {
            Error::new(Kind::Refused, format!("nothing to review: stage {number} has not been begun"))
                .hint(format!("See `okstra stage-map {}`.", task_state.key()))
        })?;
    Ok(Some(Recorded {
        branch: task_state.task.key.stage_branch(number),
        base: position.base,
        head: position.head,
        request: format!(
            "Review of stage {number}: {}\n\nIt is done when: {}",
            stage.title, stage.acceptance
        ),
    }))
}

/// Makes `options` those of a review of this range.
pub async fn aim(
    call: &Call,
    options: &mut RunOptions,
    branch: Option<String>,
    base: Option<String>,
) -> Result<ReviewSpec> {
    let branch = branch.or(options.base_ref.take());
    let wanted =
        Wanted { task_key: options.task_key.clone(), stage: options.stage.take(), branch, base, date: None };
    let target = resolve(wanted, call).await?;
    if target.is_empty {
        return Err(review_diff::nothing_to_review(&target.base, target.base_name.as_deref()));
    }
    options.task_type = Some(TaskType::CodeReview);
    options.task_key = Some(target.task_key);
    options.base_ref = Some(target.head).filter(|_| !target.takes_the_working_tree);
    if options.request.is_none() && options.brief.is_none() {
        options.request = Some(target.request);
    }
    Ok(ReviewSpec {
        base: target.base,
        base_name: target.base_name,
        merging: target.merging,
        branch: target.branch,
        fail_on: None,
        process: Process::Standard,
    })
}

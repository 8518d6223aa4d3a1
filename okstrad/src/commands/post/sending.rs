//! Sends a draft. What is on the pull request is the only record of it, so the order is such that a post which stops
//! anywhere is completed by the next, and nothing that may have arrived is sent again.

use std::time::Duration;

use super::draft::Draft;
use crate::forge::pull_request::{NotCreated, PullRequest};
use crate::support::error::{Error, Result};
use crate::support::fault_points;

/// GitHub can store a review after it has answered with an error.
const SECONDS_BEFORE_EACH_LOOK: [u64; 3] = [0, 2, 5];

/// Returns what of the draft was sent.
pub async fn send(pull: &PullRequest, mut draft: Draft) -> Result<Draft> {
    // Only the earlier summary shows that these findings have come back.
    draft.to_reopen = set_resolved(pull, &draft.to_reopen, false, &mut draft.warnings).await;
    if let Err(refusal) = write(pull, &draft).await? {
        if draft.comments.is_empty() {
            return Err(refusal);
        }
        draft.comments.clear();
        draft.summary = draft.summary_without_comments.clone();
        // The summary may have been edited just now.
        draft.earlier_summary.iter_mut().for_each(|earlier| earlier.body.clear());
        write(pull, &draft).await??;
        draft
            .warnings
            .push(format!("The new findings are in the summary, since okstra {}.", refusal.message));
    }
    draft.to_resolve = set_resolved(pull, &draft.to_resolve, true, &mut draft.warnings).await;
    Ok(draft)
}

/// The summary goes first, since it holds the numbers that the comments have. The inner error is GitHub's refusal of
/// the review as it is.
async fn write(pull: &PullRequest, draft: &Draft) -> Result<Result<()>> {
    let body = match &draft.earlier_summary {
        None => &draft.summary,
        Some(earlier) => {
            if let Some(summary) = draft.changed_summary() {
                pull.edit_review(&earlier.id, summary).await?;
                fault_points::reach("summary-edited");
            }
            if draft.comments.is_empty() {
                return Ok(Ok(()));
            }
            &draft.introduction
        }
    };
    let created = pull.create_review(&draft.commit, body, &draft.comments).await?;
    fault_points::reach("review-posted");
    match created {
        Ok(()) => Ok(Ok(())),
        Err(NotCreated::Unprocessable(refusal)) => Ok(Err(refusal)),
        Err(NotCreated::InDoubt(error)) => confirm_arrival(pull, draft, error).await.map(Ok),
    }
}

async fn confirm_arrival(pull: &PullRequest, draft: &Draft, error: Error) -> Result<()> {
    for seconds in SECONDS_BEFORE_EACH_LOOK {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        let posted = pull.posted().await?;
        let has_arrived = match draft.a_new_mark.filter(|_| draft.earlier_summary.is_some()) {
            Some(mark) => posted.has_thread_for(mark),
            None => posted.summary.is_some(),
        };
        if has_arrived {
            return Ok(());
        }
    }
    Err(error.hint("Run `okstra post` again. It adds only what is missing."))
}

/// Returns the threads that were changed. A token that may post need not be allowed this, so a failure is a warning.
async fn set_resolved(
    pull: &PullRequest,
    threads: &[String],
    is_resolved: bool,
    warnings: &mut Vec<String>,
) -> Vec<String> {
    for (done, thread) in threads.iter().enumerate() {
        if let Err(error) = pull.set_resolved(thread, is_resolved).await {
            warnings.push(format!("okstra {}. In a workflow that needs `contents: write`.", error.message));
            return threads[..done].to_vec();
        }
    }
    threads.to_vec()
}

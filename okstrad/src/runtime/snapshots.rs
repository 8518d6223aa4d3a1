//! Takes a run's snapshot.

use super::turn::Turn;
use super::{exports, finding_lists, review_diff};
use crate::engine::progress::Progress;
use crate::engine::run::Snapshot;
use crate::engine::task::TaskType;
use crate::git::{Git, snapshot};
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::{Error, Result};
use crate::support::{blocking, fault_points};

pub fn require_snapshot(progress: &Progress) -> Result<&Snapshot> {
    progress.snapshot.as_ref().ok_or_else(|| Error::internal("the run has no snapshot yet"))
}

/// Snapshots `commit`, or with `None` the working tree.
pub async fn take_snapshot(turn: &Turn, commit: Option<String>) -> Result<()> {
    let (app, run) = (&turn.app, turn.run());
    let before_change = match &run.spec.review {
        Some(review) => Some(review.base.clone()),
        None => run.spec.base_commit.clone().filter(|_| run.task_type == TaskType::FinalVerification),
    };
    let git = Git::with_snapshots(&run.spec.checkout, &app.environment(&run.id)?, &app.home);
    let reference = format!("refs/okstra/snapshots/{}", run.id);
    let scratch = app.home.run_scratch(&run.id);
    let staged = run.spec.review.clone().filter(|review| review.part.staged);
    let runs_tests = run.spec.reproduce.is_some();
    let taking = blocking(move || {
        let commit = match staged {
            Some(review) => Some(git.commit_staged(review.index_file.as_deref(), &review.base, &scratch)?),
            None => commit,
        };
        snapshot::take(&git, commit.as_deref(), before_change.as_deref(), runs_tests, &reference, &scratch)
    });
    let (taken, exported) = tokio::join!(taking, exports::write_overview(app, turn.run()));
    let mut taken = exported.and(taken)?;
    fault_points::reach("snapshot-ref-written");
    if let Some(review) = &turn.run().spec.review {
        taken.change = Some(review_diff::write(app, turn.run(), review, &taken).await?);
    }
    let recalled = finding_lists::recall::recall(turn, &taken).await?;
    let mut tx = turn.write().await?;
    if let Some((recall, recalled)) = &recalled {
        finding_lists::recall::store(&mut tx, &run.id, recall, recalled).await?;
    }
    tx.put(&turn.run().id, records::SNAPSHOT, &taken).await?;
    tx.commit(&turn.run().id, Event::SnapshotTaken { commit: taken.commit }).await
}

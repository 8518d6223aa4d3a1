//! Runs the tests of a branch's earlier findings on the code under review.

use std::time::{Duration, Instant};

use crate::engine::finding_list::update::listed_id;
use crate::engine::proof::TIME_FOR_TESTS;
use crate::engine::reproduction::ReproStatus;
use crate::runtime::turn::Turn;
use crate::runtime::{reproduction, snapshots};
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::{Error, Kind, Result};

pub async fn run_next(turn: &Turn) -> Result<()> {
    let mut recall = turn.progress.recall.clone().unwrap_or_default();
    let next = recall.next_retest().cloned().ok_or_else(|| Error::internal("every test has been run"))?;
    let (mut runner, began) = (reproduction::runner(turn)?, Instant::now());
    runner.time_left = TIME_FOR_TESTS.saturating_sub(Duration::from_secs_f64(recall.retest_seconds));
    let commit = &snapshots::require_snapshot(&turn.progress)?.filled;
    let (status, settled) = match runner.rerun(listed_id(next.number).as_str(), &next.test, commit, &[]).await
    {
        Ok(outcome) => (outcome.status, 1),
        // The project's set-up failed, and would fail for each of the others.
        Err(error) if error.kind == Kind::Refused => (ReproStatus::Inconclusive, usize::MAX),
        Err(error) => return Err(error),
    };
    for retest in recall.retests.iter_mut().filter(|retest| retest.outcome.is_none()).take(settled) {
        retest.outcome = Some(status);
    }
    recall.retest_seconds += began.elapsed().as_secs_f64();
    let mut tx = turn.write().await?;
    tx.put(&turn.run().id, records::RECALL, &recall).await?;
    tx.commit(&turn.run().id, Event::FindingRetested { number: next.number, status }).await
}

//! Runs the tests of an earlier run's reproduced findings on the current code.

use crate::engine::recheck::RecheckStep;
use crate::engine::step::Actor;
use crate::engine::workflow::Workflow;
use crate::runtime::turn::Turn;
use crate::runtime::{reproduction, snapshots};
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::{Error, Result};

pub fn actor(step: RecheckStep) -> Actor {
    match step {
        RecheckStep::RunTest => Actor::Daemon,
    }
}

pub async fn execute(turn: &Turn, step: RecheckStep) -> Result<()> {
    match step {
        RecheckStep::RunTest => run_next_test(turn).await,
    }
}

async fn run_next_test(turn: &Turn) -> Result<()> {
    let Workflow::Recheck(state) = &turn.progress.workflow else {
        return Err(Error::internal("this run is not a recheck"));
    };
    let finding = state.untested().ok_or_else(|| Error::internal("every test has been run"))?;
    let commit = &snapshots::require_snapshot(&turn.progress)?.filled;
    let outcome = reproduction::runner(turn)?.rerun(finding.id.as_str(), &finding.test, commit, &[]).await?;
    let event = Event::FindingTested { finding: finding.id.clone(), status: outcome.status };
    let results = state.results.iter().cloned().chain([outcome]).collect();
    let mut tx = turn.write().await?;
    tx.put(&turn.run().id, records::RECHECKED, &results).await?;
    tx.commit(&turn.run().id, event).await
}

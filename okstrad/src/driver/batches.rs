//! Asks a run's workflow which workers take part in a batch, and what input each gets.

use crate::engine::dispatch::DispatchKind;
use crate::engine::workflow::Workflow;
use crate::runtime::convergence_batches;
use crate::runtime::prompts::Batch;
use crate::runtime::turn::Turn;
use crate::support::error::Result;
use crate::workflows::{discussion, experiments, fix, planning, review, stages};

pub async fn compose(turn: &Turn, kind: DispatchKind) -> Result<Batch> {
    match &turn.progress.workflow {
        Workflow::Analysis | Workflow::Recheck(_) | Workflow::Handoff(_) => {
            convergence_batches::compose(turn, kind).await
        }
        Workflow::Fix(state) => fix::batches::compose(turn, state, kind).await,
        Workflow::Review => review::batches::compose(turn, kind).await,
        Workflow::Experiments(facts) => Ok(experiments::batch(turn.run(), facts)),
        Workflow::Planning(state) => planning::batches::compose(turn, state, kind).await,
        Workflow::Implementation(state) | Workflow::FinalVerification(state) => {
            stages::batches::compose(turn, state, kind).await
        }
        Workflow::Discussion(record) => discussion::batches::compose(turn, record, kind).await,
    }
}

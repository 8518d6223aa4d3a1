//! Adds the change to each prompt.

use crate::engine::dispatch::DispatchKind;
use crate::runtime::finding_lists::recall::listed_variable;
use crate::runtime::prompts::Batch;
use crate::runtime::turn::Turn;
use crate::runtime::{convergence_batches, coverage, review_diff};
use crate::support::error::Result;

pub async fn compose(turn: &Turn, kind: DispatchKind) -> Result<Batch> {
    let change = review_diff::change_variable(&turn.app, &turn.progress).await?;
    let batch = match kind {
        DispatchKind::Prove(round) => super::proof::batch(turn, round)?,
        DispatchKind::Grouping | DispatchKind::Critic => {
            let unseen = coverage::unseen_variable(turn).await?;
            convergence_batches::compose(turn, kind).await?.with("unseen", unseen)
        }
        _ => convergence_batches::compose(turn, kind).await?,
    };
    let listed = listed_variable(&turn.app, &turn.progress).await?;
    Ok(batch.with("change", change).with("listed", listed))
}

//! Frees the worktrees that a failed run kept, once its task has moved on.

use std::sync::Arc;

use crate::engine::run::{Run, RunState};
use crate::runtime::app::App;
use crate::runtime::turn::Turn;
use crate::runtime::{notices, worktrees};
use crate::support::blocking;
use crate::support::env::Env;
use crate::support::error::Result;

/// Removes the worktrees of closed runs. A failed run keeps them for a resume, which also keeps their branches
/// checked out. Returns where any work in them was saved.
pub async fn release_kept_worktrees(app: &Arc<App>, runs: &[Run], env: &Env) -> Result<Vec<String>> {
    let mut saved = Vec::new();
    for run in runs.iter().filter(|run| matches!(run.state, RunState::Closed { .. })) {
        if !worktrees::other_worktrees(app, run).is_empty() {
            let (progress, app, env) = (app.store.progress(&run.id).await?, app.clone(), env.clone());
            saved.extend(blocking(move || worktrees::release_worktrees(&app, &progress, &env)).await?);
        }
    }
    Ok(saved)
}

pub async fn release_earlier_worktrees(turn: &Turn) -> Result<()> {
    let mut tx = turn.app.store.read().await?;
    let (task, _) = tx.task_of(&turn.run().id).await?;
    let runs = tx.runs_of_task(task).await?;
    drop(tx);
    let saved = release_kept_worktrees(&turn.app, &runs, &turn.environment()?).await?;
    let saved = (!saved.is_empty()).then(|| saved.join(" and "));
    notices::note_saved_ref(&turn.app, turn.run(), "The uncommitted work of an earlier run", saved).await
}

//! The audit between batches, which checks that workers wrote only where they are allowed to.

use std::collections::BTreeSet;

use super::exports;
use super::notices::note_once;
use super::snapshots::require_snapshot;
use super::turn::Turn;
use super::worktrees::shared;
use crate::engine::run::NoticeKind;
use crate::store::events::Event;
use crate::store::{Tx, records};
use crate::support::error::Result;
use crate::support::secrets::Secrets;
use crate::support::{blocking, text};

/// Checks the shared worktree once a batch has settled. Stages have separate worktrees and a separate audit.
pub async fn audit(turn: &Turn) -> Result<()> {
    if turn.scope().stage.is_some() || turn.view().to_audit().is_empty() {
        return Ok(());
    }
    let (undone, exported) = tokio::join!(undo_writes(turn), export_replies(turn));
    let writes = exported.and(undone)?;
    record(turn, turn.write().await?, writes).await
}

/// Exports the settled batch's replies. Any earlier, and its workers could have read each other's.
pub async fn export_replies(turn: &Turn) -> Result<()> {
    for invocation in turn.view().to_audit() {
        exports::write_replies(&turn.app, turn.run(), invocation)?;
    }
    // The overview grows with the stages, so a long plan has it rewritten only as often as a short one.
    let stages = turn.progress.build().map_or(1, |build| build.plan.stages.len());
    let audits: usize = turn.progress.audited.values().map(Vec::len).sum();
    let has_fault = turn.view().to_audit().iter().any(|invocation| invocation.last_fault().is_some());
    let is_due =
        has_fault || turn.scope().stage.is_none() || audits.is_multiple_of(stages.div_ceil(3).max(1));
    if is_due { exports::write_overview(&turn.app, turn.run()).await } else { Ok(()) }
}

/// Commits `tx`, with every attempt in the turn's scope marked as audited.
pub async fn record(turn: &Turn, mut tx: Tx, writes: usize) -> Result<()> {
    let run = turn.run();
    let attempts = turn.view().invocations().flat_map(|invocation| &invocation.attempts);
    let attempts = attempts.map(|attempt| attempt.id.clone()).collect();
    tx.put_in(&run.id, turn.scope(), records::AUDITED, &attempts).await?;
    tx.commit(&run.id, Event::BatchAudited { writes }).await?;
    if writes > 0 { exports::write_overview(&turn.app, run).await } else { Ok(()) }
}

/// Reports, saves and undoes whatever was written to the shared worktree. Returns how many paths that was.
async fn undo_writes(turn: &Turn) -> Result<usize> {
    let (app, run) = (&turn.app, turn.run());
    let batch = turn.view().to_audit();
    let env = app.environment(&run.id)?;
    let worktree = shared(app, run, &env);
    let tree = worktree.clone();
    let commit = require_snapshot(&turn.progress)?.shown().to_owned();
    let audited: usize = turn.progress.audited.values().map(Vec::len).sum();
    let name = format!("{}-{audited}", run.id);
    let scratch = app.home.run_scratch(&run.id);
    let (writes, saved) = blocking(move || {
        let writes = tree.writes(&commit)?;
        let saved =
            if writes.is_empty() { None } else { tree.rescue(&commit, &name, &scratch).unwrap_or(None) };
        Ok((writes, saved))
    })
    .await?;
    if !writes.is_empty() {
        let kinds: BTreeSet<_> = batch.iter().map(|invocation| invocation.dispatch_kind()).collect();
        let message = format!(
            "A read-only worker wrote to the shared worktree during {}: {}. Others in that batch may have read it. It was undone{}.",
            Vec::from_iter(kinds).join(" and "),
            text::clip(&Secrets::of(&env).hide(&writes.join(", ")), 400),
            saved.map(|reference| format!(", and kept under {reference}")).unwrap_or_default()
        );
        note_once(turn, NoticeKind::WorktreeWritten, message).await?;
        blocking(move || worktree.remove()).await?;
    }
    Ok(writes.len())
}

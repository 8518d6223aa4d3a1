//! What is checked between batches: that the workers wrote only where they may.

use std::collections::BTreeSet;

use super::exports;
use super::turn::Turn;
use super::workspace::{note_once, snapshot_of, worktree};
use crate::engine::attempt::InvocationState;
use crate::engine::run::NoticeKind;
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::Result;
use crate::support::secrets::Secrets;
use crate::support::{blocking, text};
use crate::workflows::stages::write_audit;

/// Audits the scope in view once its batch has settled, and exports the replies, which until then no worker may see.
pub async fn audit(turn: &Turn) -> Result<()> {
    let (app, run, progress) = (&turn.app, turn.run(), &turn.progress);
    let batch = progress.unaudited();
    if batch.is_empty()
        || progress.in_scope().any(|invocation| invocation.state == InvocationState::Dispatched)
    {
        return Ok(());
    }
    let export = async {
        batch.iter().try_for_each(|invocation| exports::write_replies(app, run, invocation))?;
        exports::write_overview(app, run).await
    };
    let inspect = async {
        let violation = write_audit::violation(turn).await?;
        let undone = if progress.scope.stage.is_none() { undo_writes(turn).await? } else { 0 };
        Result::Ok((violation, undone))
    };
    let (inspected, exported) = tokio::join!(inspect, export);
    let (violation, undone) = exported.and(inspected)?;
    let writes = undone + usize::from(violation.is_some());

    let attempts =
        progress.in_scope().flat_map(|invocation| &invocation.attempts).map(|attempt| attempt.id.clone());
    let mut tx = turn.write().await?;
    if let Some(violation) = &violation {
        write_audit::close_batch(turn, &mut tx, violation).await?;
    }
    tx.put_in(&run.id, progress.scope, records::AUDITED, &attempts.collect()).await?;
    tx.commit(&run.id, Event::BatchAudited { writes }).await?;
    if writes > 0 { exports::write_overview(app, run).await } else { Ok(()) }
}

/// Reports, saves and undoes whatever was written to the shared worktree. Returns how many paths that was.
async fn undo_writes(turn: &Turn) -> Result<usize> {
    let (app, run, batch) = (&turn.app, turn.run(), turn.progress.unaudited());
    let env = app.environment(&run.id)?;
    let worktree = worktree(app, run, &env);
    let (tree, commit) = (worktree.clone(), snapshot_of(&turn.progress)?.shown().to_owned());
    let audited: usize = turn.progress.audited.values().map(Vec::len).sum();
    let (name, scratch) = (format!("{}-{audited}", run.id), app.home.run_scratch(&run.id));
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

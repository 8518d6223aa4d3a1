//! Ends a run: stores its outcome, then cleans up after it.

use super::app::App;
use super::turn::Turn;
use super::{attempts, dispatch, exports, worktrees};
use crate::engine::attempt::{Fault, FaultKind, Invocation};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::RunId;
use crate::engine::progress::Progress;
use crate::engine::run::{Notice, NoticeKind, Outcome, Run, RunState};
use crate::store::Tx;
use crate::store::events::Event;
use crate::support::error::{Error, Kind, Result};
use crate::support::{blocking, fault_points, files};
use crate::workers::job::JobDir;
use crate::workers::supervisor;

/// Stores the outcome of a run that is still active. The driver then cleans up after it.
pub async fn decide(mut tx: Tx, id: &RunId, outcome: Outcome) -> Result<()> {
    let mut run = tx.run(id).await?;
    if !run.state.is_active() {
        return Ok(());
    }
    run.state = RunState::Closing { outcome: outcome.clone() };
    tx.update_run(&run).await?;
    tx.commit(id, Event::RunClosing { outcome }).await
}

pub async fn fail(app: &App, run: &RunId, error: Error) -> Result<()> {
    let mut tx = app.store.write().await?;
    // If the repository is missing, report that as the cause, whichever step failed.
    let cause = exports::require_project(&tx.run(run).await?.root).err().unwrap_or(error);
    decide(tx, run, cause.into()).await
}

/// The error for a batch in which every worker failed, with each one's reason.
pub fn no_usable_result_error(Progress { run, invocations, .. }: &Progress) -> Error {
    let reason = |invocation: &Invocation| {
        format!(
            "\n  {}: {}",
            invocation.worker,
            invocation.last_fault().map_or("given up", |fault| &fault.message)
        )
    };
    let last_kind = invocations.last().map_or(DispatchKind::Initial, |last| last.kind);
    let reasons: String =
        invocations.iter().filter(|invocation| invocation.kind == last_kind).map(reason).collect();
    let what = match last_kind {
        DispatchKind::Initial if run.spec.fix().is_some() => "check of the fix",
        DispatchKind::Initial => "analysis",
        DispatchKind::Plan => "plan",
        _ => "result",
    };
    Error::new(Kind::Refused, format!("no worker gave a usable {what}:{reasons}"))
        .hint("`okstra logs` and `okstra doctor` show more.")
}

/// The folders of the run's jobs that have no exit record yet.
pub fn job_dirs(app: &App, run: &RunId) -> Vec<JobDir> {
    let entries = std::fs::read_dir(app.home.run_logs(run)).into_iter().flatten().flatten();
    entries.map(|entry| JobDir::new(entry.path())).filter(|dir| !dir.exit().exists()).collect()
}

/// Cleans up after a run whose outcome is decided, and closes it. It returns early while an attempt is still running.
pub async fn close(turn: &Turn) -> Result<()> {
    let (app, id) = (&turn.app, &turn.run().id);
    let RunState::Closing { outcome } = &turn.run().state else { return Ok(()) };
    let cancelled = *outcome == Outcome::Cancelled;
    let has_process = |invocation: &&Invocation| attempts::has_attempt_to_run(turn.run(), invocation);
    let running: Vec<_> =
        turn.progress.invocations.iter().filter(has_process).filter_map(Invocation::open_attempt).collect();
    if cancelled {
        let mut dirs =
            running.iter().map(|attempt| app.job_dir(id, attempt.id.as_str())).chain(job_dirs(app, id));
        dirs.try_for_each(|dir| supervisor::cancel(&dir))?;
    }
    if !running.is_empty() {
        return Ok(());
    }
    // Also wait for jobs that are not attempts, such as a check. An earlier daemon may have started them.
    for dir in job_dirs(app, id).iter().filter(|dir| dir.id().starts_with(id.as_str())) {
        supervisor::outcome(dir).await?;
    }

    let (shared_app, progress) = (app.clone(), turn.progress.clone());
    // An interrupted stage keeps its worktree, so that resuming does not run its executor again.
    let keeps_worktrees = matches!(outcome, Outcome::Failed { .. })
        && progress.workflow.stages().is_some_and(|state| state.open_rounds().next().is_some());
    let released = blocking(move || {
        if keeps_worktrees {
            return Ok(None);
        }
        worktrees::release_worktrees(
            &shared_app,
            &progress,
            &shared_app.environment(&progress.run.id).unwrap_or_default(),
        )
    })
    .await;
    files::remove(&app.home.run_scratch(id))?;
    if !matches!(outcome, Outcome::Failed { .. }) {
        files::remove(&app.home.typed_check(id))?;
    }
    fault_points::reach("scratch-removed");

    let worktree_notice = match released {
        Ok(saved) => saved
            .map(|reference| format!("Uncommitted work in the run's worktree was saved under {reference}.")),
        Err(error) => {
            Some(format!("The run's worktree is still there, and `okstra gc` frees it: {}", error.message))
        }
    };
    // Stored before the exports are written, since the error log is where the user reads it.
    if let Some(message) = worktree_notice {
        let notice = Notice { kind: NoticeKind::WorktreeWritten, worker: None, message };
        app.store.write().await?.commit(id, Event::Noted(notice)).await?;
    }

    let mut closed = Run { state: RunState::Closed { outcome: outcome.clone() }, ..turn.run().clone() };
    let exported = turn
        .progress
        .invocations
        .iter()
        .try_for_each(|invocation| exports::write_replies(app, &closed, invocation));
    // The run may be ending because its project cannot be written to, and that must not keep it from ending.
    if let Err(error) = exported.and(exports::write_overview(app, &closed).await) {
        tracing::warn!(run = %id, error = error.message, "the run's exports are out of date");
    }
    let mut tx = app.store.write().await?;
    closed = Run { state: closed.state, ..tx.run(id).await? };
    // A failed run keeps its queue, for when it is resumed.
    for invocation in
        turn.progress.invocations.iter().filter(|invocation| cancelled && !invocation.is_settled())
    {
        dispatch::give_up(app, &mut tx, id, invocation, Fault::new(FaultKind::Cancelled, "it was cancelled"))
            .await?;
    }
    tx.update_run(&closed).await?;
    tracing::info!(run = %id, state = %closed.state.status(), "run closed");
    tx.commit(id, Event::RunClosed { outcome: outcome.clone() }).await
}

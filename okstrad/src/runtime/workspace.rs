//! Prepares the worktree and the input files that a batch of workers needs.

use std::path::PathBuf;

use super::app::App;
use super::check::check_log;
use super::snapshots::require_snapshot;
use super::worktrees::shared;
use super::{review_diff, stage_workspace};
use crate::engine::attempt::Invocation;
use crate::engine::progress::Scoped;
use crate::engine::run::Run;
use crate::engine::task::TaskType;
use crate::git::Git;
use crate::store::records;
use crate::support::error::Result;
use crate::support::secrets::Secrets;
use crate::support::{blocking, both, files};

/// The files that prompts point workers to.
pub struct Inputs {
    pub history: PathBuf,
    pub request: PathBuf,
    pub check_log: PathBuf,
}

impl Inputs {
    pub fn of(app: &App, run: &Run) -> Self {
        let folder = app.home.run_inputs(&run.id);
        Self {
            history: folder.join("git-history.txt"),
            request: folder.join("request.md"),
            check_log: folder.join("check.log"),
        }
    }
}

/// Creates this scope's input files and worktree if they are missing, as they also are after a failed run is resumed.
/// Returns the worktree's path.
pub async fn prepare(app: &App, at: Scoped<'_>) -> Result<PathBuf> {
    let progress = at.progress;
    let run = progress.run.clone();
    let snapshot = require_snapshot(progress)?.clone();
    let checks = progress.checks.clone();
    let env = app.environment(&run.id)?;
    let (worktree, inputs) = (shared(app, &run, &env), Inputs::of(app, &run));
    let path = worktree.path().to_owned();
    // Stages and experiments have separate worktrees, and do not use the shared one.
    let needs_checkout =
        at.scope.stage.is_none() && run.task_type != TaskType::TechnicalVerification && !worktree.is_ready();
    if needs_checkout || !inputs.request.exists() {
        let brief = app.store.read().await?.get(&run.id, records::BRIEF).await?.unwrap_or_default();
        let git = Git::with_snapshots(&run.root, &env, &app.home);
        blocking(move || {
            let write_inputs = || {
                let history = git.history(&snapshot.commit)?;
                files::write(&inputs.history, Secrets::of(&env).hide(&history))?;
                if !checks.is_empty() {
                    files::write(&inputs.check_log, check_log(&checks))?;
                }
                files::write(&inputs.request, brief)
            };
            let (written, checked_out) =
                both(
                    write_inputs,
                    || if needs_checkout { worktree.ensure(snapshot.shown()) } else { Ok(()) },
                );
            written.and(checked_out)
        })
        .await?;
    }
    stage_workspace::write_diffs(app, at).await?;
    review_diff::prepare(app, progress).await?;
    if at.scope.stage.is_some() {
        return Ok(stage_workspace::prepare_stage(app, at, false).await?.path().into());
    }
    Ok(path)
}

/// Prepares the worktree in which this invocation's attempt runs, and returns its path.
pub async fn prepare_for(app: &App, run: &Run, invocation: &Invocation) -> Result<PathBuf> {
    let progress = app.store.progress(&run.id).await?;
    let at = progress.at(invocation.scope);
    let path = prepare(app, at).await?;
    if invocation.kind.writes() {
        stage_workspace::prepare_for_writer(app, at, invocation).await
    } else {
        Ok(path)
    }
}

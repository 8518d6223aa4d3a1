//! Prepares the worktree and the input files that a batch of workers needs.

use std::path::PathBuf;

use super::app::App;
use super::check::check_log;
use super::snapshots::snapshot_of;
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

/// Makes the inputs and the worktree of the scope in view, or makes them again for a run that failed and was resumed.
pub async fn prepare(app: &App, at: Scoped<'_>) -> Result<PathBuf> {
    let progress = at.progress;
    let (run, snapshot, checks) =
        (progress.run.clone(), snapshot_of(progress)?.clone(), progress.checks.clone());
    let env = app.environment(&run.id)?;
    let (worktree, inputs) = (shared(app, &run, &env), Inputs::of(app, &run));
    let path = worktree.path().to_owned();
    // A stage has a worktree of its own instead, as has each experimenter.
    let needs_files =
        at.scope.stage.is_none() && run.task_type != TaskType::TechnicalVerification && !worktree.is_ready();
    if needs_files || !inputs.request.exists() {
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
                both(write_inputs, || if needs_files { worktree.ensure(snapshot.shown()) } else { Ok(()) });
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

/// Where an attempt of this invocation is to run, made ready for it.
pub async fn prepare_for(app: &App, run: &Run, invocation: &Invocation) -> Result<PathBuf> {
    let progress = app.store.progress(&run.id).await?;
    let at = progress.at(invocation.scope);
    let path = prepare(app, at).await?;
    if invocation.kind.writes() {
        stage_workspace::ready_for_writing(app, at, invocation).await
    } else {
        Ok(path)
    }
}

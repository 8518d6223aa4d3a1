//! Prepares the worktree of a worker that writes, and the diffs that its verifiers read.

use std::path::PathBuf;

use super::app::App;
use super::exports::RunFiles;
use super::jobs::{Jobs, Recipe};
use super::worktrees::{of_invocation, of_stage, writable};
use super::{notices, snapshots};
use crate::engine::attempt::Invocation;
use crate::engine::progress::{Progress, Scoped};
use crate::engine::run::Run;
use crate::engine::scope::Scope;
use crate::engine::stages::gate_id::GateKind;
use crate::git::Git;
use crate::git::worktree::Worktree;
use crate::support::error::{Error, Result};
use crate::support::secrets::Secrets;
use crate::support::{blocking, files};

/// The commit that citations in the scope are checked against, and the one before the change, if there is a change.
pub fn commits(progress: &Progress, scope: Scope) -> Result<(String, Option<String>)> {
    match progress.at(scope).round() {
        Some(round) => Ok((round.head().into(), Some(round.base.clone()))),
        None => Ok((
            snapshots::snapshot_of(progress)?.filled.clone(),
            match &progress.run.spec.review {
                Some(review) => Some(review.base.clone()),
                None => progress.run.spec.base_commit.clone().filter(|_| progress.build().is_some()),
            },
        )),
    }
}

/// The whole change, and in a correction round what that round changed.
pub fn diff_files(app: &App, run: &Run, scope: Scope) -> [PathBuf; 2] {
    let name = if scope == Scope::RUN { "task".into() } else { scope.to_string() };
    [format!("{name}.diff"), format!("{name}-only.diff")].map(|file| app.home.run_inputs(&run.id).join(file))
}

/// Writes the diffs that verifiers in the scope in view are pointed to.
pub async fn write_diffs(app: &App, at: Scoped<'_>) -> Result<()> {
    let progress = at.progress;
    if progress.build().is_none() {
        return Ok(());
    }
    let round = at.round();
    let ((head, Some(base)), false) =
        (commits(progress, at.scope)?, round.is_some_and(|round| round.committed.is_none()))
    else {
        return Ok(());
    };
    // Without the submodules' files, which the base lacks too.
    let head = if round.is_some() { head } else { snapshots::snapshot_of(progress)?.commit.clone() };
    let since = [Some(base), round.filter(|_| at.scope.correction > 0).map(|round| round.start.clone())];
    let (env, paths) = (app.environment(&progress.run.id)?, diff_files(app, &progress.run, at.scope));
    let git = Git::with_snapshots(&progress.run.root, &env, &app.home);
    blocking(move || {
        let mut wanted =
            paths.iter().zip(since).filter_map(|(path, from)| Some((path, from.filter(|_| !path.exists())?)));
        wanted
            .try_for_each(|(path, from)| files::write(path, Secrets::of(&env).hide(&git.diff(&from, &head)?)))
    })
    .await
}

/// Sets up the worktree of the stage in view, unless it is. With `reset`, it is also put back as its round has it.
pub async fn prepare_stage(app: &App, at: Scoped<'_>, reset: bool) -> Result<Worktree> {
    let ((stage, round), build) = at
        .stage_round()
        .zip(at.progress.build())
        .ok_or_else(|| Error::internal("no stage is open in this scope"))?;
    let (run, name) = (at.run(), format!("stage-{}", stage.number));
    let tree = of_stage(app, run, stage.number)?;
    // At the base, so that a stage which broke the set-up can still be given to an executor to mend.
    let recipe = Recipe { name: &name, commit: &round.base, sync: &build.sync, setup: &build.setup };
    if (Jobs { app, run }).set_up(&tree, recipe, |_| Ok(())).await? || reset {
        let (tree, branch, round) = (tree.clone(), run.task.stage_branch(stage.number), round.clone());
        let planned: Vec<String> = stage.planned_paths().map(String::from).collect();
        blocking(move || {
            tree.note_planned(&planned)?;
            tree.restore(&branch, round.head(), round.files())
        })
        .await?;
    }
    Ok(tree)
}

/// Gives a worker that writes a clean start. What an earlier attempt of an executor left is first saved under a ref.
pub async fn ready_for_writing(app: &App, at: Scoped<'_>, invocation: &Invocation) -> Result<PathBuf> {
    let run = at.run();
    RunFiles(run).keep_out_of_git()?;
    writable(run, invocation.kind, &invocation.worker)
        .iter()
        .try_for_each(|folder| files::create_private_dir(folder))?;
    let tree = of_invocation(app, run, invocation)?;
    let Some((_, round)) = at.stage_round() else {
        let commit = snapshots::snapshot_of(at.progress)?.filled.clone();
        return blocking(move || {
            tree.remove().and_then(|()| tree.ensure(&commit)).map(|()| tree.path().into())
        })
        .await;
    };
    if let Some(failed) = invocation.attempts.iter().rfind(|attempt| attempt.ending().is_some()) {
        let saved = save_edits(app, run, &tree, round.head(), round.files(), failed.id.as_str()).await?;
        notices::note_saved(app, run, "The edits of the executor's failed attempt", saved).await?;
        // A reset leaves what git cannot commit. That stays only for a correction which is to make it committable.
        if !round
            .to_fix
            .iter()
            .any(|blocker| blocker.gate().is_some_and(|gate| gate.kind == GateKind::Uncommitted))
        {
            blocking(
                move || if tree.is_ready() && !tree.stranded()?.is_empty() { tree.remove() } else { Ok(()) },
            )
            .await?;
        }
    }
    Ok(prepare_stage(app, at, true).await?.path().into())
}

/// Saves whatever the worktree holds beyond `head` and `files`. Returns where, if there was anything.
pub async fn save_edits(
    app: &App,
    run: &Run,
    tree: &Worktree,
    head: &str,
    files: &str,
    name: &str,
) -> Result<Option<String>> {
    let (tree, head, files) = (tree.clone(), head.to_owned(), files.to_owned());
    let (name, scratch) = (format!("{}-{name}", run.id), app.home.run_scratch(&run.id));
    blocking(move || {
        if !tree.is_ready() {
            return Ok(None);
        }
        // After a crash the worktree may be half reset, and what was saved before it is the whole.
        if let Some(saved) = tree.rescued(&name)? {
            return Ok(Some(saved));
        }
        let touched = !tree.dirt()?.is_empty() || tree.git().commit("HEAD")? != Some(head);
        if touched { tree.rescue(&files, &name, &scratch) } else { Ok(None) }
    })
    .await
}

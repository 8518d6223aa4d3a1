//! Prepares the worktree of a worker that writes, and the diffs that its verifiers read.

use std::path::PathBuf;

use super::app::App;
use super::exports::RunFiles;
use super::jobs::{Jobs, SetupSpec};
use super::worktrees::{of_invocation, of_stage, writable};
use super::{notices, snapshots};
use crate::engine::attempt::Invocation;
use crate::engine::fix::FixState;
use crate::engine::progress::{Progress, Scoped};
use crate::engine::run::Run;
use crate::engine::scope::Scope;
use crate::engine::stages::gate_id::GateKind;
use crate::engine::workflow::Workflow;
use crate::git::Git;
use crate::git::worktree::Worktree;
use crate::support::error::{Error, Result};
use crate::support::secrets::{Certainty, Secrets};
use crate::support::{blocking, files};

/// The commit that citations in the scope are checked against, and the one before the change, if there is a change.
pub fn commits(progress: &Progress, scope: Scope) -> Result<(String, Option<String>)> {
    match progress.at(scope).round() {
        Some(round) => Ok((round.head().into(), Some(round.base.clone()))),
        None => Ok((
            snapshots::require_snapshot(progress)?.filled.clone(),
            match &progress.run.spec.review {
                Some(review) => Some(review.base.clone()),
                None => progress.run.spec.base_commit.clone().filter(|_| progress.build().is_some()),
            },
        )),
    }
}

/// The paths of two diffs: the whole change, and what a correction round alone changed.
pub fn diff_files(app: &App, run: &Run, scope: Scope) -> [PathBuf; 2] {
    let name = if scope == Scope::RUN { "task".into() } else { scope.to_string() };
    [format!("{name}.diff"), format!("{name}-only.diff")].map(|file| app.home.run_inputs(&run.id).join(file))
}

/// Ordinary words are code once a stage has committed them, whatever setting has them as its value. Hiding them would
/// alter its diff, its quotes and its tests' output.
pub async fn stop_hiding_words_of(app: &App, run: &Run, commit: &str) -> Result<()> {
    let (env, commit) = (app.environment(&run.id)?, commit.to_owned());
    let git = Git::with_snapshots(&run.root, &env, &app.home);
    let fewer = blocking(move || {
        let mut secrets = Secrets::of(&env);
        let has_any = secrets.clear_found(Certainty::Possible, |values| git.found_in_commit(&commit, values));
        Ok(has_any.then_some(secrets))
    });
    fewer.await?.map_or(Ok(()), |secrets| app.keep_secrets(&run.id, &secrets))
}

/// Writes the diffs that this scope's verifiers read.
pub async fn write_diffs(app: &App, at: Scoped<'_>) -> Result<()> {
    let progress = at.progress;
    if progress.build().is_none() {
        return Ok(());
    }
    let round = at.round();
    let (head, Some(base)) = commits(progress, at.scope)? else { return Ok(()) };
    if round.is_some_and(|round| round.committed.is_none()) {
        return Ok(());
    }
    // Without the submodules' files, which the base lacks too.
    let head = if round.is_some() { head } else { snapshots::require_snapshot(progress)?.commit.clone() };
    stop_hiding_words_of(app, &progress.run, &head).await?;
    let diff_bases = [Some(base), round.filter(|_| at.scope.correction > 0).map(|round| round.start.clone())];
    let env = app.environment(&progress.run.id)?;
    let paths = diff_files(app, &progress.run, at.scope);
    let git = Git::with_snapshots(&progress.run.root, &env, &app.home);
    blocking(move || {
        let mut missing = paths
            .iter()
            .zip(diff_bases)
            .filter_map(|(path, from)| Some((path, from.filter(|_| !path.exists())?)));
        missing
            .try_for_each(|(path, from)| files::write(path, Secrets::of(&env).hide(&git.diff(&from, &head)?)))
    })
    .await
}

/// Sets up the worktree of this scope's stage if needed. With `reset`, it also restores the round's commit and files.
pub async fn prepare_stage(app: &App, at: Scoped<'_>, reset: bool) -> Result<Worktree> {
    let ((stage, round), build) = at
        .stage_round()
        .zip(at.progress.build())
        .ok_or_else(|| Error::internal("no stage is open in this scope"))?;
    let (run, name) = (at.run(), format!("stage-{}", stage.number));
    let tree = of_stage(app, run, stage.number)?;
    // Set up at the base commit, so that an executor can still be asked to fix a stage that broke the set-up.
    let spec = SetupSpec { name: &name, commit: &round.base, sync: &build.sync, setup: &build.setup };
    if (Jobs { app, run }).set_up(&tree, spec, |_| Ok(())).await? || reset {
        let (tree, round) = (tree.clone(), round.clone());
        let branch = run.task.stage_branch(stage.number);
        let declared = round.declared.iter().map(|edit| edit.path.as_str());
        let planned: Vec<String> = stage.planned_paths().chain(declared).map(String::from).collect();
        blocking(move || {
            tree.note_planned(&planned)?;
            tree.restore(&branch, round.head(), round.files())
        })
        .await?;
    }
    Ok(tree)
}

/// Gives a worker that writes a clean start. What an earlier attempt of an executor left is first saved under a ref.
pub async fn prepare_for_writer(app: &App, at: Scoped<'_>, invocation: &Invocation) -> Result<PathBuf> {
    let run = at.run();
    RunFiles(run).keep_out_of_git()?;
    writable(run, invocation.kind, &invocation.worker)
        .iter()
        .try_for_each(|folder| files::create_private_dir(folder))?;
    let tree = of_invocation(app, run, invocation)?;
    if let Workflow::Fix(FixState { fix: Some(fix), .. }) = &at.progress.workflow {
        let stale = tree.clone();
        blocking(move || stale.remove()).await?;
        let setup = run.spec.reproduce.as_ref().map_or(&[][..], |tests| &tests.setup);
        let spec = SetupSpec { name: "fix", commit: &fix.commit, sync: &[], setup };
        return Jobs { app, run }.set_up(&tree, spec, |_| Ok(())).await.map(|_| tree.path().into());
    }
    let Some((_, round)) = at.stage_round() else {
        let commit = snapshots::require_snapshot(at.progress)?.filled.clone();
        return blocking(move || {
            tree.remove().and_then(|()| tree.ensure(&commit)).map(|()| tree.path().into())
        })
        .await;
    };
    if let Some(failed) = invocation.attempts.iter().rfind(|attempt| attempt.ending().is_some()) {
        let saved = save_edits(app, run, &tree, round.head(), round.files(), failed.id.as_str()).await?;
        notices::note_saved_ref(app, run, "The edits of the executor's failed attempt", saved).await?;
        // A reset keeps files that git cannot commit. Remove them too, unless this correction's job is to make them
        // committable.
        if !round.to_fix.iter().any(|blocker| blocker.id.gate_of_kind(GateKind::Uncommitted).is_some()) {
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
        // After a crash the worktree may be half reset, so a copy saved before the crash is the complete one.
        if let Some(saved) = tree.rescued(&name)? {
            return Ok(Some(saved));
        }
        let has_changes = !tree.unsaved_paths()?.is_empty() || tree.git().commit("HEAD")? != Some(head);
        if has_changes { tree.rescue(&files, &name, &scratch) } else { Ok(None) }
    })
    .await
}

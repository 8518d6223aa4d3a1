//! The snapshot, the worktrees made of it, the user's check, and letting go of them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::app::App;
use super::jobs::{Jobs, Recipe};
use super::turn::Turn;
use super::{exports, review_diff, site};
use crate::engine::attempt::Invocation;
use crate::engine::progress::{Progress, Scoped};
use crate::engine::run::{CheckRun, Notice, NoticeKind, Run, Snapshot};
use crate::engine::task::TaskType;
use crate::engine::work::Work;
use crate::git::worktree::{self, Purpose, Worktree};
use crate::git::{Git, snapshot};
use crate::store::events::Event;
use crate::store::{Tx, records};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::secrets::Secrets;
use crate::support::{blocking, both, fault_points, files, new_id, text};
use crate::workers::job::JobDir;

/// Of each stream of a check, workers get this much from its end.
const CHECK_LOG_BYTES: u64 = 48 * 1024;
const CHECK_LOGS_SHOWN: usize = 4;

/// The one that a run's workers share.
pub fn worktree(app: &App, run: &Run, env: &Env) -> Worktree {
    Worktree::new(Git::new(&run.root, env), &app.home, &format!("okstra-{}", run.id), Purpose::Reading)
}

pub fn check_worktree(app: &App, run: &Run, env: &Env) -> Worktree {
    site::named(app, run, env, "check")
}

pub fn snapshot_of(progress: &Progress) -> Result<&Snapshot> {
    progress.snapshot.as_ref().ok_or_else(|| Error::internal("the run has no snapshot yet"))
}

/// Snapshots `commit`, or with `None` the working tree.
pub async fn take_snapshot(turn: &Turn, commit: Option<String>) -> Result<()> {
    let (app, run) = (&turn.app, turn.run());
    let before_change = match &run.spec.review {
        Some(review) => Some(review.base.clone()),
        None => run.spec.base_commit.clone().filter(|_| run.task_type == TaskType::FinalVerification),
    };
    let git = Git::with_snapshots(&run.spec.checkout, &app.environment(&run.id)?, &app.home);
    let (reference, scratch) = (format!("refs/okstra/snapshots/{}", run.id), app.home.run_scratch(&run.id));
    let taking = blocking(move || {
        snapshot::take(&git, commit.as_deref(), before_change.as_deref(), &reference, &scratch)
    });
    let (taken, exported) = tokio::join!(taking, exports::write_overview(app, turn.run()));
    let mut taken = exported.and(taken)?;
    fault_points::reach("snapshot-ref-written");
    if let Some(review) = &turn.run().spec.review {
        taken.change = Some(review_diff::write(app, turn.run(), review, &taken).await?);
    }
    let mut tx = turn.write().await?;
    tx.put(&turn.run().id, records::SNAPSHOT, &taken).await?;
    tx.commit(&turn.run().id, Event::SnapshotTaken { commit: taken.commit }).await
}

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
    let (worktree, inputs) = (worktree(app, &run, &env), Inputs::of(app, &run));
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
    site::write_diffs(app, at).await?;
    review_diff::prepare(app, progress).await?;
    if at.scope.stage.is_some() {
        return Ok(site::prepare_stage(app, at, false).await?.path().into());
    }
    Ok(path)
}

/// Where an attempt of this invocation is to run, made ready for it.
pub async fn prepare_for(app: &App, run: &Run, invocation: &Invocation) -> Result<PathBuf> {
    let progress = app.store.progress(&run.id).await?;
    let at = progress.at(invocation.scope);
    let path = prepare(app, at).await?;
    if invocation.kind.writes() { site::ready_for_writing(app, at, invocation).await } else { Ok(path) }
}

/// Every outcome, then the output of a few runs: failures first, and a pass to compare them with.
fn check_log(checks: &[CheckRun]) -> String {
    let numbered = || checks.iter().zip(1..);
    let mut log: String =
        numbered().map(|(check, number)| format!("run {number}: {}\n", check.ending)).collect();
    let failed = numbered().filter(|(check, _)| !check.passed).take(CHECK_LOGS_SHOWN - 1);
    for (check, number) in failed.chain(numbered().find(|(check, _)| check.passed)) {
        let dir = JobDir::new(check.logs.clone());
        for (stream, path) in [("stdout", dir.stdout()), ("stderr", dir.stderr())] {
            let output = files::read_end(&path, CHECK_LOG_BYTES).unwrap_or_default();
            log += &format!(
                "\n--- run {number}, the end of {stream} ---\n{}",
                text::strip_controls(&String::from_utf8_lossy(&output))
            );
        }
    }
    log
}

/// Runs the user's check once more, having set its worktree up if need be.
pub async fn run_check(turn: &Turn) -> Result<()> {
    let (app, run) = (&turn.app, turn.run());
    let Some(check) = &run.spec.check else { return Ok(()) };
    let env = app.environment(&run.id)?;
    let worktree = check_worktree(app, run, &env);
    let (jobs, commit) = (Jobs { app, run }, &snapshot_of(&turn.progress)?.filled);
    jobs.set_up(&worktree, Recipe { name: "check", commit, sync: &check.sync, setup: &check.setup }, |_| {
        Ok(())
    })
    .await?;

    let number = turn.progress.checks.len() + 1;
    let finished = jobs.shell(&format!("check-{number}"), &check.command, worktree.path()).await?;
    let (mut checks, passed) = (turn.progress.checks.clone(), finished.succeeded());
    checks.push(CheckRun { passed, ending: finished.end.to_string(), logs: finished.dir.path().into() });
    let mut tx = turn.write().await?;
    tx.put(&run.id, records::CHECKS, &checks).await?;
    tx.commit(&run.id, Event::CheckRan { number, passed }).await
}

pub async fn note_once(turn: &Turn, kind: NoticeKind, message: String) -> Result<()> {
    note(turn.write().await?, turn.run(), Notice { kind, worker: None, message }).await
}

async fn note(mut tx: Tx, run: &Run, notice: Notice) -> Result<()> {
    if tx.notices(&run.id).await?.iter().any(|(_, noted)| *noted == notice) {
        return Ok(());
    }
    tx.commit(&run.id, Event::Noted(notice)).await
}

/// Says under which ref `what` was saved, if it was.
pub async fn note_saved(app: &App, run: &Run, what: &str, reference: Option<String>) -> Result<()> {
    let Some(reference) = reference else { return Ok(()) };
    let notice = Notice {
        kind: NoticeKind::WorktreeWritten,
        worker: None,
        message: format!("{what} was saved under {reference}."),
    };
    note(app.store.write().await?, run, notice).await
}

/// The names of the run's worktrees other than the shared one, such as `check` and `stage-2`.
pub fn other_worktrees(app: &App, run: &Run) -> BTreeSet<String> {
    let records = std::fs::read_dir(run.root.join(".git/worktrees")).into_iter().flatten();
    let entries = std::fs::read_dir(app.home.worktrees()).into_iter().flatten().chain(records).flatten();
    let own = |name: String| {
        Some(worktree::name_of(&name).strip_prefix(&format!("okstra-{}-", run.id))?.to_owned())
    };
    entries.filter_map(|entry| own(entry.file_name().into_string().ok()?)).collect()
}

/// Removes the run's worktrees. Work that was left in one is first saved. Returns where.
pub fn release_worktrees(app: &App, progress: &Progress, env: &Env) -> Result<Option<String>> {
    let (run, mut saved) = (&progress.run, Vec::new());
    let rescue = |tree: &Worktree, since: &str| {
        tree.rescue(since, &format!("{}-{}", run.id, new_id()), &app.home.run_scratch(&run.id))
    };
    check_worktree(app, run, env).remove()?;
    for name in other_worktrees(app, run) {
        let tree = site::named(app, run, env, &name);
        if tree.is_ready() && ["stage-", "merge-"].iter().any(|kind| name.starts_with(kind)) {
            if !tree.has_its_project() {
                saved.push(tree.move_aside()?.display().to_string());
            } else if let Some(since) = tree.unsaved_since()? {
                saved.extend(rescue(&tree, &since)?);
            }
        }
        if let Work::Handoff(handoff) = &run.spec.work
            && tree.is_ready()
            && tree.has_its_project()
        {
            tree.publish_tracking_refs(&handoff.branch)?;
        }
        tree.remove()?;
    }
    let shared = worktree(app, run, env);
    match progress.snapshot.as_ref().filter(|_| shared.has_its_project()) {
        Some(snapshot) if shared.writes(snapshot.shown())?.is_empty() => shared.retire()?,
        Some(snapshot) => {
            saved.extend(rescue(&shared, snapshot.shown())?);
            shared.remove()?;
        }
        None => shared.remove()?,
    }
    Ok((!saved.is_empty()).then(|| saved.join(" and ")))
}

//! Names a run's worktrees and the folders that its workers may write to, and removes the worktrees.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::app::App;
use super::exports::RunFiles;
use crate::engine::attempt::Invocation;
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::WorkerId;
use crate::engine::progress::Progress;
use crate::engine::run::Run;
use crate::engine::task::TaskType;
use crate::engine::work::Work;
use crate::git::Git;
use crate::git::worktree::{self, Purpose, Worktree};
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::new_id;

/// The worktree in which a fix is made.
pub const FIX: &str = "fix";

pub fn named(app: &App, run: &Run, env: &Env, name: &str) -> Worktree {
    let purpose = if run.task_type == TaskType::ReleaseHandoff { Purpose::Pushing } else { Purpose::Working };
    Worktree::new(Git::new(&run.root, env), &app.home, &format!("okstra-{}-{name}", run.id), purpose)
}

pub fn of_stage(app: &App, run: &Run, stage: u32) -> Result<Worktree> {
    Ok(named(app, run, &app.environment(&run.id)?, &format!("stage-{stage}")))
}

/// The worktree in which an invocation runs.
pub fn of_invocation(app: &App, run: &Run, invocation: &Invocation) -> Result<Worktree> {
    let env = app.environment(&run.id)?;
    match (invocation.scope.stage, invocation.kind) {
        (Some(stage), _) => of_stage(app, run, stage),
        (None, DispatchKind::Experiment) => {
            Ok(named(app, run, &env, &format!("experiment-{}", invocation.worker)))
        }
        (None, DispatchKind::Execute) => Ok(named(app, run, &env, FIX)),
        (None, _) => Ok(shared(app, run, &env)),
    }
}

pub fn experiments_folder(run: &Run, worker: &WorkerId) -> PathBuf {
    RunFiles(run).task_dir().join("experiments").join(format!("{:03}", run.seq)).join(worker.as_str())
}

/// The folders outside its worktree that an invocation may write to.
pub fn writable(run: &Run, kind: DispatchKind, worker: &WorkerId) -> Vec<PathBuf> {
    match kind {
        DispatchKind::Execute if run.spec.fix().is_none() => ["scripts", "baseline", "output"]
            .map(|name| RunFiles(run).task_dir().join("qa").join(name))
            .into(),
        DispatchKind::Experiment => vec![experiments_folder(run, worker)],
        _ => Vec::new(),
    }
}

/// The worktree that a run's read-only workers share.
pub fn shared(app: &App, run: &Run, env: &Env) -> Worktree {
    Worktree::new(Git::new(&run.root, env), &app.home, &format!("okstra-{}", run.id), Purpose::Reading)
}

pub fn check_worktree(app: &App, run: &Run, env: &Env) -> Worktree {
    named(app, run, env, "check")
}

/// The names of the run's worktrees other than the shared one, such as `check` and `stage-2`.
pub fn other_worktrees(app: &App, run: &Run) -> BTreeSet<String> {
    let registered = std::fs::read_dir(run.root.join(".git/worktrees")).into_iter().flatten();
    let entries = std::fs::read_dir(app.home.worktrees()).into_iter().flatten().chain(registered).flatten();
    let name_within_run = |name: String| {
        Some(worktree::name_of(&name).strip_prefix(&format!("okstra-{}-", run.id))?.to_owned())
    };
    entries.filter_map(|entry| name_within_run(entry.file_name().into_string().ok()?)).collect()
}

/// Removes the run's worktrees, first saving any work left in them. Returns where it was saved.
pub fn release_worktrees(app: &App, progress: &Progress, env: &Env) -> Result<Option<String>> {
    let (run, mut saved) = (&progress.run, Vec::new());
    let rescue = |tree: &Worktree, since: &str| {
        tree.rescue(since, &format!("{}-{}", run.id, new_id()), &app.home.run_scratch(&run.id))
    };
    check_worktree(app, run, env).remove()?;
    for name in other_worktrees(app, run) {
        let tree = named(app, run, env, &name);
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
    let shared = shared(app, run, env);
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

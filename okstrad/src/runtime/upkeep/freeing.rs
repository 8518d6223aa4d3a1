//! Frees what finished runs leave behind. Reports, replies, findings, decisions and rescued work stay.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;

use super::moved;
use crate::engine::finding_list::FindingState;
use crate::engine::fix::FixStage;
use crate::engine::ids::RunId;
use crate::engine::routing::NextPhase;
use crate::engine::run::{Outcome, Run, RunState};
use crate::git::private::PrivateRepository;
use crate::git::{Git, spare, worktree};
use crate::runtime::app::App;
use crate::runtime::exports::{self, RunFiles};
use crate::runtime::turn::Turn;
use crate::runtime::worktrees;
use crate::store::events::Event;
use crate::store::finding_lists::ListKey;
use crate::store::tasks::Task;
use crate::store::{Tx, records};
use crate::support::env::Env;
use crate::support::error::{Kind, Result};
use crate::support::files::names_in;
use crate::support::outputs::outputs;
use crate::support::{blocking, files, text};

outputs! {
    pub struct Freed {
        pub dry_run: bool,
        pub runs: Vec<RunId>,
        pub bytes: u64,
        /// Each ref under which uncommitted work was saved, with the command that gets it back.
        pub saved: Vec<String>,
        /// What could not be freed, and why.
        pub kept: Vec<String>,
    }
}

pub struct Freeing {
    app: Arc<App>,
    env: Env,
    /// With one, only runs that had ended by then are freed, and their prompts go too. Without, a failed run keeps what
    /// a resume needs.
    cutoff: Option<Timestamp>,
    pub freed: Freed,
}

/// What a failed run's outcome becomes when its prompts and its snapshot go.
fn outcome_once_freed(run: &Run) -> Option<Outcome> {
    let RunState::Closed { outcome: Outcome::Failed { message, .. } } = &run.state else { return None };
    let key = text::shell_word(&run.task.to_string());
    let start_again = if run.spec.fix().is_some() {
        "okstra fix".to_owned()
    } else if run.spec.review.is_some() {
        "okstra review".to_owned()
    } else {
        format!("okstra run --type {} --task-key {key}", run.task_type)
    };
    let hint = format!(
        "Its snapshot and prompts were freed, after `gc_after` or by `gc --older-than`. Start again with `{start_again}`."
    );
    Some(Outcome::Failed { message: message.clone(), hint, is_final: true, is_freed: true })
}

/// The run that an entry of the home's `worktrees/` belongs to.
fn run_of_worktree(name: &str) -> Option<RunId> {
    name.strip_prefix("okstra-")?.split(['-', '.']).next().map(RunId::new)
}

fn is_as_old_as(path: &Path, cutoff: Option<Timestamp>) -> bool {
    let modified = || Timestamp::try_from(path.symlink_metadata().ok()?.modified().ok()?).ok();
    cutoff.is_none_or(|cutoff| modified().is_some_and(|modified| modified <= cutoff))
}

impl Freeing {
    pub fn new(app: &Arc<App>, env: Env, cutoff: Option<Timestamp>, dry_run: bool) -> Self {
        let freed = Freed { dry_run, runs: Vec::new(), bytes: 0, saved: Vec::new(), kept: Vec::new() };
        Self { app: app.clone(), env, cutoff, freed }
    }

    fn is_due(&self, run: &Run) -> bool {
        matches!(run.state, RunState::Closed { .. })
            && self.cutoff.is_none_or(|cutoff| run.updated_at <= cutoff)
    }

    pub fn note_failure(&mut self, what: &str, outcome: Result<()>) {
        self.freed.kept.extend(outcome.err().map(|error| format!("{what}: {}", error.message)));
    }

    /// Frees logs, worktrees, prompts and passwords.
    pub async fn runs(&mut self) -> Result<()> {
        let home = &self.app.home;
        let with_logs = names_in(&home.logs()).map(RunId::new).filter(|id| home.run_logs(id).is_dir());
        let with_worktrees = names_in(&home.worktrees()).filter_map(|name| run_of_worktree(&name));
        let mut candidates: BTreeSet<_> = with_logs.chain(with_worktrees).collect();
        if let Some(cutoff) = self.cutoff {
            candidates.extend(self.app.store.read().await?.runs_with_old_prompts(cutoff).await?);
        }
        for id in candidates {
            let stored = self.app.store.read().await?.run(&id).await;
            let outcome = match stored {
                Ok(run) if self.is_due(&run) => self.run(&id).await,
                Ok(_) => Ok(()),
                Err(error) if error.kind == Kind::NotFound => self.forgotten_run(&id).await,
                Err(error) => Err(error),
            };
            self.note_failure(&format!("run {id}"), outcome);
        }
        if let Some(cutoff) = self.cutoff.filter(|_| !self.freed.dry_run) {
            let outcome = free_passwords_of_plans(&self.app, cutoff).await;
            self.note_failure("the passwords of plans", outcome);
        }
        Ok(())
    }

    fn worktree_entries(&self, id: &RunId) -> Vec<PathBuf> {
        let folder = self.app.home.worktrees();
        let own = names_in(&folder).filter(|name| run_of_worktree(name).as_ref() == Some(id));
        own.map(|name| folder.join(name)).collect()
    }

    async fn run(&mut self, id: &RunId) -> Result<()> {
        // Lock the run, so that a concurrent `resume` cannot dispatch into the worktrees being removed.
        let turn = self.app.turn(id).await?;
        if !self.is_due(turn.run()) {
            return Ok(());
        }
        let frees_prompts = self.cutoff.is_some();
        let mut paths = vec![self.app.home.run_logs(id), self.app.home.run_scratch(id)];
        if frees_prompts {
            paths.push(self.app.home.typed_check(id));
            paths.extend(turn.progress.invocations.iter().map(|each| RunFiles(turn.run()).prompt(each)));
        }
        let (trees, env, dry_run) = (self.worktree_entries(id), self.env.clone(), self.freed.dry_run);
        let (bytes, saved) = blocking(move || {
            let bytes: u64 = paths.iter().chain(&trees).map(|path| files::size(path)).sum();
            Ok((bytes, if dry_run { None } else { save_and_remove(&turn, &env, &paths)? }))
        })
        .await?;
        self.freed.bytes += bytes;
        self.freed.saved.extend(saved);
        self.freed.runs.push(id.clone());
        if frees_prompts && !dry_run {
            let mut tx = self.app.store.write().await?;
            let run = tx.run(id).await?;
            // It may have been resumed meanwhile.
            if !self.is_due(&run) {
                return Ok(());
            }
            if let Some(outcome) = outcome_once_freed(&run) {
                tx.replace_outcome(id, outcome).await?;
            }
            let invocations = tx.free_prompts(id).await?;
            tx.commit(id, Event::PromptsFreed { invocations }).await?;
        }
        Ok(())
    }

    /// A run that a restore, or the loss of the database, left files of. Nothing says what its stages started from,
    /// so their files are kept whole.
    async fn forgotten_run(&mut self, id: &RunId) -> Result<()> {
        let (home, dry_run) = (self.app.home.clone(), self.freed.dry_run);
        let mut paths = self.worktree_entries(id);
        paths.extend(Some(home.run_logs(id)).filter(|logs| logs.exists()));
        if !paths.iter().all(|path| is_as_old_as(path, self.cutoff)) {
            return Ok(());
        }
        let (bytes, saved) = blocking(move || {
            let (stages, rest): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                worktree::name_of(&name) == name
                    && ["-stage-", "-merge-"].iter().any(|kind| name.contains(kind))
            });
            let bytes: u64 = rest.iter().map(|path| files::size(path)).sum();
            if dry_run {
                return Ok((bytes, Vec::new()));
            }
            let saved = stages.iter().map(|stage| worktree::move_aside(&home, stage));
            let saved: Vec<_> = saved.collect::<Result<_>>()?;
            rest.iter().try_for_each(|path| files::remove(path))?;
            Ok((bytes, saved))
        })
        .await?;
        self.freed.bytes += bytes;
        self.freed.saved.extend(saved.iter().map(|place| place.display().to_string()));
        self.freed.runs.push(id.clone());
        Ok(())
    }

    /// Call it after `runs`, since no snapshot's objects can go while a worktree borrows them.
    pub async fn snapshots(&mut self) {
        for repository in PrivateRepository::all(&self.app.home, &self.env) {
            let outcome = self.snapshots_in(repository).await;
            self.note_failure("the snapshots", outcome);
        }
    }

    async fn snapshots_in(&mut self, repository: PrivateRepository) -> Result<()> {
        let (ids, repository) = blocking(move || Ok((repository.runs_with_snapshots()?, repository))).await?;
        let (mut unneeded, mut kept_for_branches) = (BTreeSet::new(), Vec::new());
        let mut tx = self.app.store.read().await?;
        let last_reviews = tx.last_reviews().await?;
        // A dry run has marked no failed run as freed.
        let counts_failed_runs = self.freed.dry_run && self.cutoff.is_some();
        for id in ids {
            match tx.run(&id).await {
                Ok(run) if !(self.is_due(&run) && (run.state.is_over() || counts_failed_runs)) => {}
                Ok(run) => {
                    let fix_for = branch_awaiting_fix(&mut tx, &run).await?;
                    match fix_for.or_else(|| last_reviews.get(&id).cloned()) {
                        Some(branch) => kept_for_branches.push((run, branch)),
                        None => drop(unneeded.insert(id)),
                    }
                }
                Err(_) if !self.freed.runs.contains(&id) => {}
                Err(_) => drop(unneeded.insert(id)),
            }
        }
        drop(tx);
        let (env, dry_run) = (self.env.clone(), self.freed.dry_run);
        self.freed.bytes += blocking(move || {
            let of_dead_branches =
                kept_for_branches.into_iter().filter(|(run, branch)| !has_branch(&run.root, branch, &env));
            unneeded.extend(of_dead_branches.map(|(run, _)| run.id));
            repository.free_snapshots(&unneeded, dry_run)
        })
        .await?;
        Ok(())
    }

    pub async fn spares(&mut self) {
        let (spares, cutoff, dry_run) = (self.app.home.spares(), self.cutoff, self.freed.dry_run);
        let outcome =
            blocking(move || spare::free(&spares, |spare| is_as_old_as(spare, cutoff), dry_run)).await;
        let outcome = outcome.map(|bytes| self.freed.bytes += bytes);
        self.note_failure("the spare worktrees", outcome);
    }
}

/// Removes each password that no task needs. One that is done, or whose repository is gone, needs none once it is idle.
async fn free_passwords_of_plans(app: &App, cutoff: Timestamp) -> Result<()> {
    let is_over = |task: &Task| task.next_phase == Some(NextPhase::Done) || moved::is_gone(&task.root);
    for project in Vec::from_iter(names_in(&app.home.passwords())) {
        let folder = app.home.passwords().join(project);
        for label in Vec::from_iter(names_in(&folder)) {
            let path = folder.join(&label);
            // An import writes the file before it stores the plan.
            if !is_as_old_as(&path, Some(cutoff)) {
                continue;
            }
            let tasks = app.store.read().await?.tasks_that_mention(&label, cutoff).await?;
            if tasks.iter().all(|(task, is_idle)| *is_idle && is_over(task)) {
                files::remove(&path)?;
            }
        }
    }
    Ok(())
}

/// The branch for whose open finding this run has a fix ready. `fix --apply` must apply that fix, which the user has read.
async fn branch_awaiting_fix(tx: &mut Tx, run: &Run) -> Result<Option<String>> {
    let Some(spec) = run.spec.fix() else { return Ok(None) };
    let is_ready = tx.get(&run.id, records::FIX).await?.is_some_and(|fix| fix.stage == FixStage::Ready);
    let list = tx.finding_list(&ListKey::new(&run.root, &spec.branch)).await?.unwrap_or_default();
    let is_open = |number: u32| list.get(number).is_some_and(|listed| listed.state == FindingState::Open);
    let is_awaited = is_ready && spec.numbers().any(is_open);
    Ok(is_awaited.then(|| spec.branch.clone()))
}

/// A branch needs the snapshot of its last review, from which the next starts, and those of its fixes.
fn has_branch(root: &Path, branch: &str, env: &Env) -> bool {
    let exists = |kind: &str| {
        Git::new(root, env).commit(&format!("refs/{kind}/{branch}")).is_ok_and(|tip| tip.is_some())
    };
    exists("heads") || exists("remotes")
}

/// Removes the run's worktrees and `paths`. Returns where any uncommitted work was saved.
fn save_and_remove(turn: &Turn, env: &Env, paths: &[PathBuf]) -> Result<Option<String>> {
    let (app, run) = (&turn.app, turn.run());
    // Raw replies must survive, so first export any that are not yet in the project.
    if exports::require_project(&run.root).is_ok() {
        Git::with_snapshots(&run.root, env, &app.home).move_old_refs()?;
        let mut invocations = turn.progress.invocations.iter();
        invocations.try_for_each(|invocation| exports::write_replies(app, run, invocation))?;
    }
    let saved = worktrees::release_worktrees(app, &turn.progress, env)?;
    paths.iter().try_for_each(|path| files::remove(path)).map(|()| saved)
}

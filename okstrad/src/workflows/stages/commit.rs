//! Makes a round's commit. The user's hooks judge it inside the sandbox, since they run the stage's code. It is then made
//! again outside, where the signing key is, with no hook.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::merge;
use crate::engine::run::{Hold, Repair};
use crate::engine::stages::gate_id::GateKind;
use crate::engine::stages::gates::{Gate, GateStatus};
use crate::engine::stages::stage::{DeclaredEdit, StageRound};
use crate::engine::stages::test_results::missing_program;
use crate::git::hooks::{COMMIT_HOOKS, HookPlace, Hooks};
use crate::git::worktree::Worktree;
use crate::runtime::hook_access;
use crate::runtime::jobs::Finished;
use crate::runtime::turn::Turn;
use crate::support::error::{Error, Kind, Result};
use crate::support::{blocking, files, text};

/// Two formatters may each need a try of their own.
const MAX_TRIES: u32 = 3;
/// okstra writes its messages in UTF-8, whatever the user writes theirs in.
const UTF8_MESSAGE: &str = "i18n.commitEncoding=UTF-8";
/// A missing program counts as a hook's cause of failure only within this many of its last lines.
const TAIL_LINES: usize = 4;

pub enum Outcome {
    /// The worktree's HEAD has the work, and the hooks made these edits to other files.
    Made(Vec<DeclaredEdit>),
    /// The work is left in the index.
    Rejected(Box<Gate>),
    Held(Hold),
}

/// Kept in a file, so that a restarted daemon continues where the last one stopped.
#[derive(Clone, Serialize, Deserialize)]
struct Staged {
    /// The tree of the executor's work.
    work: String,
    /// Its changes to the hooks' own files, which the hooks do not get.
    withheld: Vec<String>,
    /// The number of the try, and the tree that it was given.
    last_try: Option<(u32, String)>,
}

struct Committer<'a> {
    turn: &'a Turn,
    round: &'a StageRound,
    tree: &'a Worktree,
}

pub async fn make(turn: &Turn, round: &StageRound, tree: &Worktree, message: &str) -> Result<Outcome> {
    Committer { turn, round, tree }.make(message).await
}

impl Committer<'_> {
    fn job(&self, suffix: &str) -> String {
        format!("{}-commit{suffix}", self.turn.scope())
    }

    fn file(&self, suffix: &str) -> PathBuf {
        self.turn.app.home.run_scratch(&self.turn.run().id).join(self.job(suffix))
    }

    /// Runs git in the worktree. `work` also gets the commit at which the round began.
    async fn in_tree<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Worktree, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (tree, start) = (self.tree.clone(), self.round.start.clone());
        blocking(move || work(&tree, &start)).await
    }

    async fn make(&self, message: &str) -> Result<Outcome> {
        let (jobs, job) = (self.turn.jobs(), self.job(""));
        let checkout = self.turn.run().spec.checkout.clone();
        let hooks = self.in_tree(move |tree, _| tree.users_hooks(&checkout, COMMIT_HOOKS)).await?;
        let mut staged: Option<Staged> = files::read_json(&self.file(".json"))?;
        if !jobs.was_started(&job).await? {
            if staged.is_none() {
                let has_hooks = hooks.is_some();
                // The executor's own commits have passed no hook and have no signature.
                let stage = move |tree: &Worktree, start: &str| {
                    tree.stage_work(start, has_hooks || tree.signs_commits()?)
                };
                if !self.in_tree(stage).await? {
                    return Ok(Outcome::Made(Vec::new()));
                }
                files::write(&self.file(".txt"), message)?;
            }
            if let Some(hooks) = &hooks {
                let (judged, finished) = self.run_hooks(hooks, staged).await?;
                if !finished.succeeded() {
                    return self.rejection(&judged, &finished).await;
                }
                staged = Some(judged);
            }
        }

        let message = self.file(".txt").to_string_lossy().into_owned();
        let mut commit = vec!["git", "-c", UTF8_MESSAGE, "-c", "core.hooksPath=/dev/null"];
        commit.extend(["commit", "--quiet", "--no-verify", "--file", &message]);
        let finished = jobs.program(&job, &commit, self.tree.path()).await?;
        // If the monitor was killed after git had committed, the retry finds nothing to commit.
        if !finished.succeeded() && self.in_tree(|tree, _| tree.has_staged_changes()).await? {
            let failed =
                format!("git cannot commit the stage's work: {}", text::clip(&finished.output(), 400));
            let failed = Error::new(Kind::Git, failed).hint("Fix that, and resume. No work is lost.");
            let held = merge::credentials_hold(&finished).map(Outcome::Held).ok_or(failed);
            return jobs.forget(&job).await.and(held);
        }
        let Some(Staged { work, .. }) = staged else { return Ok(Outcome::Made(Vec::new())) };
        let by_hooks = self.in_tree(move |tree, start| {
            let git = tree.git();
            let (mut edited, by_executor) =
                (git.changed_paths(&work, "HEAD")?, git.changed_paths(start, &work)?);
            edited.retain(|path| !by_executor.contains(path));
            Ok(edited)
        });
        let declared = |path| DeclaredEdit { path, reason: "your commit hook changed it".into() };
        Ok(Outcome::Made(by_hooks.await?.into_iter().map(declared).collect()))
    }

    /// Leaves HEAD where the round began, and the work in the index as the hooks left it.
    async fn run_hooks(&self, hooks: &Hooks, earlier: Option<Staged>) -> Result<(Staged, Finished)> {
        let mut staged = match earlier {
            Some(staged) => staged,
            None => self.note_work(hooks).await?,
        };
        let (mut number, mut given) = match staged.last_try.clone() {
            Some(last) => last,
            None => (1, self.prepare_try(hooks, &staged).await?),
        };
        let finished = loop {
            staged.last_try = Some((number, given.clone()));
            files::write_json(&self.file(".json"), &staged)?;
            let finished = self.try_commit(hooks, number).await?;
            if finished.succeeded() || number == MAX_TRIES {
                break finished;
            }
            let now = self.prepare_try(hooks, &staged).await?;
            if now == given {
                break finished;
            }
            (number, given) = (number + 1, now);
        };
        let (hooks, Staged { work, withheld, .. }, message) =
            (hooks.clone(), staged.clone(), self.file(".txt"));
        self.in_tree(move |tree, start| {
            let git = tree.git();
            if git.commit("HEAD")?.as_deref() != Some(start) {
                files::write(&message, git.run(&["log", "-1", "--format=%B", "HEAD", "--"])? + "\n")?;
                git.run(&["reset", "--quiet", "--soft", start])?;
            }
            tree.take_hooks_away(&hooks, &work, &withheld)?;
            tree.unstage_forbidden(start, false)
        })
        .await?;
        Ok((staged, finished))
    }

    /// Stages what an earlier try reformatted. Returns the tree that the hooks get.
    async fn prepare_try(&self, hooks: &Hooks, staged: &Staged) -> Result<String> {
        let (hooks, base, withheld) = (hooks.clone(), self.round.base.clone(), staged.withheld.clone());
        self.in_tree(move |tree, start| {
            tree.stage_hooks_edits(start)?;
            tree.put_hooks_in_place(&hooks, &base, &withheld)?;
            tree.git().run(&["write-tree"])
        })
        .await
    }

    /// A hook's own file stays as the stage has it only if the approved plan names that very file.
    async fn note_work(&self, hooks: &Hooks) -> Result<Staged> {
        let base = self.round.base.clone();
        let (mut withheld, work) = self
            .in_tree(move |tree, _| {
                let work = tree.git().run(&["write-tree"])?;
                Ok((tree.git().changed_paths(&base, &work)?, work))
            })
            .await?;
        let stage = self.turn.stage()?;
        withheld.retain(|path| {
            hooks.are_defined_by(path) && stage.planned_paths().all(|planned| planned != path)
        });
        let staged = Staged { work, withheld, last_try: None };
        files::write_json(&self.file(".json"), &staged).map(|()| staged)
    }

    async fn try_commit(&self, hooks: &Hooks, number: u32) -> Result<Finished> {
        let (jobs, job) = (self.turn.jobs(), self.job(&format!("-hooks-{number}")));
        // A job of an earlier daemon must end before its sandbox is prepared again.
        jobs.was_started(&job).await?;
        let settings = hook_access::settings(jobs, self.tree, hooks).await?;
        let folder = match &hooks.place {
            HookPlace::GitFolder => None,
            HookPlace::Fixed(folder) => Some(format!("core.hooksPath={}", folder.display())),
            HookPlace::Relative { folder, .. } => Some(format!("core.hooksPath={folder}")),
        };
        let message = std::fs::read_to_string(self.file(".txt")).unwrap_or_default();
        let mut argv = vec!["git", "-c", UTF8_MESSAGE];
        argv.extend(folder.iter().flat_map(|setting| ["-c", setting.as_str()]));
        argv.extend(["commit", "--quiet", "--no-gpg-sign", "--allow-empty", "--message", &message]);
        jobs.program_with_settings(&job, &argv, self.tree.path(), &settings).await
    }

    /// So that the hooks run again when the run is resumed.
    async fn forget_tries(&self, staged: &Staged) -> Result<()> {
        for number in 1..=staged.last_try.as_ref().map_or(0, |(number, _)| *number) {
            self.turn.jobs().forget(&self.job(&format!("-hooks-{number}"))).await?;
        }
        files::remove(&self.file(".json"))
    }

    async fn rejection(&self, staged: &Staged, finished: &Finished) -> Result<Outcome> {
        // Nothing is signed here, so a hook that speaks of signing is not believed.
        let hold = merge::credentials_hold(finished);
        if let Some(hold @ Hold::Repair { what: Repair::Identity, .. }) = hold {
            return self.forget_tries(staged).await.map(|()| Outcome::Held(hold));
        }
        let output = finished.output();
        let missing = output.lines().rev().take(TAIL_LINES).find_map(missing_program);
        // A path may be one that the executor broke.
        if let Some(program) = missing.filter(|program| !program.contains('/')) {
            let stop = Error::new(Kind::Refused, format!("your commit hook calls `{program}`, which the sandbox does not find"))
                .hint("Install it and resume: no work is lost. If it is installed, add its folder to sandbox.read in .okstra/project.json.");
            return self.forget_tries(staged).await.and(Err(stop));
        }
        let mut detail = String::from("your commit hook rejects the work");
        detail.extend(finished.sandbox_hint().map(|hint| format!(". {}", hint.trim_end_matches('.'))));
        let gate = Gate::new(GateKind::Commit, GateStatus::Failed, detail);
        Ok(Outcome::Rejected(Box::new(Gate { ran: Some(finished.to_gate_record("git commit")), ..gate })))
    }
}

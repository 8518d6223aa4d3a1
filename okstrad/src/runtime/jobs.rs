//! Commands that okstra runs itself, under a monitor: checks, set-up, gates, and git with the user's credentials.
//! A job is known by its name, so one that a dead daemon started is adopted and never run twice.

use std::path::Path;

use super::app::App;
use super::{exports, project_secrets};
use crate::engine::planning::plan::{Stage, covers};
use crate::engine::run::Run;
use crate::engine::stages::gates::Ran;
use crate::engine::work::Work;
use crate::git::worktree::Worktree;
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};
use crate::support::{blocking, files, text};
use crate::workers::job::{End, Job, JobDir, Output};
use crate::workers::supervisor::{self, Outcome};

const OUTPUT_BYTES: u64 = 2048;

pub struct Finished {
    pub end: End,
    pub dir: JobDir,
}

impl Finished {
    pub fn exit_code(&self) -> Option<i32> {
        if let End::Exited { code } = self.end { Some(code) } else { None }
    }

    pub fn succeeded(&self) -> bool {
        self.exit_code() == Some(0)
    }

    /// The end of stdout and of stderr.
    pub fn output(&self) -> String {
        let ends = [self.dir.stdout(), self.dir.stderr()]
            .map(|log| files::read_end(&log, OUTPUT_BYTES).unwrap_or_default());
        text::strip_controls(&String::from_utf8_lossy(&ends.concat())).trim().into()
    }

    /// What a gate keeps of it.
    pub fn as_ran(&self, command: &str) -> Ran {
        Ran {
            command: command.into(),
            exit_code: self.exit_code(),
            output: self.output(),
            logs: self.dir.path().into(),
        }
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&files::read_end(&self.dir.stdout(), 64 * 1024).unwrap_or_default()).into()
    }

    pub fn printed(&self, words: &str) -> bool {
        let holds = |log: &Path| {
            std::fs::read(log)
                .is_ok_and(|bytes| text::strip_controls(&String::from_utf8_lossy(&bytes)).contains(words))
        };
        holds(&self.dir.stdout()) || holds(&self.dir.stderr())
    }
}

/// What a job is given to run with.
#[derive(Clone)]
pub struct Means {
    pub env: Env,
    pub timeout: std::time::Duration,
}

#[derive(Clone, Copy)]
pub struct Jobs<'a> {
    pub app: &'a App,
    pub run: &'a Run,
}

type Adjust = Box<dyn FnOnce(&Worktree) -> Result<()> + Send>;

impl Jobs<'_> {
    pub fn dir(self, name: &str) -> JobDir {
        self.app.job_dir(&self.run.id, &format!("{}-{name}", self.run.id))
    }

    /// Waits for the job if it is running. False if it was never started.
    pub async fn was_started(self, name: &str) -> Result<bool> {
        Ok(self.dir(name).path().exists() && supervisor::outcome(&self.dir(name)).await?.is_some())
    }

    /// Lets the job be run again.
    pub async fn forget(self, name: &str) -> Result<()> {
        self.was_started(name).await?;
        files::remove(self.dir(name).path())
    }

    pub async fn shell(self, name: &str, command: &str, cwd: &Path) -> Result<Finished> {
        self.program(name, &["/bin/sh", "-c", command], cwd).await
    }

    pub async fn program(self, name: &str, argv: &[&str], cwd: &Path) -> Result<Finished> {
        self.program_with(name, argv, cwd, &self.users_means()?).await
    }

    pub async fn program_with(
        self,
        name: &str,
        argv: &[&str],
        cwd: &Path,
        means: &Means,
    ) -> Result<Finished> {
        for _ in 0..2 {
            if let Some(finished) = self.once(name, argv, cwd, means).await? {
                return Ok(finished);
            }
        }
        Err(Error::new(Kind::Io, format!("the monitor of {name} was killed twice"))
            .hint("Find what kills it, such as a lack of memory."))
    }

    /// The caller's environment, and an attempt's deadline.
    pub fn users_means(self) -> Result<Means> {
        let mut env = self.app.environment(&self.run.id)?;
        // A plan's commands may call `okstra worktree-status`.
        let beside = std::env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
        env.set(
            "PATH",
            std::env::join_paths(env.search_path().into_iter().chain(beside)).unwrap_or_default().display(),
        );
        env.set("OKSTRA_QA_DIR", exports::RunFiles(self.run).task_dir().join("qa").display());
        env.set("GIT_EDITOR", "true");
        Ok(Means { env, timeout: self.run.spec.limits.attempt_timeout.unsigned_abs() })
    }

    /// `None` if the job was lost with its monitor or the machine, when it may or may not have had its effect.
    pub async fn once(
        self,
        name: &str,
        argv: &[&str],
        cwd: &Path,
        means: &Means,
    ) -> Result<Option<Finished>> {
        let (dir, Means { env, timeout }) = (self.dir(name), means.clone());
        // A test suite may be silent for as long as it runs.
        let job = Job {
            argv: argv.iter().map(|word| (*word).into()).collect(),
            cwd: cwd.into(),
            output: Output::LogOnly,
            timeout,
            stall_timeout: timeout,
        };
        // `cancel` stores its decision and then looks for folders. In the opposite order here, one sees the other.
        files::create_private_dir(dir.path())?;
        self.require_active().await?;
        let outcome = supervisor::run(&dir, job, env).await?;
        self.require_active().await?;
        match outcome {
            Outcome::Recorded(record) if record.end != End::Interrupted => {
                Ok(Some(Finished { end: record.end, dir }))
            }
            Outcome::Recorded(_) | Outcome::MonitorKilled | Outcome::Rebooted => {
                files::remove(dir.path()).map(|()| None)
            }
        }
    }

    async fn require_active(self) -> Result<()> {
        let is_active = self.app.store.write().await?.run(&self.run.id).await?.state.is_active();
        if is_active {
            Ok(())
        } else {
            Err(Error::new(Kind::Refused, format!("run {} has ended", self.run.id)))
        }
    }

    /// Makes a worktree fit to run commands in, once:
    /// checks `commit` out, calls `adjust`, copies `sync` and runs `setup`.
    /// True if it did so just now.
    pub async fn set_up(
        self,
        tree: &Worktree,
        recipe: Recipe<'_>,
        adjust: impl FnOnce(&Worktree) -> Result<()> + Send + 'static,
    ) -> Result<bool> {
        self.set_up_boxed(tree, recipe, Box::new(adjust)).await
    }

    /// Apart from `set_up`, so that it is compiled once and not for each caller.
    async fn set_up_boxed(self, tree: &Worktree, recipe: Recipe<'_>, adjust: Adjust) -> Result<bool> {
        if tree.local_paths()?.is_some() {
            return self.learn_secrets(tree, recipe.sync).await.map(|()| false);
        }
        let name = format!("{}-setup", recipe.name);
        if !tree.is_ready() {
            // What an earlier set-up built went with the earlier worktree.
            self.forget(&name).await?;
        }
        let (fresh, commit, checkout, sync) =
            (tree.clone(), recipe.commit.to_owned(), self.run.spec.checkout.clone(), recipe.sync.to_vec());
        if !self.was_started(&name).await? {
            blocking(move || {
                fresh
                    .ensure(&commit)
                    .and_then(|()| adjust(&fresh))
                    .and_then(|()| fresh.sync_from(&checkout, &sync))
            })
            .await?;
        }
        self.learn_secrets(tree, recipe.sync).await?;
        if !recipe.setup.is_empty() {
            let finished = self.shell(&name, &setup_script(recipe.setup), tree.path()).await?;
            if !finished.succeeded() {
                let (said, failed) = (text::clip(&finished.output(), 300), tree.clone());
                blocking(move || failed.remove()).await?;
                return Err(Error::new(
                    Kind::Refused,
                    format!(
                        "the project's worktree.setup failed ({}), so nothing was run there: {said}",
                        finished.end
                    ),
                )
                .hint(format!("Its output is in {}. Mend the cause.", finished.dir.path().display())));
            }
        }
        let stages = if let Work::Build(build) = &self.run.spec.work { &build.plan.stages[..] } else { &[] };
        let is_synced = |path: &&str| recipe.sync.iter().any(|synced| covers(synced, path));
        let planned: Vec<String> = stages
            .iter()
            .flat_map(Stage::planned_paths)
            .filter(|path| !is_synced(path))
            .map(String::from)
            .collect();
        let tree = tree.clone();
        blocking(move || {
            tree.mark_set_up(|path| !path.ends_with('/') && planned.iter().any(|file| file == path))
        })
        .await
        .map(|()| true)
    }

    /// The copies may be older or newer than the files that were read when the run was started or resumed.
    async fn learn_secrets(self, tree: &Worktree, synced: &[String]) -> Result<()> {
        if synced.is_empty() {
            return Ok(());
        }
        let (env, run) = (self.app.environment(&self.run.id)?, self.run.clone());
        let (worktree, synced) = (tree.path().to_owned(), synced.to_vec());
        match blocking(move || Ok(project_secrets::with_copies(&env, &run, &worktree, &synced))).await? {
            Some(secrets) => self.app.keep_secrets(&self.run.id, &secrets),
            None => Ok(()),
        }
    }
}

/// The path of okstrad, for a command line that starts it again.
pub fn own_program() -> Result<String> {
    let program = std::env::current_exe().map_err(Error::internal)?;
    // Linux says this of a running program whose file an upgrade has replaced.
    Ok(program.to_string_lossy().trim_end_matches(" (deleted)").into())
}

pub fn setup_script(commands: &[String]) -> String {
    commands.iter().map(|command| format!("(\n{command}\n)")).collect::<Vec<_>>().join(" &&\n")
}

pub struct Recipe<'a> {
    pub name: &'a str,
    pub commit: &'a str,
    pub sync: &'a [String],
    pub setup: &'a [String],
}

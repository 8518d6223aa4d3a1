//! Commands that okstra runs itself, under a monitor: checks, set-up, gates, and git with the user's credentials.
//! A job is identified by its name, so one started before a daemon restart is adopted and never run twice.

use std::path::Path;
use std::time::Duration;

use super::app::App;
use super::confinement::{self, Access, Confined};
use super::project_secrets;
use crate::engine::planning::plan::{Stage, covers};
use crate::engine::run::Run;
use crate::engine::stages::gates::ExecutedCommand;
use crate::engine::work::Work;
use crate::git::git_folder::hide_filters_and_drivers;
use crate::git::worktree::Worktree;
use crate::sandbox::Sandbox;
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};
use crate::support::{blocking, files, patterns, text};
use crate::workers::job::{End, Job, JobDir, Output};
use crate::workers::supervisor::{self, Outcome};

const OUTPUT_TAIL_BYTES: u64 = 2048;

/// A job that has ended.
pub struct Finished {
    pub end: End,
    pub dir: JobDir,
    hint: Option<String>,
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
        let tails = [self.dir.stdout(), self.dir.stderr()]
            .map(|log| files::read_end(&log, OUTPUT_TAIL_BYTES).unwrap_or_default());
        text::strip_controls(&String::from_utf8_lossy(&tails.concat())).trim().into()
    }

    /// If it failed and the sandbox may be the cause: how, and the setting that would allow it.
    pub fn sandbox_hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// The output, and then any hint about the sandbox.
    pub fn explained_output(&self) -> String {
        self.sandbox_hint().map_or(self.output(), |hint| format!("{}\n{hint}", self.output()))
    }

    /// The command, exit code and output, as a gate stores them.
    pub fn to_gate_record(&self, command: &str) -> ExecutedCommand {
        ExecutedCommand {
            command: command.into(),
            exit_code: self.exit_code(),
            output: self.explained_output(),
            logs: self.dir.path().into(),
        }
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&files::read_end(&self.dir.stdout(), 64 * 1024).unwrap_or_default()).into()
    }

    pub fn printed(&self, expected: &str) -> bool {
        self.whole_output().contains(expected)
    }

    /// All of stdout, and then of stderr.
    pub fn whole_output(&self) -> String {
        let logs = [self.dir.stdout(), self.dir.stderr()].map(|log| std::fs::read(log).unwrap_or_default());
        text::strip_controls(&String::from_utf8_lossy(&logs.join(&b'\n')))
    }
}

/// The environment, the time limit and the sandbox of a job.
#[derive(Clone)]
pub struct JobSettings {
    pub env: Env,
    pub timeout: Duration,
    sandbox: Option<Sandbox>,
    /// The worktree in which it runs a model's code.
    handed_over: Option<Worktree>,
}

impl JobSettings {
    /// For a command whose tests are counted. Without `-v`, `go test` does not say which ran and which were skipped.
    pub fn naming_each_test(mut self) -> Self {
        let go_flags = format!("{} -v", self.env.get("GOFLAGS").unwrap_or_default());
        self.env.set("GOFLAGS", go_flags.trim_start());
        self
    }

    async fn hand_over(&self) -> Result<()> {
        let Some(tree) = self.handed_over.clone() else { return Ok(()) };
        blocking(move || tree.hand_over()).await
    }
}

/// How to set up a worktree.
pub struct SetupSpec<'a> {
    /// The prefix of the set-up job's name.
    pub name: &'a str,
    pub commit: &'a str,
    /// Paths to copy from the user's checkout.
    pub sync: &'a [String],
    /// Shell commands to run afterwards.
    pub setup: &'a [String],
}

/// Runs jobs for one run.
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

    /// Deletes the job's record once it has ended, so that it can be run again.
    pub async fn forget(self, name: &str) -> Result<()> {
        self.was_started(name).await?;
        files::remove(self.dir(name).path())
    }

    /// Runs a shell line in the sandbox, at the top of the worktree.
    pub async fn shell_confined(
        self,
        name: &str,
        command: &str,
        tree: &Worktree,
        access: Access,
    ) -> Result<Finished> {
        let settings = self.confined(tree, access).await?;
        self.program_with_settings(name, &["/bin/sh", "-c", command], tree.path(), &settings).await
    }

    /// Unconfined, so only for a command that the user typed.
    pub async fn shell(self, name: &str, command: &str, tree: &Worktree) -> Result<Finished> {
        let mut env = confinement::pointed_at(self.app, self.run, tree).await?;
        confinement::add_job_variables(&mut env, self.run);
        let settings = JobSettings { env, ..self.default_settings()? };
        self.program_with_settings(name, &["/bin/sh", "-c", command], tree.path(), &settings).await
    }

    /// Unconfined, so only for okstra's own `git` and `gh` commands.
    pub async fn program(self, name: &str, argv: &[&str], cwd: &Path) -> Result<Finished> {
        let mut settings = self.default_settings()?;
        hide_filters_and_drivers(&mut settings.env);
        self.program_with_settings(name, argv, cwd, &settings).await
    }

    pub async fn program_with_settings(
        self,
        name: &str,
        argv: &[&str],
        cwd: &Path,
        settings: &JobSettings,
    ) -> Result<Finished> {
        for _ in 0..2 {
            if let Some(finished) = self.run_once(name, argv, cwd, settings).await? {
                return Ok(finished);
            }
        }
        Err(Error::new(Kind::Io, format!("the monitor of {name} was killed twice"))
            .hint("Find out what is killing it. The system may be out of memory."))
    }

    /// The caller's environment, with `limits.attempt_timeout` as the time limit.
    pub fn default_settings(self) -> Result<JobSettings> {
        let mut env = self.app.environment(&self.run.id)?;
        confinement::add_job_variables(&mut env, self.run);
        let timeout = self.run.spec.limits.attempt_timeout.unsigned_abs();
        Ok(JobSettings { env, timeout, sandbox: None, handed_over: None })
    }

    /// The settings of a job that runs a model's code in `tree`.
    pub async fn confined(self, tree: &Worktree, access: Access) -> Result<JobSettings> {
        let Confined { env, sandbox, .. } = confinement::confine(self.app, self.run, tree, access).await?;
        Ok(JobSettings { env, sandbox, handed_over: Some(tree.clone()), ..self.default_settings()? })
    }

    /// Runs the job without retrying. `None` if its monitor was killed or the machine restarted, in which case the
    /// job may or may not have taken effect.
    pub async fn run_once(
        self,
        name: &str,
        argv: &[&str],
        cwd: &Path,
        settings: &JobSettings,
    ) -> Result<Option<Finished>> {
        let (dir, timeout) = (self.dir(name), settings.timeout);
        // A test suite may be silent for as long as it runs.
        let mut job = Job {
            argv: argv.iter().map(|word| (*word).into()).collect(),
            cwd: cwd.into(),
            output: Output::LogOnly,
            timeout,
            stall_timeout: timeout,
        };
        // `cancel` stores its decision and then looks for job folders. Doing the reverse here ensures that at least
        // one side sees the other.
        files::create_private_dir(dir.path())?;
        self.require_active().await?;
        if let Some(sandbox) = &settings.sandbox {
            job.argv = sandbox.wrap(dir.path(), job.argv)?;
        }
        settings.hand_over().await?;
        let outcome = supervisor::run(&dir, job, settings.env.clone()).await?;
        settings.hand_over().await?;
        self.require_active().await?;
        match outcome {
            Outcome::Recorded(record) if record.end != End::Interrupted => {
                let mut finished = Finished { end: record.end, dir, hint: None };
                if let Some(sandbox) = settings.sandbox.as_ref().filter(|_| !finished.succeeded()) {
                    let caller = self.app.environment(&self.run.id)?;
                    finished.hint = sandbox.hint(&finished.output(), &caller, &settings.env);
                }
                Ok(Some(finished))
            }
            Outcome::Recorded(_) | Outcome::MonitorKilled | Outcome::Rebooted => {
                files::remove(dir.path()).map(|()| None)
            }
        }
    }

    async fn require_active(self) -> Result<()> {
        // Waits for a `cancel` that is being stored.
        let _no_writes = self.app.store.write().await?;
        if self.app.store.progress(&self.run.id).await?.run.state.is_active() {
            Ok(())
        } else {
            Err(Error::new(Kind::Refused, format!("run {} has ended", self.run.id)))
        }
    }

    /// Sets up a worktree unless that is already done: checks out `commit`, calls `adjust`, copies `sync` and runs
    /// `setup`. Returns true if this call did the set-up.
    pub async fn set_up(
        self,
        tree: &Worktree,
        spec: SetupSpec<'_>,
        adjust: impl FnOnce(&Worktree) -> Result<()> + Send + 'static,
    ) -> Result<bool> {
        self.set_up_boxed(tree, spec, Box::new(adjust)).await
    }

    /// Separate from the generic `set_up`, so that it is compiled once and not for each caller.
    async fn set_up_boxed(self, tree: &Worktree, spec: SetupSpec<'_>, adjust: Adjust) -> Result<bool> {
        if tree.local_paths()?.is_some() {
            return self.record_synced_secrets(tree, spec.sync).await.map(|()| false);
        }
        let name = format!("{}-setup", spec.name);
        if !tree.is_ready() {
            // The worktree is gone, and with it whatever an earlier set-up built, so the job must run again.
            self.forget(&name).await?;
        }
        let fresh = tree.clone();
        let commit = spec.commit.to_owned();
        let checkout = self.run.spec.checkout.clone();
        let sync = spec.sync.to_vec();
        let build = if let Work::Build(build) = &self.run.spec.work { Some(build) } else { None };
        // A set-up that fetches them gets their whole history.
        let fills_submodules =
            build.is_some_and(|build| !build.setup.iter().any(|command| command.contains("submodule")));
        if !self.was_started(&name).await? {
            blocking(move || {
                fresh.ensure(&commit)?;
                adjust(&fresh)?;
                if fills_submodules {
                    fresh.fill_submodules(&checkout)?;
                }
                fresh.sync_from(&checkout, &sync)
            })
            .await?;
        }
        self.record_synced_secrets(tree, spec.sync).await?;
        if !spec.setup.is_empty() {
            let finished =
                self.shell_confined(&name, &setup_script(spec.setup), tree, Access::for_set_up()).await?;
            if !finished.succeeded() {
                let output = text::clip(&finished.output(), 300);
                let failed = tree.clone();
                blocking(move || failed.remove()).await?;
                return Err(Error::new(
                    Kind::Refused,
                    format!(
                        "the project's worktree.setup failed ({}), so nothing was run there: {output}",
                        finished.end
                    ),
                )
                .hint(format!(
                    "Its output is in {}. Fix the cause, or change worktree.setup in .okstra/project.json.{}",
                    finished.dir.path().display(),
                    finished.sandbox_hint().map_or(String::new(), |hint| format!(" {hint}"))
                )));
            }
        }
        let stages = build.map_or(&[][..], |build| &build.plan.stages[..]);
        let synced = patterns::expand(&self.run.spec.checkout, spec.sync);
        let is_synced = |path: &&str| synced.iter().any(|synced| covers(synced, path));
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

    /// Records the secrets in the synced files, which may differ from those read when the run was started or resumed.
    async fn record_synced_secrets(self, tree: &Worktree, synced: &[String]) -> Result<()> {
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

/// A shell script that runs each command in a subshell, and stops at the first failure.
pub fn setup_script(commands: &[String]) -> String {
    commands.iter().map(|command| format!("(\n{command}\n)")).collect::<Vec<_>>().join(" &&\n")
}

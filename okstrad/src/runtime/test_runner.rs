//! Runs a worker's test on one version of the code. Each run starts from a clean checkout and a new set-up, so nothing
//! that was built from another version can decide its result.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::SignedDuration;

use super::confinement::Access;
use super::jobs::{Finished, Jobs, SetupSpec};
use super::{test_files, worktrees};
use crate::engine::edits::Edit;
use crate::engine::proof::{OUT_OF_TIME, why_no_test_can_run};
use crate::engine::reproduction::{Repro, ReproduceSpec, Reproduction, Trial};
use crate::engine::stages::test_counts::{TestCounts, shows_a_skip};
use crate::git::worktree::Worktree;
use crate::support::error::Result;
use crate::support::secrets::Secrets;
use crate::support::{blocking, fault_points, files, text};

/// Long enough for a first build, and short enough that one test which hangs leaves time for the others.
pub const TEST_TIMEOUT: Duration = Duration::from_mins(5);
const MAX_FAILURE_COLUMNS: usize = 300;
/// A syntax error in every language.
pub const NOT_CODE: &str = ")]} okstra broke this file on purpose";

/// The code that a test runs on.
#[derive(Clone, Default, serde::Serialize)]
pub struct Version {
    pub commit: String,
    pub edits: Vec<Edit>,
    /// Files that get [`NOT_CODE`] as their first line.
    pub broken: Vec<PathBuf>,
    /// Whether the test may replace a file, as it must once the user has committed and changed it.
    pub test_may_replace: bool,
}

impl Version {
    fn apply_to(&self, root: &Path) -> Result<(), String> {
        test_files::apply_edits(root, &self.edits)?;
        for path in &self.broken {
            let content = test_files::read(root, path)?.ok_or_else(|| format!("there is no {path:?}"))?;
            test_files::write(root, path, &[NOT_CODE.as_bytes(), b"\n", &content].concat())?;
        }
        Ok(())
    }
}

pub struct TestRunner<'a> {
    jobs: Jobs<'a>,
    spec: &'a ReproduceSpec,
    tree: Worktree,
    secrets: Secrets,
    /// For the tests' commands and their set-ups.
    pub time_left: Duration,
}

impl<'a> TestRunner<'a> {
    pub fn new(jobs: Jobs<'a>, spec: &'a ReproduceSpec) -> Result<Self> {
        let env = jobs.app.environment(&jobs.run.id)?;
        let tree = worktrees::named(jobs.app, jobs.run, &env, "tests");
        Ok(Self { jobs, spec, tree, secrets: Secrets::of(&env), time_left: Duration::MAX })
    }

    /// Runs a test that was proven earlier on `commit` with `edits`, with no control.
    pub async fn rerun(
        &mut self,
        label: &str,
        test: &Repro,
        commit: &str,
        edits: &[Edit],
    ) -> Result<Reproduction> {
        let version = Version {
            commit: commit.into(),
            edits: edits.into(),
            test_may_replace: true,
            ..Version::default()
        };
        self.run(label, test, &version).await
    }

    /// Fails only if the project's set-up or okstra itself does. Called again after a crash, it runs nothing twice.
    pub async fn run(&mut self, label: &str, test: &Repro, version: &Version) -> Result<Reproduction> {
        let name = format!("test-{label}-{}", &text::sha256(serde_json::to_string(&(test, version))?)[..8]);
        let saved = self.jobs.app.home.run_scratch(&self.jobs.run.id).join(format!("{name}.json"));
        if let Ok(Some(outcome)) = files::read_json(&saved) {
            return Ok(outcome);
        }
        let out_of_time = self.time_left.is_zero().then(|| OUT_OF_TIME.into());
        if let Some(why) = test.fault().or_else(|| why_no_test_can_run(&self.jobs.run.spec)).or(out_of_time) {
            return Ok(Reproduction::not_run(test, why));
        }
        let began = Instant::now();
        let prepared = self.prepare(&name, test, version).await?;
        self.time_left = self.time_left.saturating_sub(began.elapsed());
        let outcome = match prepared {
            Ok(()) if self.time_left.is_zero() => Reproduction::not_run(test, OUT_OF_TIME),
            Ok(()) => {
                let repeat = if version.broken.is_empty() { self.spec.repeat } else { 1 };
                Reproduction::of(test, &self.trials(&name, test, repeat).await?)
            }
            Err(why) => Reproduction::not_run(test, why),
        };
        files::write_json(&saved, &outcome)?;
        fault_points::reach("test-ran");
        Ok(outcome)
    }

    /// The inner error says why the test or the edits cannot be written.
    async fn prepare(&self, name: &str, test: &Repro, version: &Version) -> Result<Result<(), String>> {
        let (jobs, tree) = (self.jobs, &self.tree);
        let (setup_job, first_trial) = (format!("{name}-setup"), format!("{name}-1"));
        let is_ours = tree.is_occupied_by(name);
        if is_ours && jobs.was_started(&first_trial).await? {
            return Ok(Ok(()));
        }
        if !(is_ours && jobs.was_started(&setup_job).await?) {
            // Jobs that ran in a worktree which is gone cannot be checked against it.
            jobs.forget(&setup_job).await?;
            for number in 1..=self.spec.repeat {
                jobs.forget(&format!("{name}-{number}")).await?;
            }
            let (tree, name, version) = (tree.clone(), name.to_owned(), version.clone());
            let applied = blocking(move || {
                tree.hand_to(&name, &version.commit)?;
                Ok(version.apply_to(tree.path()))
            });
            if let Err(why) = applied.await? {
                return self.watch().await.map(|()| Err(why));
            }
        }
        // Nothing is synced: a file such as `.env` holds credentials.
        let setup = SetupSpec { name, commit: &version.commit, sync: &[], setup: &self.spec.setup };
        let mut hurried = jobs.run.clone();
        let limit = &mut hurried.spec.limits.attempt_timeout;
        *limit = self.time_left.try_into().map_or(*limit, |left: SignedDuration| left.min(*limit));
        Jobs { run: &hurried, ..jobs }.set_up(tree, setup, |_| Ok(())).await?;
        let written = test_files::write_test(tree.path(), test, version.test_may_replace);
        self.watch().await.map(|()| written)
    }

    async fn watch(&self) -> Result<()> {
        let tree = self.tree.clone();
        blocking(move || tree.watch_tracked_files()).await
    }

    async fn trials(&mut self, name: &str, test: &Repro, repeat: u32) -> Result<Vec<Trial>> {
        let access = Access { unreviewed: true, ..Access::default() };
        let mut settings = self.jobs.confined(&self.tree, access).await?.naming_each_test();
        let mut trials: Vec<Trial> = Vec::new();
        while trials.len() < repeat as usize && trials.last().is_none_or(Trial::is_worth_repeating) {
            settings.timeout = settings.timeout.min(TEST_TIMEOUT).min(self.time_left);
            let (job, began) = (format!("{name}-{}", trials.len() + 1), Instant::now());
            let argv = ["/bin/sh", "-c", &test.command];
            let finished = self.jobs.program_with_settings(&job, &argv, self.tree.path(), &settings).await?;
            self.time_left = self.time_left.saturating_sub(began.elapsed());
            trials.push(self.judge(test, finished).await?);
        }
        Ok(trials)
    }

    async fn judge(&self, test: &Repro, finished: Finished) -> Result<Trial> {
        let (tree, secrets) = (self.tree.clone(), self.secrets.clone());
        // The logs have secrets hidden, so the expected text must too.
        let test = Repro { expect_output: secrets.hide(&test.expect_output), ..test.clone() };
        blocking(move || {
            let output = finished.whole_output();
            let failure = test.failure_in(&output);
            Ok(Trial {
                counts: TestCounts::read(&output),
                is_skipped: shows_a_skip(&output, test.counts_on_failure),
                exit_code: finished.exit_code(),
                failure: failure.map(|line| text::clip(&secrets.hide(&line), MAX_FAILURE_COLUMNS)),
                altered: tree.altered_file()?,
                log: secrets.hide(&finished.explained_output()),
            })
        })
        .await
    }
}

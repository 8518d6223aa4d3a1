//! Runs the tests that workers wrote for their findings, each in a throwaway worktree.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use super::jobs::{JobSettings, Jobs, SetupSpec};
use super::turn::Turn;
use super::{convergence, snapshots, worktrees};
use crate::engine::ids::FindingId;
use crate::engine::reproduction::{Repro, ReproFile, ReproStatus, Reproduction, Trial};
use crate::store::events::Event;
use crate::support::error::{Error, Result};
use crate::support::secrets::Secrets;
use crate::support::{bare_env, blocking, files, text};

const TEST_TIMEOUT: Duration = Duration::from_mins(3);
/// Each test needs a checkout and a set-up, so a run tests only its most severe findings.
const MAX_FINDINGS_TESTED: usize = 50;
const MAX_TESTS_PER_FINDING: usize = 3;

pub async fn test_next_finding(turn: &Turn) -> Result<()> {
    let mut state = convergence::state_of(turn.view())?.clone();
    let finding = state.untested().cloned().ok_or_else(|| Error::internal("no finding has a test to run"))?;
    let tested = state.findings.iter().filter(|each| each.reproduction.is_some()).count();
    let mut outcomes: Vec<Reproduction> = Vec::new();
    for test in finding.tests().take(MAX_TESTS_PER_FINDING) {
        if tested >= MAX_FINDINGS_TESTED {
            outcomes.push(Reproduction::not_run(
                test,
                format!("a run tests {MAX_FINDINGS_TESTED} findings at most"),
            ));
        } else if outcomes.iter().all(|done| done.status != ReproStatus::Reproduced && done.test != *test) {
            outcomes.push(try_test(turn, &finding.id, test).await?);
        }
    }
    let outcome = outcomes.into_iter().min_by_key(|outcome| outcome.status);
    let outcome = outcome.ok_or_else(|| Error::internal("the finding has no test"))?;
    let status = outcome.status;
    state.record_reproduction(&finding.id, outcome);
    let mut tx = turn.write().await?;
    tx.put_convergence(&turn.run().id, turn.scope(), state).await?;
    tx.commit(&turn.run().id, Event::FindingTested { finding: finding.id, status }).await
}

pub async fn try_test(turn: &Turn, finding: &FindingId, test: &Repro) -> Result<Reproduction> {
    let (app, run) = (&turn.app, turn.run());
    let spec = run.spec.reproduce.as_ref().ok_or_else(|| Error::internal("this run may run no test"))?;
    if let Some(fault) = test.fault() {
        return Ok(Reproduction::not_run(test, fault));
    }
    // Named after its content, so that a restarted daemon adopts the same jobs.
    let name = format!("test-{finding}-{}", &text::sha256(serde_json::to_string(test)?)[..8]);
    let caller_env = app.environment(&run.id)?;
    let jobs = Jobs { app, run };
    let tree = worktrees::named(app, run, &caller_env, &name);
    // Nothing is synced: a file such as `.env` holds credentials.
    let commit = &snapshots::require_snapshot(&turn.progress)?.filled;
    let is_fresh = jobs
        .set_up(&tree, SetupSpec { name: &name, commit, sync: &[], setup: &spec.setup }, |_| Ok(()))
        .await?;
    let mut outcome = None;
    if is_fresh || !jobs.was_started(&format!("{name}-1")).await? {
        // In a recheck the user may have added the test itself to the repository.
        let written =
            test.files.iter().try_for_each(|file| write_test_file(tree.path(), file, spec.recheck.is_some()));
        outcome = written.err().map(|why| Reproduction::not_run(test, why));
    }

    let home = app.home.run_scratch(&run.id).join(format!("{name}-home"));
    files::create_private_dir(&home)?;
    let settings = JobSettings {
        env: bare_env::bare(&caller_env, &home),
        timeout: jobs.default_settings()?.timeout.min(TEST_TIMEOUT),
    };
    let mut trials: Vec<Trial> = Vec::new();
    while outcome.is_none()
        && trials.len() < spec.repeat as usize
        && trials.last().is_none_or(Trial::is_worth_repeating)
    {
        let job = format!("{name}-{}", trials.len() + 1);
        let finished = jobs
            .program_with_settings(&job, &["/bin/sh", "-c", &test.command], tree.path(), &settings)
            .await?;
        trials.push(Trial {
            exit_code: finished.exit_code(),
            printed_expected: finished.printed(&Secrets::of(&caller_env).hide(&test.expect_output)),
            log: Secrets::of(&caller_env).hide(&finished.output()),
        });
    }
    blocking(move || tree.remove()).await?;
    Ok(outcome.unwrap_or_else(|| Reproduction::of(test, &trials)))
}

/// Writes a test's file without following symbolic links. Unless `may_replace`, it refuses to overwrite a file, which
/// would let a test plant the defect that it claims to find.
fn write_test_file(worktree: &Path, file: &ReproFile, may_replace: bool) -> Result<(), String> {
    let relative = file.relative_path().ok_or("a path leads out of the worktree")?;
    let path = worktree.join(&relative);
    if relative.ancestors().any(|part| !part.as_os_str().is_empty() && worktree.join(part).is_symlink()) {
        return Err(format!("{:?} leads through a symbolic link", file.path));
    }
    if path.exists() && !may_replace {
        let is_the_same = std::fs::read(&path).is_ok_and(|content| content == file.content.as_bytes());
        return if is_the_same {
            Ok(())
        } else {
            Err(format!("{:?} would replace a file of the repository", file.path))
        };
    }
    let write = || {
        path.parent().map(std::fs::create_dir_all).transpose()?;
        files::if_present(std::fs::remove_file(&path))?;
        std::fs::File::create_new(&path)?.write_all(file.content.as_bytes())
    };
    write().map_err(|error| format!("{:?} cannot be written: {error}", file.path))
}

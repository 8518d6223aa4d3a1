//! Runs the user's `--check`, and sums its logs up for the workers.

use super::jobs::{Jobs, Recipe};
use super::snapshots::snapshot_of;
use super::turn::Turn;
use super::worktrees::check_worktree;
use crate::engine::run::CheckRun;
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::Result;
use crate::support::{files, text};
use crate::workers::job::JobDir;

/// Of each stream of a check, workers get this much from its end.
const CHECK_LOG_BYTES: u64 = 48 * 1024;
const CHECK_LOGS_SHOWN: usize = 4;

/// Every outcome, then the output of a few runs: failures first, and a pass to compare them with.
pub fn check_log(checks: &[CheckRun]) -> String {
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

//! Runs the user's `--check` command, and summarises its logs for the workers.

use super::confinement::Access;
use super::jobs::{Jobs, SetupSpec};
use super::snapshots::require_snapshot;
use super::turn::Turn;
use super::worktrees::check_worktree;
use crate::engine::run::CheckRun;
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::Result;
use crate::support::{files, text};
use crate::workers::job::JobDir;

/// Workers get this much from the end of a check's stdout, and of its stderr.
const CHECK_LOG_BYTES: u64 = 48 * 1024;
const MAX_CHECK_LOGS: usize = 4;

/// Every outcome, then the output of a few runs: failures first, and a pass to compare them with.
pub fn check_log(checks: &[CheckRun]) -> String {
    let numbered = || checks.iter().zip(1..);
    let mut log: String =
        numbered().map(|(check, number)| format!("run {number}: {}\n", check.ending)).collect();
    let failed = numbered().filter(|(check, _)| !check.passed).take(MAX_CHECK_LOGS - 1);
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

/// Runs the check one more time, first setting up its worktree if needed.
pub async fn run_check(turn: &Turn) -> Result<()> {
    let (app, run) = (&turn.app, turn.run());
    let Some(check) = &run.spec.check else { return Ok(()) };
    let env = app.environment(&run.id)?;
    let worktree = check_worktree(app, run, &env);
    let jobs = Jobs { app, run };
    let commit = &require_snapshot(&turn.progress)?.filled;
    jobs.set_up(
        &worktree,
        SetupSpec { name: "check", commit, sync: &check.sync, setup: &check.setup },
        |_| Ok(()),
    )
    .await?;

    let number = turn.progress.checks.len() + 1;
    let name = format!("check-{number}");
    let finished = if run.spec.reviews_a_pull_request() {
        let access = Access { unreviewed: true, ..Access::default() };
        jobs.shell_confined(&name, &check.command, &worktree, access).await?
    } else {
        jobs.shell(&name, &check.command, &worktree).await?
    };
    let (mut checks, passed) = (turn.progress.checks.clone(), finished.succeeded());
    checks.push(CheckRun { passed, ending: finished.end.to_string(), logs: finished.dir.path().into() });
    let mut tx = turn.write().await?;
    tx.put(&run.id, records::CHECKS, &checks).await?;
    tx.commit(&run.id, Event::CheckRan { number, passed }).await
}

//! The snapshot, the worktrees made of it, the user's check, and the audit after each batch.

use std::path::PathBuf;

use super::exports::{self, RunFiles};
use super::{App, Turn};
use crate::engine::attempt::{Invocation, InvocationState, Runner};
use crate::engine::progress::Progress;
use crate::engine::run::{CheckRun, CheckSpec, Notice, NoticeKind, Run, Snapshot};
use crate::git::worktree::Worktree;
use crate::git::{Git, snapshot};
use crate::store::events::Event;
use crate::store::records;
use crate::support::env::Env;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::{blocking, fault_points, files, new_id, text};
use crate::workers::job::{End, Job, JobDir, Output};
use crate::workers::supervisor::{self, Outcome};

/// Of each stream of a check, workers get this much from its end.
const CHECK_LOG_BYTES: u64 = 48 * 1024;
const CHECK_LOGS_SHOWN: usize = 4;

/// The one that a run's workers share.
pub fn worktree(app: &App, run: &Run, env: &Env) -> Worktree {
    Worktree::new(Git::new(&run.root, env), &app.home, &format!("okstra-{}", run.id))
}

pub fn check_worktree(app: &App, run: &Run, env: &Env) -> Worktree {
    Worktree::new(Git::new(&run.root, env), &app.home, &format!("okstra-{}-check", run.id))
}

pub fn snapshot_of(progress: &Progress) -> Result<&Snapshot> {
    progress.snapshot.as_ref().ok_or_else(|| Error::internal("the run has no snapshot yet"))
}

pub async fn take_snapshot(turn: &Turn) -> Result<()> {
    let (app, run) = (&turn.app, turn.run().clone());
    exports::write_overview(app, &run).await?;
    let git = Git::new(&run.spec.checkout, &app.environment(&run.id)?);
    let (reference, scratch) = (format!("refs/okstra/snapshots/{}", run.id), app.home.run_scratch(&run.id));
    let taken =
        blocking(move || snapshot::take(&git, run.spec.base_commit.as_deref(), &reference, &scratch)).await?;
    fault_points::reach("snapshot-ref-written");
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

/// Makes the worktree and the inputs, or makes them again for a run that failed and was resumed.
pub async fn furnish(app: &App, progress: &Progress) -> Result<PathBuf> {
    let (run, snapshot, checks) =
        (progress.run.clone(), snapshot_of(progress)?.clone(), progress.checks.clone());
    let env = app.environment(&run.id)?;
    let (worktree, inputs) = (worktree(app, &run, &env), Inputs::of(app, &run));
    if worktree.is_ready() && inputs.request.exists() {
        return Ok(worktree.path().into());
    }
    let brief = app.store.read().await?.get(&run.id, records::BRIEF).await?.unwrap_or_default();
    blocking(move || {
        worktree.ensure(&snapshot.filled)?;
        let history = Git::new(&run.root, &env).history(&snapshot.commit)?;
        files::write(&inputs.history, Secrets::of(&env).hide(&history))?;
        if !checks.is_empty() {
            files::write(&inputs.check_log, check_log(&checks))?;
        }
        files::write(&inputs.request, brief)?;
        Ok(worktree.path().into())
    })
    .await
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
    set_up(turn, check, &worktree).await?;

    let number = turn.progress.checks.len() + 1;
    let dir = app.job_dir(&run.id, &format!("{}-check-{number}", run.id));
    let end = run_shell(turn, &dir, &check.command, &worktree).await?;
    let mut checks = turn.progress.checks.clone();
    let passed = end == End::Exited { code: 0 };
    checks.push(CheckRun { passed, ending: end.to_string(), logs: dir.path().into() });
    let mut tx = turn.write().await?;
    tx.put(&run.id, records::CHECKS, &checks).await?;
    tx.commit(&run.id, Event::CheckRan { number, passed }).await
}

async fn set_up(turn: &Turn, check: &CheckSpec, worktree: &Worktree) -> Result<()> {
    let run = turn.run();
    let dir = turn.app.job_dir(&run.id, &format!("{}-setup", run.id));
    let (tree, setup_dir, commit) =
        (worktree.clone(), dir.clone(), snapshot_of(&turn.progress)?.filled.clone());
    let (checkout, sync) = (run.spec.checkout.clone(), check.sync.clone());
    blocking(move || {
        if !tree.is_ready() {
            // What an earlier set-up built went with the earlier worktree.
            files::remove(setup_dir.path())?;
            tree.ensure(&commit)?;
        }
        if setup_dir.started().exists() { Ok(()) } else { tree.sync_from(&checkout, &sync) }
    })
    .await?;
    if check.setup.is_empty() {
        return Ok(());
    }
    let script =
        check.setup.iter().map(|command| format!("(\n{command}\n)")).collect::<Vec<_>>().join(" &&\n");
    match run_shell(turn, &dir, &script, worktree).await? {
        End::Exited { code: 0 } => Ok(()),
        end => Err(Error::new(
            Kind::Refused,
            format!("the project's worktree.setup failed ({end}), so --check was not run"),
        )
        .hint(format!("Its output is in {}. Mend the cause.", dir.path().display()))),
    }
}

async fn run_shell(turn: &Turn, dir: &JobDir, command: &str, worktree: &Worktree) -> Result<End> {
    let (app, run) = (&turn.app, turn.run());
    let timeout = run.spec.limits.attempt_timeout.unsigned_abs();
    // A test suite may be silent for as long as it runs.
    let job = Job {
        argv: ["/bin/sh", "-c", command].map(String::from).into(),
        cwd: worktree.path().into(),
        output: Output::LogOnly,
        timeout,
        stall_timeout: timeout,
    };
    for _ in 0..2 {
        // `cancel` stores its decision and then looks for folders. In the opposite order here, one sees the other.
        files::create_private_dir(dir.path())?;
        drop(turn.write().await?);
        match supervisor::run(dir, job.clone(), app.environment(&run.id)?).await? {
            Outcome::Recorded(record) if record.end != End::Interrupted => return Ok(record.end),
            Outcome::Recorded(_) | Outcome::MonitorKilled | Outcome::Rebooted => files::remove(dir.path())?,
        }
    }
    Err(Error::new(Kind::Io, "the monitor of the check was killed twice")
        .hint("Find what kills it, such as a lack of memory."))
}

/// Between batches: reports and undoes any write to the worktree, and exports the replies, which until then no worker may see.
pub async fn audit(turn: &Turn) -> Result<()> {
    let (app, run) = (&turn.app, turn.run());
    let invocations = &turn.progress.invocations;
    let audited = app.store.read().await?.get(&run.id, records::AUDITED).await?.unwrap_or_default();
    let is_new =
        |invocation: &&Invocation| invocation.attempts.iter().any(|attempt| !audited.contains(&attempt.id));
    if invocations.iter().any(|invocation| invocation.state == InvocationState::Dispatched)
        || !invocations.iter().any(|each| is_new(&each))
    {
        return Ok(());
    }
    invocations.iter().filter(is_new).try_for_each(|invocation| export_replies(app, run, invocation))?;

    let worktree = worktree(app, run, &app.environment(&run.id)?);
    let (tree, commit) = (worktree.clone(), snapshot_of(&turn.progress)?.filled.clone());
    let (reference, scratch) =
        (format!("refs/okstra/rescued/{}-{}", run.id, audited.len()), app.home.run_scratch(&run.id));
    let (writes, saved) = blocking(move || {
        let writes = tree.writes(&commit)?;
        let saved = !writes.is_empty() && tree.rescue(&commit, &reference, &scratch).unwrap_or(false);
        Ok((writes, saved.then_some(reference)))
    })
    .await?;
    if !writes.is_empty() {
        let batch: std::collections::BTreeSet<_> =
            invocations.iter().filter(is_new).map(|each| each.kind.to_string()).collect();
        let message = format!(
            "A read-only worker wrote to the shared worktree during {}: {}. Others in that batch may have read it. It was undone{}.",
            Vec::from_iter(batch).join(" and "),
            text::clip(&Secrets::of(&app.environment(&run.id)?).hide(&writes.join(", ")), 400),
            saved.map(|reference| format!(", and kept under {reference}")).unwrap_or_default()
        );
        note_once(turn, NoticeKind::WorktreeWritten, message).await?;
        blocking(move || worktree.remove()).await?;
    }
    let attempts =
        invocations.iter().flat_map(|invocation| &invocation.attempts).map(|attempt| attempt.id.clone());
    let mut tx = turn.write().await?;
    tx.put(&run.id, records::AUDITED, &attempts.collect()).await?;
    tx.commit(&run.id, Event::BatchAudited { writes: writes.len() }).await?;
    exports::write_overview(app, run).await
}

pub async fn note_once(turn: &Turn, kind: NoticeKind, message: String) -> Result<()> {
    let notice = Notice { kind, worker: None, message };
    let mut tx = turn.write().await?;
    if tx.notices(&turn.run().id).await?.iter().any(|(_, noted)| *noted == notice) {
        return Ok(());
    }
    tx.commit(&turn.run().id, Event::Noted(notice)).await
}

pub fn export_replies(app: &App, run: &Run, invocation: &Invocation) -> Result<()> {
    let own = RunFiles(run);
    for (attempt, number) in
        invocation.attempts.iter().zip(1..).filter(|(attempt, _)| attempt.ending().is_some())
    {
        let is_the_result = attempt.fault().is_none() && number == invocation.attempts.len();
        let to = if is_the_result { own.result(invocation) } else { own.rejected_result(invocation, number) };
        let from = app.job_dir(&run.id, attempt.id.as_str()).reply();
        let is_the_leads_own = is_the_result && attempt.runner == Runner::NativeSession && to.exists();
        if from.exists() && !is_the_leads_own {
            own.keep_out_of_git()?;
            std::fs::create_dir_all(own.folder("worker-results"))
                .and_then(|()| std::fs::copy(&from, &to))
                .while_trying("write", &to)?;
        }
    }
    Ok(())
}

/// Removes the run's worktrees. What a worker left in the shared one is first saved under a ref, which is returned.
pub fn release_worktrees(app: &App, progress: &Progress, env: &Env) -> Result<Option<String>> {
    let run = &progress.run;
    check_worktree(app, run, env).remove()?;
    let shared = worktree(app, run, env);
    let reference = format!("refs/okstra/rescued/{}-{}", run.id, new_id());
    let saved = match &progress.snapshot {
        Some(snapshot) if run.root.exists() && !shared.writes(&snapshot.filled)?.is_empty() => {
            shared.rescue(&snapshot.filled, &reference, &app.home.run_scratch(&run.id))?
        }
        _ => false,
    };
    shared.remove().map(|()| saved.then_some(reference))
}

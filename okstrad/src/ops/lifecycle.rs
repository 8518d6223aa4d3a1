//! A run's holds and its ends: cancel, resume, and the clean-up that every end goes through.

use super::dossier::Dossier;
use super::registry::{Access, Operation, Registry, params};
use super::roster::{self, Providers};
use super::selector::Selector;
use super::status::RunAnswer;
use super::{App, Call, Turn, discussion, dispatch, exports, follow, workspace};
use crate::config::user::UserConfig;
use crate::engine::attempt::{AttemptState, Fault, FaultKind, Invocation, InvocationState, Runner};
use crate::engine::build::work::Work;
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::{RunId, WorkerId};
use crate::engine::run::{Driver, Hold, Notice, NoticeKind, Outcome, Run, RunState};
use crate::engine::task::TaskType;
use crate::store::Tx;
use crate::store::events::Event;
use crate::support::error::{Error, Kind, Result};
use crate::support::{blocking, fault_points, files};
use crate::workers::job::JobDir;
use crate::workers::supervisor;

pub fn register(registry: &mut Registry) {
    registry.add::<Cancel>().add::<Resume>();
}

/// Makes the run wait for the user, or with `None` go on. It stores nothing if that is how things stand.
pub async fn set_hold(turn: &Turn, hold: Option<Hold>) -> Result<()> {
    let wanted = hold.clone().map_or(RunState::Running, |hold| RunState::Waiting { hold });
    if turn.run().state == wanted {
        return Ok(());
    }
    let mut tx = turn.write().await?;
    let mut run = tx.run(&turn.run().id).await?;
    // A `resume` came in during this turn, and the hold was worked out from what it has since changed.
    if run.updated_at != turn.run().updated_at {
        return Ok(());
    }
    run.state = wanted;
    tx.update_run(&run).await?;
    tx.commit(
        &run.id,
        hold.map_or(Event::RunResumed { driver: run.driver }, |hold| Event::RunWaiting { hold }),
    )
    .await?;
    exports::write_overview(&turn.app, &run).await
}

/// Stores the outcome of a run that is still active. The driver then cleans up after it.
pub async fn decide(mut tx: Tx, id: &RunId, outcome: Outcome) -> Result<()> {
    let mut run = tx.run(id).await?;
    if !run.state.is_active() {
        return Ok(());
    }
    run.state = RunState::Closing { outcome: outcome.clone() };
    tx.update_run(&run).await?;
    tx.commit(id, Event::RunClosing { outcome }).await
}

pub async fn fail(app: &App, run: &RunId, error: Error) -> Result<()> {
    decide(app.store.write().await?, run, Outcome::Failed { message: error.message, hint: error.hint }).await
}

pub fn no_analysis(invocations: &[Invocation]) -> Error {
    let reason = |invocation: &Invocation| {
        format!(
            "\n  {}: {}",
            invocation.worker,
            invocation.last_fault().map_or("given up", |fault| &fault.message)
        )
    };
    let wanted = invocations.last().map_or(DispatchKind::Initial, |last| last.kind);
    let reasons: String =
        invocations.iter().filter(|invocation| invocation.kind == wanted).map(reason).collect();
    let what = match wanted {
        DispatchKind::Initial => "analysis",
        DispatchKind::Plan => "plan",
        _ => "result",
    };
    Error::new(Kind::Refused, format!("no worker gave a usable {what}:{reasons}"))
        .hint("`okstra logs` and `okstra doctor` show more.")
}

fn job_dirs(app: &App, run: &RunId) -> Vec<JobDir> {
    let entries = std::fs::read_dir(app.home.run_logs(run)).into_iter().flatten().flatten();
    entries.map(|entry| JobDir::new(entry.path())).filter(|dir| !dir.exit().exists()).collect()
}

/// Cleans up after a run whose outcome is decided, and closes it. It returns early while an attempt is still running.
pub async fn close(turn: &Turn) -> Result<()> {
    let (app, id) = (&turn.app, &turn.run().id);
    let RunState::Closing { outcome } = &turn.run().state else { return Ok(()) };
    let cancelled = *outcome == Outcome::Cancelled;
    let has_process = |invocation: &&Invocation| super::attempts::needs_attention(turn.run(), invocation);
    let running: Vec<_> =
        turn.progress.invocations.iter().filter(has_process).filter_map(Invocation::open_attempt).collect();
    if cancelled {
        let mut dirs =
            running.iter().map(|attempt| app.job_dir(id, attempt.id.as_str())).chain(job_dirs(app, id));
        dirs.try_for_each(|dir| supervisor::cancel(&dir))?;
    }
    if !running.is_empty() {
        return Ok(());
    }
    // A check's monitor is no attempt, and may have been started by an earlier daemon.
    for dir in job_dirs(app, id).iter().filter(|dir| dir.id().starts_with(id.as_str())) {
        supervisor::outcome(dir).await?;
    }

    let (shared, progress) = (app.clone(), turn.progress.clone());
    // A stage that was cut short keeps its worktree, so that resuming does not repeat its executor.
    let keeps_its_work = matches!(outcome, Outcome::Failed { .. })
        && progress.rounds.values().any(|round| round.outcome.is_none());
    let released = blocking(move || {
        if keeps_its_work {
            return Ok(None);
        }
        workspace::release_worktrees(
            &shared,
            &progress,
            &shared.environment(&progress.run.id).unwrap_or_default(),
        )
    })
    .await;
    files::remove(&app.home.run_scratch(id))?;
    fault_points::reach("scratch-removed");

    let left_behind = match released {
        Ok(saved) => saved
            .map(|reference| format!("Uncommitted work in the run's worktree was saved under {reference}.")),
        Err(error) => {
            Some(format!("The run's worktree is still there, and `okstra gc` frees it: {}", error.message))
        }
    };
    // Stored before the exports are written, since the error log is where the user reads it.
    if let Some(message) = left_behind {
        let notice = Notice { kind: NoticeKind::WorktreeWritten, worker: None, message };
        app.store.write().await?.commit(id, Event::Noted(notice)).await?;
    }

    let mut closed = Run { state: RunState::Closed { outcome: outcome.clone() }, ..turn.run().clone() };
    let exported = turn
        .progress
        .invocations
        .iter()
        .try_for_each(|invocation| exports::write_replies(app, &closed, invocation));
    // The run may be ending because its project cannot be written to, and that must not keep it from ending.
    if let Err(error) = exported.and(exports::write_overview(app, &closed).await) {
        tracing::warn!(run = %id, error = error.message, "the run's exports are out of date");
    }
    let mut tx = app.store.write().await?;
    closed = Run { state: closed.state, ..tx.run(id).await? };
    // A failed run keeps its queue, for when it is resumed.
    for invocation in
        turn.progress.invocations.iter().filter(|invocation| cancelled && !invocation.is_settled())
    {
        dispatch::give_up(app, &mut tx, id, invocation, Fault::new(FaultKind::Cancelled, "it was cancelled"))
            .await?;
    }
    tx.update_run(&closed).await?;
    tracing::info!(run = %id, state = %closed.state.status(), "run closed");
    tx.commit(id, Event::RunClosed { outcome: outcome.clone() }).await
}

params! {
    /// Stop a run and every process that it started
    pub struct Cancel {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
    }

    /// Continue a waiting or failed run, or hand a lead's run to the daemon. No accepted work is repeated
    pub struct Resume {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// A new limit on the run's agent calls, those already made included
        #[arg(long, value_name = "N")]
        pub max_calls: Option<u64>,
        /// A new limit on the run's tokens, those already spent included
        #[arg(long, value_name = "N")]
        pub max_tokens: Option<u64>,
        /// Go on without this worker. Can be repeated
        #[arg(long, value_name = "WORKER")]
        pub without: Vec<String>,
        /// Allow the project's worktree.setup commands to run
        #[arg(long)]
        pub approve_setup: bool,
        /// Return at once
        #[arg(long)]
        pub detach: bool,
    }
}

impl Operation for Cancel {
    const NAME: &'static str = "cancel";
    const ACCESS: Access = Access::Write;
    type Output = RunAnswer;

    async fn run(self, call: Call) -> Result<RunAnswer> {
        let (app, id) = (&call.app, self.selector.resolve(&call).await?.id);
        call.console.attach(&["cancel", id.as_str()], "").await;
        let mut tx = app.store.write().await?;
        let mut run = tx.run(&id).await?;
        if run.state.is_active() || matches!(run.state, RunState::Closing { outcome: Outcome::Failed { .. } })
        {
            run.state = RunState::Closing { outcome: Outcome::Cancelled };
            tx.update_run(&run).await?;
            tx.commit(&id, Event::RunClosing { outcome: Outcome::Cancelled }).await?;
        } else {
            drop(tx);
            if let RunState::Closing { outcome } | RunState::Closed { outcome } = &run.state
                && *outcome != Outcome::Cancelled
            {
                call.console.print_progress("The run had already ended, so nothing was cancelled.\n").await;
            }
        }
        app.set_stuck(&id, None);
        // The driver may be waiting for a check, and so not be free to stop it.
        if run.state == (RunState::Closing { outcome: Outcome::Cancelled }) {
            job_dirs(app, &id).iter().try_for_each(supervisor::cancel)?;
        }
        follow::until(&call, &id, |progress| matches!(progress.run.state, RunState::Closed { .. })).await?;
        Ok(RunAnswer::load(&call, &id).await?.into_status())
    }
}

impl Operation for Resume {
    const NAME: &'static str = "resume";
    const ACCESS: Access = Access::Write;
    type Output = RunAnswer;

    async fn run(self, call: Call) -> Result<RunAnswer> {
        let run = self.selector.resolve(&call).await?;
        let after = call.app.store.read().await?.last_event(&run.id).await?;
        self.revive(&call, &run, Driver::Daemon).await?;
        if self.detach {
            super::panes::settle(&call, &run.id).await;
            RunAnswer::load(&call, &run.id).await
        } else {
            follow::to_the_end(&call, &run.id, after, None).await
        }
    }
}

impl Resume {
    /// Makes the run active again under `driver`, with the caller's environment. A run that is done stays done.
    pub async fn revive(&self, call: &Call, run: &Run, driver: Driver) -> Result<()> {
        let call = &call.with_secrets_of(run).await?;
        let (app, id) = (&call.app, &run.id);
        let without =
            self.without.iter().map(|name| Ok(roster::seat_called(&run.spec.roster, name)?.id.clone()));
        let without: Vec<WorkerId> = without.collect::<Result<_>>()?;
        let config = UserConfig::load(&app.home)?;
        let (mut tx, mut run) = loop {
            follow::until(call, id, |progress| !matches!(progress.run.state, RunState::Closing { .. }))
                .await?;
            let mut tx = app.store.write().await?;
            let run = tx.run(id).await?;
            if !matches!(run.state, RunState::Closing { .. }) || app.stuck_on(id).is_some() {
                break (tx, run);
            }
        };
        match &run.state {
            RunState::Closed { outcome: Outcome::Cancelled } => {
                return Err(Error::new(Kind::Refused, format!("run {id} was cancelled"))
                    .hint(format!("Start another with `okstra run --task-key {}`.", run.task)));
            }
            RunState::Closed { outcome: Outcome::Done }
            | RunState::Closing { outcome: Outcome::Done | Outcome::Cancelled } => {
                app.set_stuck(id, None);
                return Ok(());
            }
            RunState::Running
            | RunState::Waiting { .. }
            | RunState::Closing { .. }
            | RunState::Closed { .. } => {}
        }
        let dossier = Dossier::of_run(&mut tx, id).await?;
        if dossier.has_outgrown(&tx.progress(id).await?, call) {
            return Err(Error::new(
                Kind::Refused,
                format!("the plan, its set-up or its stages have changed since run {id}"),
            )
            .hint(format!("Go on with `okstra build --task-key {}`.", dossier.key())));
        }
        let later_phase = dossier
            .last_phase()
            .filter(|_| !run.task_type.is_analysis() && !run.task_type.is_an_inspection());
        if let Some(later) = dossier.open_run().or(later_phase).filter(|later| later.id != *id) {
            return Err(Error::new(Kind::Refused, format!("the task has gone on with run {}", later.id))
                .hint(format!("See `okstra status {}`.", later.id)));
        }
        app.keep_environment(id, &call.env)?;
        if run.state != RunState::Running {
            try_again(&mut tx, &run, &without).await?;
        }
        // The roster is frozen. Where its programs are is not, since a wrong path may be why the run failed.
        for seat in run.spec.roster.iter_mut().filter(|_| !run.spec.scripted) {
            let declared = seat.launch.mcp_servers.clone();
            let launch =
                Providers { config: &config, env: &call.env, mcp_servers: &declared }.launch(&seat.provider);
            seat.launch = launch.unwrap_or(seat.launch.clone());
        }
        run.spec.check.iter_mut().for_each(|check| check.setup_approved |= self.approve_setup);
        run.spec.reproduce.iter_mut().for_each(|tests| tests.setup_approved |= self.approve_setup);
        run.budget.max_calls = self.max_calls.or(run.budget.max_calls);
        run.budget.max_tokens = self.max_tokens.or(run.budget.max_tokens);
        (run.state, run.driver) = (RunState::Running, driver);
        for invocation in tx
            .invocations(id)
            .await?
            .iter()
            .filter(|each| without.contains(&each.worker) && !each.is_settled())
        {
            dispatch::give_up(
                app,
                &mut tx,
                id,
                invocation,
                Fault::new(FaultKind::Abandoned, "you chose to go on without it"),
            )
            .await?;
        }
        run.spec.left_out.extend(
            without.into_iter().filter(|worker| !run.spec.left_out.contains(worker)).collect::<Vec<_>>(),
        );
        tx.update_run(&run).await?;
        discussion::research_what_is_new(&mut tx, &run).await?;
        super::panes::follow_caller(&mut tx, call, id, driver == Driver::Daemon).await?;
        tx.commit(id, Event::RunResumed { driver }).await?;
        app.set_stuck(id, None);
        Ok(())
    }
}

/// Ends the waits for usage limits and, if the run failed for want of any analysis, asks each worker again.
async fn try_again(tx: &mut Tx, run: &Run, without: &[WorkerId]) -> Result<()> {
    let invocations = tx.invocations(&run.id).await?;
    let none_usable = |kind| {
        let is_needed = matches!(kind, DispatchKind::Initial | DispatchKind::Plan | DispatchKind::Experiment)
            && !matches!(run.spec.work, Work::Build(_))
            // There the user chooses, failure by failure.
            && run.task_type != TaskType::Discussion;
        is_needed
            && invocations
                .iter()
                .filter(|each| each.kind == kind)
                .all(|each| each.state == InvocationState::Failed)
    };
    for mut invocation in
        invocations.iter().filter(|invocation| !without.contains(&invocation.worker)).cloned()
    {
        match invocation.open_attempt() {
            None if none_usable(invocation.kind) => {
                (invocation.state, invocation.forgiven) = (InvocationState::Ready, invocation.attempts.len())
            }
            Some(attempt)
                if attempt.runner == Runner::CliWrapper
                    && matches!(attempt.state, AttemptState::Queued { not_before: Some(_) }) =>
            {
                tx.update_attempt(&attempt.id, &AttemptState::Queued { not_before: None }, None).await?;
                invocation.forgiven = invocation.attempts.len() - 1;
            }
            _ => continue,
        }
        tx.update_invocation(&invocation).await?;
    }
    Ok(())
}

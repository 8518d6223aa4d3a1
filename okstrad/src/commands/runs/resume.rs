//! `okstra resume`, and making a run active again.

use super::progress_view;
use super::run_status::RunAnswer;
use crate::commands::discussion::amendment;
use crate::commands::panes::requests;
use crate::commands::selector::Selector;
use crate::commands::task_state::TaskState;
use crate::config::user::UserConfig;
use crate::engine::attempt::{AttemptState, Fault, FaultKind, InvocationState, Runner};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::WorkerId;
use crate::engine::run::{Driver, Outcome, Run, RunState};
use crate::engine::task::TaskType;
use crate::engine::work::Work;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Registry, params};
use crate::runtime::roster::{self, Providers};
use crate::runtime::{dispatch, exports};
use crate::sandbox;
use crate::store::Tx;
use crate::store::events::Event;
use crate::support::error::{Error, Kind, Result};
use crate::support::files;
use crate::workflows::discussion::research;

pub fn register(registry: &mut Registry) {
    registry.add::<Resume>();
}

params! {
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
        /// Continue without this worker. Can be repeated
        #[arg(long, value_name = "WORKER")]
        pub without: Vec<String>,
        /// Allow the project's worktree.setup commands and sandbox settings
        #[arg(long)]
        pub approve_setup: bool,
        /// Run a model's code as you, unconfined. The report records it
        #[arg(long)]
        pub no_sandbox: bool,
        /// Return at once
        #[arg(long)]
        pub detach: bool,
    }
}

impl Operation for Resume {
    const NAME: &'static str = "resume";
    const ACCESS: Access = Access::Write;
    type Output = RunAnswer;

    async fn run(self, call: Call) -> Result<RunAnswer> {
        let run = self.selector.resolve(&call).await?;
        let after = call.app.store.read().await?.last_event(&run.id).await?;
        self.reactivate(&call, &run, Driver::Daemon).await?;
        if self.detach {
            requests::wait_for_panes(&call, &run.id).await;
            RunAnswer::load(&call, &run.id).await
        } else {
            progress_view::follow_to_end(&call, &run.id, after, None).await
        }
    }
}

impl Resume {
    /// Makes the run active again under `driver`, with the caller's environment. A run that is done stays done.
    pub async fn reactivate(&self, call: &Call, run: &Run, driver: Driver) -> Result<()> {
        let call = &call.with_secrets_of(run).await?;
        let (app, id) = (&call.app, &run.id);
        let without =
            self.without.iter().map(|name| Ok(roster::seat_called(&run.spec.roster, name)?.id.clone()));
        let without: Vec<WorkerId> = without.collect::<Result<_>>()?;
        let config = UserConfig::load(&app.home)?;
        let (mut tx, mut run) = loop {
            progress_view::wait_until(call, id, |progress| {
                !matches!(progress.run.state, RunState::Closing { .. })
            })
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
            RunState::Closed { outcome: Outcome::Failed { is_freed: true, hint, .. } } => {
                return Err(
                    Error::new(Kind::Refused, format!("run {id} is too old to be resumed")).hint(hint)
                );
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
        exports::require_project(&run.root)?;
        let was_closed = matches!(run.state, RunState::Closed { .. });
        let task_state = TaskState::of_run(&mut tx, id).await?;
        if task_state.has_changed_since(&tx.progress(id).await?, call) {
            return Err(Error::new(
                Kind::Refused,
                format!("the plan, its set-up or its stages have changed since run {id}"),
            )
            .hint(format!("Continue with `okstra build --task-key {}`.", task_state.key())));
        }
        if run.task_type == TaskType::Implementation
            && !run.state.is_active()
            && let Some(required) = amendment::awaited(&mut tx, &task_state).await?
        {
            return Err(
                Error::new(Kind::Refused, required.message).hint(format!("Next: {}", required.next_command))
            );
        }
        let later_phase = task_state
            .last_phase()
            .filter(|_| !run.task_type.is_analysis() && !run.task_type.is_an_inspection());
        if let Some(later) = task_state.open_run().or(later_phase).filter(|later| later.id != *id) {
            return Err(Error::new(Kind::Refused, format!("the task has continued with run {}", later.id))
                .hint(format!("See `okstra status {}`.", later.id)));
        }
        if run.state != RunState::Running {
            retry_invocations(&mut tx, &run, &without).await?;
        }
        // The roster is fixed, but its programs are looked up again: a wrong path may be why the run failed.
        for seat in run.spec.roster.iter_mut().filter(|_| !run.spec.scripted) {
            let declared = seat.launch.mcp_servers.clone();
            let launch =
                Providers { config: &config, env: &call.env, mcp_servers: &declared }.launch(&seat.provider);
            seat.launch = launch.unwrap_or(seat.launch.clone());
        }
        run.spec.check.iter_mut().for_each(|check| check.setup_approved |= self.approve_setup);
        run.spec.reproduce.iter_mut().for_each(|tests| tests.setup_approved |= self.approve_setup);
        run.spec.sandbox.approved |= self.approve_setup;
        run.spec.sandbox.enforcement =
            sandbox::enforcement(&call.env, self.no_sandbox || run.spec.sandbox.is_off());
        run.budget.max_calls = self.max_calls.or(run.budget.max_calls);
        run.budget.max_tokens = self.max_tokens.or(run.budget.max_tokens);
        (run.state, run.driver) = (RunState::Running, driver);
        for invocation in tx
            .invocations(id)
            .await?
            .iter()
            .filter(|invocation| without.contains(&invocation.worker) && !invocation.is_settled())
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
        research::research_what_is_new(&mut tx, &run).await?;
        requests::follow_caller(&mut tx, call, id, driver == Driver::Daemon).await?;
        let resumed = async {
            app.keep_environment(id, &call.env)?;
            tx.commit(id, Event::RunResumed { driver }).await
        };
        // A run that stays closed keeps no environment.
        resumed.await.inspect_err(|_| drop(was_closed.then(|| files::remove(&app.home.run_scratch(id)))))?;
        app.set_stuck(id, None);
        Ok(())
    }
}

/// Ends any waits for usage limits. If the run failed because no worker gave a result, retries every worker.
async fn retry_invocations(tx: &mut Tx, run: &Run, without: &[WorkerId]) -> Result<()> {
    let invocations = tx.invocations(&run.id).await?;
    let all_failed = |kind| {
        let is_needed = matches!(kind, DispatchKind::Initial | DispatchKind::Plan | DispatchKind::Experiment)
            && !matches!(run.spec.work, Work::Build(_))
            // In a discussion, the user decides about each failure.
            && run.task_type != TaskType::Discussion;
        is_needed
            && invocations
                .iter()
                .filter(|invocation| invocation.kind == kind)
                .all(|invocation| invocation.state == InvocationState::Failed)
    };
    for mut invocation in
        invocations.iter().filter(|invocation| !without.contains(&invocation.worker)).cloned()
    {
        match invocation.open_attempt() {
            None if all_failed(invocation.kind) => {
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

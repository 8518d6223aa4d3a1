//! Publishing, starting and awaiting a batch.

use std::path::PathBuf;

use serde_json::Value;

use super::exchange::read_json;
use super::jobs_file::{JobsFile, write_jobs};
use super::place::{Place, ensure_published, share_of};
use crate::commands::panes::requests;
use crate::commands::runs::run_status::RunAnswer;
use crate::commands::runs::{progress_view, status};
use crate::commands::selector::Selector;
use crate::commands::step_order::{out_of_order, require};
use crate::commands::step_outcome::{StepOutcome, step};
use crate::driver::steps::due_without_the_lead;
use crate::engine::attempt::{Invocation, InvocationState};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::{InvocationId, RunId};
use crate::engine::progress::{Progress, Scoped};
use crate::engine::run::{RunState, RunStatus};
use crate::engine::step::{BatchStep, Step};
use crate::operation::call::Call;
use crate::operation::registry::{Present, Registry, params};
use crate::report::AttemptRow;
use crate::report::assembly::attempt_rows;
use crate::runtime::exports::RunFiles;
use crate::runtime::turn::Turn;
use crate::runtime::{audit, dispatch};
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::text::{self, count};

pub fn register(registry: &mut Registry) {
    registry.add::<Jobs>().add::<Dispatch>().add::<Await>().add::<WorkerDispatch>();
}

params! {
    /// Publish a batch's prompts and write its jobs file. Nothing is started
    pub struct Jobs {
        #[command(flatten)]
        #[serde(flatten)]
        pub place: Place,
        /// initial, grouping, reverify-r<N>, critic, critic-verify or report. Default: the one that is due
        #[arg(long, value_name = "KIND")]
        pub dispatch_kind: Option<DispatchKind>,
        /// Where to write the jobs file
        #[arg(long, value_name = "FILE")]
        pub jobs_out: Option<PathBuf>,
    }

    /// Start a batch of workers, with panes where possible, and return at once
    pub struct Dispatch {
        #[command(flatten)]
        #[serde(flatten)]
        pub place: Place,
        /// Start the jobs in this file. Leave a job out of it to run that one as your own subagent
        #[arg(long, value_name = "FILE")]
        pub jobs_file: Option<PathBuf>,
        /// Start this whole batch. Default: the one that is due
        #[arg(long, value_name = "KIND")]
        pub dispatch_kind: Option<DispatchKind>,
    }

    /// Wait until every dispatched worker has settled, retries included
    pub struct Await {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// A jobs file of the run, to name it
        #[arg(long, value_name = "FILE")]
        pub jobs_file: Option<PathBuf>,
        /// Give up after this long, with exit code 5. The workers go on
        #[arg(long, value_name = "SECONDS")]
        pub timeout: Option<f64>,
    }

    /// For a lead: `team dispatch` and `team await` at once, without panes
    pub struct WorkerDispatch {
        #[command(flatten)]
        #[serde(flatten)]
        pub dispatch: Dispatch,
    }
}

outputs! {
    pub struct Dispatched {
        pub invocations: Vec<InvocationId>,
    }

    pub struct Awaited {
        pub state: RunStatus,
        pub waiting_for: Option<String>,
        pub attempts: Vec<AttemptRow>,
    }
}

/// The batch that is due, or else the one that was published last.
fn usual_kind(at: Scoped, publishing: bool) -> Result<DispatchKind> {
    let progress = at.progress;
    let due =
        progress.due().into_iter().filter(|(scope, _)| *scope == at.scope).find_map(|(_, step)| match step {
            Step::Batch(BatchStep::Publish(kind)) if publishing => Some(kind),
            Step::Batch(BatchStep::Dispatch(kind)) => Some(kind),
            _ => None,
        });
    due.or(at.invocations().last().map(|last| last.kind))
        .ok_or_else(|| out_of_order(progress, "no batch has been published"))
}

step!(Jobs, "agent-prompt.jobs", Write, JobsFile, |self, call| {
    let mut turn = self.place.turn(&call, std::slice::from_ref(&self.jobs_out)).await?;
    let kind = self
        .dispatch_kind
        .map_or_else(|| usual_kind(turn.view(), true), |kind| Ok(turn.view().meant_by(kind)))?;
    ensure_published(&mut turn, kind).await?;
    write_jobs(&call, &turn, &share_of(turn.view(), kind, None)?, self.jobs_out.as_ref()).await
});

impl Dispatch {
    async fn start(mut self, call: &Call, with_panes: bool) -> Result<StepOutcome<Dispatched>> {
        // The run's own jobs file may have been deleted, and then says no more than its name does.
        let is_deleted_export =
            |path: &&PathBuf| !call.path(path).exists() && path.to_string_lossy().contains("/state/jobs-");
        let listed = self
            .jobs_file
            .as_ref()
            .filter(|path| !is_deleted_export(path))
            .map(|path| read_json(call, path, "the jobs file"))
            .transpose()?;
        if !self.place.selector.is_given() {
            self.place.selector.run = listed.as_ref().and_then(|file| file["run"].as_str()).map(String::from);
        }
        let mut turn = self.place.turn(call, std::slice::from_ref(&self.jobs_file)).await?;
        let batch = match &listed {
            Some(file) => self.verified(&turn, file).await?,
            None => {
                let named = |each: &&Invocation| {
                    self.jobs_file.as_ref().is_some_and(|path| {
                        path.file_name()
                            == RunFiles(turn.run())
                                .state_in(each.scope, &format!("jobs-{}", each.kind))
                                .file_name()
                    })
                };
                let kind = self.dispatch_kind.map(|kind| turn.view().meant_by(kind)).or(turn
                    .progress
                    .invocations
                    .iter()
                    .find(named)
                    .map(|each| each.kind));
                let kind = kind.map_or_else(|| usual_kind(turn.view(), false), Ok)?;
                if !turn.view().is_published(kind) {
                    return Err(out_of_order(
                        &turn.progress,
                        format!("the {kind} prompts have not been published"),
                    ));
                }
                turn.view().batch(kind).map(|each| each.id.clone()).collect()
            }
        };
        let ready: Vec<_> = turn
            .progress
            .invocations
            .iter()
            .filter(|each| batch.contains(&each.id) && each.state == InvocationState::Ready)
            .cloned()
            .collect();
        if let Some(first) = ready.first() {
            turn = turn.at(first.scope);
            require(&turn, BatchStep::Dispatch(first.kind), "dispatch")?;
            requests::before_dispatch(call, &turn.run().id, with_panes).await?;
            dispatch::dispatch(&turn, &batch).await?;
            turn.reload().await?;
        }
        Ok(StepOutcome::of(
            &turn.progress,
            format!("{} dispatched.", count(batch.len(), "job")),
            Dispatched { invocations: batch },
        ))
    }

    /// The file only chooses among the run's jobs. What each worker is sent comes from the store.
    async fn verified(&self, turn: &Turn, file: &Value) -> Result<Vec<InvocationId>> {
        let refuse = |why: String| {
            Error::new(Kind::InvalidInput, format!("the jobs file {why}"))
                .hint("Write it again with `okstra agent-prompt jobs`.")
        };
        let mut batch = Vec::new();
        for job in file["jobs"]
            .as_array()
            .filter(|jobs| !jobs.is_empty())
            .ok_or_else(|| refuse("lists no jobs".into()))?
        {
            let known = turn.progress.invocations.iter().find(|each| job["invocationId"] == each.id.as_str());
            let invocation = known.ok_or_else(|| {
                refuse(format!(
                    "names {}, which is no invocation of run {}",
                    job["invocationId"],
                    turn.run().id
                ))
            })?;
            if self
                .dispatch_kind
                .is_some_and(|kind| kind.to_string() != invocation.dispatch_kind() && kind != invocation.kind)
            {
                return Err(refuse(format!("is for {}, and not for that dispatch kind", invocation.kind)));
            }
            if job["promptSha256"]
                != text::sha256(turn.app.store.read().await?.briefing(&invocation.id).await?.prompt)
            {
                return Err(refuse(format!(
                    "gives {} another prompt than the one that was published",
                    invocation.worker
                )));
            }
            batch.push(invocation.id.clone());
        }
        Ok(batch)
    }
}

step!(Dispatch, "team.dispatch", Write, Dispatched, |self, call| {
    let outcome = self.start(&call, true).await?;
    if let Some(run) = &outcome.run {
        requests::settle(&call, run).await;
    }
    Ok(outcome)
});

async fn await_batch(call: &Call, run: &RunId, timeout: Option<f64>) -> Result<StepOutcome<Awaited>> {
    let timeout = status::time_left(call, timeout)?;
    let seconds = timeout.map(|left| format!("--timeout={}", left.as_secs_f64()));
    let words: Vec<_> = ["team", "await", run.as_str()].into_iter().chain(seconds.as_deref()).collect();
    call.console.attach(&words, &format!("\nDetached. The workers go on: okstra team await {run}\n")).await;
    let after = call.app.store.read().await?.last_event(run).await?;
    let settled = |progress: &Progress| {
        progress.run.state.status() != RunStatus::Running || due_without_the_lead(progress).next().is_none()
    };
    let in_time = progress_view::watch(call, run, after, timeout, settled).await?;
    if in_time {
        let turn = call.app.turn(run).await?;
        if turn.run().state == RunState::Running {
            audit::audit(&turn).await?;
        }
    }
    let (status, progress) = (RunAnswer::load(call, run).await?, call.app.store.progress(run).await?);
    let exit_code = if in_time { status.exit_code() } else { 5 };
    let details = Awaited {
        state: status.state,
        waiting_for: status.waiting_for.clone(),
        attempts: attempt_rows(&progress.invocations),
    };
    let shown = RunAnswer { next_command: None, ..status.into_status() }.text(Default::default());
    Ok(StepOutcome { exit_code, ..StepOutcome::of(&progress, shown, details) })
}

step!(Await, "team.await", Write, Awaited, |self, call| {
    let run = self.selector.resolve_among(&call, std::slice::from_ref(&self.jobs_file)).await?;
    await_batch(&call, &run.id, self.timeout).await
});

step!(WorkerDispatch, "worker-dispatch", Write, Awaited, |self, call| {
    let run =
        self.dispatch.start(&call, false).await?.run.ok_or_else(|| Error::internal("a batch has no run"))?;
    await_batch(&call, &run, None).await
});

//! Publishing, starting and awaiting a batch.

use std::path::PathBuf;

use serde_json::Value;

use super::jobs_file::{JobsFile, write_jobs};
use super::json_files::read_json;
use super::target::{StepTarget, ensure_published, invocations_of};
use crate::commands::panes::requests;
use crate::commands::runs::run_status::RunAnswer;
use crate::commands::runs::{progress_view, status};
use crate::commands::selector::Selector;
use crate::commands::step_order::{out_of_order, require_ready};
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
        pub target: StepTarget,
        /// initial, grouping, reverify-r<N>, critic, critic-verify or report. Default: the next batch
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
        pub target: StepTarget,
        /// Start the jobs in this file. Leave a job out of it to run that one as your own subagent
        #[arg(long, value_name = "FILE")]
        pub jobs_file: Option<PathBuf>,
        /// Start this whole batch. Default: the next batch
        #[arg(long, value_name = "KIND")]
        pub dispatch_kind: Option<DispatchKind>,
    }

    /// Wait until every dispatched worker has finished, including retries
    pub struct Await {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// Name the run by one of its jobs files
        #[arg(long, value_name = "FILE")]
        pub jobs_file: Option<PathBuf>,
        /// Stop waiting after this long, with exit code 5. The workers keep running
        #[arg(long, value_name = "SECONDS")]
        pub timeout: Option<f64>,
    }

    /// For a lead: `team dispatch` followed by `team await`, without panes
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

/// The next batch to publish or dispatch, or else the last one published.
fn default_kind(at: Scoped, publishing: bool) -> Result<DispatchKind> {
    let progress = at.progress;
    let next_kind =
        progress.due().into_iter().filter(|(scope, _)| *scope == at.scope).find_map(|(_, step)| match step {
            Step::Batch(BatchStep::Publish(kind)) if publishing => Some(kind),
            Step::Batch(BatchStep::Dispatch(kind)) => Some(kind),
            _ => None,
        });
    next_kind
        .or(at.invocations().last().map(|last| last.kind))
        .ok_or_else(|| out_of_order(progress, "no batch has been published"))
}

step!(Jobs, "agent-prompt.jobs", Write, JobsFile, |self, call| {
    let mut turn = self.target.turn(&call, std::slice::from_ref(&self.jobs_out)).await?;
    let kind = self
        .dispatch_kind
        .map_or_else(|| default_kind(turn.view(), true), |kind| Ok(turn.view().meant_by(kind)))?;
    ensure_published(&mut turn, kind).await?;
    write_jobs(&call, &turn, &invocations_of(turn.view(), kind, None)?, self.jobs_out.as_ref()).await
});

impl Dispatch {
    async fn start(mut self, call: &Call, with_panes: bool) -> Result<StepOutcome<Dispatched>> {
        // If the run's exported jobs file was deleted, its file name still identifies the batch.
        let is_deleted_export =
            |path: &&PathBuf| !call.path(path).exists() && path.to_string_lossy().contains("/state/jobs-");
        let listed = self
            .jobs_file
            .as_ref()
            .filter(|path| !is_deleted_export(path))
            .map(|path| read_json(call, path, "the jobs file"))
            .transpose()?;
        if !self.target.selector.is_given() {
            self.target.selector.run =
                listed.as_ref().and_then(|file| file["run"].as_str()).map(String::from);
        }
        let mut turn = self.target.turn(call, std::slice::from_ref(&self.jobs_file)).await?;
        let batch = match &listed {
            Some(file) => self.invocations_in_file(&turn, file).await?,
            None => {
                let matches_file_name = |invocation: &&Invocation| {
                    self.jobs_file.as_ref().is_some_and(|path| {
                        path.file_name()
                            == RunFiles(turn.run())
                                .state_in(invocation.scope, &format!("jobs-{}", invocation.kind))
                                .file_name()
                    })
                };
                let kind = self.dispatch_kind.map(|kind| turn.view().meant_by(kind)).or(turn
                    .progress
                    .invocations
                    .iter()
                    .find(matches_file_name)
                    .map(|invocation| invocation.kind));
                let kind = kind.map_or_else(|| default_kind(turn.view(), false), Ok)?;
                if !turn.view().is_published(kind) {
                    return Err(out_of_order(
                        &turn.progress,
                        format!("the {kind} prompts have not been published"),
                    ));
                }
                turn.view().batch(kind).map(|invocation| invocation.id.clone()).collect()
            }
        };
        let ready: Vec<_> = turn
            .progress
            .invocations
            .iter()
            .filter(|invocation| batch.contains(&invocation.id) && invocation.state == InvocationState::Ready)
            .cloned()
            .collect();
        if let Some(first) = ready.first() {
            turn = turn.at(first.scope);
            require_ready(&turn, BatchStep::Dispatch(first.kind), "dispatch")?;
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

    /// Checks the file's jobs against the run, and returns their ids. The file only selects jobs: the prompts come from
    /// the store.
    async fn invocations_in_file(&self, turn: &Turn, file: &Value) -> Result<Vec<InvocationId>> {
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
            let known = turn
                .progress
                .invocations
                .iter()
                .find(|invocation| job["invocationId"] == invocation.id.as_str());
            let invocation = known.ok_or_else(|| {
                refuse(format!(
                    "names {}, which is not an invocation of run {}",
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
                    "gives {} a prompt that differs from the published one",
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
        requests::wait_for_panes(&call, run).await;
    }
    Ok(outcome)
});

async fn await_batch(call: &Call, run: &RunId, timeout: Option<f64>) -> Result<StepOutcome<Awaited>> {
    let timeout = status::time_left(call, timeout)?;
    let seconds = timeout.map(|left| format!("--timeout={}", left.as_secs_f64()));
    let reconnect_args: Vec<_> =
        ["team", "await", run.as_str()].into_iter().chain(seconds.as_deref()).collect();
    call.console
        .attach(&reconnect_args, &format!("\nDetached. The workers keep running: okstra team await {run}\n"))
        .await;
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
    let status_text = RunAnswer { next_command: None, ..status.into_status() }.text(Default::default());
    Ok(StepOutcome { exit_code, ..StepOutcome::of(&progress, status_text, details) })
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

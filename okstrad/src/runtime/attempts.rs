//! Runs a dispatched invocation's attempts until it settles. The same code starts them and recovers them after a
//! restart.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::app::App;
use super::attempt_outcome::{self, Judged};
use super::exports::RunFiles;
use super::{confined_workers, confinement, workspace, worktrees};
use crate::contracts::frozen::Contracts;
use crate::contracts::{readers, reply_schema};
use crate::engine::attempt::{Attempt, AttemptState, Fault, FaultKind, Invocation, Remedy, Runner};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::{InvocationId, RunId};
use crate::engine::progress::Progress;
use crate::engine::retry;
use crate::engine::run::{Run, RunState, Seat};
use crate::store::events::Event;
use crate::support::env::Env;
use crate::support::error::{Error, IoContext, Result};
use crate::support::limits::RESULT_BYTES;
use crate::support::{files, text};
use crate::workers::job::{Job, JobDir, Output};
use crate::workers::providers::{self, Mode, Request};
use crate::workers::supervisor::{self, Outcome};

/// How long to wait before watching a program's output files, so that a quick program needs no watcher.
const WATCH_DELAY: Duration = Duration::from_millis(200);

/// Timers stand still while the machine is suspended, so a long wait looks at the clock this often.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(10);

pub async fn sleep_until(moment: Option<Timestamp>) {
    let Some(moment) = moment else { return std::future::pending().await };
    while let Ok(left) = Duration::try_from(Timestamp::now().duration_until(moment)) {
        tokio::time::sleep(left.min(CLOCK_CHECK_INTERVAL)).await;
    }
}

/// Whether [`run_until_settled`] has anything to do for this invocation.
pub fn has_attempt_to_run(run: &Run, invocation: &Invocation) -> bool {
    invocation.open_attempt().is_some_and(|attempt| {
        run.state.is_active() || (invocation.is_running() && attempt.runner == Runner::CliWrapper)
    })
}

/// The invocation, and whether the budget allows another call.
fn find<'a>(progress: &'a Progress, id: &InvocationId) -> Result<(&'a Invocation, bool)> {
    let within_budget = retry::spent_budget(progress.run.budget, &progress.invocations).is_none();
    let invocation = progress.invocations.iter().find(|invocation| invocation.id == *id);
    Ok((invocation.ok_or_else(|| Error::internal(format!("there is no invocation {id}")))?, within_budget))
}

pub async fn run_until_settled(app: Arc<App>, run_id: RunId, id: InvocationId) -> Result<()> {
    let mut changes = app.store.changes();
    let mut slot = None;
    loop {
        let progress = app.store.progress(&run_id).await?;
        let run = &progress.run;
        let (invocation, within_budget) = find(&progress, &id)?;
        let Some(attempt) = invocation.open_attempt().filter(|_| has_attempt_to_run(run, invocation)) else {
            return Ok(());
        };
        match (&attempt.state, attempt.runner) {
            (AttemptState::Queued { not_before }, _)
                if !within_budget || not_before.is_some_and(|at| at > Timestamp::now()) =>
            {
                slot = None;
                tokio::select! {
                    () = sleep_until(not_before.filter(|_| within_budget)) => {}
                    () = changes.of(&run_id) => {}
                }
            }
            (AttemptState::Queued { .. }, _) => {
                let requested =
                    slot.get_or_insert_with(|| app.slots.request(&run_id, run.spec.limits.max_parallel));
                tokio::select! {
                    biased;
                    () = requested.granted() => mark_running(&app, &run_id, &id).await?,
                    () = changes.of(&run_id) => {}
                }
            }
            (_, Runner::CliWrapper) => {
                let _slot = slot.take().unwrap_or_else(|| app.slots.occupy(&run_id));
                match run_process(&app, run, invocation, attempt).await {
                    Ok(judged) => attempt_outcome::conclude(&app, &run_id, &attempt.id, judged).await?,
                    Err(error) => put_back_if_closing(&app, &run_id, attempt, error).await?,
                }
            }
            (_, Runner::NativeSession) => tokio::select! {
                picked_up = await_native(&app, run, invocation, attempt) => picked_up?,
                () = changes.of(&run_id) => {}
            },
        }
    }
}

/// Marks the open attempt as running, unless the run has stopped or run out of budget since it was read.
async fn mark_running(app: &App, run_id: &RunId, id: &InvocationId) -> Result<()> {
    let mut tx = app.store.write().await?;
    let progress = app.store.progress(run_id).await?;
    let (invocation, within_budget) = find(&progress, id)?;
    let Some(attempt) = invocation.open_attempt().filter(|_| within_budget && progress.run.state.is_active())
    else {
        return Ok(());
    };
    tx.update_attempt(&attempt.id, &AttemptState::Running { since: Timestamp::now() }, None).await?;
    tx.commit(
        run_id,
        Event::AttemptStarted {
            attempt: attempt.id.clone(),
            worker: invocation.worker.clone(),
            dispatch_kind: invocation.dispatch_kind(),
        },
    )
    .await
}

/// An attempt that cannot be started or judged, as when the repository is gone, must not keep its run from closing.
/// It goes back in the queue with its folder, where a resumed run finds the reply that was paid for.
async fn put_back_if_closing(app: &App, run: &RunId, attempt: &Attempt, error: Error) -> Result<()> {
    let is_closing = matches!(app.store.progress(run).await?.run.state, RunState::Closing { .. });
    if !is_closing || supervisor::is_running(&app.job_dir(run, attempt.id.as_str())) {
        return Err(error);
    }
    let put_back = async {
        let mut tx = app.store.write().await?;
        tx.update_attempt(&attempt.id, &AttemptState::Queued { not_before: None }, None).await?;
        tx.commit(run, Event::AttemptRequeued { attempt: attempt.id.clone() }).await
    };
    put_back.await.map_err(|_| error)
}

async fn run_process(app: &App, run: &Run, invocation: &Invocation, attempt: &Attempt) -> Result<Judged> {
    let seat = run
        .spec
        .seat(&invocation.worker)
        .ok_or_else(|| Error::internal("an invocation's worker has no seat"))?;
    let dir = app.job_dir(&run.id, attempt.id.as_str());
    let outcome = async {
        match supervisor::outcome(&dir).await? {
            Some(outcome) => Ok(Ok(outcome)),
            None => launch(app, run, seat, invocation, &dir).await,
        }
    };
    let outcome = tokio::select! {
        outcome = outcome => outcome?,
        Err(error) = finish_when_result_is_complete(app, &dir, invocation.kind), if seat.launch.adapter == providers::COMMAND && !invocation.kind.writes() => return Err(error),
    };
    confined_workers::finish(app, run, invocation, &seat.launch, &dir)?;
    match outcome {
        Ok(outcome) => {
            // Read again, since the repository may have moved while the worker ran.
            let progress = app.store.progress(&run.id).await?;
            attempt_outcome::judge(app, &progress.run, seat, invocation, &dir, outcome).await
        }
        Err(fault) => Ok(Judged::failed(fault)),
    }
}

/// A `command` provider emits no final event, so a complete result counts as one and starts the grace period.
async fn finish_when_result_is_complete(app: &App, dir: &JobDir, kind: DispatchKind) -> Result<()> {
    tokio::time::sleep(WATCH_DELAY).await;
    let (result, stdout) = (app.watcher.watch(&dir.result()), app.watcher.watch(&dir.stdout()));
    let contains_result = |path: &Path| {
        attempt_outcome::read_if_complete(path).is_some_and(|reply| readers::read(kind, &reply).is_ok())
    };
    while !contains_result(&dir.result()) && !contains_result(&dir.stdout()) {
        tokio::select! {
            () = result.changed() => {}
            () = stdout.changed() => {}
        }
    }
    supervisor::finish(dir)
}

/// Writes the prompt and input files. On a retry the prompt says why the last reply was rejected. Returns the prompt.
pub async fn write_briefing(app: &App, invocation: &Invocation, dir: &JobDir) -> Result<String> {
    let mut briefing = app.store.read().await?.briefing(&invocation.id).await?;
    let mut faults = invocation.counted_attempts().iter().rev().filter_map(Attempt::fault);
    if let Some(fault) =
        faults.find(|fault| matches!(fault.kind, FaultKind::UnreadableResult | FaultKind::EmptyResult))
    {
        let why = &fault.message;
        let is_prose = invocation.kind == DispatchKind::Question;
        let ask = if is_prose { "Answer the question." } else { "End with the JSON object shown above." };
        briefing.prompt += &format!("\n## Second try\n\nAn earlier reply could not be used: {why}. {ask}\n");
    }
    files::create_private_dir(dir.path())?;
    files::write(&dir.prompt(), &briefing.prompt)?;
    files::write(&dir.input(), briefing.input + "\n")?;
    Ok(briefing.prompt)
}

/// The reply's JSON Schema. There is none for a custom contract, which may ask for any shape, or on a retry, in case
/// the schema caused the failure.
fn schema_for(run: &Run, invocation: &Invocation, prompt: &str) -> Result<Option<serde_json::Value>> {
    let mut faults = invocation.counted_attempts().iter().filter_map(Attempt::fault);
    let is_second_try = faults.any(|fault| fault.kind.remedy() == Remedy::SpendRetry);
    if is_second_try || !Contracts::are_built_in(&run.spec.contracts_digest)? {
        return Ok(None);
    }
    Ok(reply_schema::of(invocation.kind, prompt))
}

async fn launch(
    app: &App,
    run: &Run,
    seat: &Seat,
    invocation: &Invocation,
    dir: &JobDir,
) -> Result<Result<Outcome, Fault>> {
    let caller = app.environment(&run.id)?;
    let Some(program) = caller.find_program(&seat.launch.program) else {
        return Ok(Err(missing_program(seat, &caller)));
    };
    // The other workers may need none, so the run goes on.
    if providers::acp::is_adapter(&seat.launch.adapter)
        && let Err(error) = confinement::mechanism(run, &caller)
    {
        return Ok(Err(Fault::new(FaultKind::NoSandbox, error.message.clone())));
    }
    let worktree = workspace::prepare_for(app, run, invocation).await?;
    let prompt = write_briefing(app, invocation, dir).await?;
    let provider = providers::named(&seat.launch.adapter);
    let reply_schema = if provider.is_some() { schema_for(run, invocation, &prompt)? } else { None };

    let (mut env, sandbox) = confined_workers::prepare(app, run, invocation, &seat.launch, dir).await?;

    let timeout = run.spec.limits.attempt_timeout.unsigned_abs();
    let stall_timeout = run.spec.limits.stall_timeout.unsigned_abs();
    let model = seat.model.as_ref().map(|model| model.name.as_str());
    let request = Request {
        mode: if invocation.kind.writes() { Mode::Writing } else { Mode::ReadOnly },
        prompt: &prompt,
        reply_schema: reply_schema.as_ref(),
        model,
        worktree: &worktree,
        inputs: &app.home.run_inputs(&run.id),
        writable: &worktrees::writable(run, invocation.kind, &seat.id),
        scratch: dir.path(),
        timeout,
        mcp_servers: &seat.launch.mcp_servers,
        extra_args: &seat.launch.args,
    };
    let (line, output) = match provider {
        Some(provider) => ((provider.command_line)(&request), Output::Events(provider.name.into())),
        None => (providers::custom_command_line(&request), Output::Reply),
    };
    line.prompt.iter().try_for_each(|prompt| files::write(&dir.prompt(), prompt))?;
    line.files.iter().try_for_each(|(path, content)| files::write(path, content))?;
    line.env.iter().for_each(|(name, value)| env.set(name, value));
    env.remove_forge_tokens();
    env.set("OKSTRA_WORKER", &seat.id);
    env.set("OKSTRA_DISPATCH_KIND", invocation.dispatch_kind());
    env.set("OKSTRA_AUDIENCE", &invocation.audience);
    env.set("OKSTRA_INPUT", dir.input().display());
    env.set("OKSTRA_RESULT", dir.result().display());
    env.set("OKSTRA_MODEL", model.unwrap_or(""));
    let mut argv: Vec<String> = [program.to_string_lossy().into()].into_iter().chain(line.args).collect();
    if let Some(sandbox) = sandbox {
        argv = sandbox.wrap(dir.path(), argv)?;
    }
    if !line.client.is_empty() {
        argv = [vec![crate::support::same_program()?], line.client, vec!["--".into()], argv].concat();
    }
    supervisor::run(dir, Job { argv, cwd: line.cwd.unwrap_or(worktree), output, timeout, stall_timeout }, env)
        .await
        .map(Ok)
}

fn missing_program(seat: &Seat, env: &Env) -> Fault {
    let (program, provider) = (&seat.launch.program, &seat.provider);
    let searched: Vec<_> = env.search_path().iter().map(|dir| dir.display().to_string()).collect();
    let problem = if program.starts_with(['/', '~']) {
        format!("{program} is not an executable file")
    } else {
        format!("`{program}` was not found in {}", searched.join(", "))
    };
    let adapter = &seat.launch.adapter;
    let fix = match providers::built_in().find(|built_in| built_in.name == adapter) {
        Some(built_in) => format!(
            "To get it: {}. Or set `program` under [providers.{provider}] in config.toml",
            built_in.how_to_install
        ),
        None => format!("Correct `{adapter}` under [providers.{provider}] in config.toml"),
    };
    Fault::new(FaultKind::MissingProgram, text::one_line(&format!("{problem}. {fix}.")))
}

/// Waits for the lead's subagent to write a complete result.
async fn await_native(app: &App, run: &Run, invocation: &Invocation, attempt: &Attempt) -> Result<()> {
    let timeout = run.spec.limits.attempt_timeout;
    let deadline = attempt.started_at().and_then(|since| since.checked_add(timeout).ok());
    let watch = app.watcher.watch(&RunFiles(run).result(invocation));
    while !pick_up_native(app, run, invocation, attempt).await? {
        tokio::select! {
            biased;
            () = sleep_until(deadline) => {
                let fault = Fault::new(FaultKind::Timeout, format!("no whole result was written within {timeout:#}"));
                return attempt_outcome::conclude(app, &run.id, &attempt.id, Judged::failed(fault)).await;
            }
            () = watch.changed() => {}
        }
    }
    Ok(())
}

/// Concludes the attempt if its result file is complete. Returns whether it did.
pub async fn pick_up_native(
    app: &App,
    run: &Run,
    invocation: &Invocation,
    attempt: &Attempt,
) -> Result<bool> {
    let path = RunFiles(run).result(invocation);
    let oversized = files::if_present(path.metadata())
        .while_trying("read", &path)?
        .is_some_and(|found| found.len() > RESULT_BYTES as u64);
    if oversized {
        let fault = Fault::new(FaultKind::UnreadableResult, providers::failures::result_too_large());
        return attempt_outcome::conclude(app, &run.id, &attempt.id, Judged::failed(fault))
            .await
            .map(|()| true);
    }
    let Some(reply) = attempt_outcome::read_if_complete(&path) else { return Ok(false) };
    let judged = attempt_outcome::judge_native(app, run, invocation, &reply).await?;
    attempt_outcome::conclude_native(app, &run.id, attempt, &reply, judged).await.map(|()| true)
}

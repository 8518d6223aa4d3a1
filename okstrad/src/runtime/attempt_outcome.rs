//! Judges how an attempt ended, and stores the outcome exactly once.

use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::app::App;
use super::coverage;
use super::exports::RunFiles;
use super::finding_lists::recall::recalled;
use super::replies::read_and_check;
use crate::config::catalog::Catalog;
use crate::contracts::readers;
use crate::engine::attempt::{
    Attempt, AttemptState, Ending, Fault, FaultKind, Invocation, InvocationState, Runner,
};
use crate::engine::finding_list::identity;
use crate::engine::ids::{AttemptId, RunId};
use crate::engine::results::WorkerResult;
use crate::engine::retry::{self, AfterFault};
use crate::engine::review::coverage::FileRead;
use crate::engine::run::{Notice, NoticeKind, Run, Seat};
use crate::store::events::Event;
use crate::support::error::{IoContext, Result};
use crate::support::limits::RESULT_BYTES;
use crate::support::secrets::Secrets;
use crate::support::{files, text};
use crate::workers::job::{End, ExitRecord, JobDir};
use crate::workers::providers::{self, failures, reset};
use crate::workers::supervisor::Outcome;

/// `EX_CONFIG`: the attempt was served by another model than the one that was asked for.
const WRONG_MODEL_EXIT_CODE: i32 = 78;
const MAX_WORKER_ERRORS_LOGGED: usize = 50;

/// How an attempt ended, and its result if the reply was accepted.
pub struct Judged {
    ending: Ending,
    result: Option<WorkerResult>,
}

impl Judged {
    pub fn failed(fault: Fault) -> Self {
        Self { ending: Ending::failed(fault, None, Timestamp::now()), result: None }
    }

    fn of(read: Result<WorkerResult, Fault>, ended_at: Timestamp) -> Self {
        let fault = read.as_ref().err().cloned();
        Self { ending: Ending::new(fault, None, ended_at), result: read.ok() }
    }

    /// In a review, adds which of the changed files the worker saw, and whether it may have restated a listed finding.
    /// `reads` is `None` if they cannot be seen.
    async fn with_review_notes(
        mut self,
        app: &App,
        run: &Run,
        invocation: &Invocation,
        reads: Option<Vec<FileRead>>,
    ) -> Result<Self> {
        if let Some(analysis) = self.result.as_mut().and_then(WorkerResult::analysis_mut) {
            self.ending.left_files_unseen = coverage::observe(app, run, invocation, reads, analysis).await?;
            let progress = app.store.progress(&run.id).await?;
            let known = recalled(app, &progress).await?.known;
            self.ending.may_restate_a_finding = identity::is_any_in_doubt(&analysis.findings, &known);
        }
        Ok(self)
    }

    pub fn fault(&self) -> Option<&Fault> {
        self.ending.fault.as_ref()
    }
}

/// A cheap test, from its first and last bytes, of whether a file may be complete. It avoids rereading all the output
/// of a worker that writes a great deal.
fn may_be_complete(path: &Path) -> Option<bool> {
    const END_BYTES: usize = 4096;
    let length = path.metadata().ok()?.len();
    if length <= END_BYTES as u64 || length > RESULT_BYTES as u64 {
        return Some(length <= END_BYTES as u64);
    }
    // Dropping NUL bytes makes ASCII text in UTF-16 read the same as in UTF-8.
    let ascii = |bytes: Vec<u8>| -> String {
        bytes.into_iter().filter(|byte| (1..128).contains(byte)).map(char::from).collect()
    };
    let end = ascii(files::read_end(path, END_BYTES as u64).ok()?);
    let start = files::read_up_to(path, END_BYTES - 1).ok()?;
    let is_utf16 = matches!(start[..], [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]);
    let start = ascii(start);
    let opening =
        serde_json::from_str::<serde::de::IgnoredAny>(start.trim_start().trim_start_matches("```json"));
    let starts_as_json = is_utf16 || opening.map_or_else(|error| error.is_eof(), |_| true);
    Some(
        end.trim_end().ends_with(readers::END_MARKER)
            || (end.trim_end().ends_with(['}', '`']) && starts_as_json),
    )
}

/// Reads a file that a worker may still be writing. `None` unless it holds a complete reply.
pub fn read_if_complete(path: &Path) -> Option<String> {
    may_be_complete(path)?.then_some(())?;
    let reply = text::decode_lossy(&files::read_up_to(path, RESULT_BYTES).ok()?);
    readers::is_whole(&reply).then_some(reply)
}

pub async fn judge(
    app: &App,
    run: &Run,
    seat: &Seat,
    invocation: &Invocation,
    dir: &JobDir,
    outcome: Outcome,
) -> Result<Judged> {
    let record = match outcome {
        Outcome::Recorded(record) => record,
        Outcome::MonitorKilled => {
            return Ok(Judged::failed(Fault::new(FaultKind::MonitorKilled, "its monitor was killed")));
        }
        Outcome::Rebooted => {
            return Ok(Judged::failed(Fault::new(FaultKind::Reboot, "the machine restarted while it ran")));
        }
    };
    let read = match process_fault(run, seat, dir, &record)? {
        Some(fault) => Err(fault),
        None if dir.reply().metadata().is_ok_and(|reply| reply.len() > RESULT_BYTES as u64) => {
            Err(Fault::new(FaultKind::UnreadableResult, failures::result_too_large()))
        }
        None => {
            let bytes = files::if_present(std::fs::read(dir.reply()))
                .while_trying("read", &dir.reply())?
                .unwrap_or_default();
            let reply = text::decode_lossy(&bytes);
            let refusal = failures::refusal_in_reply(&reply, &record.stderr_tail);
            match failures::hook_stop(&reply) {
                // It repeats the prompt, whose example would be read as a result.
                Some(stop) => Err(stop),
                None => read_and_check(app, run, invocation, reply)
                    .await?
                    .map_err(|fault| refusal.unwrap_or(fault)),
            }
        }
    };
    let explain = |fault| with_advice(fault, seat, record.ended_at, &workers_zone(app, run));
    let mut judged = Judged::of(read.map_err(explain), record.ended_at);
    judged.ending.exit_code = match record.end {
        _ if judged.fault().is_some_and(|fault| fault.kind == FaultKind::WrongModel) => {
            Some(WRONG_MODEL_EXIT_CODE)
        }
        End::Exited { code } => Some(code),
        _ => None,
    };
    judged.ending.served_model = record.served_models.last().map(|model| text::clip(model, 100));
    judged.ending.usage = record.usage;
    judged.with_review_notes(app, run, invocation, record.reads).await
}

pub async fn judge_native(app: &App, run: &Run, invocation: &Invocation, reply: &str) -> Result<Judged> {
    let judged = Judged::of(read_and_check(app, run, invocation, reply.into()).await?, Timestamp::now());
    judged.with_review_notes(app, run, invocation, None).await
}

/// Saves a subagent's reply where a process's reply would be, and ends its attempt.
pub async fn conclude_native(
    app: &App,
    run: &RunId,
    attempt: &Attempt,
    reply: &str,
    judged: Judged,
) -> Result<()> {
    let reply = Secrets::of(&app.environment(run)?).hide(reply);
    files::write_durably(&app.job_dir(run, attempt.id.as_str()).reply(), reply)?;
    conclude(app, run, &attempt.id, judged).await
}

/// The fault, if any, that fails an attempt whatever its reply says.
fn process_fault(run: &Run, seat: &Seat, dir: &JobDir, record: &ExitRecord) -> Result<Option<Fault>> {
    let limits = &run.spec.limits;
    let fault = |kind, message: String| Ok(Some(Fault::new(kind, message)));
    match &record.end {
        // If the daemon was down, nobody told the monitor that the result was complete, so a program that did not
        // exit ran into its deadline. Its result is still valid.
        End::TimedOut | End::Stalled
            if seat.launch.adapter == providers::COMMAND && read_if_complete(&dir.reply()).is_some() =>
        {
            Ok(None)
        }
        End::TimedOut => fault(
            FaultKind::Timeout,
            format!("it ran longer than limits.attempt_timeout, {:#}", limits.attempt_timeout),
        ),
        // A CLI may go silent while it waits out a limit by itself.
        End::Stalled if record.fault.as_ref().is_some_and(|fault| fault.kind.is_waited_out()) => {
            Ok(record.fault.clone())
        }
        End::Stalled => fault(
            FaultKind::Stall,
            format!("it stalled: no output for limits.stall_timeout, {:#}", limits.stall_timeout),
        ),
        End::Cancelled => fault(FaultKind::Cancelled, "it was cancelled".into()),
        End::Interrupted => fault(FaultKind::MonitorKilled, "its monitor was told to stop".into()),
        End::NotStarted { why } => fault(
            FaultKind::MissingProgram,
            format!(
                "{} could not start: {why}. Check that it and its interpreter exist and are executable.",
                seat.launch.program
            ),
        ),
        End::Exited { .. } | End::Signalled { .. } | End::Lingered | End::Unrecoverable
            if record.fault.is_some() =>
        {
            Ok(record.fault.clone())
        }
        End::Exited { .. } | End::Signalled { .. } | End::Lingered | End::Unrecoverable => {
            let Some(asked) = &seat.model else { return Ok(None) };
            let catalog = Catalog::extended_by(&[])?;
            let wrong = record.served_models.iter().find(|served| !catalog.passes_gate(asked, served));
            Ok(wrong.map(|served| {
                Fault::new(
                    FaultKind::WrongModel,
                    format!("{} was asked for, and {served} answered", asked.name),
                )
            }))
        }
    }
}

/// The zone in which the run's workers tell the time. The daemon may have been started with another.
fn workers_zone(app: &App, run: &Run) -> TimeZone {
    let env = app.environment(&run.id).unwrap_or_default();
    let name = env.get("TZ").unwrap_or_default().trim_start_matches(':');
    TimeZone::get(name).or_else(|_| TimeZone::posix(name)).unwrap_or_else(|_| TimeZone::system())
}

/// Appends advice on how to fix the fault, and works out when a usage limit resets.
fn with_advice(fault: Fault, seat: &Seat, now: Timestamp, zone: &TimeZone) -> Fault {
    let provider = &seat.provider;
    let fix = match fault.kind {
        FaultKind::NoLogin => providers::named(&seat.launch.adapter)
            .map_or("Log in to that program", |built_in| built_in.how_to_log_in)
            .into(),
        FaultKind::UnknownModel => format!(
            "Name a model that your account has, as in `--workers {provider}:MODEL`; see `okstra models`"
        ),
        FaultKind::WrongModel => format!(
            "Check the model and fallback settings of {provider}, or ask for the model that it serves"
        ),
        FaultKind::NoSandbox if !providers::acp::is_adapter(&seat.launch.adapter) => format!(
            "The sandbox of {provider} cannot start here. Allow unprivileged user namespaces, and see `okstra doctor`"
        ),
        FaultKind::Hook => {
            format!("Check the hooks in your settings for {provider}. A worker has OKSTRA_ATTEMPT set")
        }
        _ => String::new(),
    };
    let is_limit = fault.kind.is_waited_out();
    let resets_at = fault.resets_at.or_else(|| reset::time(&fault.message, now, zone)).filter(|_| is_limit);
    let message =
        text::clip(&fault.message, if fault.kind == FaultKind::UnreadableResult { 4000 } else { 800 });
    Fault {
        kind: fault.kind,
        resets_at,
        message: if fix.is_empty() { message } else { format!("{}. {fix}.", message.trim_end_matches('.')) },
    }
}

/// Ends the attempt and applies the retry rule. It does nothing to an attempt that has already ended.
pub async fn conclude(app: &App, run_id: &RunId, id: &AttemptId, judged: Judged) -> Result<()> {
    let mut tx = app.store.write().await?;
    let progress = app.store.progress(run_id).await?;
    let run = &progress.run;
    let mut invocations = progress.invocations.iter();
    let Some(mut invocation) =
        invocations.find(|each| each.open_attempt().is_some_and(|attempt| attempt.id == *id)).cloned()
    else {
        return Ok(());
    };
    let Some(mut attempt) = invocation.attempts.pop() else { return Ok(()) };
    let Judged { mut ending, result } = judged;
    ending.started_at = attempt.started_at();
    let after = ending.fault.as_ref().map(|fault| {
        retry::after_fault(invocation.counted_attempts(), fault, ending.ended_at, &run.spec.limits)
    });
    attempt.state = AttemptState::Ended(ending);
    tx.update_attempt(id, &attempt.state, result.as_ref()).await?;

    let mut retry_at = None;
    invocation.state = match (after, attempt.runner) {
        (None, _) => InvocationState::Accepted,
        (Some(AfterFault::GiveUp), _) => InvocationState::Failed,
        (Some(AfterFault::Retry { not_before }), Runner::CliWrapper) => {
            retry_at = not_before.or(Some(Timestamp::now()));
            tx.insert_attempt(&invocation.id, Runner::CliWrapper, AttemptState::Queued { not_before })
                .await?;
            InvocationState::Dispatched
        }
        // Only the lead can start its own subagent again.
        (Some(AfterFault::Retry { .. }), Runner::NativeSession) => InvocationState::Ready,
    };
    if let Some(WorkerResult::Analysis(analysis)) = &result {
        invocation.findings = analysis.findings.len();
    }
    tx.update_invocation(&invocation).await?;
    for error in result.iter().flat_map(WorkerResult::errors).take(MAX_WORKER_ERRORS_LOGGED) {
        let notice = Notice {
            kind: NoticeKind::WorkerReported,
            worker: Some(invocation.worker.clone()),
            message: text::clip(error, 600),
        };
        tx.append(run_id, &Event::Noted(notice)).await?;
    }
    if attempt.runner == Runner::NativeSession && result.is_none() {
        // Move the rejected reply away, since the retry writes to the same path.
        let from = RunFiles(run).result(&invocation);
        let to = RunFiles(run).rejected_result(&invocation, invocation.attempts.len() + 1);
        files::if_present(std::fs::rename(&from, to)).while_trying("move", &from)?;
    }
    let (state, fault) = (attempt.status(), attempt.fault().cloned());
    tracing::info!(run = %run_id, attempt = %id, worker = %invocation.worker, kind = %invocation.kind, %state, "attempt ended");
    let event = Event::AttemptEnded {
        attempt: attempt.id,
        dispatch_kind: invocation.dispatch_kind(),
        worker: invocation.worker,
        state,
        fault,
        retry_at,
    };
    tx.commit(run_id, event).await
}

//! Commands for a worker that the lead runs as its own subagent. okstra sees only its result file.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::invocation_selector::{InvocationSelector, owner_of};
use crate::commands::step_order::{out_of_order, require_ready};
use crate::commands::step_outcome::{StepOutcome, step};
use crate::contracts::readers;
use crate::engine::attempt::{
    Attempt, AttemptState, AttemptStatus, Fault, FaultKind, Invocation, InvocationState, Runner,
};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::{AttemptId, InvocationId, WorkerId};
use crate::engine::retry;
use crate::engine::step::BatchStep;
use crate::operation::call::Call;
use crate::operation::registry::{Registry, params};
use crate::runtime::attempt_outcome::{self, Judged};
use crate::runtime::exports::RunFiles;
use crate::runtime::holds::{HoldText, explain_hold_to_a_lead};
use crate::runtime::turn::Turn;
use crate::runtime::{attempts, audit, dispatch, workspace, worktrees};
use crate::store::events::Event;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::secrets::Secrets;
use crate::support::{files, limits, text};

pub fn register(registry: &mut Registry) {
    registry.add::<RecordDispatch>().add::<LinkResult>().add::<VerifyCompletion>().add::<Abandon>();
}

params! {
    /// Open an attempt for your own subagent, and print what to give it
    pub struct RecordDispatch {
        #[command(flatten)]
        #[serde(flatten)]
        pub invocation: InvocationSelector,
    }

    /// Link a result file to a subagent's attempt. The file must be complete
    pub struct LinkResult {
        #[command(flatten)]
        #[serde(flatten)]
        pub invocation: InvocationSelector,
        /// The file, or - for stdin. Default: the attempt's own result path
        #[arg(long, value_name = "FILE")]
        pub result: Option<PathBuf>,
        /// Replace an accepted analysis. Any convergence must then start again
        #[arg(long)]
        pub replace: bool,
    }

    /// Check that an invocation has an accepted result. It exits 1 if not
    pub struct VerifyCompletion {
        #[command(flatten)]
        #[serde(flatten)]
        pub invocation: InvocationSelector,
    }

    /// Abandon an invocation. The run continues without it and reports that
    pub struct Abandon {
        #[command(flatten)]
        #[serde(flatten)]
        pub invocation: InvocationSelector,
        #[arg(long, value_name = "WHY", required = true)]
        pub reason: String,
        /// Abandon only the current attempt, and use the invocation's one retry
        #[arg(long)]
        pub retry: bool,
    }
}

outputs! {
    pub struct InvocationStatus {
        pub invocation_id: InvocationId,
        pub worker_id: WorkerId,
        pub invocation_state: InvocationState,
        /// This, `state` and `runner` describe the latest attempt.
        pub attempt: Option<AttemptId>,
        pub state: Option<AttemptStatus>,
        pub runner: Option<Runner>,
        pub result_path: PathBuf,
    }

    pub struct RecordedDispatch {
        #[serde(flatten)]
        pub status: InvocationStatus,
        /// Absent unless a subagent's attempt is open.
        #[serde(flatten)]
        pub briefing: Option<SubagentBriefing>,
    }

    pub struct SubagentBriefing {
        pub prompt_path: PathBuf,
        pub input_path: PathBuf,
        pub worktree: PathBuf,
    }

    pub struct Completion {
        #[serde(flatten)]
        pub status: InvocationStatus,
        pub complete: bool,
    }
}

fn open_subagent_attempt(invocation: &Invocation) -> Option<&Attempt> {
    invocation.open_attempt().filter(|attempt| attempt.runner == Runner::NativeSession)
}

async fn refreshed(turn: &mut Turn, invocation: &Invocation) -> Result<Invocation> {
    turn.reload().await?;
    Ok(turn
        .progress
        .invocations
        .iter()
        .find(|candidate| candidate.id == invocation.id)
        .unwrap_or(invocation)
        .clone())
}

async fn open_attempt(turn: &Turn, invocation: &Invocation) -> Result<Attempt> {
    let mut tx = turn.write().await?;
    let attempt = tx
        .insert_attempt(
            &invocation.id,
            Runner::NativeSession,
            AttemptState::Running { since: Timestamp::now() },
        )
        .await?;
    tx.update_invocation(&Invocation { state: InvocationState::Dispatched, ..invocation.clone() }).await?;
    let started = Event::AttemptStarted {
        attempt: attempt.id.clone(),
        worker: invocation.worker.clone(),
        dispatch_kind: invocation.dispatch_kind(),
    };
    tx.commit(&turn.run().id, started).await.map(|()| attempt)
}

fn status_of(turn: &Turn, invocation: &Invocation) -> StepOutcome<InvocationStatus> {
    let attempt = invocation.attempts.last();
    let why = invocation.last_fault().map(|fault| format!(": {}", fault.message)).unwrap_or_default();
    let outcome = format!(
        "The {} invocation {} of {} is {}{why}.",
        invocation.dispatch_kind(),
        invocation.id,
        invocation.worker,
        invocation.state
    );
    let details = InvocationStatus {
        invocation_id: invocation.id.clone(),
        worker_id: invocation.worker.clone(),
        invocation_state: invocation.state,
        attempt: attempt.map(|attempt| attempt.id.clone()),
        state: attempt.map(Attempt::status),
        runner: attempt.map(|attempt| attempt.runner),
        result_path: RunFiles(turn.run()).result(invocation),
    };
    StepOutcome::of(&turn.progress, outcome, details)
}

step!(RecordDispatch, "agent-prompt.record-dispatch", Write, RecordedDispatch, |self, call| {
    let (mut turn, mut invocation) = self.invocation.find(&call, None).await?;
    if invocation.state == InvocationState::Ready {
        require_ready(&turn, BatchStep::Dispatch(invocation.kind), "dispatch")?;
        if let Some(hold) = retry::spent_budget(turn.run().budget, &turn.progress.invocations) {
            let HoldText { message, command, .. } = explain_hold_to_a_lead(&hold, &turn.run().id);
            return Err(Error::new(Kind::Refused, message).hint(format!("If the user agrees: {command}")));
        }
        audit::audit(&turn).await?;
        workspace::prepare_for(&call.app, turn.run(), &invocation).await?;
        open_attempt(&turn, &invocation).await?;
        invocation = refreshed(&mut turn, &invocation).await?;
    }
    let mut answer = status_of(&turn, &invocation).map(|status| RecordedDispatch { status, briefing: None });
    let Some(attempt) = open_subagent_attempt(&invocation) else { return Ok(answer) };
    let dir = call.app.job_dir(&turn.run().id, attempt.id.as_str());
    attempts::write_briefing(&call.app, &invocation, &dir).await?;
    let worktree = worktrees::of_invocation(&call.app, turn.run(), &invocation)?.path().to_owned();
    let result = RunFiles(turn.run()).result(&invocation);
    answer.outcome = format!(
        "Attempt {} is open. Give a fresh subagent nothing but this:\n  its prompt:  {}\n  its folder:  {}\n  its reply goes to: {}\n\
         Bare JSON is picked up once it parses, and anything else once it ends with {} or you link it.",
        attempt.id,
        dir.prompt().display(),
        worktree.display(),
        result.display(),
        readers::END_MARKER
    );
    answer.details.briefing =
        Some(SubagentBriefing { prompt_path: dir.prompt(), input_path: dir.input(), worktree });
    Ok(answer)
});

/// Refuses a path that holds another invocation's reply, as from another round or another run.
pub fn require_matching_result_path(
    call: &Call,
    turn: &Turn,
    invocation: &Invocation,
    path: &Path,
) -> Result<()> {
    let path = call.path(path);
    let among_results = path.parent().is_some_and(|folder| folder.ends_with("worker-results"))
        && path.to_string_lossy().contains("-worker-");
    match owner_of(&turn.progress, &path) {
        Some(owner) if owner.id == invocation.id => Ok(()),
        None if !among_results => Ok(()),
        owner => {
            let whose = owner.map_or("another invocation".into(), |owner| {
                format!("the {} invocation of {}", owner.dispatch_kind(), owner.worker)
            });
            Err(Error::new(Kind::Refused, format!("{} belongs to {whose}", path.display())).hint(format!(
                "The {} reply of {} goes to {}.",
                invocation.dispatch_kind(),
                invocation.worker,
                RunFiles(turn.run()).result(invocation).display()
            )))
        }
    }
}

/// Whether `reply` is the one that the invocation's last attempt gave.
pub fn matches_last_reply(call: &Call, turn: &Turn, invocation: &Invocation, reply: &str) -> bool {
    let stored = invocation.attempts.last().and_then(|attempt| {
        std::fs::read(call.app.job_dir(&turn.run().id, attempt.id.as_str()).reply()).ok()
    });
    stored
        .is_some_and(|stored| text::decode_lossy(&stored).trim() == Secrets::of(&call.env).hide(reply).trim())
}

/// Accepts `reply` for the invocation's open attempt, or for a new attempt that replaces its result. An unreadable
/// reply uses up no retry, so the lead can fix it and link it again.
pub async fn link(call: &Call, turn: &Turn, invocation: &Invocation, reply: &str) -> Result<()> {
    let judged = attempt_outcome::judge_native(&call.app, turn.run(), invocation, reply).await?;
    if let Some(fault) = judged.fault() {
        return Err(Error::new(Kind::InvalidInput, format!("that result cannot be used: {}", fault.message))
            .hint(
                "Have the subagent finish or fix it and link it again, or use `okstra agent-prompt abandon`.",
            ));
    }
    let attempt = match open_subagent_attempt(invocation) {
        Some(attempt) => attempt.clone(),
        None => {
            // Otherwise the watcher would take the old reply for the new attempt's. okstra has its own copy of it.
            files::remove(&RunFiles(turn.run()).result(invocation))?;
            open_attempt(turn, invocation).await?
        }
    };
    attempt_outcome::conclude_native(&call.app, &turn.run().id, &attempt, reply, judged).await
}

step!(LinkResult, "agent-prompt.link-result", Write, InvocationStatus, |self, call| {
    let (mut turn, invocation) = self.invocation.find(&call, self.result.as_ref()).await?;
    let default_path = RunFiles(turn.run()).result(&invocation);
    let path = self.result.as_ref().unwrap_or(&default_path);
    require_matching_result_path(&call, &turn, &invocation, path)?;
    let is_accepted = invocation.state == InvocationState::Accepted;
    if !is_accepted && open_subagent_attempt(&invocation).is_none() {
        let why = format!(
            "no attempt of a subagent is open for {}: `okstra agent-prompt record-dispatch` opens one",
            invocation.worker
        );
        return Err(out_of_order(&turn.progress, why));
    }
    if is_accepted && !self.replace && call.path(path) == default_path {
        return Ok(status_of(&turn, &invocation));
    }
    let reply = call.read_text(path, "the result", limits::RESULT_BYTES)?;
    if is_accepted {
        if matches_last_reply(&call, &turn, &invocation, &reply) {
            return Ok(status_of(&turn, &invocation));
        }
        let in_flight =
            turn.view().invocations().any(|candidate| candidate.state == InvocationState::Dispatched);
        if !self.replace
            || invocation.kind != DispatchKind::Initial
            || in_flight
            || turn.view().convergence().is_some_and(|state| state.finalized)
        {
            let why = format!("{} already has another accepted result", invocation.worker);
            return Err(Error::new(Kind::Refused, why).hint(
                "Only an analysis can be replaced, with --replace, between batches and before the convergence is final.",
            ));
        }
    }
    link(&call, &turn, &invocation, &reply).await?;
    let invocation = refreshed(&mut turn, &invocation).await?;
    Ok(status_of(&turn, &invocation))
});

step!(VerifyCompletion, "agent-prompt.verify-completion", Write, Completion, |self, call| {
    let (mut turn, mut invocation) = self.invocation.find(&call, None).await?;
    if let Some(attempt) = open_subagent_attempt(&invocation) {
        attempts::pick_up_native(&call.app, turn.run(), &invocation, attempt).await?;
        invocation = refreshed(&mut turn, &invocation).await?;
    }
    let mut answer = status_of(&turn, &invocation);
    let complete = invocation.state == InvocationState::Accepted;
    if open_subagent_attempt(&invocation).is_some() {
        answer.outcome +=
            &format!(" No complete result is at {} yet.", RunFiles(turn.run()).result(&invocation).display());
    }
    Ok(answer.map(|status| Completion { status, complete }).failing_if(!complete))
});

step!(Abandon, "agent-prompt.abandon", Write, InvocationStatus, |self, call| {
    let (mut turn, invocation) = self.invocation.find(&call, None).await?;
    let run = turn.run().id.clone();
    let why = format!("the lead gave it up: {}", Secrets::of(&call.env).hide(&text::clip(&self.reason, 400)));
    match (open_subagent_attempt(&invocation), invocation.state) {
        (_, InvocationState::Accepted) => {
            return Err(Error::new(
                Kind::Refused,
                format!("the result of {} has been accepted", invocation.worker),
            )
            .hint("An accepted result is never dropped."));
        }
        (Some(attempt), _) if self.retry => {
            attempt_outcome::conclude(
                &call.app,
                &run,
                &attempt.id,
                Judged::failed(Fault::new(FaultKind::Crash, why)),
            )
            .await?
        }
        (_, InvocationState::Failed) => {}
        (_, InvocationState::Ready | InvocationState::Dispatched) if self.retry => {}
        (_, InvocationState::Ready | InvocationState::Dispatched) => {
            let mut tx = turn.write().await?;
            for open in tx
                .invocations(&run)
                .await?
                .iter()
                .filter(|candidate| candidate.id == invocation.id && !candidate.is_settled())
            {
                dispatch::give_up(&call.app, &mut tx, &run, open, Fault::new(FaultKind::Abandoned, &why))
                    .await?;
            }
            tx.commit(&run, Event::WorkerDropped { worker: invocation.worker.clone(), why }).await?;
        }
    }
    let invocation = refreshed(&mut turn, &invocation).await?;
    Ok(status_of(&turn, &invocation))
});

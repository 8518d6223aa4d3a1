//! A round of voting: its plan, its prompts, its replies, and applying them.

use std::path::PathBuf;

use super::grouping::{ConvergenceCounts, export_counts, state};
use super::jobs_file::{self, Job};
use super::json_files::{self, export};
use super::subagents;
use super::target::{StepTarget, ensure_published, invocations_of};
use crate::commands::step_order::{out_of_order, run_step};
use crate::commands::step_outcome::{StepOutcome, step};
use crate::engine::analysis::ConvergeStep;
use crate::engine::attempt::{InvocationState, Runner};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::{FindingId, InvocationId, WorkerId};
use crate::engine::results::CastVote;
use crate::operation::call::Call;
use crate::operation::registry::{Registry, params};
use crate::runtime::convergence;
use crate::runtime::exports::RunFiles;
use crate::runtime::turn::Turn;
use crate::support::error::{Error, Kind, Result};
use crate::support::limits;
use crate::support::outputs::outputs;
use crate::support::text::count;

pub fn register(registry: &mut Registry) {
    registry.add::<PlanRound>().add::<ReverifyPrompt>().add::<CollectResults>().add::<ApplyRound>();
}

params! {
    pub struct RoundFlags {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
        /// The export of the convergence's state
        #[arg(long, value_name = "FILE")]
        pub work_state: Option<PathBuf>,
        /// The export of the round's plan, which identifies the round. Default: the current round
        #[arg(long, value_name = "FILE")]
        pub plan: Option<PathBuf>,
    }

    /// Plan the next round of votes and publish its prompts, or say why there is none
    pub struct PlanRound {
        #[command(flatten)]
        #[serde(flatten)]
        pub round: RoundFlags,
    }

    /// Print one voter's instructions
    pub struct ReverifyPrompt {
        #[command(flatten)]
        #[serde(flatten)]
        pub round: RoundFlags,
        #[arg(long, required = true)]
        pub worker: String,
    }

    /// Read the round's replies, from that round's invocations only
    pub struct CollectResults {
        #[command(flatten)]
        #[serde(flatten)]
        pub round: RoundFlags,
        /// A voter's reply. Default: those that have been accepted
        #[arg(long, value_name = "WORKER=PATH", num_args = 1..)]
        pub result: Vec<String>,
        #[arg(long, value_name = "FILE")]
        pub output: Option<PathBuf>,
    }

    /// Count the round's votes, once
    pub struct ApplyRound {
        #[command(flatten)]
        #[serde(flatten)]
        pub round: RoundFlags,
        /// The export of `collect-results`. The votes themselves are read from the store
        #[arg(long, value_name = "FILE")]
        pub results: Option<PathBuf>,
    }
}

outputs! {
    pub struct RoundPlan {
        /// Null if nobody votes.
        pub round: Option<u32>,
        /// Why nobody votes.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub reason: Option<&'static str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub dispatch_kind: Option<DispatchKind>,
        pub assignments: Vec<VoterJob>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub plan_file: Option<PathBuf>,
    }

    pub struct VoterJob {
        #[serde(flatten)]
        pub job: Job,
        pub findings: Vec<FindingId>,
    }

    pub struct PublishedPrompt {
        pub prompt: String,
        pub invocation_id: InvocationId,
        pub jobs: Vec<Job>,
    }

    pub struct CollectedVotes {
        /// Null for the votes on the critic's gaps.
        pub round: Option<u32>,
        pub dispatch_kind: DispatchKind,
        pub results: Vec<WorkersVotes>,
        pub failed: Vec<WorkerId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub results_file: Option<PathBuf>,
    }

    pub struct WorkersVotes {
        pub worker: WorkerId,
        pub votes: Vec<CastVote>,
    }
}

/// The round that an export belongs to, from its file name or else its `round` field.
fn round_named_by(call: &Call, path: Option<&PathBuf>) -> Option<u32> {
    let path = call.path(path?);
    let by_name = || path.file_name()?.to_str()?.strip_prefix("round-")?.split('-').next()?.parse().ok();
    by_name()
        .or_else(|| json_files::read_json(call, &path, "an export").ok()?["round"].as_u64()?.try_into().ok())
}

impl RoundFlags {
    async fn turn(&self, call: &Call, other: Option<&PathBuf>) -> Result<Turn> {
        self.target.turn(call, &[self.work_state.clone(), self.plan.clone(), other.cloned()]).await
    }

    /// The selected round's number. Fails if that round has not been planned.
    fn number(&self, call: &Call, turn: &Turn) -> Result<u32> {
        let round = round_named_by(call, self.plan.as_ref())
            .or(turn.view().pending_round())
            .unwrap_or(state(turn)?.rounds_applied);
        if turn.view().is_published(DispatchKind::Reverify(round)) {
            Ok(round)
        } else {
            Err(out_of_order(&turn.progress, "that round has not been planned"))
        }
    }
}

step!(PlanRound, "convergence.plan-round", Write, RoundPlan, |self, call| {
    let mut turn = self.round.turn(&call, None).await?;
    let (applied, rules, is_final) =
        state(&turn).map(|state| (state.rounds_applied, state.rules, state.finalized))?;
    // A plan that was dispatched is never replaced by the next round's.
    let named = round_named_by(&call, self.round.plan.as_ref())
        .filter(|round| turn.view().is_published(DispatchKind::Reverify(*round)));
    let Some(round) =
        named.or(turn.view().pending_round()).or(state(&turn)?.next_round(&turn.view().available()))
    else {
        let why = match state(&turn)? {
            state if !state.cross_verifies() => "convergence is off, or there is only one analysis",
            state if is_final || state.findings.iter().all(|finding| finding.class.is_some()) => {
                "no finding is queued"
            }
            _ if applied >= rules.max_rounds => "the last round has been applied",
            _ => "no queued finding has a voter left",
        };
        return Ok(StepOutcome::of(
            &turn.progress,
            format!("Nobody votes: {why}."),
            RoundPlan {
                round: None,
                reason: Some(why),
                dispatch_kind: None,
                assignments: Vec::new(),
                plan_file: None,
            },
        ));
    };
    let kind = DispatchKind::Reverify(round);
    ensure_published(&mut turn, kind).await?;
    let batch = invocations_of(turn.view(), kind, None)?;
    let (mut assignments, mut outcome) = (Vec::new(), format!("Round {round}:\n"));
    for (job, invocation) in jobs_file::jobs(&turn, &batch).await?.into_iter().zip(&batch) {
        let finding_ids = convergence::shown(&mut call.app.store.read().await?, invocation).await?;
        outcome += &format!(
            "  {} votes on {}\n",
            invocation.worker,
            finding_ids.iter().map(|id| id.as_str()).collect::<Vec<_>>().join(", ")
        );
        assignments.push(VoterJob { job, findings: finding_ids });
    }
    let mut plan = RoundPlan {
        round: Some(round),
        reason: None,
        dispatch_kind: Some(kind),
        assignments,
        plan_file: None,
    };
    plan.plan_file =
        Some(export(&call, &turn, self.round.plan.as_ref(), &format!("round-{round}-plan"), &plan)?);
    Ok(StepOutcome::of(&turn.progress, outcome, plan))
});

/// Prints a worker's published prompts of one kind: one, or several where a queue was split.
pub async fn print_prompts(
    turn: &Turn,
    kind: DispatchKind,
    worker: Option<&str>,
) -> Result<StepOutcome<PublishedPrompt>> {
    let invocations = invocations_of(turn.view(), kind, worker)?;
    let printed = invocations
        .iter()
        .find(|candidate| candidate.state == InvocationState::Ready)
        .unwrap_or(&invocations[0]);
    let prompt = turn.app.store.read().await?.briefing(&printed.id).await?.prompt;
    let details = PublishedPrompt {
        prompt: prompt.clone(),
        invocation_id: printed.id.clone(),
        jobs: jobs_file::jobs(turn, &invocations).await?,
    };
    Ok(StepOutcome::of(&turn.progress, format!("Part {} of {}.", printed.part, invocations.len()), details)
        .printing(prompt))
}

step!(ReverifyPrompt, "convergence.reverify-prompt", Write, PublishedPrompt, |self, call| {
    let turn = self.round.turn(&call, None).await?;
    print_prompts(&turn, DispatchKind::Reverify(self.round.number(&call, &turn)?), Some(&self.worker)).await
});

/// Checks each `WORKER=PATH` against the batch, links the replies of open subagent attempts, and exports the votes.
pub async fn collect(
    call: &Call,
    turn: &mut Turn,
    kind: DispatchKind,
    result_args: &[String],
    output: Option<&PathBuf>,
) -> Result<StepOutcome<CollectedVotes>> {
    for pair in result_args {
        let malformed = || {
            Error::new(Kind::Usage, format!("--result {pair} is not WORKER=PATH"))
                .hint("Put the worker's id before the path.")
        };
        let (worker, path) =
            pair.split_once('=').map(|(worker, path)| (worker, PathBuf::from(path))).ok_or_else(malformed)?;
        let invocations = invocations_of(turn.view(), kind, Some(worker))?;
        let by_result_path =
            invocations.iter().find(|candidate| RunFiles(turn.run()).result(candidate) == call.path(&path));
        let invocation = by_result_path
            .or(invocations.iter().find(|candidate| !candidate.is_settled()))
            .unwrap_or(&invocations[0]);
        subagents::require_matching_result_path(call, turn, invocation, &path)?;
        let read = || call.read_text(&path, "the result", limits::RESULT_BYTES);
        match invocation.open_attempt() {
            Some(attempt) if attempt.runner == Runner::NativeSession => {
                subagents::link(call, turn, invocation, &read()?).await?
            }
            None if invocation.is_settled()
                && (by_result_path.is_some()
                    || subagents::matches_last_reply(call, turn, invocation, &read()?)) => {}
            _ => {
                return Err(out_of_order(
                    &turn.progress,
                    format!("{} is not the reply of a {kind} attempt of {worker}", path.display()),
                ));
            }
        }
        turn.reload().await?;
    }
    if !turn.view().is_settled(kind) {
        return Err(out_of_order(&turn.progress, format!("the {kind} batch has not settled")));
    }
    let replies = convergence::replies(&mut call.app.store.read().await?, turn.view(), kind).await?;
    let failed_workers: Vec<_> = turn
        .view()
        .batch(kind)
        .filter(|candidate| candidate.state == InvocationState::Failed)
        .map(|candidate| candidate.worker.clone())
        .collect();
    let round = if let DispatchKind::Reverify(round) = kind { Some(round) } else { None };
    let rows: Vec<_> = replies
        .iter()
        .map(|reply| WorkersVotes { worker: reply.worker.clone(), votes: reply.votes.clone() })
        .collect();
    let mut results = CollectedVotes {
        round,
        dispatch_kind: kind,
        results: rows,
        failed: failed_workers,
        results_file: None,
    };
    let path = export(
        call,
        turn,
        output,
        &round.map_or("critic-results".into(), |round| format!("round-{round}-results")),
        &results,
    )?;
    results.results_file = Some(path.clone());
    let votes = count(replies.iter().map(|reply| reply.votes.len()).sum(), "vote");
    Ok(StepOutcome::of(
        &turn.progress,
        format!("{votes} in {}; {} failed.", path.display(), count(results.failed.len(), "invocation")),
        results,
    ))
}

step!(CollectResults, "convergence.collect-results", Write, CollectedVotes, |self, call| {
    let mut turn = self.round.turn(&call, self.output.as_ref()).await?;
    let kind = DispatchKind::Reverify(self.round.number(&call, &turn)?);
    collect(&call, &mut turn, kind, &self.result, self.output.as_ref()).await
});

step!(ApplyRound, "convergence.apply-round", Write, ConvergenceCounts, |self, call| {
    let mut turn = self.round.turn(&call, self.results.as_ref()).await?;
    let round = self.round.number(&call, &turn)?;
    if let Some(other) = round_named_by(&call, self.results.as_ref()).filter(|other| *other != round) {
        return Err(out_of_order(
            &turn.progress,
            format!("those are the results of round {other}, and the plan is for round {round}"),
        ));
    }
    if state(&turn)?.rounds_applied < round {
        run_step(&mut turn, ConvergeStep::ApplyRound(round), &format!("apply round {round}")).await?;
    }
    export_counts(&call, &turn, self.round.work_state.as_ref(), &format!("Round {round} is applied. Of"))
});

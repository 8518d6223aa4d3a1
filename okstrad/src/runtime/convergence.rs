//! Feeds stored results to the convergence engine, and stores what it decides.

use serde::Deserialize;

use super::exports::RunFiles;
use super::turn::Turn;
use crate::engine::attempt::Invocation;
use crate::engine::convergence::{Convergence, GapOutcome, Reply, SourceItem, grouping};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::{FindingId, WorkerId};
use crate::engine::progress::Scoped;
use crate::engine::results::{Analysis, Claim, ProposedGroups, WorkerResult};
use crate::engine::run::{ConvergenceRules, Notice, NoticeKind};
use crate::engine::scope::Scope;
use crate::store::events::Event;
use crate::store::{Tx, records};
use crate::support::error::{Error, IoContext, Result};
use crate::support::{blocking, files, text};

/// A reply can contain any number of invalid votes. The log needs only enough to show the problem.
const MAX_DROPPED_VOTES_LOGGED: usize = 200;

pub const WORK_STATE: &str = "convergence-work";
pub const FINAL_STATE: &str = "convergence";

pub fn state_of(at: Scoped<'_>) -> Result<&Convergence> {
    at.convergence().ok_or_else(|| Error::internal("the run's findings have not been grouped"))
}

pub async fn results(
    tx: &mut Tx,
    at: Scoped<'_>,
    kind: DispatchKind,
) -> Result<Vec<(WorkerId, WorkerResult)>> {
    let mut results = Vec::new();
    for invocation in at.accepted(kind) {
        results.extend(tx.result(invocation).await?.map(|result| (invocation.worker.clone(), result)));
    }
    Ok(results)
}

pub async fn analyses(tx: &mut Tx, at: Scoped<'_>, kind: DispatchKind) -> Result<Vec<(WorkerId, Analysis)>> {
    let analysis = |(worker, result)| {
        if let WorkerResult::Analysis(analysis) = result { Some((worker, *analysis)) } else { None }
    };
    Ok(results(tx, at, kind).await?.into_iter().filter_map(analysis).collect())
}

pub async fn gaps(tx: &mut Tx, at: Scoped<'_>) -> Result<Vec<Claim>> {
    Ok(analyses(tx, at, DispatchKind::Critic)
        .await?
        .into_iter()
        .flat_map(|(_, critique)| critique.findings)
        .collect())
}

/// The look at what the analysers missed, and who took it: the critic, or in a review the grouper.
pub async fn second_look(tx: &mut Tx, at: Scoped<'_>) -> Result<Option<(WorkerId, Analysis)>> {
    if let Some(critique) = analyses(tx, at, DispatchKind::Critic).await?.pop() {
        return Ok(Some(critique));
    }
    let proposal = proposal(tx, at).await?.filter(|_| !at.run().spec.is_deep());
    Ok(proposal.and_then(|(worker, proposal)| Some((worker, *proposal.second_look?))))
}

async fn proposal(tx: &mut Tx, at: Scoped<'_>) -> Result<Option<(WorkerId, ProposedGroups)>> {
    Ok(match results(tx, at, DispatchKind::Grouping).await?.pop() {
        Some((worker, WorkerResult::Groups(proposal))) => Some((worker, proposal)),
        _ => None,
    })
}

/// The findings that this invocation was asked to vote on.
pub async fn shown(tx: &mut Tx, invocation: &Invocation) -> Result<Vec<FindingId>> {
    #[derive(Deserialize)]
    struct Input {
        #[serde(default)]
        findings: Vec<Shown>,
    }
    #[derive(Deserialize)]
    struct Shown {
        id: FindingId,
    }
    let input: Input = serde_json::from_str(&tx.briefing(&invocation.id).await?.input)?;
    Ok(input.findings.into_iter().map(|finding| finding.id).collect())
}

/// The accepted ballots of one batch of voters.
pub async fn replies(tx: &mut Tx, at: Scoped<'_>, kind: DispatchKind) -> Result<Vec<Reply>> {
    let mut replies = Vec::new();
    for invocation in at.accepted(kind) {
        let Some(WorkerResult::Ballot(ballot)) = tx.result(invocation).await? else { continue };
        replies.push(Reply {
            worker: invocation.worker.clone(),
            shown: shown(tx, invocation).await?,
            votes: ballot.votes,
        });
    }
    Ok(replies)
}

pub async fn source_items(turn: &Turn) -> Result<Vec<SourceItem>> {
    Ok(grouping::source_items(
        &analyses(&mut turn.app.store.read().await?, turn.view(), DispatchKind::Initial).await?,
    ))
}

/// Groups the findings as the grouping worker proposed, or by rule if there is no proposal.
pub async fn seed(turn: &Turn) -> Result<()> {
    let mut items = source_items(turn).await?;
    let mut tx = turn.app.store.read().await?;
    let proposal = proposal(&mut tx, turn.view()).await?.map(|(_, proposal)| proposal);
    let second_look = second_look(&mut tx, turn.view()).await?;
    drop(tx);
    let (progress, scope) = (turn.progress.clone(), turn.scope());
    let state = blocking(move || {
        if let Some(proposal) = &proposal {
            grouping::mark_repeats(&mut items, &proposal.groups);
        }
        // A quick review asks the grouper only which claims restate listed findings.
        let proposal = proposal.filter(|_| !progress.run.spec.quick);
        let groups = match proposal.as_ref().filter(|proposal| !proposal.lacks_groups) {
            Some(proposal) => grouping::enforce(&items, &proposal.groups),
            None => grouping::by_rule(&items),
        };
        let mut state = seeded(progress.at(scope), groups);
        if !progress.run.spec.is_deep() {
            state.add_second_look(second_look.as_ref().map(|(worker, look)| (worker, &look.findings[..])));
        }
        if let Some(proposal) = proposal.filter(|_| progress.run.spec.review.is_some()) {
            state.link_same_fixes(&items, &proposal);
        }
        Ok(state)
    });
    store_seed(turn, state.await?).await
}

/// The initial convergence state for these groups.
pub fn seeded(at: Scoped, groups: Vec<Vec<SourceItem>>) -> Convergence {
    let mut analysers: Vec<_> =
        at.accepted(DispatchKind::Initial).map(|invocation| invocation.worker.clone()).collect();
    // With a single verifier nobody is left to vote on its blockers, so a fresh invocation of the executor's provider
    // does.
    let arbiter = at
        .progress
        .build()
        .filter(|_| at.scope.stage.is_some() && analysers.len() == 1)
        .map(|build| build.executor.clone());
    let rules = ConvergenceRules { blockers_only: arbiter.is_some(), ..at.run().spec.rules };
    analysers.extend(arbiter);
    let mut state = Convergence::seed(groups, analysers, rules, at.progress.run.spec.seed);
    let is_other_stage_or_cycle =
        |scope: &Scope| (scope.stage.is_some() || scope.cycle > 0) && *scope != at.scope;
    let others = at.progress.convergences.iter().filter(|(scope, _)| is_other_stage_or_cycle(scope));
    state.number_after(others.map(|(_, other)| other.findings.len()).sum());
    state
}

pub async fn store_seed(turn: &Turn, state: Convergence) -> Result<()> {
    let items = state.findings.iter().map(|finding| finding.sources.len()).sum();
    let findings = state.findings.len();
    save(turn, state, Vec::new(), Event::FindingsGrouped { items, findings }).await
}

/// Archives a convergence whose analyses were replaced. Its cost still counts towards usage.
pub async fn supersede(turn: &Turn) -> Result<()> {
    let run = turn.run();
    let from = turn.scope();
    let to = Scope { superseded: turn.progress.convergences.len() as u32, ..from };
    for invocation in turn
        .view()
        .invocations()
        .filter(|each| !matches!(each.kind, DispatchKind::Initial | DispatchKind::Execute))
    {
        // A later subagent is given the same path, and must not find this reply there.
        let run_files = RunFiles(run);
        let archived = Invocation { scope: to, ..invocation.clone() };
        let path = run_files.result(invocation);
        files::if_present(std::fs::rename(&path, run_files.result(&archived))).while_trying("move", &path)?;
    }
    let mut tx = turn.write().await?;
    tx.supersede_convergence(&run.id, from, to).await?;
    tx.commit(&run.id, Event::ConvergenceRestarted { scope: to.to_string() }).await
}

pub async fn apply_round(turn: &Turn, round: u32) -> Result<()> {
    let replies =
        replies(&mut turn.app.store.read().await?, turn.view(), DispatchKind::Reverify(round)).await?;
    let mut state = state_of(turn.view())?.clone();
    let dropped = state.apply_round(&replies);
    let queued = state.findings.iter().filter(|finding| finding.class.is_none()).count();
    save(turn, state, dropped, Event::RoundApplied { round, queued }).await
}

pub async fn apply_gaps(turn: &Turn) -> Result<()> {
    let mut tx = turn.app.store.read().await?;
    let gaps = gaps(&mut tx, turn.view()).await?;
    let replies = replies(&mut tx, turn.view(), DispatchKind::CriticVerify).await?;
    drop(tx);
    let mut state = state_of(turn.view())?.clone();
    let dropped = state.apply_gaps(&gaps, turn.view().finder_of_gaps().as_ref(), &replies);
    if turn.run().spec.review.is_some() {
        state.keep_unrefuted_gaps();
    }
    let merged =
        state.gaps.iter().flatten().filter(|gap| matches!(gap.outcome, GapOutcome::Merged { .. })).count();
    save(turn, state, dropped, Event::GapsApplied { proposed: gaps.len(), merged }).await
}

pub async fn finalize(turn: &Turn) -> Result<()> {
    let mut state = state_of(turn.view())?.clone();
    state.finalize();
    let findings = state.findings.len();
    save(turn, state, Vec::new(), Event::ConvergenceFinalized { findings }).await
}

pub async fn save(
    turn: &Turn,
    state: Convergence,
    dropped: Vec<(WorkerId, String)>,
    event: Event,
) -> Result<()> {
    let run = turn.run();
    // The state names each finding's authors, so it is exported only after voting, when it cannot bias a voter.
    if state.finalized {
        RunFiles(run).write_json(&RunFiles(run).state_in(turn.scope(), FINAL_STATE), &state)?;
    }
    let mut tx = turn.write().await?;
    tx.put_convergence(&run.id, turn.scope(), state).await?;
    tx.put_in(&run.id, turn.scope(), records::SEEDED_FROM, &turn.view().accepted_analyses()).await?;
    for (worker, message) in dropped.into_iter().take(MAX_DROPPED_VOTES_LOGGED) {
        let message = text::clip(&message, 300);
        tx.append(
            &run.id,
            &Event::Noted(Notice { kind: NoticeKind::DroppedVote, worker: Some(worker), message }),
        )
        .await?;
    }
    tx.commit(&run.id, event).await
}

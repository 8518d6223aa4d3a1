//! Builds the report from a finalized convergence.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::model::*;
use super::phase;
use crate::engine::attempt::{Attempt, AttemptState, Invocation, InvocationState};
use crate::engine::build::ledger::{Fact, StageStatus};
use crate::engine::build::work::Experiment;
use crate::engine::census;
use crate::engine::convergence::{Class, Convergence, Finding, GapOutcome};
use crate::engine::evidence::{Evidence, citations};
use crate::engine::ids::WorkerId;
use crate::engine::progress::Progress;
use crate::engine::results::{Analysis, ProposedFollowUp, Prose, Question, Verdict};
use crate::engine::routing::{self, Findings};
use crate::engine::run::{Notice, Seat};
use crate::engine::task::TaskType;
use crate::engine::usage::Usage;
use crate::support::error::Result;
use crate::support::text::{self, shell_word};

pub struct Sources<'a> {
    pub progress: &'a Progress,
    pub convergence: &'a Convergence,
    pub brief: &'a str,
    pub analyses: &'a [(WorkerId, Analysis)],
    pub experiments: &'a [(WorkerId, Experiment)],
    pub critique: Option<&'a Analysis>,
    pub prose: Option<&'a Prose>,
    pub notices: &'a [Notice],
    pub now: Timestamp,
}

/// The run's convergences as one. Only an implementation has several, and a handoff or an experiment has none.
pub fn all_convergences(progress: &Progress) -> Convergence {
    let mut all = Convergence::seed(Vec::new(), Vec::new(), progress.run.spec.rules, progress.run.spec.seed);
    for (_, state) in progress.convergences.iter().filter(|(scope, _)| scope.is_current()) {
        all.analysers.extend(
            state
                .analysers
                .iter()
                .filter(|worker| !all.analysers.contains(worker))
                .cloned()
                .collect::<Vec<_>>(),
        );
        all.findings.extend(state.findings.iter().cloned());
        (all.rounds_applied, all.gaps) = (all.rounds_applied.max(state.rounds_applied), state.gaps.clone());
    }
    all
}

/// The report, and what the run adds to its task's ledger.
pub fn build(sources: &Sources) -> Result<(Report, Vec<Fact>)> {
    let Progress { run, snapshot, invocations, checks, .. } = sources.progress;
    let mut findings: Vec<_> = phase::gate_findings(sources.progress);
    findings.extend(sources.convergence.findings.iter().map(|finding| reported(finding, sources.progress)));
    findings.sort_by_key(|finding| {
        let section =
            if finding.classification.is_consensus() { Class::FullConsensus } else { finding.classification };
        (section, finding.corrected, finding.severity, finding.classification)
    });
    let primary = primary_evidence(&findings);
    let consensus = anchors("CV", &findings, &primary, Class::is_consensus);
    let differences = anchors("D", &findings, &primary, |class| class == Class::Contested);
    let clarification_items = clarifications(sources.analyses);
    let parts = phase::parts(sources, &findings);
    let found = Findings {
        unproven_facts: parts.facts.len(),
        task_type: run.task_type,
        cross_verified: sources.convergence.cross_verifies(),
        confirmed: consensus.len(),
        contested: differences.len(),
        blocking_questions: clarification_items.iter().filter(|item| item.blocking).count(),
    };
    let attempts = attempt_rows(invocations);
    let mut report = Report {
        schema_version: "1".into(),
        header: Header {
            run: run.id.clone(),
            task_key: run.task.to_string(),
            task_type: run.task_type,
            title: crate::engine::task::title(sources.brief),
            snapshot: snapshot.as_ref().map(|snapshot| snapshot.commit.clone()).unwrap_or_default(),
            review: snapshot.as_ref().and_then(|snapshot| snapshot.change.clone()),
            confidence: super::caveats::confidence(sources),
            language: run.spec.language.clone(),
            scripted: run.spec.scripted,
            started_at: run.created_at,
            finished_at: sources.now,
        },
        verdict: conclusion(sources, found),
        cross_verification: CrossVerification {
            rounds: sources.convergence.rounds_applied,
            consensus,
            differences,
            critic_gaps: critic_gaps(sources.convergence),
            correction_rounds: parts
                .stages
                .iter()
                .flat_map(|stage| &stage.rounds)
                .filter(|round| round.round > 0)
                .cloned()
                .collect(),
        },
        evidence: EvidenceIndex { primary },
        candidates: candidates(&findings, run.spec.max_candidates.unwrap_or(0)),
        check: run.spec.check.as_ref().map(|check| CheckSummary {
            command: check.command.clone(),
            failures: checks.iter().filter(|check| !check.passed).count(),
            runs: checks.clone(),
        }),
        missing_information: missing_information(sources),
        clarification_items,
        ticket_coverage: ticket_coverage(&run.spec.tickets, &findings),
        follow_ups: follow_ups(sources),
        phase: parts,
        not_in_snapshot: snapshot.iter().flat_map(|snapshot| snapshot.omitted.clone()).collect(),
        workers: run.spec.roster.iter().map(|seat| worker_row(seat, sources, &attempts)).collect(),
        token_usage: token_usage(attempts.iter()),
        attempts,
        findings,
    };
    let (facts, mut ledger) =
        (phase::facts(sources.progress, &report.phase), sources.progress.ledger.clone());
    facts.iter().for_each(|fact| _ = ledger.apply(fact.clone()));
    phase::conclude(&mut report, sources.progress, &ledger);
    let mut document = serde_json::to_value(report)?;
    text::strip_controls_within(&mut document);
    Ok((serde_json::from_value(document)?, facts))
}

fn conclusion(sources: &Sources, found: Findings) -> Conclusion {
    let run = &sources.progress.run;
    let prose = sources.prose.cloned().unwrap_or_default();
    let next_phase = routing::next_phase(found);
    let again = |phase| format!("okstra run --task-key {} --type {phase}", shell_word(&run.task.to_string()));
    Conclusion {
        conclusion: prose.conclusion,
        summary: prose.summary,
        next_steps: prose.next_steps,
        direction: routing::direction(found),
        caveats: super::caveats::list(sources),
        next_recommended_phase: next_phase,
        // The same phase again is worth paying for only with a better brief, which the report helps to write.
        next_command: next_phase
            .phase()
            .filter(|phase| *phase != run.task_type && !run.spec.scripted)
            .map_or(format!("okstra report {} --open", run.id), again),
    }
}

fn reported(finding: &Finding, progress: &Progress) -> ReportedFinding {
    let holder = progress
        .convergences
        .iter()
        .find(|(scope, state)| scope.is_current() && state.findings.iter().any(|own| own.id == finding.id));
    let scope = holder.map(|(scope, _)| *scope).unwrap_or_default();
    let was_corrected = |stage: u32| {
        let open = progress.ledger.stages.get(&stage).is_some_and(|record| {
            record.status != StageStatus::Done
                && record.blockers.iter().any(|blocker| blocker.id == finding.id.as_str())
        });
        finding.blocks() && progress.latest_scope_of(stage) != Some(scope) && !open
    };
    let vote = |vote: &crate::engine::convergence::Vote| ReportedVote {
        counted: finding.standing_vote(&vote.worker) == Some(vote),
        vote: vote.clone(),
    };
    ReportedFinding {
        id: finding.id.clone(),
        summary: finding.summary.clone(),
        detail: finding.detail.clone(),
        suggestion: finding.suggestion.clone(),
        severity: finding.severity,
        classification: finding.class.unwrap_or(Class::Unverified),
        ticket_ids: finding.ticket_ids.clone(),
        authors: finding.authors.clone(),
        source_items: finding.sources.iter().map(|item| item.reference()).collect(),
        sources: finding.sources.clone(),
        evidence: finding.evidence.clone(),
        votes: finding.votes.iter().map(vote).collect(),
        reproduction: finding.reproduction.clone(),
        blocking: finding.is_blocking(),
        corrected: scope.stage.is_some_and(was_corrected),
        stage: scope.stage,
        source: if scope.correction > 0 {
            format!("convergence correction-r{}", scope.correction)
        } else {
            "convergence".into()
        },
    }
}

fn primary_evidence(findings: &[ReportedFinding]) -> Vec<EvidenceRow> {
    let mut rows = Vec::new();
    for finding in findings.iter().filter(|finding| finding.classification.is_consensus()) {
        // A finding whose own citations are all broken stands on those of its supporters.
        let of_votes =
            finding.votes.iter().filter(|vote| vote.counted).flat_map(|vote| citations(&vote.vote.evidence));
        let mut sound: Vec<_> = citations(&finding.evidence).filter(|cited| cited.is_sound()).collect();
        if sound.is_empty() {
            sound.extend(of_votes.filter(|cited| cited.is_sound()));
        }
        for cited in sound {
            let id = format!("E-{:03}", rows.len() + 1);
            rows.push(EvidenceRow {
                id,
                finding: finding.id.clone(),
                source: finding.source.clone(),
                evidence: Evidence::File(cited.clone()),
            });
        }
    }
    rows
}

fn anchors(
    prefix: &str,
    findings: &[ReportedFinding],
    primary: &[EvidenceRow],
    wanted: impl Fn(Class) -> bool,
) -> Vec<Anchor> {
    let anchor = |(finding, number): (&ReportedFinding, usize)| {
        let side = |refuting: bool| {
            let votes = finding
                .votes
                .iter()
                .filter(move |vote| vote.counted && (vote.vote.verdict == Verdict::Refuted) == refuting);
            votes.map(|vote| vote.vote.worker.clone())
        };
        Anchor {
            id: format!("{prefix}-{number:03}"),
            finding: finding.id.clone(),
            summary: finding.summary.clone(),
            supported_by: finding.authors.iter().cloned().chain(side(false)).collect(),
            refuted_by: side(true).collect(),
            evidence: primary
                .iter()
                .filter(|row| row.finding == finding.id)
                .map(|row| row.id.clone())
                .collect(),
        }
    };
    findings.iter().filter(|finding| wanted(finding.classification)).zip(1..).map(anchor).collect()
}

fn critic_gaps(convergence: &Convergence) -> CriticGaps {
    let mut counts = CriticGaps { proposed: 0, merged: 0, unverified: 0, rejected: Vec::new() };
    for gap in convergence.gaps.iter().flatten() {
        counts.proposed += 1;
        match gap.outcome {
            GapOutcome::Merged { .. } => counts.merged += 1,
            GapOutcome::Unjudged => counts.unverified += 1,
            GapOutcome::Rejected => {
                let Finding { id, summary, votes, .. } = gap.finding.clone();
                counts.rejected.push(RejectedGap { id, summary, votes });
            }
        }
    }
    counts
}

fn start_command(task_type: TaskType, request: &str) -> String {
    format!("okstra run --type {task_type} -- {}", shell_word(&text::clip(request, 200)))
}

fn candidates(findings: &[ReportedFinding], cap: u32) -> Vec<Candidate> {
    let candidate = |finding: &ReportedFinding| {
        let advised = finding.sources.iter().find_map(|item| item.claim.next_phase.as_ref()?.parse().ok());
        let next_phase = advised.unwrap_or(TaskType::ChangeImpactAnalysis);
        Candidate {
            finding: finding.id.clone(),
            summary: finding.summary.clone(),
            next_phase,
            command: start_command(next_phase, &finding.summary),
        }
    };
    findings
        .iter()
        .filter(|finding| finding.classification.is_consensus())
        .take(cap as usize)
        .map(candidate)
        .collect()
}

/// The writer's, and from implementation on the verifiers' points that did not block.
fn follow_ups(sources: &Sources) -> Vec<FollowUp> {
    let is_advice = |finding: &&Finding| {
        sources.progress.build().is_some()
            && !finding.is_blocking()
            && finding.class != Some(Class::WorkerUnique)
    };
    let advice = sources.convergence.findings.iter().filter(is_advice).map(|finding| ProposedFollowUp {
        title: finding.summary.clone(),
        reason: format!("A verifier's concern that did not block ({}).", finding.id),
        suggested_type: TaskType::ChangeImpactAnalysis.to_string(),
    });
    let rows =
        sources.prose.into_iter().flat_map(|prose| prose.follow_ups.clone()).chain(advice).zip(1..).map(
            |(row, number)| {
                let suggested_type = row.suggested_type.parse().unwrap_or(TaskType::RequirementsDiscovery);
                let command = start_command(suggested_type, &row.title);
                FollowUp {
                    id: format!("FU-{number:03}"),
                    title: row.title.clone(),
                    reason: row.reason.clone(),
                    suggested_type,
                    command,
                }
            },
        );
    rows.collect()
}

fn missing_information(sources: &Sources) -> Vec<MissingRow> {
    let mut rows: Vec<(String, String)> = Vec::new();
    let by_workers = sources.analyses.iter().map(|(worker, analysis)| (worker.as_str(), analysis));
    let by_workers: Vec<_> =
        by_workers.chain(sources.critique.map(|critique| ("critic", critique))).collect();
    for (source, analysis) in &by_workers {
        rows.extend(analysis.missing_information.iter().map(|text| (text.clone(), (*source).into())));
    }
    for gap in sources.convergence.gaps.iter().flatten().filter(|gap| gap.outcome == GapOutcome::Unjudged) {
        rows.push((
            format!("Nobody could judge this possible gap: {}", gap.finding.summary),
            "critic".into(),
        ));
    }
    // The critic's saying that something was missed does not address it, unless the gap was merged.
    let merged = sources
        .convergence
        .gaps
        .iter()
        .flatten()
        .filter(|gap| matches!(gap.outcome, GapOutcome::Merged { .. }));
    let merged = Analysis {
        findings: merged.flat_map(|gap| &gap.finding.sources).map(|item| item.claim.clone()).collect(),
        ..Default::default()
    };
    let results: Vec<_> = sources.analyses.iter().map(|(_, analysis)| analysis).chain([&merged]).collect();
    let tickets =
        sources.progress.run.spec.tickets.iter().map(|ticket| (ticket.clone(), format!("ticket {ticket}")));
    let requirements = census::requirements(sources.brief)
        .into_iter()
        .map(|found| (found.id.clone(), format!("{}: {}", found.id, found.text)));
    let takes_a_census = sources.progress.run.task_type.is_analysis()
        || sources.progress.run.task_type == TaskType::FinalVerification;
    for (_, what) in
        tickets.chain(requirements).filter(|(id, _)| takes_a_census && !census::is_addressed(id, &results))
    {
        rows.push((format!("No result addresses {what}"), "census".into()));
    }
    let mut seen = BTreeSet::new();
    rows.retain(|(text, _)| seen.insert(text.to_lowercase()));
    rows.into_iter()
        .zip(1..)
        .map(|((text, source), number)| MissingRow { id: format!("R-{number:03}"), text, source })
        .collect()
}

fn clarifications(analyses: &[(WorkerId, Analysis)]) -> Vec<Clarification> {
    let mut items: Vec<Clarification> = Vec::new();
    for (worker, asked) in analyses
        .iter()
        .flat_map(|(worker, analysis)| analysis.questions.iter().map(move |asked| (worker, asked)))
    {
        let (question, why, blocking) = match asked.clone() {
            Question::Plain(question) => (question, String::new(), false),
            Question::Explained { question, why, blocking } => (question, why, blocking),
        };
        match items.iter_mut().find(|item| item.question == question) {
            Some(same) => same.blocking |= blocking,
            None => items.push(Clarification {
                id: format!("Q{}", items.len() + 1),
                question,
                why,
                blocking,
                asked_by: worker.clone(),
            }),
        }
    }
    items
}

fn ticket_coverage(tickets: &[String], findings: &[ReportedFinding]) -> Vec<TicketRow> {
    let mut rows: BTreeMap<_, Vec<_>> = tickets.iter().map(|ticket| (ticket, Vec::new())).collect();
    // With no tickets every finding bears the task's id, and a table of that says nothing.
    for finding in findings.iter().filter(|_| !tickets.is_empty()) {
        finding.ticket_ids.iter().for_each(|ticket| rows.entry(ticket).or_default().push(finding.id.clone()));
    }
    rows.into_iter().map(|(ticket, findings)| TicketRow { ticket: ticket.clone(), findings }).collect()
}

pub fn attempt_rows(invocations: &[Invocation]) -> Vec<AttemptRow> {
    let row = |invocation: &Invocation, attempt: &Attempt| AttemptRow {
        id: attempt.id.clone(),
        worker: invocation.worker.clone(),
        dispatch_kind: invocation.dispatch_kind(),
        state: attempt.status(),
        error: attempt.fault().map(|fault| fault.message.clone()),
        error_kind: attempt.fault().map(|fault| fault.kind.to_string()),
        exit_code: attempt.ending().and_then(|ending| ending.exit_code),
        runner: attempt.runner.to_string(),
        waiting_until: match attempt.state {
            AttemptState::Queued { not_before } => not_before,
            AttemptState::Running { .. } | AttemptState::Ended(_) => None,
        },
        started_at: attempt.started_at(),
        ended_at: attempt.ending().map(|ending| ending.ended_at),
        served_model: attempt.ending().and_then(|ending| ending.served_model.clone()),
        usage: attempt.ending().and_then(|ending| ending.usage),
    };
    invocations
        .iter()
        .flat_map(|invocation| invocation.attempts.iter().map(move |attempt| row(invocation, attempt)))
        .collect()
}

pub fn token_usage<'a>(attempts: impl Iterator<Item = &'a AttemptRow>) -> TokenUsage {
    let calls: Vec<_> =
        attempts.filter(|attempt| attempt.started_at.is_some()).map(|attempt| attempt.usage).collect();
    let usage = Usage::sum(calls.iter().map(|usage| usage.unwrap_or_default())).unwrap_or_default();
    TokenUsage {
        calls: calls.len(),
        unreported_calls: calls.iter().filter(|usage| usage.is_none()).count(),
        usage,
        total_tokens: usage.total_tokens(),
        known_cost_usd: calls.iter().filter_map(|usage| usage.as_ref()?.cost_usd).reduce(|a, b| a + b),
    }
}

fn worker_row(seat: &Seat, sources: &Sources, attempts: &[AttemptRow]) -> WorkerRow {
    let own = || attempts.iter().filter(|attempt| attempt.worker == seat.id);
    let analysis =
        sources.analyses.iter().rfind(|(worker, _)| *worker == seat.id).map(|(_, analysis)| analysis);
    let mut invocations =
        sources.progress.invocations.iter().filter(|invocation| invocation.scope.is_current());
    let failed_a_call = invocations
        .any(|invocation| invocation.worker == seat.id && invocation.state == InvocationState::Failed);
    let served: BTreeSet<_> = own().filter_map(|attempt| attempt.served_model.clone()).collect();
    WorkerRow {
        id: seat.id.clone(),
        provider: seat.provider.clone(),
        vendor: seat.vendor.clone(),
        status: match (own().any(|attempt| attempt.error.is_none()), failed_a_call) {
            (true, false) => "ok",
            (true, true) => "partial",
            (false, true) => "failed",
            (false, false) => "not asked",
        }
        .into(),
        summary: analysis.map(|analysis| analysis.summary.clone()).unwrap_or_default(),
        requested_model: seat.model.as_ref().map(|model| model.name.clone()),
        served_models: served.into_iter().collect(),
        seconds: own()
            .filter_map(|attempt| Some(attempt.started_at?.duration_until(attempt.ended_at?).as_secs_f64()))
            .fold(0.0, |a, b| a + b),
        usage: token_usage(own()),
    }
}

//! The findings in reading order, and the rows that are numbered from them.

use std::collections::HashMap;

use super::Sources;
use crate::engine::convergence::{Class, Convergence, Finding, GapOutcome, Vote};
use crate::engine::evidence::Evidence;
use crate::engine::finding_list::Listed;
use crate::engine::ids::{FindingId, WorkerId};
use crate::engine::ledger::StageStatus;
use crate::engine::progress::Progress;
use crate::engine::reproduction::Reproduction;
use crate::engine::results::{Severity, Verdict};
use crate::engine::scope::Scope;
use crate::engine::stages::gates::{Gate, GateStatus};
use crate::engine::stages::stage::BlockerId;
use crate::report::model::*;

const NO_TEST: &str = "no worker gave a test for it";

pub fn in_reading_order(sources: &Sources) -> Vec<ReportedFinding> {
    let progress = sources.progress;
    let current = progress.convergences.iter().filter(|(scope, _)| scope.is_current());
    let scopes: HashMap<_, _> = current
        .flat_map(|(scope, state)| state.findings.iter().map(|finding| (&finding.id, *scope)))
        .collect();
    let mut findings = failed_gates(progress);
    findings.extend(
        sources
            .convergence
            .findings
            .iter()
            .map(|finding| reported(finding, scopes.get(&finding.id).copied().unwrap_or_default(), progress)),
    );
    if let Some(list) = sources.list {
        findings.extend(list.carried.iter().map(unplaced));
        for finding in &mut findings {
            (finding.number, finding.state) = list.numbers.get(&finding.id).copied().unzip();
            let fingerprint = finding.number.and_then(|number| list.fingerprints.get(&number));
            finding.fingerprint = fingerprint.filter(|fingerprint| !fingerprint.is_empty()).cloned();
            finding.changed_lines =
                finding.number.and_then(|number| list.changed_lines.get(&number)).cloned();
            if !finding.reproduction.as_ref().is_some_and(Reproduction::fails_as_expected)
                && let Some(proof) = finding.number.and_then(|number| list.proofs.get(&number))
            {
                (finding.reproduction, finding.not_run) = (Some(proof.clone()), None);
                finding.source = FindingSource::List;
            }
        }
    }
    findings.sort_by_key(|finding| {
        let section =
            if finding.classification.is_consensus() { Class::FullConsensus } else { finding.classification };
        (!finding.is_proven(), section, finding.corrected, finding.severity, finding.classification)
    });
    findings
}

fn reported(finding: &Finding, scope: Scope, progress: &Progress) -> ReportedFinding {
    let was_corrected = |stage: u32| {
        let open = progress.ledger.stages.get(&stage).is_some_and(|record| {
            record.status != StageStatus::Done
                && record
                    .blockers
                    .iter()
                    .any(|blocker| matches!(&blocker.id, BlockerId::Finding(id) if *id == finding.id))
        });
        let latest = progress.workflow.stages().and_then(|state| state.latest_scope_of(stage));
        finding.blocks() && latest != Some(scope) && !open
    };
    ReportedFinding {
        corrected: scope.stage.is_some_and(was_corrected),
        stage: scope.stage,
        source: FindingSource::Convergence { correction: scope.correction },
        not_run: why_not_run(finding, progress),
        ..unplaced(finding)
    }
}

pub fn listed_finding(listed: &Listed) -> ReportedFinding {
    ReportedFinding { number: Some(listed.number), state: Some(listed.state), ..unplaced(&listed.finding) }
}

/// A finding without the fields that depend on the run that reports it.
fn unplaced(finding: &Finding) -> ReportedFinding {
    let vote = |vote: &Vote| ReportedVote {
        counted: finding.counted_vote(&vote.worker) == Some(vote),
        vote: vote.clone(),
    };
    let severity = finding.judged_severity();
    ReportedFinding {
        id: finding.id.clone(),
        number: None,
        state: None,
        fingerprint: None,
        changed_lines: None,
        summary: finding.summary.clone(),
        detail: finding.detail.clone(),
        suggestion: finding.suggestion.clone(),
        severity,
        claimed_severity: Some(finding.severity).filter(|claimed| *claimed != severity),
        fail_on_severity: Some(finding.gate_severity()).filter(|for_the_gate| *for_the_gate != severity),
        intended: finding.is_intended() || finding.intended_because.is_some(),
        same_fix: finding.same_fix.clone(),
        classification: finding.class.unwrap_or(Class::Unverified),
        ticket_ids: finding.ticket_ids.clone(),
        authors: finding.authors.clone(),
        source_items: finding.sources.iter().map(|item| item.reference()).collect(),
        sources: finding.sources.clone(),
        evidence: finding.evidence.clone(),
        votes: finding.votes.iter().map(vote).collect(),
        reproduction: finding.reproduction.clone(),
        not_run: lacks_a_test(finding).then(|| finding.not_run.clone().unwrap_or(NO_TEST.into())),
        intended_because: finding.intended_because.clone(),
        blocking: finding.is_blocking(),
        corrected: false,
        stage: None,
        source: FindingSource::List,
    }
}

fn lacks_a_test(finding: &Finding) -> bool {
    finding.reproduction.is_none() && finding.class != Some(Class::WorkerUnique)
}

/// `None` for a finding that has a test or was refuted, and in a run from which nobody expects tests.
fn why_not_run(finding: &Finding, progress: &Progress) -> Option<String> {
    let spec = &progress.run.spec;
    let expects_tests = spec.review.is_some() || spec.reproduce.is_some();
    if !expects_tests || !lacks_a_test(finding) {
        return None;
    }
    let skipped = progress.whole_run().convergence().and_then(|state| state.proof.skipped.as_deref());
    let why = match &finding.not_run {
        Some(why) => why,
        None if !spec.proves() && spec.requested_tests().is_none() => "this review ran no tests",
        None if !spec.proves() => NO_TEST,
        None if !finding.is_worth_proving() => "only findings of medium severity and above are tested",
        None => skipped.unwrap_or("a review tests ten findings at most"),
    };
    Some(why.into())
}

/// Each gate that still fails, as a blocking finding under its own id.
fn failed_gates(progress: &Progress) -> Vec<ReportedFinding> {
    let Some(state) = progress.workflow.stages() else { return Vec::new() };
    let is_last =
        |scope: &Scope| scope.stage.is_none_or(|stage| state.latest_scope_of(stage) == Some(*scope));
    let failed = state
        .gates
        .iter()
        .filter(|(scope, _)| is_last(scope))
        .flat_map(|(scope, gates)| gates.iter().map(move |gate| (scope, gate)));
    let finding = |(scope, gate): (&Scope, &Gate)| ReportedFinding {
        id: FindingId::new(gate.id.to_string()),
        number: None,
        state: None,
        fingerprint: None,
        changed_lines: None,
        summary: gate.detail.clone(),
        detail: gate.ran.as_ref().map(|ran| ran.output.clone()).unwrap_or_default(),
        suggestion: String::new(),
        severity: Severity::High,
        claimed_severity: None,
        fail_on_severity: None,
        intended: false,
        same_fix: None,
        classification: Class::FullConsensus,
        ticket_ids: progress.run.spec.tickets.clone(),
        authors: vec![WorkerId::new("okstra")],
        source_items: Vec::new(),
        sources: Vec::new(),
        evidence: gate.ran.iter().map(|ran| Evidence::Note { note: format!("$ {}", ran.command) }).collect(),
        votes: Vec::new(),
        reproduction: None,
        not_run: None,
        intended_because: None,
        blocking: true,
        corrected: false,
        stage: scope.stage,
        source: FindingSource::Gate,
    };
    failed.filter(|(_, gate)| gate.status == GateStatus::Failed).map(finding).collect()
}

pub fn primary_evidence(findings: &[ReportedFinding]) -> Vec<EvidenceRow> {
    let mut rows = Vec::new();
    for finding in findings.iter().filter(|finding| finding.classification.is_consensus()) {
        for cited in finding.supporting_citations() {
            let id = format!("E-{:03}", rows.len() + 1);
            rows.push(EvidenceRow {
                id,
                finding: finding.id.clone(),
                source: finding.source.into(),
                evidence: Evidence::File(cited.clone()),
            });
        }
    }
    rows
}

pub fn cross_verification_rows(
    prefix: &str,
    findings: &[ReportedFinding],
    primary: &[EvidenceRow],
    wanted: impl Fn(Class) -> bool,
) -> Vec<CrossVerificationRow> {
    let mut evidence: HashMap<_, Vec<_>> = HashMap::new();
    primary.iter().for_each(|row| evidence.entry(&row.finding).or_default().push(row.id.clone()));
    let make_row = |(finding, number): (&ReportedFinding, usize)| {
        let side = |refuting: bool| {
            let votes = finding
                .votes
                .iter()
                .filter(move |vote| vote.counted && (vote.vote.verdict == Verdict::Refuted) == refuting);
            votes.map(|vote| vote.vote.worker.clone())
        };
        CrossVerificationRow {
            id: format!("{prefix}-{number:03}"),
            finding: finding.id.clone(),
            summary: finding.summary.clone(),
            supported_by: finding.authors.iter().cloned().chain(side(false)).collect(),
            refuted_by: side(true).collect(),
            evidence: evidence.get(&finding.id).cloned().unwrap_or_default(),
        }
    };
    findings.iter().filter(|finding| wanted(finding.classification)).zip(1..).map(make_row).collect()
}

pub fn critic_gaps(convergence: &Convergence) -> CriticGaps {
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

//! Builds the report from a finalized convergence. It is on every run's path, so nothing here is quadratic in findings.

mod answers;
mod caveats;
mod findings;
mod follow_ups;
mod open_items;
mod options;
mod phase;
mod review_summary;
mod verdict;
mod workers;

pub use findings::listed_finding;
pub use workers::{attempt_rows, token_usage};

use std::collections::HashSet;

use jiff::Timestamp;

use super::Labels;
use super::model::*;
use crate::engine::accounts::Prices;
use crate::engine::convergence::{Class, Convergence};
use crate::engine::finding_list::standing::Standing;
use crate::engine::finding_list::{FindingList, FindingState};
use crate::engine::ids::WorkerId;
use crate::engine::ledger::Fact;
use crate::engine::progress::Progress;
use crate::engine::results::{Analysis, Prose};
use crate::engine::review::Change;
use crate::engine::routing::{Direction, Findings};
use crate::engine::run::Notice;
use crate::engine::work::Experiment;
use crate::support::error::Result;
use crate::support::text;

pub struct Sources<'a> {
    pub progress: &'a Progress,
    pub convergence: &'a Convergence,
    pub brief: &'a str,
    /// What the workers were told of the task's history.
    pub earlier: &'a serde_json::Value,
    pub analyses: &'a [(WorkerId, Analysis)],
    pub experiments: &'a [(WorkerId, Experiment)],
    pub critique: Option<&'a Analysis>,
    pub prose: Option<&'a Prose>,
    pub notices: &'a [Notice],
    pub prices: &'a Prices,
    pub now: Timestamp,
    /// In a review: its branch's list, once the review is entered in it.
    pub list: Option<&'a Standing>,
}

impl Sources<'_> {
    pub fn labels(&self) -> Labels {
        Labels::of(&self.progress.run.spec.language)
    }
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
        all.rounds_applied = all.rounds_applied.max(state.rounds_applied);
        all.gaps = state.gaps.clone();
    }
    all
}

fn reviewed_change(sources: &Sources) -> Option<Change> {
    if sources.progress.is_as_posted() {
        return sources.progress.snapshot.as_ref()?.change.clone();
    }
    let analyses: Vec<_> =
        sources.analyses.iter().map(|(_, analysis)| analysis).chain(sources.critique).collect();
    let mut change = sources.progress.snapshot.as_ref()?.change.clone()?.after_reading(&analyses);
    if let Some(since) = sources.progress.since() {
        let reviewed_before: HashSet<_> =
            change.files.iter().filter(|path| !since.files.contains(path)).collect();
        change.left_out.retain(|file| !reviewed_before.contains(&file.path));
    }
    Some(change)
}

/// Whether all of the changed source was reviewed, and every worker's findings could be read.
pub fn is_a_complete_review(sources: &Sources) -> bool {
    reviewed_change(sources).is_some_and(|change| change.unreviewed().next().is_none())
        && verdict::unreadable_reviewers(sources.progress).is_empty()
}

/// Gives a review's findings the states that they now have in `list`, and the review the verdict that follows.
pub fn restate(report: &mut Report, progress: &Progress, list: &FindingList) {
    let state = |number: u32| list.get(number).map(|listed| listed.state);
    let mut has_changed = false;
    for finding in &mut report.findings {
        let now = finding.number.and_then(state);
        has_changed |= std::mem::replace(&mut finding.state, now) != now;
    }
    if let Some(summary) = report.list.as_mut().filter(|_| has_changed) {
        for numbers in [&mut summary.new, &mut summary.still_open] {
            let is_dismissed = |number: &mut u32| state(*number) == Some(FindingState::Dismissed);
            summary.dismissed.extend(numbers.extract_if(.., is_dismissed));
        }
        let is_open = |number: &mut u32| state(*number) == Some(FindingState::Open);
        summary.still_open.extend(summary.dismissed.extract_if(.., is_open));
        (report.verdict.conclusion, report.verdict.direction) = (String::new(), Direction::Approve);
        verdict::conclude(report, progress, &progress.ledger);
    }
}

/// The report, and what the run adds to its task's ledger.
pub fn build(sources: &Sources) -> Result<(Report, Vec<Fact>)> {
    let Progress { run, snapshot, checks, .. } = sources.progress;
    let findings = findings::in_reading_order(sources);
    let primary = findings::primary_evidence(&findings);
    let consensus = findings::cross_verification_rows("CV", &findings, &primary, Class::is_consensus);
    let differences =
        findings::cross_verification_rows("D", &findings, &primary, |class| class == Class::Contested);
    let clarification_items = open_items::clarifications(sources.analyses);
    let parts = phase::parts(sources, &findings);
    let mut asked: Vec<_> = clarification_items.iter().map(|item| item.question.clone()).collect();
    asked.extend(parts.plan.iter().flat_map(|stored| stored.plan.questions()).map(|question| question.text));
    let found = Findings {
        unproven_facts: parts.facts.len(),
        task_type: run.task_type,
        cross_verified: sources.convergence.cross_verifies(),
        confirmed: consensus.len(),
        contested: findings
            .iter()
            .filter(|each| each.classification == Class::Contested && !each.is_settled())
            .count(),
        blocking_questions: clarification_items.iter().filter(|item| item.blocking).count(),
    };
    let attempts =
        if sources.progress.reuses().is_some() { Vec::new() } else { workers::priced_attempts(sources) };
    let mut report = Report {
        schema_version: "1".into(),
        header: Header {
            run: run.id.clone(),
            task_key: run.task.to_string(),
            task_type: run.task_type,
            title: crate::engine::task::title(sources.brief),
            snapshot: snapshot.as_ref().map(|snapshot| snapshot.commit.clone()).unwrap_or_default(),
            review: reviewed_change(sources),
            confidence: caveats::confidence(sources),
            language: run.spec.language.clone(),
            scripted: run.spec.scripted,
            sandbox: run
                .spec
                .sandbox
                .name()
                .filter(|_| sources.progress.runs_confined_code())
                .map(String::from),
            started_at: run.created_at,
            finished_at: sources.now,
        },
        verdict: verdict::from_findings(sources, found),
        cross_verification: CrossVerification {
            rounds: sources.convergence.rounds_applied,
            consensus,
            differences,
            critic_gaps: findings::critic_gaps(sources.convergence),
            correction_rounds: parts
                .stages
                .iter()
                .flat_map(|stage| &stage.rounds)
                .filter(|round| round.round > 0)
                .cloned()
                .collect(),
        },
        evidence: EvidenceIndex { primary },
        candidates: follow_ups::candidates(&findings, run.spec.max_candidates.unwrap_or(0)),
        check: run.spec.check.as_ref().map(|check| CheckSummary {
            command: check.command.clone(),
            failures: checks.iter().filter(|check| !check.passed).count(),
            runs: checks.clone(),
        }),
        missing_information: open_items::missing_information(sources),
        clarification_items,
        earlier_answers: answers::rows(sources, &asked),
        ticket_coverage: Vec::new(),
        follow_ups: Vec::new(),
        phase: parts,
        list: sources.list.map(|list| list.summary.clone()),
        not_in_snapshot: snapshot.iter().flat_map(|snapshot| snapshot.omitted.clone()).collect(),
        workers: run.spec.roster.iter().map(|seat| workers::worker_row(seat, sources, &attempts)).collect(),
        token_usage: token_usage(attempts.iter()),
        attempts,
        entries: if run.spec.review.is_some() { super::entries::of(&findings) } else { Vec::new() },
        findings,
    };
    if !run.spec.is_deep() && !run.spec.quick {
        review_summary::write(&mut report, sources.convergence.analysers.len());
    }
    report.ticket_coverage = open_items::ticket_coverage(sources, &report);
    report.follow_ups = follow_ups::follow_ups(sources, &report);
    let facts = phase::facts(sources.progress, &report.phase);
    let mut ledger = sources.progress.ledger.clone();
    facts.iter().for_each(|fact| _ = ledger.apply(fact.clone()));
    verdict::conclude(&mut report, sources.progress, &ledger);
    Ok((text::without_controls(report)?, facts))
}

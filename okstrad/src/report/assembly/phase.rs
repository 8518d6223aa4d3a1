//! Builds the phase-specific part of a report, and the facts that it adds to the task's ledger.

use super::{Sources, options};
use crate::engine::convergence::GapOutcome;
use crate::engine::discussion::{Body, Discussion};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::WorkerId;
use crate::engine::ledger::{Fact, Judgement, StageStatus, StoredPlan};
use crate::engine::planning::plan::Stage;
use crate::engine::progress::Progress;
use crate::engine::recheck::RecheckState;
use crate::engine::reproduction::{ReproStatus, Reproduced, Reproduction};
use crate::engine::run::Driver;
use crate::engine::stages::stage::RoundDecision;
use crate::engine::stages::steps::StagesState;
use crate::engine::task::TaskType;
use crate::engine::work::{self, Acceptance, Experiment, FactOutcome};
use crate::engine::workflow::Workflow;
use crate::report::model::*;

pub fn parts(sources: &Sources, findings: &[ReportedFinding]) -> PhaseParts {
    let progress = sources.progress;
    let mut parts = PhaseParts::default();
    match &progress.workflow {
        Workflow::Analysis if progress.run.task_type == TaskType::OptionSelection => {
            parts.options = options::rows(sources, findings);
            parts.facts = unproven_facts_of(sources);
        }
        Workflow::Analysis | Workflow::Review | Workflow::Fix(_) => {}
        Workflow::Recheck(state) => parts.rechecks = rechecks(state),
        Workflow::Experiments(facts) => {
            parts.facts = facts.iter().map(|fact| tested_fact(fact, sources.experiments)).collect()
        }
        Workflow::Planning(state) => {
            parts.plan = state.review.clone().map(|review| StoredPlan {
                plan: review.plan,
                selection: progress.ledger.selection.clone(),
                items: review.items,
                self_fix_spent: review.self_fix_spent,
                run: Some(progress.run.id.clone()),
            });
        }
        Workflow::Implementation(state) => {
            parts.stages = stages(progress, state);
            parts.checklist =
                [progress.whole_run().gates().unwrap_or_default(), &state.spec.plan.unchecked()].concat();
        }
        Workflow::FinalVerification(_) => parts.acceptance = Some(acceptance(sources)),
        Workflow::Handoff(state) => {
            parts.handoff = Some(HandoffRow { choices: state.spec.clone(), log: state.log.clone() })
        }
        Workflow::Discussion(record) => parts.discussion = discussion(record),
    }
    parts
}

fn unproven_facts_of(sources: &Sources) -> Vec<FactRow> {
    let mut seen = std::collections::BTreeSet::new();
    let texts = sources
        .analyses
        .iter()
        .flat_map(|(_, analysis)| &analysis.unproven_facts)
        .filter(|text| seen.insert(text.to_lowercase()));
    texts
        .zip(1..)
        .map(|(text, number)| FactRow {
            id: format!("TF-{number:03}"),
            text: text.clone(),
            outcome: FactOutcome::NotRun,
            experiments: Vec::new(),
        })
        .collect()
}

/// Combines the workers' experiments on one fact. If they disagree, it is inconclusive.
fn tested_fact(fact: &work::UnprovenFact, all: &[(WorkerId, Experiment)]) -> FactRow {
    let experiments: Vec<_> =
        all.iter().filter(|(_, experiment)| experiment.fact == fact.id).cloned().collect();
    let has_outcome = |outcome| experiments.iter().any(|(_, experiment)| experiment.outcome == outcome);
    let outcome = match (has_outcome(FactOutcome::Holds), has_outcome(FactOutcome::Fails)) {
        (true, false) => FactOutcome::Holds,
        (false, true) => FactOutcome::Fails,
        (false, false) if !has_outcome(FactOutcome::Inconclusive) => FactOutcome::NotRun,
        _ => FactOutcome::Inconclusive,
    };
    FactRow { id: fact.id.clone(), text: fact.text.clone(), outcome, experiments }
}

fn stages(progress: &Progress, state: &StagesState) -> Vec<StageRow> {
    let build = &state.spec;
    let row = |stage: &Stage| {
        let (record, status) = (progress.ledger.stages.get(&stage.number), progress.ledger.status(stage));
        let stage_rounds = || state.rounds.iter().filter(|(scope, _)| scope.stage == Some(stage.number));
        let failure = stage_rounds().find_map(|(_, round)| {
            if let Some(RoundDecision::Fail { why, .. }) = &round.outcome { Some(why.clone()) } else { None }
        });
        let rounds = stage_rounds().map(|(scope, round)| RoundRow {
            stage: stage.number,
            round: scope.correction,
            head_commit: round.head().into(),
            to_fix: round.to_fix.iter().map(|blocker| blocker.id.to_string()).collect(),
            summary: round.committed.as_ref().map(|work| work.summary.clone()).unwrap_or_default(),
            gates: state.gates.get(scope).cloned().unwrap_or_default(),
        });
        StageRow {
            number: stage.number,
            title: stage.title.clone(),
            depends_on: stage.depends_on.clone(),
            status,
            branch: progress.run.task.stage_branch(stage.number),
            head_commit: record.map(|record| record.position.head.clone()),
            note: failure.or_else(|| {
                progress.ledger.obstacle(&build.plan, stage).filter(|_| status == StageStatus::Pending)
            }),
            open_blockers: record.map(|record| record.blockers.clone()).unwrap_or_default(),
            out_of_plan_edits: record.map(|record| record.declared.clone()).unwrap_or_default(),
            rounds: rounds.collect(),
            not_done: state.not_done(stage.number),
        }
    };
    build.plan.stages.iter().map(row).collect()
}

fn acceptance(sources: &Sources) -> AcceptanceRow {
    let progress = sources.progress;
    let gates = progress.whole_run().gates().unwrap_or_default().to_vec();
    let conditions = sources.analyses.iter().flat_map(|(_, analysis)| analysis.conditions.clone());
    let missing_critic = (!progress.whole_run().has_accepted(DispatchKind::Critic))
        .then(|| "the acceptance critic gave no result".into());
    let (verdict, reasons) = work::acceptance(
        &gates,
        sources.analyses.len(),
        &sources.convergence.findings,
        conditions.chain(missing_critic).collect(),
    );
    let candidates = sources
        .convergence
        .gaps
        .iter()
        .flatten()
        .map(|gap| (gap.finding.summary.clone(), matches!(gap.outcome, GapOutcome::Merged { .. })));
    AcceptanceRow {
        verdict,
        commit: progress.snapshot.as_ref().map(|snapshot| snapshot.commit.clone()).unwrap_or_default(),
        reasons,
        gates,
        residual_risks: candidates
            .clone()
            .filter(|(_, confirmed)| !confirmed)
            .map(|(summary, _)| summary)
            .collect(),
        candidates: candidates
            .map(|(summary, confirmed)| (summary, if confirmed { "confirmed" } else { "downgraded" }.into()))
            .collect(),
    }
}

fn rechecks(state: &RecheckState) -> Vec<RecheckRow> {
    let row = |(earlier, now): (&Reproduced, &Reproduction)| RecheckRow {
        finding: earlier.id.clone(),
        summary: earlier.summary.clone(),
        status: match now.status {
            ReproStatus::Reproduced | ReproStatus::ChangedBehaviour => RecheckStatus::StillFails,
            ReproStatus::NotReproduced => RecheckStatus::Fixed,
            ReproStatus::Inconclusive => RecheckStatus::Inconclusive,
        },
        reproduction: now.clone(),
    };
    state.spec.findings.iter().zip(&state.results).map(row).collect()
}

fn discussion(discussion: &Discussion) -> Option<DiscussionPart> {
    let (entry, revision) = discussion.completion()?;
    let questions = discussion.questions().map(|(entry, question)| ExchangeRow {
        id: entry.id.clone(),
        from: entry.author.to_string(),
        to: discussion.addressee((entry, question)).to_string(),
        question: question.text.clone(),
        outcome: discussion.closing_of(&entry.id).map_or(String::new(), |closing| match &closing.body {
            Body::Answer { text, .. } => text.clone(),
            _ => closing.text(),
        }),
    });
    let failures = discussion.failures().map(|(entry, _)| FailureRow {
        id: entry.id.clone(),
        failure: entry.text(),
        recovery: discussion
            .recovery_of(&entry.id)
            .map_or("Its question was closed".into(), |recovery| recovery.text()),
    });
    Some(DiscussionPart {
        revision: entry.id.clone(),
        digest: revision.digest.clone(),
        direction: revision.direction.clone(),
        risk: revision.risk.clone(),
        content: revision.content.clone(),
        cycles: discussion.cycles(),
        questions: questions.collect(),
        failures: failures.collect(),
    })
}

/// What the run adds to its task's ledger when it ends.
pub fn facts(progress: &Progress, parts: &PhaseParts) -> Vec<Fact> {
    let run = &progress.run;
    let mut facts = Vec::new();
    if let Some((stored, commit)) = parts.plan.clone().zip(run.spec.base_commit.clone()) {
        facts.extend([Fact::Anchored { commit }, Fact::Planned(Box::new(stored))]);
    }
    if let Some(AcceptanceRow { verdict, commit, .. }) = parts.acceptance.clone() {
        facts.push(Fact::Judged(Judgement {
            run: run.id.clone(),
            commit: commit.clone(),
            verdict,
            stage: progress.build().and_then(|build| build.stage),
        }));
        facts.extend(
            (verdict == Acceptance::Accepted && run.driver == Driver::Daemon)
                .then_some(Fact::Verified { commit }),
        );
    }
    facts.extend(parts.handoff.clone().map(|row| Fact::HandedOff {
        commit: row.choices.commit,
        action: row.choices.action,
        pull_request: row.log.pull_request,
    }));
    facts
}

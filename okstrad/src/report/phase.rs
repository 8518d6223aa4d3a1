//! Each phase's own part of the report: options, experiments, the plan, the gate log, the acceptance, the handoff.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::build::Sources;
use super::{Report, ReportedFinding};
use crate::engine::build::gates::{Gate, GateStatus};
use crate::engine::build::ledger::{Fact, Judgement, Ledger, StageStatus, StoredPlan};
use crate::engine::build::stage::{Blocker, Decision, DeclaredEdit};
use crate::engine::build::work::{self, Acceptance, Experiment, FactOutcome, HandoffLog, HandoffSpec, Work};
use crate::engine::convergence::{Class, GapOutcome};
use crate::engine::dispatch::DispatchKind;
use crate::engine::evidence::Evidence;
use crate::engine::ids::{FindingId, WorkerId};
use crate::engine::progress::Progress;
use crate::engine::results::Severity;
use crate::engine::routing::{Direction, NextPhase};
use crate::engine::run::Driver;
use crate::engine::scope::Scope;
use crate::engine::task::TaskType;
use crate::support::text::shell_word;

super::model::report_parts! {
    #[derive(Default)]
    #[serde(default)]
    pub struct PhaseParts {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub options: Vec<OptionRow>,
        /// The technical facts that are unproven, or that were tested.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub facts: Vec<FactRow>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub plan: Option<StoredPlan>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub stages: Vec<StageRow>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub acceptance: Option<AcceptanceRow>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub handoff: Option<HandoffRow>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub rechecks: Vec<super::review::RecheckRow>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub discussion: Option<super::discussion::DiscussionPart>,
    }

    pub struct OptionRow {
        pub id: String,
        pub finding: FindingId,
        pub title: String,
        pub trade_offs: String,
        /// `feasible`, `disputed`, `not feasible` or `unproven`.
        pub feasibility: String,
    }

    pub struct FactRow {
        pub id: String,
        pub text: String,
        pub outcome: FactOutcome,
        pub experiments: Vec<(WorkerId, Experiment)>,
    }

    pub struct StageRow {
        pub number: u32,
        pub title: String,
        pub depends_on: Vec<u32>,
        pub status: StageStatus,
        pub branch: String,
        pub head_commit: Option<String>,
        /// Why it failed, or why it was not worked on.
        pub note: Option<String>,
        pub open_blockers: Vec<Blocker>,
        pub out_of_plan_edits: Vec<DeclaredEdit>,
        pub rounds: Vec<RoundRow>,
    }

    pub struct RoundRow {
        pub stage: u32,
        /// 0 for the first pass.
        pub round: u32,
        pub head_commit: String,
        pub to_fix: Vec<String>,
        pub gates: Vec<Gate>,
    }

    pub struct AcceptanceRow {
        pub verdict: Acceptance,
        pub commit: String,
        /// What blocks it, or the open conditions.
        pub reasons: Vec<String>,
        pub gates: Vec<Gate>,
        /// The acceptance critic's candidates: `confirmed` or `downgraded`.
        pub candidates: Vec<(String, String)>,
        pub residual_risks: Vec<String>,
    }

    pub struct HandoffRow {
        #[serde(flatten)]
        pub choices: HandoffSpec,
        #[serde(flatten)]
        pub log: HandoffLog,
    }
}

pub fn parts(sources: &Sources, findings: &[ReportedFinding]) -> PhaseParts {
    let progress = sources.progress;
    let mut parts = PhaseParts { rechecks: super::review::rechecks(progress), ..Default::default() };
    match (&progress.run.spec.work, progress.run.task_type) {
        (Work::Study, TaskType::OptionSelection) => {
            (parts.options, parts.facts) = (options(findings), unproven(sources))
        }
        (_, TaskType::Discussion) => parts.discussion = super::discussion::part(&progress.discussion),
        (Work::Study, _) => {
            let (selection, run) = (progress.ledger.selection.clone(), Some(progress.run.id.clone()));
            parts.plan = progress.review.clone().map(|review| StoredPlan {
                plan: review.plan,
                selection,
                items: review.items,
                self_fix_spent: review.self_fix_spent,
                run,
            });
        }
        (Work::Experiments { facts }, _) => {
            parts.facts = facts.iter().map(|fact| tested(fact, sources.experiments)).collect()
        }
        (Work::Build(_), TaskType::Implementation) => parts.stages = stages(progress),
        (Work::Build(_), _) => parts.acceptance = Some(acceptance(sources)),
        (Work::Handoff(choices), _) => {
            parts.handoff = Some(HandoffRow { choices: (**choices).clone(), log: progress.handoff.clone() })
        }
    }
    parts
}

fn options(findings: &[ReportedFinding]) -> Vec<OptionRow> {
    let option = |(finding, number): (&ReportedFinding, usize)| {
        let feasibility = match finding.classification {
            Class::FullConsensus | Class::PartialConsensus => "feasible",
            Class::Contested => "disputed",
            Class::WorkerUnique => "not feasible",
            Class::Unverified => "unproven",
        };
        OptionRow {
            id: format!("O-{number}"),
            finding: finding.id.clone(),
            title: finding.summary.clone(),
            trade_offs: finding.detail.clone(),
            feasibility: feasibility.into(),
        }
    };
    findings.iter().zip(1..).map(option).collect()
}

fn unproven(sources: &Sources) -> Vec<FactRow> {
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

/// Workers whose logs disagree settle nothing.
fn tested(fact: &work::UnprovenFact, all: &[(WorkerId, Experiment)]) -> FactRow {
    let experiments: Vec<_> =
        all.iter().filter(|(_, experiment)| experiment.fact == fact.id).cloned().collect();
    let shows = |outcome| experiments.iter().any(|(_, experiment)| experiment.outcome == outcome);
    let outcome = match (shows(FactOutcome::Holds), shows(FactOutcome::Fails)) {
        (true, false) => FactOutcome::Holds,
        (false, true) => FactOutcome::Fails,
        (false, false) if !shows(FactOutcome::Inconclusive) => FactOutcome::NotRun,
        _ => FactOutcome::Inconclusive,
    };
    FactRow { id: fact.id.clone(), text: fact.text.clone(), outcome, experiments }
}

fn stages(progress: &Progress) -> Vec<StageRow> {
    let Some(build) = progress.build() else { return Vec::new() };
    let row = |stage: &crate::engine::build::plan::Stage| {
        let (record, status) = (progress.ledger.stages.get(&stage.number), progress.ledger.status(stage));
        let own = || progress.rounds.iter().filter(|(scope, _)| scope.stage == Some(stage.number));
        let failure = own().find_map(|(_, round)| {
            if let Some(Decision::Fail { why, .. }) = &round.outcome { Some(why.clone()) } else { None }
        });
        let rounds = own().map(|(scope, round)| RoundRow {
            stage: stage.number,
            round: scope.correction,
            head_commit: round.head().into(),
            to_fix: round.to_fix.iter().map(|blocker| blocker.id.clone()).collect(),
            gates: progress.gates.get(scope).cloned().unwrap_or_default(),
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
        }
    };
    build.plan.stages.iter().map(row).collect()
}

fn acceptance(sources: &Sources) -> AcceptanceRow {
    let progress = sources.progress;
    let gates = progress.gates.get(&Scope::RUN).cloned().unwrap_or_default();
    let stated = sources.analyses.iter().flat_map(|(_, analysis)| analysis.conditions.clone());
    let unheard = (progress.accepted(DispatchKind::Critic).count() == 0)
        .then(|| "the acceptance critic gave no result".into());
    let (verdict, reasons) = work::acceptance(
        &gates,
        sources.analyses.len(),
        &sources.convergence.findings,
        stated.chain(unheard).collect(),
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

/// Each gate that still fails, as a blocking finding under its own id.
pub fn gate_findings(progress: &Progress) -> Vec<ReportedFinding> {
    let is_last =
        |scope: &Scope| scope.stage.is_none_or(|stage| progress.latest_scope_of(stage) == Some(*scope));
    let failed = progress
        .gates
        .iter()
        .filter(|(scope, _)| is_last(scope))
        .flat_map(|(scope, gates)| gates.iter().map(move |gate| (scope, gate)));
    let finding = |(scope, gate): (&Scope, &Gate)| ReportedFinding {
        id: FindingId::new(&gate.id),
        summary: gate.detail.clone(),
        detail: gate.ran.as_ref().map(|ran| ran.output.clone()).unwrap_or_default(),
        suggestion: String::new(),
        severity: Severity::High,
        classification: Class::FullConsensus,
        ticket_ids: progress.run.spec.tickets.clone(),
        authors: vec![WorkerId::new("okstra")],
        source_items: Vec::new(),
        sources: Vec::new(),
        evidence: gate.ran.iter().map(|ran| Evidence::Note { note: format!("$ {}", ran.command) }).collect(),
        votes: Vec::new(),
        reproduction: None,
        blocking: true,
        corrected: false,
        stage: scope.stage,
        source: "gate".into(),
    };
    failed.filter(|(_, gate)| gate.status == GateStatus::Failed).map(finding).collect()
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

/// From planning on, the verdict is code's and goes by the ledger.
pub fn conclude(report: &mut Report, progress: &Progress, ledger: &Ledger) {
    super::review::conclude(report, progress);
    super::discussion::conclude(report, progress);
    let (parts, key, verdict) =
        (&report.phase, shell_word(&progress.run.task.to_string()), &mut report.verdict);
    let build = format!("okstra build --task-key {key}");
    let labels = super::Labels::of(&progress.run.spec.language);
    let (conclusion, direction, command) = if let Some(stored) = &parts.plan {
        let disputed = stored.items.iter().filter(|item| item.objections().next().is_some()).count();
        let direction = if disputed > 0 || verdict.direction == Direction::Hold {
            Direction::Hold
        } else {
            Direction::BeginImplementation
        };
        (
            labels.fill(
                "A plan of {0} awaits your approval, with {1} disputed.",
                &[&labels.count(stored.plan.live_stages().count(), "stage"), &labels.count(disputed, "item")],
            ),
            direction,
            build,
        )
    } else if let Some(row) = &parts.acceptance {
        let said = format!(
            "{}{}",
            labels.say(row.verdict.as_str()),
            if row.reasons.is_empty() { ".".into() } else { format!(": {}.", row.reasons.join("; ")) }
        );
        match row.verdict {
            Acceptance::Accepted if ledger.verified.is_none() => {
                (said, Direction::Approve, format!("okstra handoff record-verified {key}"))
            }
            Acceptance::Accepted => (said, Direction::Approve, build),
            Acceptance::Conditional => (
                said,
                Direction::Hold,
                format!(
                    "okstra run --type final-verification --task-key {key} --clarification-response FILE"
                ),
            ),
            Acceptance::Blocked => {
                (said, Direction::Reject, format!("okstra stage-reopen {key} --stage N --reason WHY"))
            }
        }
    } else if let Some(HandoffRow { choices, log }) = &parts.handoff {
        let pushed = labels
            .fill("{0} was pushed to {1} at {2}.", &[&choices.branch, &choices.remote, &choices.commit]);
        let request = log
            .pull_request
            .as_ref()
            .map(|url| {
                format!(
                    " {}: {url}",
                    labels.say(if log.reused { "Pull request, already open" } else { "Pull request" })
                )
            })
            .unwrap_or_default();
        let said = if log.pushed {
            pushed + &request
        } else {
            labels.fill("Nothing was pushed, as you chose. The work is on {0}.", &[&choices.branch])
        };
        (said, Direction::Approve, format!("okstra report {} --open", progress.run.id))
    } else if !parts.stages.is_empty() {
        let worked = parts.stages.iter().filter(|row| !row.rounds.is_empty());
        let failed: String = worked
            .filter(|row| row.status == StageStatus::Failed)
            .map(|row| {
                labels.fill(" Stage {0} failed: {1}.", &[&row.number, &row.note.as_deref().unwrap_or("")])
            })
            .collect();
        let with = |status| parts.stages.iter().filter(|row| row.status == status).count();
        let live = labels.count(parts.stages.len() - with(StageStatus::Cancelled), "stage");
        let said = labels.fill("{0} of {1} done.", &[&with(StageStatus::Done), &live]) + &failed;
        (said, if failed.is_empty() { Direction::Approve } else { Direction::Reject }, build)
    } else {
        if verdict.next_recommended_phase == NextPhase::PendingRoutingDecision
            && let Some(first) = parts.options.first()
        {
            verdict.next_command = format!("okstra select {key} {}", first.id);
        }
        return;
    };
    (verdict.conclusion, verdict.direction, verdict.next_command) = (conclusion, direction, command);
    verdict.next_recommended_phase = ledger.next_phase().unwrap_or(NextPhase::PendingRoutingDecision);
}

//! The verdict. An analysis takes its text from the report writer, and every other phase has its text generated here.

use super::{Sources, caveats};
use crate::engine::attempt::{Attempt, FaultKind, Invocation, InvocationState};
use crate::engine::dispatch::DispatchKind;
use crate::engine::fix::{Fix, FixSpec, FixStage, FixState};
use crate::engine::ids::RunId;
use crate::engine::ledger::{Ledger, StageStatus, StoredPlan};
use crate::engine::progress::Progress;
use crate::engine::results::Severity;
use crate::engine::review::ReviewSpec;
use crate::engine::routing::{self, Direction, Findings, NextPhase};
use crate::engine::work::Acceptance;
use crate::engine::workflow::Workflow;
use crate::report::Labels;
use crate::report::model::*;
use crate::report::wording::{open_report_command, post_command};
use crate::support::text::shell_word;

pub fn from_findings(sources: &Sources, found: Findings) -> Conclusion {
    let run = &sources.progress.run;
    let prose = sources.prose.cloned().unwrap_or_default();
    let next_phase = routing::next_phase(found);
    let run_command =
        |phase| format!("okstra run --task-key {} --type {phase}", shell_word(&run.task.to_string()));
    Conclusion {
        conclusion: prose.conclusion,
        summary: prose.summary,
        next_steps: prose.next_steps,
        direction: routing::direction(found),
        caveats: caveats::list(sources),
        next_recommended_phase: next_phase,
        // Repeating a phase is worthwhile only with a better brief, so point to the report instead.
        next_command: next_phase
            .phase()
            .filter(|phase| *phase != run.task_type && !run.spec.scripted)
            .map_or(open_report_command(&run.id), run_command),
    }
}

/// A conclusion, a direction and the next command.
type PhaseVerdict = (String, Direction, String);

/// Replaces the verdict from the findings with the phase's own, if it has one. `ledger` includes this run's facts.
pub fn conclude(report: &mut Report, progress: &Progress, ledger: &Ledger) {
    let (run, parts, labels) = (&progress.run, &report.phase, report.labels());
    let key = shell_word(&run.task.to_string());
    let builder = VerdictBuilder { report, ledger, labels, key: &key };
    let ledger_next_phase = ledger.next_phase().unwrap_or(NextPhase::PendingRoutingDecision);
    let (phase_verdict, next_phase) = if let Some(recheck) = run.spec.recheck() {
        (builder.recheck(&recheck.of), NextPhase::Done)
    } else if let Workflow::Fix(FixState { spec, fix: Some(fix) }) = &progress.workflow {
        (builder.fix(spec, fix), NextPhase::Done)
    } else if let Some(review) = &run.spec.review {
        (builder.review(review, &unreadable_reviewers(progress)), NextPhase::Done)
    } else if let Some(stored) = &parts.plan {
        (builder.plan(stored), ledger_next_phase)
    } else if let Some(row) = &parts.acceptance {
        (builder.acceptance(row), ledger_next_phase)
    } else if let Some(row) = &parts.handoff {
        (builder.handoff(row), ledger_next_phase)
    } else if !parts.stages.is_empty() {
        (builder.stages(&parts.stages), ledger_next_phase)
    } else if let Some(part) = &parts.discussion {
        // A discussion's verdict comes from the user, who has already dealt with all the workers' questions.
        report.header.title = part.content.subject.clone();
        report.clarification_items.clear();
        report.verdict.summary = labels.fill(
            "You confirmed this as revision {0}, and accepted the risk: {1}",
            &[&part.revision, &part.risk],
        );
        (
            (part.direction.clone(), Direction::Approve, format!("okstra discussion links {key}")),
            ledger_next_phase,
        )
    } else {
        if report.verdict.next_recommended_phase == NextPhase::PendingRoutingDecision
            && let Some(best) = parts.options.iter().min_by_key(|option| !option.rating.recommended)
        {
            report.verdict.next_command = format!("okstra select {key} {}", best.id);
        }
        return;
    };
    let verdict = &mut report.verdict;
    (verdict.conclusion, verdict.direction, verdict.next_command) = phase_verdict;
    verdict.next_recommended_phase = next_phase;
}

/// The workers whose findings could never be parsed. Any of those findings may have been severe.
pub fn unreadable_reviewers(progress: &Progress) -> Vec<&str> {
    let was_unreadable = |invocation: &&Invocation| {
        let mut faults = invocation.attempts.iter().filter_map(Attempt::fault);
        invocation.state != InvocationState::Accepted
            && faults.any(|fault| fault.kind == FaultKind::UnreadableResult)
    };
    let run = progress.whole_run();
    let second_look = run.batch(DispatchKind::Grouping).filter(|_| run.takes_second_look());
    let reviews = run.batch(DispatchKind::Initial).chain(run.batch(DispatchKind::Critic)).chain(second_look);
    reviews.filter(was_unreadable).map(|invocation| invocation.worker.as_str()).collect()
}

struct VerdictBuilder<'a> {
    report: &'a Report,
    ledger: &'a Ledger,
    labels: Labels,
    /// The task's key, quoted for the shell.
    key: &'a str,
}

impl VerdictBuilder<'_> {
    fn build_command(&self) -> String {
        format!("okstra build --task-key {}", self.key)
    }

    /// Whether the findings alone call for a hold.
    fn findings_require_hold(&self) -> bool {
        self.report.verdict.direction == Direction::Hold
    }

    fn recheck(&self, earlier: &RunId) -> PhaseVerdict {
        let (rows, labels) = (&self.report.phase.rechecks, self.labels);
        let fixed = rows.iter().filter(|row| row.status == RecheckStatus::Fixed).count();
        let conclusion = labels.fill(
            "Fixed: {0} of {1} that run {2} reproduced.",
            &[&fixed, &labels.count(rows.len(), "finding"), earlier],
        );
        if fixed == rows.len() {
            (conclusion, Direction::Approve, "okstra review".into())
        } else {
            (conclusion, Direction::Reject, format!("okstra recheck {earlier}"))
        }
    }

    fn fix(&self, spec: &FixSpec, fix: &Fix) -> PhaseVerdict {
        if fix.stage == FixStage::Ready {
            let conclusion = self.labels.say("The fix is ready. Your files change only once you apply it.");
            return (conclusion.into(), Direction::Approve, spec.command());
        }
        let conclusion = self.labels.fill("No fix held up. {0}", &[&fix.problems.join("\n")]);
        (conclusion, Direction::Reject, format!("{} --prompt", spec.command()))
    }

    fn review(&self, review: &ReviewSpec, unreadable: &[&str]) -> PhaseVerdict {
        let fail_on = review.fail_on;
        let (Report { header, verdict, findings, .. }, labels) = (self.report, self.labels);
        let open = || findings.iter().filter(|finding| finding.is_open());
        let at_least = |severity: Severity| open().filter(|finding| finding.severity <= severity).count();
        let at_the_gate = |gate: Severity| open().filter(|finding| finding.gate_severity() <= gate).count();
        let failing = fail_on.filter(|gate| at_the_gate(*gate) > 0);
        let unreviewed = header.review.as_ref().and_then(|change| change.unreviewed_line(labels));
        let direction = match failing {
            Some(_) => Direction::Reject,
            None if unreviewed.is_some() || !unreadable.is_empty() => Direction::Incomplete,
            None if at_least(Severity::Medium) > 0 || self.findings_require_hold() => Direction::Hold,
            None => Direction::Approve,
        };
        let mut conclusion = verdict.conclusion.clone();
        if conclusion.is_empty() || failing.is_some() {
            let passed_gate = fail_on.filter(|_| at_least(Severity::Medium) == 0);
            let severity = failing.or(passed_gate).unwrap_or(Severity::Medium);
            let number = labels.count(failing.map_or(at_least(severity), at_the_gate), "unrefuted finding");
            let counted = labels.fill("{0} at or above {1}.", &[&number, &labels.say(severity.as_str())]);
            conclusion = format!("{counted} {conclusion}").trim_end().into();
        }
        if !unreadable.is_empty() {
            let lost = labels.fill("The findings of {0} could not be read.", &[&unreadable.join(", ")]);
            conclusion = format!("{lost} {conclusion}");
        }
        if let Some(unreviewed) = unreviewed {
            conclusion = format!("{unreviewed} {conclusion}");
        }
        let can_be_rechecked = open().any(ReportedFinding::is_proven);
        let next = if review.pull_request.is_some() && review.part.is_whole() {
            post_command(&header.run)
        } else if can_be_rechecked {
            format!("okstra recheck {}", header.run)
        } else {
            open_report_command(&header.run)
        };
        (conclusion, direction, next)
    }

    fn plan(&self, stored: &StoredPlan) -> PhaseVerdict {
        let labels = self.labels;
        let disputed = stored.items.iter().filter(|item| item.objections().next().is_some()).count();
        let conclusion = labels.fill(
            "A plan of {0} awaits your approval, with {1} disputed.",
            &[&labels.count(stored.plan.live_stages().count(), "stage"), &labels.count(disputed, "item")],
        );
        let awaits_an_answer = self.ledger.first_blocking(stored.plan.questions()).is_some();
        let direction = if disputed > 0 || awaits_an_answer || self.findings_require_hold() {
            Direction::Hold
        } else {
            Direction::BeginImplementation
        };
        (conclusion, direction, self.build_command())
    }

    fn stages(&self, stages: &[StageRow]) -> PhaseVerdict {
        let labels = self.labels;
        let failed: String = stages
            .iter()
            .filter(|row| row.status == StageStatus::Failed && !row.rounds.is_empty())
            .map(|row| {
                labels.fill(" Stage {0} failed: {1}.", &[&row.number, &row.note.as_deref().unwrap_or("")])
            })
            .collect();
        let with = |status| stages.iter().filter(|row| row.status == status).count();
        let live = labels.count(stages.len() - with(StageStatus::Cancelled), "stage");
        let conclusion = labels.fill("{0} of {1} done.", &[&with(StageStatus::Done), &live]) + &failed;
        (
            conclusion,
            if failed.is_empty() { Direction::Approve } else { Direction::Reject },
            self.build_command(),
        )
    }

    fn acceptance(&self, row: &AcceptanceRow) -> PhaseVerdict {
        let reasons =
            if row.reasons.is_empty() { String::new() } else { format!(": {}", row.reasons.join("; ")) };
        let key = self.key;
        let (direction, next) = match row.verdict {
            Acceptance::Accepted if self.ledger.verified.is_none() => {
                (Direction::Approve, format!("okstra handoff record-verified {key}"))
            }
            Acceptance::Accepted => (Direction::Approve, self.build_command()),
            Acceptance::Conditional => (
                Direction::Hold,
                format!(
                    "okstra run --type final-verification --task-key {key} --clarification-response FILE"
                ),
            ),
            Acceptance::Blocked => {
                (Direction::Reject, format!("okstra stage-reopen {key} --stage N --reason WHY"))
            }
        };
        (format!("{}{reasons}.", self.labels.say(row.verdict.as_str())), direction, next)
    }

    fn handoff(&self, HandoffRow { choices, log }: &HandoffRow) -> PhaseVerdict {
        let labels = self.labels;
        let conclusion = if log.pushed {
            let name = labels.say(if log.reused { "Pull request, already open" } else { "Pull request" });
            let request = log.pull_request.as_ref().map(|url| format!(" {name}: {url}")).unwrap_or_default();
            labels.fill("{0} was pushed to {1} at {2}.", &[&choices.branch, &choices.remote, &choices.commit])
                + &request
        } else {
            labels.fill("Nothing was pushed, as you chose. The work is on {0}.", &[&choices.branch])
        };
        (conclusion, Direction::Approve, open_report_command(&self.report.header.run))
    }
}

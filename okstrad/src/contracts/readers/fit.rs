//! Checks that a parsed result meets the requirements of its task type.

use crate::engine::dispatch::DispatchKind;
use crate::engine::evidence::citations;
use crate::engine::ledger::Ledger;
use crate::engine::planning::validate;
use crate::engine::results::{Analysis, OverallVerdict, ProposedGroups, Severity, WorkerResult};
use crate::engine::task::TaskType;
use crate::support::text;

const NO_GROUPS: &str = "it has findings, and no `groups`";

pub fn require_fit(
    result: &mut WorkerResult,
    kind: DispatchKind,
    task_type: TaskType,
    ledger: &Ledger,
) -> Result<(), String> {
    let is_review = task_type == TaskType::CodeReview;
    if is_review && result.analysis_mut().is_some_and(|review| rejects_without_a_finding(review)) {
        return Err("its verdict is against the change, and `findings` has no reason for that".into());
    }
    match (result, kind, task_type) {
        // Only a review asks for these.
        (WorkerResult::Ballot(ballot), ..) if !is_review => {
            ballot.votes.iter_mut().for_each(|vote| (vote.severity, vote.intended) = (None, false));
            Ok(())
        }
        (WorkerResult::Groups(proposal), ..) if !is_review => {
            proposal.second_look = None;
            if proposal.lacks_groups { Err(NO_GROUPS.into()) } else { Ok(()) }
        }
        (WorkerResult::Plan(plan), ..) => match validate::faults(plan, ledger) {
            none if none.is_empty() => Ok(()),
            faults => Err(format!("the plan is not valid: {}", faults.join("; "))),
        },
        (WorkerResult::Analysis(analysis), DispatchKind::Initial, TaskType::OptionSelection)
            if analysis.findings.len() < 2 =>
        {
            Err("it proposes fewer than two directions".into())
        }
        (
            WorkerResult::Analysis(analysis),
            DispatchKind::Initial,
            TaskType::Implementation | TaskType::FinalVerification | TaskType::Fix,
        ) => require_verdict(analysis),
        // Whatever the acceptance critic returns is a reason not to accept.
        (WorkerResult::Analysis(critique), DispatchKind::Critic, TaskType::FinalVerification) => {
            critique.findings.iter_mut().for_each(|candidate| candidate.blocking = true);
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Refuses a result with unreadable parts, so that the worker is asked again. The last try is kept, and a finding
/// without a severity then counts as severe enough for `gate`, the severity at which a review fails.
pub fn check_unread_parts(
    result: &mut WorkerResult,
    gate: Option<Severity>,
    is_last_try: bool,
) -> Result<(), String> {
    let analysis = match result {
        WorkerResult::Analysis(analysis) => analysis,
        WorkerResult::Groups(proposal) if proposal.lacks_groups && !is_last_try => {
            return Err(NO_GROUPS.into());
        }
        WorkerResult::Groups(ProposedGroups { second_look: Some(analysis), .. }) => analysis,
        WorkerResult::Ballot(ballot) if gate.is_some() && !is_last_try && !ballot.unread.is_empty() => {
            return Err(ballot.unread.join("; "));
        }
        _ => return Ok(()),
    };
    let assumed = gate.map_or(Severity::High, |gate| gate.min(Severity::High));
    let mut problems = Vec::new();
    for claim in &mut analysis.findings {
        let fault = match claim.unread_severity.take() {
            Some(given) if !given.is_empty() => format!("the unknown severity `{}`", text::clip(&given, 40)),
            Some(_) if gate.is_some() => "no severity".into(),
            _ => continue,
        };
        claim.severity = assumed;
        problems.push(format!("the finding \"{}\" has {fault}", text::clip(&claim.summary, 200)));
    }
    if !is_last_try && !problems.is_empty() {
        return Err(format!(
            "each `severity` must be critical, high, medium, low or info, and {}",
            problems.join("; ")
        ));
    }
    analysis.errors.extend(problems.iter().map(|problem| format!("{problem}, and was taken as {assumed}")));
    Ok(())
}

fn rejects_without_a_finding(review: &Analysis) -> bool {
    match &review.verdict {
        Some(OverallVerdict::Pass) | None => false,
        Some(OverallVerdict::Fail) => review.findings.is_empty(),
        Some(OverallVerdict::Other(words)) => review.findings.is_empty() && is_against_the_change(words),
    }
}

/// Such as `REQUEST_CHANGES` or `PATCH IS INCORRECT`.
fn is_against_the_change(verdict: &str) -> bool {
    const AGAINST: &[&str] =
        &["FAIL", "REJECT", "REJECTED", "BLOCK", "BLOCKED", "REQUEST", "REQUESTED", "NEEDS", "INCORRECT"];
    let mut words = verdict.split(|c: char| !c.is_alphabetic());
    !verdict.starts_with("NO ") && words.any(|word| AGAINST.contains(&word))
}

fn require_verdict(analysis: &Analysis) -> Result<(), String> {
    let mut blockers = analysis.findings.iter().filter(|claim| claim.blocking).peekable();
    match (&analysis.verdict, blockers.peek()) {
        (Some(OverallVerdict::Fail), None) => {
            Err("its verdict is FAIL, and no finding is marked `\"blocking\": true`".into())
        }
        (Some(OverallVerdict::Pass | OverallVerdict::Fail), _) => {
            match blockers.find(|claim| citations(&claim.evidence).next().is_none()) {
                Some(unlocated) => {
                    Err(format!("the blocker {} cites no file, and a blocker needs a location", unlocated.id))
                }
                None => Ok(()),
            }
        }
        (Some(OverallVerdict::Other(_)) | None, _) => Err("it has no `\"verdict\"` of PASS or FAIL".into()),
    }
}

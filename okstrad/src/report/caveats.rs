//! What weakens a verdict.

use std::collections::BTreeSet;

use super::Confidence;
use super::build::Sources;
use crate::engine::attempt::{Invocation, InvocationState};
use crate::engine::dispatch::DispatchKind;
use crate::engine::run::NoticeKind;
use crate::engine::task::TaskType;

pub fn confidence(sources: &Sources) -> Confidence {
    // Here the checking is the gates', the logs' or the verifiers', and not a vote among analysers.
    if matches!(
        sources.progress.run.task_type,
        TaskType::Implementation | TaskType::TechnicalVerification | TaskType::ReleaseHandoff
    ) {
        let vendors: BTreeSet<_> = sources.progress.run.spec.roster.iter().map(|seat| &seat.vendor).collect();
        return if vendors.len() == 1 { Confidence::SingleVendor } else { Confidence::Normal };
    }
    let seats =
        sources.convergence.analysers.iter().filter_map(|worker| sources.progress.run.spec.seat(worker));
    let vendors: BTreeSet<_> = seats.map(|seat| &seat.vendor).collect();
    match (sources.convergence.cross_verifies(), vendors.len()) {
        (false, _) => Confidence::Reduced,
        (true, 0 | 1) => Confidence::SingleVendor,
        (true, _) => Confidence::Normal,
    }
}

pub fn list(sources: &Sources) -> Vec<String> {
    let spec = &sources.progress.run.spec;
    let mut caveats: Vec<String> = Vec::new();
    if spec.scripted {
        caveats.push("The workers were scripted. No model was called.".into());
    }
    let of_confidence = match confidence(sources) {
        Confidence::Normal => None,
        Confidence::SingleVendor => Some(
            "One vendor checked itself. Its models share blind spots, so their agreement is weaker proof.",
        ),
        Confidence::Reduced if !spec.rules.enabled => {
            Some("This project turns convergence off, so no finding was cross-verified.")
        }
        Confidence::Reduced => Some("There was only one usable analysis, so no finding was cross-verified."),
    };
    caveats.extend(of_confidence.map(String::from));
    let current = sources.progress.invocations.iter().filter(|invocation| invocation.scope.is_current());
    caveats.extend(current.filter(|invocation| invocation.state == InvocationState::Failed).map(loss));
    caveats.extend(
        spec.left_out
            .iter()
            .map(|worker| format!("You chose to go on without {worker}, which was asked nothing more.")),
    );
    let for_the_reader =
        [NoticeKind::WorktreeWritten, NoticeKind::CheckoutChanged, NoticeKind::Configuration];
    caveats.extend(
        sources
            .notices
            .iter()
            .filter(|notice| for_the_reader.contains(&notice.kind))
            .map(|notice| notice.message.clone()),
    );
    caveats.extend(skipped_votes(sources));
    if sources.progress.run.task_type >= TaskType::TechnicalVerification {
        // These phases have no report writer.
    } else if spec.quick {
        caveats.push("A quick run: one round, grouping by rule, no critic and no written summary.".into());
    } else if sources.prose.is_none() && !sources.progress.is_published(DispatchKind::Report) {
        caveats.push("No report writer ran, so the report has no prose.".into());
    }
    caveats.dedup();
    caveats
}

fn loss(invocation: &Invocation) -> String {
    let worker = &invocation.worker;
    let what = match invocation.kind {
        DispatchKind::Initial => format!("The run went on without {worker}, which gave no analysis"),
        DispatchKind::Execute => format!("The executor ({worker}) failed in {}", invocation.scope),
        DispatchKind::Experiment | DispatchKind::Plan => {
            format!("The run went on without the {} of {worker}", invocation.kind)
        }
        DispatchKind::SelfFix => "The planner's self-fix failed, so the plan is its first draft".into(),
        DispatchKind::PlanVerify(_) => format!("Votes of {worker} on the plan are missing"),
        DispatchKind::Grouping => format!("The grouper ({worker}) failed, so findings were grouped by rule"),
        DispatchKind::Reverify(round) => format!("Votes of {worker} are missing from round {round}"),
        DispatchKind::Critic => format!("The critic ({worker}) failed, so nobody looked for gaps"),
        DispatchKind::CriticVerify => format!("Votes of {worker} on the critic's gaps are missing"),
        DispatchKind::Report => format!("The report writer ({worker}) failed, so its prose is missing"),
    };
    format!(
        "{what}: {}",
        invocation.last_fault().map_or("it was given up before it started", |fault| &fault.message)
    )
}

/// A voter whose replies were all accepted, and who still left findings without a vote.
fn skipped_votes(sources: &Sources) -> Vec<String> {
    let state = sources.convergence;
    let skipped = |worker: &crate::engine::ids::WorkerId| {
        let mut asked = sources
            .progress
            .batch(DispatchKind::Reverify(1))
            .filter(|invocation| invocation.worker == *worker)
            .peekable();
        let answered =
            asked.peek().is_some() && asked.all(|invocation| invocation.state == InvocationState::Accepted);
        let unvoted = state.findings.iter().filter(|finding| {
            finding.class != Some(crate::engine::convergence::Class::FullConsensus)
                && !finding.authors.contains(worker)
                && finding.votes.iter().all(|vote| vote.worker != *worker)
        });
        Some(unvoted.count()).filter(|number| answered && *number > 0).map(|number| {
            format!("{worker} gave no vote on {}.", crate::support::text::count(number, "finding"))
        })
    };
    state.analysers.iter().filter_map(skipped).collect()
}

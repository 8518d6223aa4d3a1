//! What weakens a verdict.

use std::collections::BTreeSet;

use super::Confidence;
use super::build::Sources;
use crate::engine::attempt::{Invocation, InvocationState};
use crate::engine::dispatch::DispatchKind;
use crate::engine::run::NoticeKind;

pub fn confidence(sources: &Sources) -> Confidence {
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
    if spec.quick {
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

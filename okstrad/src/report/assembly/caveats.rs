//! A report's confidence level and caveats.

use std::collections::BTreeSet;

use super::Sources;
use crate::engine::attempt::{Invocation, InvocationState};
use crate::engine::convergence::Class;
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::WorkerId;
use crate::engine::run::NoticeKind;
use crate::engine::task::TaskType;
use crate::engine::vendor;
use crate::report::Confidence;
use crate::support::text;

pub fn confidence(sources: &Sources) -> Confidence {
    // These go by tests.
    if matches!(sources.progress.run.task_type, TaskType::Recheck | TaskType::Fix) {
        return Confidence::Normal;
    }
    if sources.progress.is_as_posted() {
        let spec = &sources.progress.run.spec;
        let vendors: BTreeSet<_> = spec.roster.iter().map(|seat| vendor::of(seat, &[])).collect();
        return judged_by(spec.rules.enabled && spec.roster.len() > 1, vendors.len());
    }
    // These types are checked by gates, logs or verifiers, and not by a vote among analysers.
    if matches!(
        sources.progress.run.task_type,
        TaskType::Implementation | TaskType::TechnicalVerification | TaskType::ReleaseHandoff
    ) {
        let vendors: BTreeSet<_> = sources
            .progress
            .run
            .spec
            .roster
            .iter()
            .map(|seat| vendor::of(seat, &sources.progress.invocations))
            .collect();
        return if vendors.len() == 1 { Confidence::SingleVendor } else { Confidence::Normal };
    }
    let seats =
        sources.convergence.analysers.iter().filter_map(|worker| sources.progress.run.spec.seat(worker));
    let vendors: BTreeSet<_> = seats.map(|seat| vendor::of(seat, &sources.progress.invocations)).collect();
    judged_by(sources.convergence.cross_verifies(), vendors.len())
}

fn judged_by(cross_verifies: bool, vendors: usize) -> Confidence {
    match (cross_verifies, vendors) {
        (false, _) => Confidence::Reduced,
        (true, 0 | 1) => Confidence::SingleVendor,
        (true, _) => Confidence::Normal,
    }
}

pub fn list(sources: &Sources) -> Vec<String> {
    let (spec, labels) = (&sources.progress.run.spec, sources.labels());
    let mut caveats: Vec<String> = Vec::new();
    if spec.scripted {
        caveats.push(labels.say("The workers were scripted. No model was called.").into());
    }
    if spec.sandbox.is_off() && sources.progress.runs_confined_code() {
        caveats.push(labels.say("With --no-sandbox, code that a model wrote ran as you, unconfined.").into());
    }
    let task_type = sources.progress.run.task_type;
    let confidence_caveat = match confidence(sources) {
        _ if task_type == TaskType::Discussion && sources.progress.convergences.is_empty() => {
            Some(labels.say("No research cycle ran for this revision, so no worker has checked it."))
        }
        Confidence::Normal => None,
        Confidence::SingleVendor => Some(labels.say(
            "One vendor checked itself. Its models share blind spots, so their agreement is weaker proof.",
        )),
        Confidence::Reduced if !spec.rules.enabled => {
            Some(labels.say("This project turns convergence off, so no finding was cross-verified."))
        }
        Confidence::Reduced => {
            Some(labels.say("There was only one usable analysis, so no finding was cross-verified."))
        }
    };
    caveats.extend(confidence_caveat.map(String::from));
    let current = sources.progress.invocations.iter().filter(|invocation| invocation.scope.is_current());
    caveats.extend(
        current
            .filter(|invocation| invocation.state == InvocationState::Failed)
            .map(|invocation| describe_failure(invocation, sources)),
    );
    caveats.extend(spec.left_out.iter().map(|worker| {
        labels.fill("You chose to go on without {0}, which was asked nothing more.", &[worker])
    }));
    let reported_kinds =
        [NoticeKind::WorktreeWritten, NoticeKind::CheckoutChanged, NoticeKind::Configuration];
    caveats.extend(
        sources
            .notices
            .iter()
            .filter(|notice| reported_kinds.contains(&notice.kind))
            .map(|notice| notice.message.clone()),
    );
    let withheld = sources.progress.snapshot.as_ref().and_then(|snapshot| snapshot.withheld_names());
    caveats.extend(withheld.map(|names| {
        labels.fill(
            "The change touches files that instruct agents or hide files from them: {0}. Workers saw those edits only in the diff.",
            &[&text::one_line(&names)],
        )
    }));
    let not_downloaded =
        sources.progress.snapshot.as_ref().and_then(|snapshot| snapshot.not_downloaded_names());
    caveats.extend(not_downloaded.map(|names| {
        labels.fill(
            "This is a partial clone, so workers could not read the unchanged files of: {0}.",
            &[&text::one_line(&names)],
        )
    }));
    caveats.extend(skipped_votes(sources));
    caveats.extend(lowered_and_still_failing(sources));
    let skipped_proof =
        sources.progress.whole_run().convergence().and_then(|state| state.proof.skipped.as_ref());
    caveats.extend(
        skipped_proof.map(|why| labels.fill("Proof was skipped or cut short: {0}", &[&labels.say(why)])),
    );
    let has_writer = task_type.has_report_writer();
    if has_writer && spec.quick {
        caveats.push(
            labels.say("A quick run: one round, grouping by rule, no critic and no written summary.").into(),
        );
    } else if has_writer
        && spec.is_deep()
        && sources.prose.is_none()
        && !sources.progress.whole_run().is_published(DispatchKind::Report)
    {
        caveats.push(labels.say("No report writer ran, so the report has no prose.").into());
    }
    caveats.dedup();
    caveats
}

/// Without this a review could fail its gate and show no finding that is severe enough.
fn lowered_and_still_failing(sources: &Sources) -> Vec<String> {
    let Some(gate) = sources.progress.run.spec.review.as_ref().and_then(|review| review.fail_on) else {
        return Vec::new();
    };
    let labels = sources.labels();
    let open =
        sources.convergence.findings.iter().filter(|finding| finding.class != Some(Class::WorkerUnique));
    open.filter(|finding| finding.gate_severity() <= gate && gate < finding.judged_severity())
        .map(|finding| {
            labels.fill(
                "{0} still counts as {1} for --fail-on. Lowering that takes two voters, one with a sound citation.",
                &[&finding.id, &labels.say(finding.gate_severity().as_str())],
            )
        })
        .collect()
}

fn describe_failure(invocation: &Invocation, sources: &Sources) -> String {
    let (worker, labels) = (&invocation.worker, sources.labels());
    let what = match invocation.kind {
        DispatchKind::Initial => {
            labels.fill("The run went on without {0}, which gave no analysis", &[worker])
        }
        DispatchKind::Execute => {
            labels.fill("The executor ({0}) failed in {1}", &[worker, &invocation.scope])
        }
        DispatchKind::Experiment | DispatchKind::Plan => labels.fill(
            "The run went on without the {1} of {0}",
            &[worker, &labels.say(invocation.kind.operation())],
        ),
        DispatchKind::SelfFix => {
            labels.say("The planner's self-fix failed, so the plan is its first draft").into()
        }
        DispatchKind::PlanVerify(_) => labels.fill("Votes of {0} on the plan are missing", &[worker]),
        DispatchKind::Grouping if sources.progress.whole_run().takes_second_look() => labels.fill(
            "The grouper ({0}) failed, so findings were grouped by rule and nobody looked for gaps",
            &[worker],
        ),
        DispatchKind::Grouping => {
            labels.fill("The grouper ({0}) failed, so findings were grouped by rule", &[worker])
        }
        DispatchKind::Reverify(round) => {
            labels.fill("Votes of {0} are missing from round {1}", &[worker, &round])
        }
        DispatchKind::Critic => labels.fill("The critic ({0}) failed, so nobody looked for gaps", &[worker]),
        DispatchKind::CriticVerify => labels.fill("Votes of {0} on the critic's gaps are missing", &[worker]),
        DispatchKind::Prove(1) => labels.fill("The prover ({0}) failed, so it wrote no tests", &[worker]),
        DispatchKind::Prove(_) => labels.fill("The prover ({0}) failed to repair its tests", &[worker]),
        DispatchKind::Report => {
            labels.fill("The report writer ({0}) failed, so its prose is missing", &[worker])
        }
        DispatchKind::Question => labels.fill("A question to {0} got no reply from it", &[worker]),
    };
    let unstarted = labels.say("it was given up before it started");
    format!("{what}: {}", invocation.last_fault().map_or(unstarted, |fault| &fault.message))
}

/// One caveat for each voter whose replies were all accepted but left some findings without a vote.
fn skipped_votes(sources: &Sources) -> Vec<String> {
    let (state, labels) = (sources.convergence, sources.labels());
    let skipped = |worker: &WorkerId| {
        let mut asked = sources
            .progress
            .whole_run()
            .batch(DispatchKind::Reverify(1))
            .filter(|invocation| invocation.worker == *worker)
            .peekable();
        let answered =
            asked.peek().is_some() && asked.all(|invocation| invocation.state == InvocationState::Accepted);
        let unvoted = state.findings.iter().filter(|finding| {
            finding.class != Some(Class::FullConsensus)
                && !finding.was_raised_by(worker)
                && finding.votes.iter().all(|vote| vote.worker != *worker)
        });
        Some(unvoted.count()).filter(|number| answered && *number > 0).map(|number| {
            labels.fill("{0} gave no vote on {1}.", &[worker, &labels.count(number, "finding")])
        })
    };
    state.analysers.iter().filter_map(skipped).collect()
}

//! Renders a run's events as progress lines.

use crate::engine::fix::FixStage;
use crate::engine::progress::Progress;
use crate::engine::reproduction::ReproStatus;
use crate::engine::run::NoticeKind;
use crate::engine::task::TaskType;
use crate::store::events::{Event, StoredEvent};
use crate::support::clock::clock;
use crate::support::text::{self, count};

/// Whether the event's line stays on a terminal. Routine steps only pass through its status line.
pub fn is_lasting(event: &Event) -> bool {
    !matches!(
        event,
        Event::SnapshotTaken { .. }
            | Event::FindingTested { .. }
            | Event::FixAdvanced { .. }
            | Event::FindingRetested { .. }
            | Event::CheckRan { .. }
            | Event::AttemptStarted { .. }
            | Event::AttemptEnded { fault: None, .. }
            | Event::FindingsGrouped { .. }
            | Event::RoundApplied { .. }
            | Event::GapsApplied { .. }
    )
}

pub fn describe(stored: &StoredEvent, progress: &Progress, live: bool) -> Option<String> {
    Some(match &stored.event {
        Event::RunCreated { task_key, task_type, workers } => {
            let workers: Vec<_> = workers.iter().map(|worker| worker.as_str()).collect();
            // A fix may need none of them.
            let by = if workers.is_empty() || *task_type == TaskType::Fix {
                String::new()
            } else {
                format!(", by {}", workers.join(", "))
            };
            format!("Run {}: {task_type} of {task_key}{by}", progress.run.id)
        }
        Event::SnapshotTaken { commit } if progress.run.task_type < TaskType::Planning => {
            format!("Snapshot {} taken. You can go on editing.", commit.get(..12)?)
        }
        Event::FixAdvanced { stage: FixStage::Test } => "Testing the fix".into(),
        Event::FindingRetested { number, status } => {
            let outcome = match status {
                ReproStatus::Reproduced | ReproStatus::ChangedBehaviour => "fails",
                ReproStatus::NotReproduced => "passes",
                ReproStatus::Inconclusive => "settles nothing",
            };
            format!("The test of #{number} {outcome}")
        }
        Event::FindingTested { finding, status } => {
            // A review's findings are given their numbers, by which the user knows them, only when it ends.
            let findings = progress.whole_run().convergence().into_iter().flat_map(|state| &state.findings);
            let rechecked = progress.run.spec.recheck().into_iter().flat_map(|recheck| &recheck.findings);
            let mut summaries = findings
                .map(|each| (&each.id, &each.summary))
                .chain(rechecked.map(|each| (&each.id, &each.summary)));
            match summaries.find(|(id, _)| *id == finding) {
                Some((_, summary)) => format!("The test of \"{}\": {status}", text::clip(summary, 50)),
                None => format!("The test of {finding}: {status}"),
            }
        }
        Event::ProofsTaken { tests: tests @ 1.., .. } => format!("Running {}", count(*tests, "test")),
        Event::ProofSkipped { why } => format!("No further test is run: {why}"),
        Event::CheckRan { number, passed } => {
            format!("Check {number}: {}", if *passed { "passed" } else { "failed" })
        }
        Event::AttemptStarted { worker, dispatch_kind, .. } if !live => {
            format!("{worker}: {dispatch_kind} started")
        }
        Event::AttemptEnded { attempt, worker, dispatch_kind, fault: None, .. } => {
            let ending = progress
                .invocations
                .iter()
                .flat_map(|each| &each.attempts)
                .find(|each| each.id == *attempt)?
                .ending()?;
            let took = text::duration(ending.started_at?.duration_until(ending.ended_at).as_secs_f64());
            let tokens = ending
                .usage
                .map(|usage| format!(", {} tokens", text::thousands(usage.total_tokens())))
                .unwrap_or_default();
            format!("{worker}: {dispatch_kind} ok in {took}{tokens}")
        }
        Event::AttemptEnded { worker, dispatch_kind, state, fault: Some(fault), retry_at, .. } => {
            let next_action = match retry_at {
                Some(at) if fault.kind.is_waited_out() => format!(" (waiting until {})", clock(*at)),
                Some(_) => " (retrying)".into(),
                None => String::new(),
            };
            format!("{worker}: {dispatch_kind} {state}: {}{next_action}", fault.message)
        }
        Event::PanesFellBack { reason } => {
            format!("Not every worker has a pane: {reason}. The workers still run.")
        }
        Event::WorkerDropped { worker, why } => format!("Going on without {worker}: {why}"),
        Event::Noted(notice)
            if !matches!(notice.kind, NoticeKind::DroppedVote | NoticeKind::WorkerReported) =>
        {
            format!("Note: {}", notice.message)
        }
        Event::FindingsGrouped { items: items @ 1.., findings } => {
            format!("{} grouped into {}", count(*items, "item"), count(*findings, "finding"))
        }
        Event::RoundApplied { round, queued } => format!("Round {round} counted: {queued} unsettled"),
        Event::GapsApplied { proposed, merged } => {
            format!("The critic proposed {}: {merged} merged", count(*proposed, "gap"))
        }
        Event::DiscussionChanged { change, .. } => change.clone(),
        Event::PlanAdopted { stages } => format!("The plan has {}", count(*stages, "stage")),
        Event::PlanVotesApplied { disputed } => {
            format!("Votes on the plan counted: {} disputed", count(*disputed, "item"))
        }
        Event::StageOpened { stage, correction: 0 } => format!("Stage {stage}: started"),
        Event::StageOpened { stage, correction } => format!("Stage {stage}: correction round {correction}"),
        Event::StageRebased { stage, .. } => format!("Stage {stage}: rebased"),
        Event::GatesRan { stage, failed } => {
            let outcome = if failed.is_empty() {
                "the gates pass".into()
            } else {
                format!("failed {}", failed.join(", "))
            };
            format!("{}: {outcome}", stage.map_or("The whole plan".into(), |stage| format!("Stage {stage}")))
        }
        Event::StageSettled { stage, failure } => format!(
            "Stage {stage}: {}",
            failure.as_ref().map_or("done".into(), |why| format!("failed: {why}"))
        ),
        Event::HandoffCommandRan { command, .. } => format!("Ran {}", text::clip(command, 160)),
        _ => return None,
    })
}

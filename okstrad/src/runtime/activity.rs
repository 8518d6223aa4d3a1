//! What a run is doing, and how far it has come.

use serde::Deserialize;

use crate::engine::attempt::Invocation;
use crate::engine::dispatch::DispatchKind;
use crate::engine::progress::Progress;
use crate::engine::run::RunState;
use crate::support::outputs::outputs;

outputs! {
    #[derive(Deserialize)]
    #[schemars(rename = "Phase")]
    pub struct Activity {
        /// For people, such as `votes, round 1: 2/3`.
        pub phase: String,
        /// From 0 to 1, by steps and not by time.
        pub progress: f64,
    }
}

impl Activity {
    pub fn of(progress: &Progress) -> Self {
        let (run, latest) = (&progress.run, progress.invocations.last());
        let unsettled = progress.invocations.iter().find(|invocation| !invocation.is_settled());
        let (phase, done) = match unsettled.or(latest) {
            Some(invocation) => Self::of_batch(progress, invocation),
            None if progress.snapshot.is_none() => ("snapshot".into(), 0.0),
            None if run.spec.check.is_some() => ("check".into(), 0.02),
            None => ("preparing".into(), 0.02),
        };
        match run.state {
            RunState::Running | RunState::Closing { .. } => Self { phase, progress: done },
            RunState::Waiting { .. } => Self { phase: "waiting for you".into(), progress: done },
            RunState::Closed { .. } => Self { phase: run.state.status().to_string(), progress: 1.0 },
        }
    }

    /// The phase label and the fraction done, for the batch that `member` belongs to.
    fn of_batch(progress: &Progress, member: &Invocation) -> (String, f64) {
        let batch = || {
            progress.invocations.iter().filter(|each| (each.scope, each.kind) == (member.scope, member.kind))
        };
        let (settled, total) = (batch().filter(|each| each.is_settled()).count(), batch().count());
        let fraction_after_round = |round: u32| {
            0.5 + 0.3 * (f64::from(round) / f64::from(progress.run.spec.rules.max_rounds.max(1))).min(1.0)
        };
        let (name, from, to) = match member.kind {
            DispatchKind::Execute => ("writing".into(), 0.0, 0.05),
            DispatchKind::Initial if member.scope.stage.is_some() || progress.run.spec.fix().is_some() => {
                ("verifying".into(), 0.05, 0.45)
            }
            DispatchKind::Initial | DispatchKind::Experiment => ("analysis".into(), 0.05, 0.45),
            DispatchKind::Grouping => ("grouping".into(), 0.45, 0.5),
            DispatchKind::Reverify(round) => (
                format!("votes, round {round}"),
                fraction_after_round(round.saturating_sub(1)),
                fraction_after_round(round),
            ),
            DispatchKind::Report => ("report".into(), 0.9, 0.99),
            other => (other.to_string(), 0.8, 0.9),
        };
        let done = from + (to - from) * settled as f64 / total as f64;
        match member.scope.stage.zip(progress.build()) {
            Some((stage, build)) => {
                let of_whole_plan = (f64::from(stage) - 1.0 + done) / build.plan.stages.len().max(1) as f64;
                (format!("stage {stage}, {name}: {settled}/{total}"), of_whole_plan.clamp(0.0, 0.99))
            }
            None => (format!("{name}: {settled}/{total}"), done),
        }
    }
}

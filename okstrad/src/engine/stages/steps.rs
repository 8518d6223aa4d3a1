//! Which steps are due in the phases that plan and build. It extends `engine::progress`.

use super::gates::leaves_something_to_verify;
use super::stage::{self, Decision, RoundResults, StageRound};
use crate::engine::attempt::InvocationState;
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::WorkerId;
use crate::engine::planning::plan::Stage;
use crate::engine::planning::review::ReviewState;
use crate::engine::progress::{Progress, Step};
use crate::engine::scope::Scope;
use crate::engine::work::{Action, BuildSpec, HandoffSpec, Work};

impl Progress {
    pub fn build(&self) -> Option<&BuildSpec> {
        if let Work::Build(build) = &self.run.spec.work { Some(build) } else { None }
    }

    /// The stage and the round of the scope in view.
    pub fn stage_round(&self) -> Option<(&Stage, &StageRound)> {
        self.build()?.plan.stage(self.scope.stage?).zip(self.rounds.get(&self.scope))
    }

    pub fn latest_scope_of(&self, stage: u32) -> Option<Scope> {
        self.rounds.keys().copied().filter(|scope| scope.stage == Some(stage)).max()
    }

    /// Everybody but the executor.
    pub fn verifiers(&self) -> Vec<WorkerId> {
        let seated = self.run.spec.seated().map(|seat| seat.id.clone());
        seated.filter(|id| self.build().is_none_or(|build| build.executor != *id)).collect()
    }

    /// The others, or with none a fresh invocation of the planner's provider.
    pub fn plan_verifiers(&self) -> Vec<WorkerId> {
        let planner = self.batch(DispatchKind::Plan).next().map(|invocation| &invocation.worker);
        let (planner, others): (Vec<_>, Vec<_>) =
            self.available().into_iter().partition(|worker| Some(worker) == planner);
        if others.is_empty() { planner } else { others }
    }

    /// Each stage's first due step comes before any wait, so that one stage never holds up another.
    pub(in crate::engine) fn implementation_steps(&self, build: &BuildSpec) -> Vec<(Scope, Step)> {
        let (mut first, mut rest) = (Vec::new(), Vec::new());
        for stage in build.plan.live_stages() {
            let scope = self.latest_scope_of(stage.number).unwrap_or(Scope::of_stage(stage.number, 0));
            let steps = match self.rounds.get(&scope) {
                Some(round) => Self { scope, ..self.clone() }.round_steps(round),
                None if self.ledger.needs_rebase(&build.plan, stage) => vec![Step::Rebase],
                None if build.wants(stage) && self.ledger.obstacle(&build.plan, stage).is_none() => {
                    vec![Step::OpenStage]
                }
                None => Vec::new(),
            };
            let mut steps = steps.into_iter().map(|step| (scope, step)).peekable();
            first.extend(steps.next_if(|(_, step)| *step != Step::Await));
            rest.extend(steps);
        }
        rest.sort_by_key(|(_, step)| *step != Step::Await);
        if first.is_empty() && rest.is_empty() {
            vec![(Scope::RUN, Step::Assemble)]
        } else {
            [first, rest].concat()
        }
    }

    fn round_steps(&self, round: &StageRound) -> Vec<Step> {
        let in_flight = self.in_scope().any(|invocation| invocation.state == InvocationState::Dispatched);
        match self.gates.get(&self.scope) {
            _ if round.outcome.is_some() => return Vec::new(),
            _ if !in_flight && !self.unaudited().is_empty() => return vec![Step::Audit],
            _ if round.violation.is_some() => return vec![Step::FailStage],
            _ if round.committed.is_none() && !self.is_settled(DispatchKind::Execute) => {
                return self.batch_steps(vec![DispatchKind::Execute], Vec::new());
            }
            _ if round.committed.is_none() && self.accepted(DispatchKind::Execute).next().is_none() => {
                return vec![Step::FailStage];
            }
            _ if round.committed.is_none() => return vec![Step::Commit],
            None => return vec![Step::Gate],
            Some(gates)
                if leaves_something_to_verify(gates)
                    && !self.verifiers().is_empty()
                    && !self.is_converged() =>
            {
                return self.convergence_steps();
            }
            Some(_) => {}
        }
        Vec::from_iter(self.decision().map(|decision| match decision {
            Decision::Pass => Step::FinishStage,
            Decision::Correct { .. } => Step::OpenCorrection,
            Decision::Fail { .. } => Step::FailStage,
        }))
    }

    /// What the round in view comes to, on what is known of it.
    pub fn decision(&self) -> Option<Decision> {
        let (stage, round) = self.stage_round()?;
        let gates = self.gates.get(&self.scope).map_or(&[][..], Vec::as_slice);
        Some(stage::decide(&RoundResults {
            stage,
            round,
            correction: self.scope.correction,
            gates,
            accepted_verifiers: leaves_something_to_verify(gates)
                .then(|| self.accepted(DispatchKind::Initial).count()),
            findings: self.convergence().map_or(&[], |state| &state.findings),
        }))
    }

    pub(in crate::engine) fn experiment_steps(&self) -> Vec<Step> {
        let last = if self.accepted(DispatchKind::Experiment).next().is_some() {
            Step::Assemble
        } else {
            Step::Fail
        };
        self.batch_steps(
            vec![DispatchKind::Experiment],
            Vec::from_iter(self.is_settled(DispatchKind::Experiment).then_some(last)),
        )
    }

    /// After the analysers' findings have converged.
    pub(in crate::engine) fn planning_steps(&self) -> Vec<Step> {
        let then = |kind: DispatchKind, can_ask: bool, step: Step| match can_ask || self.is_published(kind) {
            true => self.batch_steps(vec![kind], Vec::from_iter(self.is_settled(kind).then_some(step))),
            false => vec![step],
        };
        let anybody = !self.available().is_empty();
        match self.review.as_ref().map(|review| (review, review.phase)) {
            None if self.accepted(DispatchKind::Plan).next().is_some() => vec![Step::AdoptPlan],
            None => then(DispatchKind::Plan, anybody, Step::Fail),
            Some((review, ReviewState::Voting(round))) => then(
                DispatchKind::PlanVerify(round),
                anybody && review.to_verify().next().is_some(),
                Step::ApplyPlanVotes,
            ),
            Some((_, ReviewState::Fixing)) => then(DispatchKind::SelfFix, anybody, Step::AdoptPlan),
            Some((_, ReviewState::ForTheUser)) => vec![Step::Assemble],
        }
    }

    pub(in crate::engine) fn handoff_step(&self, handoff: &HandoffSpec) -> Step {
        match handoff.action {
            Action::Push | Action::Pr if !self.handoff.pushed => Step::Push,
            Action::Pr if self.handoff.pull_request.is_none() => Step::OpenPullRequest,
            Action::Push | Action::Pr | Action::Skip => Step::Assemble,
        }
    }
}

//! Which steps a run is ready for. The driver takes the first, `okstra next` prints it, and every operation
//! refuses a step that is not among them.

use std::collections::BTreeMap;

use super::attempt::{Invocation, InvocationState};
use super::convergence::Convergence;
use super::dispatch::DispatchKind;
use super::ids::{AttemptId, WorkerId};
use super::retry;
use super::run::{CheckRun, Run, RunState, Snapshot};
use super::scope::Scope;

/// With more items than this a model groups carelessly, and the rule is used.
const MAX_ITEMS_FOR_A_GROUPER: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Snapshot,
    ApproveSetup,
    Check,
    Publish(DispatchKind),
    Dispatch(DispatchKind),
    Await,
    /// No analysis was accepted.
    Fail,
    Seed,
    /// An analysis was replaced after the findings were grouped.
    Reseed,
    ApplyRound(u32),
    ApplyGaps,
    Finalize,
    Assemble,
    Close,
}

/// Everything stored that decides what comes next.
#[derive(Clone, Debug)]
pub struct Progress {
    pub run: Run,
    pub invocations: Vec<Invocation>,
    pub snapshot: Option<Snapshot>,
    pub checks: Vec<CheckRun>,
    pub convergences: BTreeMap<Scope, Convergence>,
    /// The attempts whose analyses each convergence was seeded from.
    pub seeded_from: BTreeMap<Scope, Vec<AttemptId>>,
    /// The scope that the methods below look at.
    pub scope: Scope,
}

impl Step {
    /// The daemon takes these even in a lead's run, since they leave nothing to choose.
    pub fn is_mechanical(self) -> bool {
        matches!(
            self,
            Self::Snapshot | Self::ApproveSetup | Self::Check | Self::Await | Self::Fail | Self::Close
        )
    }
}

impl Progress {
    pub fn convergence(&self) -> Option<&Convergence> {
        self.convergences.get(&self.scope)
    }

    pub fn in_scope(&self) -> impl Iterator<Item = &Invocation> + Clone {
        self.invocations.iter().filter(|invocation| invocation.scope == self.scope)
    }

    pub fn batch(&self, kind: DispatchKind) -> impl Iterator<Item = &Invocation> + Clone {
        self.in_scope().filter(move |invocation| invocation.kind == kind)
    }

    pub fn accepted(&self, kind: DispatchKind) -> impl Iterator<Item = &Invocation> {
        self.batch(kind).filter(|invocation| invocation.state == InvocationState::Accepted)
    }

    /// The batch that a lead means by this dispatch kind.
    pub fn meant_by(&self, kind: DispatchKind) -> DispatchKind {
        kind
    }

    pub fn is_published(&self, kind: DispatchKind) -> bool {
        self.batch(kind).next().is_some()
    }

    pub fn is_settled(&self, kind: DispatchKind) -> bool {
        self.is_published(kind) && self.batch(kind).all(Invocation::is_settled)
    }

    /// Analysers that can still be asked, in roster order.
    pub fn available(&self) -> Vec<WorkerId> {
        let analysers = self.accepted(DispatchKind::Initial).map(|invocation| invocation.worker.clone());
        analysers
            .filter(|worker| {
                !self.run.spec.left_out.contains(worker) && !retry::is_dropped(worker, &self.invocations)
            })
            .collect()
    }

    pub fn accepted_analyses(&self) -> Vec<AttemptId> {
        self.accepted(DispatchKind::Initial)
            .filter_map(|invocation| Some(invocation.attempts.last()?.id.clone()))
            .collect()
    }

    /// The round whose prompts are published and whose votes are not yet applied.
    pub fn pending_round(&self) -> Option<u32> {
        let round = self.convergence()?.rounds_applied + 1;
        self.is_published(DispatchKind::Reverify(round)).then_some(round)
    }

    /// Each step with the scope in which to take it. Empty once the run is closed.
    pub fn due(&self) -> Vec<(Scope, Step)> {
        let of_the_run = Self { scope: Scope::RUN, ..self.clone() };
        of_the_run.steps().into_iter().map(|step| (Scope::RUN, step)).collect()
    }

    pub fn is_due(&self, step: Step) -> bool {
        self.due().contains(&(self.scope, step))
    }

    fn steps(&self) -> Vec<Step> {
        let check = self.run.spec.check.as_ref().filter(|check| self.checks.len() < check.repeat as usize);
        match (&self.run.state, check) {
            (RunState::Closed { .. }, _) => return Vec::new(),
            (RunState::Closing { .. }, _) => return vec![Step::Close],
            (RunState::Running | RunState::Waiting { .. }, _) if self.snapshot.is_none() => {
                return vec![Step::Snapshot];
            }
            (_, Some(check)) if !check.setup.is_empty() && !check.setup_approved => {
                return vec![Step::ApproveSetup];
            }
            (_, Some(_)) => return vec![Step::Check],
            (RunState::Running | RunState::Waiting { .. }, None) => {}
        }
        let (to_publish, to_decide) = match self.convergence() {
            None => self.before_convergence(),
            Some(_) if self.seeded_from.get(&self.scope) != Some(&self.accepted_analyses()) => {
                return vec![Step::Reseed];
            }
            Some(state) if state.finalized => self.after_convergence(),
            Some(state) => self.during_convergence(state),
        };
        let mut steps: Vec<_> =
            to_publish.into_iter().filter(|kind| !self.is_published(*kind)).map(Step::Publish).collect();
        let in_state = |state| self.in_scope().filter(move |invocation| invocation.state == state);
        steps.extend(in_state(InvocationState::Ready).map(|invocation| Step::Dispatch(invocation.kind)));
        steps.extend(in_state(InvocationState::Dispatched).map(|_| Step::Await));
        steps.extend(to_decide);
        steps.dedup();
        steps
    }

    fn all_settled(&self) -> bool {
        self.in_scope().all(Invocation::is_settled)
    }

    fn before_convergence(&self) -> (Vec<DispatchKind>, Vec<Step>) {
        if !self.is_settled(DispatchKind::Initial) {
            return (vec![DispatchKind::Initial], Vec::new());
        }
        let found: Vec<_> =
            self.accepted(DispatchKind::Initial).map(|invocation| invocation.findings).collect();
        if found.is_empty() {
            return (Vec::new(), vec![Step::Fail]);
        }
        let worth_a_grouper = !self.run.spec.quick
            && self.run.spec.rules.enabled
            && found.iter().filter(|count| **count > 0).count() >= 2
            && found.iter().sum::<usize>() <= MAX_ITEMS_FOR_A_GROUPER
            && !self.available().is_empty();
        (
            Vec::from_iter(worth_a_grouper.then_some(DispatchKind::Grouping)),
            Vec::from_iter(self.all_settled().then_some(Step::Seed)),
        )
    }

    fn during_convergence(&self, state: &Convergence) -> (Vec<DispatchKind>, Vec<Step>) {
        let available = self.available();
        let (mut publish, mut decide) = (Vec::new(), Vec::new());
        let critic_is_due = state.gaps.is_none()
            && (self.is_published(DispatchKind::Critic)
                || (!self.run.spec.quick && state.cross_verifies() && !available.is_empty()));
        let has_gaps = self.accepted(DispatchKind::Critic).any(|critic| critic.findings > 0);
        let gaps_need_votes =
            has_gaps && !available.is_empty() && !self.is_published(DispatchKind::CriticVerify);

        // The gaps go out between rounds, and so beside the second round where there is one.
        if critic_is_due && gaps_need_votes && self.pending_round().is_none() {
            publish.push(DispatchKind::CriticVerify);
        }
        let next_round = self.pending_round().or(state.next_round(&available));
        publish.extend(next_round.map(DispatchKind::Reverify));
        publish.extend(critic_is_due.then_some(DispatchKind::Critic));

        decide.extend(
            next_round.filter(|round| self.is_settled(DispatchKind::Reverify(*round))).map(Step::ApplyRound),
        );
        let gaps_are_judged =
            !gaps_need_votes && self.batch(DispatchKind::CriticVerify).all(Invocation::is_settled);
        if critic_is_due && self.is_settled(DispatchKind::Critic) && gaps_are_judged {
            decide.push(Step::ApplyGaps);
        }
        if next_round.is_none() && !critic_is_due {
            decide.push(Step::Finalize);
        }
        (publish, decide)
    }

    fn after_convergence(&self) -> (Vec<DispatchKind>, Vec<Step>) {
        let wants_prose = !self.run.spec.quick && !self.available().is_empty();
        (
            Vec::from_iter(wants_prose.then_some(DispatchKind::Report)),
            Vec::from_iter(self.all_settled().then_some(Step::Assemble)),
        )
    }
}

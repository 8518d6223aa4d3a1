//! Which steps a run is ready for. The driver takes the first, `okstra next` prints it, and every operation
//! refuses a step that is not among them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::attempt::{Invocation, InvocationState};
use super::convergence::Convergence;
use super::discussion::Discussion;
use super::discussion::steps::DiscussStep;
use super::dispatch::DispatchKind;
use super::ids::{AttemptId, WorkerId};
use super::ledger::Ledger;
use super::planning::review::PlanReview;
use super::reproduction::Reproduction;
use super::retry;
use super::run::{CheckRun, Run, RunState, Snapshot};
use super::scope::Scope;
use super::stages::gates::Gate;
use super::stages::stage::StageRound;
use super::task::TaskType;
use super::work::{HandoffLog, Work};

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
    /// The run cannot do without a result that nobody gave.
    Fail,
    Seed,
    /// An analysis was replaced after the findings were grouped.
    Reseed,
    /// Runs one finding's own test.
    Reproduce,
    ApplyRound(u32),
    ApplyGaps,
    Finalize,
    AdoptPlan,
    ApplyPlanVotes,
    /// Moves a stage onto what its dependencies have become.
    Rebase,
    OpenStage,
    Audit,
    Commit,
    Gate,
    OpenCorrection,
    FinishStage,
    FailStage,
    Push,
    OpenPullRequest,
    Discuss(DiscussStep),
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
    /// In a recheck: the tests that have been run again so far.
    pub rechecked: Vec<Reproduction>,
    pub convergences: BTreeMap<Scope, Arc<Convergence>>,
    /// The attempts whose analyses each convergence was seeded from.
    pub seeded_from: BTreeMap<Scope, Vec<AttemptId>>,
    /// The attempts whose batch has been audited, by scope.
    pub audited: BTreeMap<Scope, Vec<AttemptId>>,
    /// Empty in an analysis, as are the fields below.
    pub ledger: Ledger,
    pub review: Option<PlanReview>,
    pub rounds: BTreeMap<Scope, StageRound>,
    pub gates: BTreeMap<Scope, Vec<Gate>>,
    pub handoff: HandoffLog,
    pub discussion: Discussion,
    /// The scope that the methods below look at.
    pub scope: Scope,
}

impl Step {
    /// The daemon takes these even in a lead's run, since they leave nothing to choose.
    pub fn is_mechanical(self) -> bool {
        matches!(
            self,
            Self::Snapshot | Self::ApproveSetup | Self::Check | Self::Await | Self::Fail | Self::Close
        ) || matches!(
            self,
            Self::Reproduce
                | Self::Rebase
                | Self::OpenStage
                | Self::Audit
                | Self::Commit
                | Self::Gate
                | Self::FailStage
        ) || matches!(
            self,
            Self::Push | Self::OpenPullRequest | Self::Discuss(DiscussStep::Instruct | DiscussStep::Conclude)
        )
    }
}

impl Progress {
    /// A copy that looks at `scope`.
    pub fn within(&self, scope: Scope) -> Self {
        Self { scope, ..self.clone() }
    }

    pub fn convergence(&self) -> Option<&Convergence> {
        self.convergences.get(&self.scope).map(Arc::as_ref)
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
        match (kind, self.run.task_type) {
            (DispatchKind::Initial, TaskType::TechnicalVerification) => DispatchKind::Experiment,
            (DispatchKind::Initial, TaskType::Implementation) if !self.gates.contains_key(&self.scope) => {
                DispatchKind::Execute
            }
            (DispatchKind::Plan, _)
                if self.is_published(DispatchKind::SelfFix)
                    || self.is_due(Step::Publish(DispatchKind::SelfFix)) =>
            {
                DispatchKind::SelfFix
            }
            (kind, _) => kind,
        }
    }

    /// The invocations in view with an attempt that no audit has covered.
    pub fn unaudited(&self) -> Vec<&Invocation> {
        let audited = self.audited.get(&self.scope).map_or(&[][..], Vec::as_slice);
        self.in_scope()
            .filter(|invocation| invocation.attempts.iter().any(|attempt| !audited.contains(&attempt.id)))
            .collect()
    }

    pub fn is_converged(&self) -> bool {
        self.convergence().is_some_and(|state| state.finalized)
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
        // A lone verifier's blockers go to a fresh invocation of the executor's provider.
        let arbiter =
            self.build().filter(|_| self.convergence().is_some_and(|state| state.rules.blockers_only));
        // In a discussion the user has dealt with the failures of other cycles.
        let lasting: Vec<_> = (self.invocations.iter().filter(|each| each.scope.cycle == self.scope.cycle))
            .filter(|each| each.scope.cycle == 0 || each.scope.is_current())
            .cloned()
            .collect();
        analysers
            .chain(arbiter.map(|build| build.executor.clone()))
            .filter(|worker| !self.run.spec.left_out.contains(worker) && !retry::is_dropped(worker, &lasting))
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
        let of_the_run = if self.scope == Scope::RUN { self } else { &self.within(Scope::RUN) };
        let check = self.run.spec.check.as_ref().filter(|check| self.checks.len() < check.repeat as usize);
        let steps = match (&self.run.state, check, &self.run.spec.work) {
            (RunState::Closed { .. }, ..) => Vec::new(),
            (RunState::Closing { .. }, ..) => vec![Step::Close],
            _ if self.snapshot.is_none() => vec![Step::Snapshot],
            _ if self.run.spec.unapproved_setup().is_some() => vec![Step::ApproveSetup],
            _ if let Some(recheck) = self.run.spec.recheck() => {
                vec![if self.rechecked.len() < recheck.findings.len() {
                    Step::Reproduce
                } else {
                    Step::Assemble
                }]
            }
            (_, Some(_), _) => vec![Step::Check],
            _ if self.run.task_type == TaskType::Discussion => return self.discussion_steps(),
            (_, None, Work::Build(build)) if self.run.task_type == TaskType::Implementation => {
                return self.implementation_steps(build);
            }
            (_, None, Work::Build(_)) if !self.gates.contains_key(&Scope::RUN) => vec![Step::Gate],
            (_, None, Work::Experiments { .. }) => of_the_run.experiment_steps(),
            (_, None, Work::Handoff(handoff)) => vec![self.handoff_step(handoff)],
            (_, None, Work::Study | Work::Build(_)) if !of_the_run.is_converged() => {
                of_the_run.convergence_steps()
            }
            (_, None, Work::Study) if self.run.task_type == TaskType::Planning => of_the_run.planning_steps(),
            (_, None, Work::Study | Work::Build(_)) => of_the_run.report_steps(),
        };
        steps.into_iter().map(|step| (Scope::RUN, step)).collect()
    }

    pub fn is_due(&self, step: Step) -> bool {
        self.due().contains(&(self.scope, step))
    }

    pub(super) fn convergence_steps(&self) -> Vec<Step> {
        let (to_publish, to_decide) = match self.convergence() {
            None => self.before_convergence(),
            Some(_) if self.seeded_from.get(&self.scope) != Some(&self.accepted_analyses()) => {
                return vec![Step::Reseed];
            }
            Some(state) if self.run.spec.reproduce.is_some() && state.untested().is_some() => {
                return vec![Step::Reproduce];
            }
            Some(state) => self.during_convergence(state),
        };
        self.batch_steps(to_publish, to_decide)
    }

    /// Publishing, then dispatching, then waiting, then deciding.
    pub(super) fn batch_steps(&self, to_publish: Vec<DispatchKind>, to_decide: Vec<Step>) -> Vec<Step> {
        let mut steps: Vec<_> =
            to_publish.into_iter().filter(|kind| !self.is_published(*kind)).map(Step::Publish).collect();
        let in_state = |state| self.in_scope().filter(move |invocation| invocation.state == state);
        steps.extend(in_state(InvocationState::Ready).map(|invocation| Step::Dispatch(invocation.kind)));
        steps.extend(in_state(InvocationState::Dispatched).map(|_| Step::Await));
        steps.extend(to_decide);
        steps.dedup();
        steps
    }

    fn wants_a_critic(&self, state: &Convergence) -> bool {
        match self.run.task_type {
            TaskType::FinalVerification => true,
            TaskType::Planning | TaskType::Implementation | TaskType::Discussion => false,
            _ => !self.run.spec.quick && state.cross_verifies(),
        }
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
        // Work that nobody could verify is judged to have failed, which is a verdict and not a failure of the run.
        if found.is_empty() && self.build().is_none() {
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
                || (self.wants_a_critic(state) && !available.is_empty()));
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

    fn report_steps(&self) -> Vec<Step> {
        let wants_prose = !self.run.spec.quick && self.build().is_none() && !self.available().is_empty();
        self.batch_steps(
            Vec::from_iter(wants_prose.then_some(DispatchKind::Report)),
            Vec::from_iter(self.all_settled().then_some(Step::Assemble)),
        )
    }
}

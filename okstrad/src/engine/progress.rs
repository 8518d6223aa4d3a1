//! Which steps a run is ready for. The driver takes the first, `okstra next` prints it, and every operation
//! refuses a step that is not among them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::attempt::{Invocation, InvocationState};
use super::convergence::Convergence;
use super::dispatch::DispatchKind;
use super::finding_list::recall::{Recall, Since};
use super::ids::{AttemptId, RunId, WorkerId};
use super::ledger::Ledger;
use super::retry;
use super::run::{CheckRun, Run, RunState, Snapshot};
use super::scope::Scope;
use super::step::{Actor, BatchStep, RunStep, Step};
use super::work::BuildSpec;
use super::workflow::Workflow;

/// All the stored state that determines a run's next steps.
#[derive(Clone, Debug)]
pub struct Progress {
    pub run: Run,
    pub workflow: Workflow,
    pub invocations: Vec<Invocation>,
    pub snapshot: Option<Snapshot>,
    /// What a review takes over from the earlier ones of its branch.
    pub recall: Option<Recall>,
    pub checks: Vec<CheckRun>,
    pub convergences: BTreeMap<Scope, Arc<Convergence>>,
    /// The attempts whose analyses each convergence was seeded from.
    pub seeded_from: BTreeMap<Scope, Vec<AttemptId>>,
    /// The attempts whose batch has been audited, by scope.
    pub audited: BTreeMap<Scope, Vec<AttemptId>>,
    /// The task's ledger. It is left empty for an analysis or a review, which do not need it.
    pub ledger: Ledger,
}

impl Progress {
    pub fn at(&self, scope: Scope) -> Scoped<'_> {
        Scoped { progress: self, scope }
    }

    pub fn whole_run(&self) -> Scoped<'_> {
        self.at(Scope::RUN)
    }

    /// The settings that an implementation or a final verification stored when it started.
    pub fn build(&self) -> Option<&BuildSpec> {
        self.workflow.stages().map(|state| &state.spec)
    }

    /// The review whose findings this one reuses.
    pub fn reuses(&self) -> Option<&RunId> {
        self.recall.as_ref()?.reuses.as_ref()
    }

    pub fn is_as_posted(&self) -> bool {
        self.recall.as_ref().is_some_and(|recall| recall.is_as_posted)
    }

    /// Set if this review's workers are asked only about what has changed since an earlier one.
    pub fn since(&self) -> Option<&Since> {
        self.recall.as_ref()?.since.as_ref()
    }

    pub fn runs_confined_code(&self) -> bool {
        let spec = &self.run.spec;
        let has_retests = self.recall.as_ref().is_some_and(|recall| !recall.retests.is_empty());
        spec.cannot_do_without_a_sandbox() || spec.proves() || spec.requested_tests().is_some() || has_retests
    }

    pub fn seated(&self) -> Vec<WorkerId> {
        self.run.spec.seated().map(|seat| seat.id.clone()).collect()
    }

    /// Each step with the scope in which to take it. Empty once the run is closed.
    pub fn due(&self) -> Vec<(Scope, Step)> {
        let spec = &self.run.spec;
        let check_is_due = spec.check.as_ref().is_some_and(|check| self.checks.len() < check.repeat as usize);
        let step = match self.run.state {
            RunState::Closed { .. } => return Vec::new(),
            RunState::Closing { .. } => RunStep::Close,
            _ if self.snapshot.is_none() => RunStep::Snapshot,
            _ if spec.sandbox.missing().is_some() && spec.cannot_do_without_a_sandbox() => {
                RunStep::AwaitSandbox
            }
            _ if spec.unapproved_setup().is_some() => RunStep::ApproveSetup,
            _ if check_is_due => RunStep::Check,
            RunState::Running | RunState::Waiting { .. } => return self.workflow.steps(self),
        };
        vec![(Scope::RUN, step.into())]
    }
}

/// A view of one scope of a run: the whole run, a stage's round, a research cycle or a question.
#[derive(Clone, Copy)]
pub struct Scoped<'a> {
    pub progress: &'a Progress,
    pub scope: Scope,
}

impl<'a> Scoped<'a> {
    pub fn run(self) -> &'a Run {
        &self.progress.run
    }

    pub fn is_due(self, step: impl Into<Step>) -> bool {
        self.progress.due().contains(&(self.scope, step.into()))
    }

    /// The lead as an actor, with the command `okstra <words>` for this run and scope.
    pub fn lead(self, words: impl std::fmt::Display) -> Actor {
        Actor::Lead(format!("okstra {words} {}{}", self.run().id, self.scope.flags()))
    }

    pub fn convergence(self) -> Option<&'a Convergence> {
        self.progress.convergences.get(&self.scope).map(Arc::as_ref)
    }

    pub fn is_converged(self) -> bool {
        self.convergence().is_some_and(|state| state.finalized)
    }

    pub fn invocations(self) -> impl Iterator<Item = &'a Invocation> + Clone {
        self.progress.invocations.iter().filter(move |invocation| invocation.scope == self.scope)
    }

    pub fn batch(self, kind: DispatchKind) -> impl Iterator<Item = &'a Invocation> + Clone {
        self.invocations().filter(move |invocation| invocation.kind == kind)
    }

    pub fn accepted(self, kind: DispatchKind) -> impl Iterator<Item = &'a Invocation> {
        self.batch(kind).filter(|invocation| invocation.state == InvocationState::Accepted)
    }

    pub fn has_accepted(self, kind: DispatchKind) -> bool {
        self.accepted(kind).next().is_some()
    }

    pub fn is_published(self, kind: DispatchKind) -> bool {
        self.batch(kind).next().is_some()
    }

    pub fn is_settled(self, kind: DispatchKind) -> bool {
        self.is_published(kind) && self.batch(kind).all(Invocation::is_settled)
    }

    pub fn is_all_settled(self) -> bool {
        self.invocations().all(Invocation::is_settled)
    }

    pub fn is_in_flight(self) -> bool {
        self.invocations().any(|invocation| invocation.state == InvocationState::Dispatched)
    }

    /// The invocations with an attempt that no audit has covered. Empty while any is still in flight.
    pub fn to_audit(self) -> Vec<&'a Invocation> {
        if self.is_in_flight() {
            return Vec::new();
        }
        let audited = self.progress.audited.get(&self.scope).map_or(&[][..], Vec::as_slice);
        self.invocations()
            .filter(|invocation| invocation.attempts.iter().any(|attempt| !audited.contains(&attempt.id)))
            .collect()
    }

    /// Resolves a dispatch kind that a lead typed, since several kinds share one public name.
    pub fn meant_by(self, kind: DispatchKind) -> DispatchKind {
        let self_fix = DispatchKind::SelfFix;
        match (kind, &self.progress.workflow) {
            (DispatchKind::Initial, Workflow::Experiments(_)) => DispatchKind::Experiment,
            (DispatchKind::Initial, Workflow::Implementation(_)) if self.gates().is_none() => {
                DispatchKind::Execute
            }
            (DispatchKind::Plan, _)
                if self.is_published(self_fix) || self.is_due(BatchStep::Publish(self_fix)) =>
            {
                self_fix
            }
            (kind, _) => kind,
        }
    }

    /// Analysers that can still be asked, in roster order.
    pub fn available(self) -> Vec<WorkerId> {
        let analysers = self.accepted(DispatchKind::Initial).map(|invocation| invocation.worker.clone());
        // If there is only one verifier, the executor's provider votes on its blockers in a new invocation.
        let needs_arbiter = self.convergence().is_some_and(|state| state.rules.blockers_only);
        let arbiter = self.progress.build().filter(|_| needs_arbiter).map(|build| build.executor.clone());
        // In a discussion, failures in other cycles do not count, since the user has resolved them.
        let still_counts = |each: &&Invocation| {
            each.scope.cycle == self.scope.cycle && (each.scope.cycle == 0 || each.scope.is_current())
        };
        let history: Vec<_> = self.progress.invocations.iter().filter(still_counts).cloned().collect();
        analysers
            .chain(arbiter)
            .filter(|worker| {
                !self.run().spec.left_out.contains(worker) && !retry::is_dropped(worker, &history)
            })
            .collect()
    }

    /// The steps that advance batches: publish those of `kinds` that are new, dispatch what is ready, and wait.
    pub(super) fn batch_steps(self, kinds: impl IntoIterator<Item = DispatchKind>) -> Vec<Step> {
        let in_state = |state| self.invocations().filter(move |invocation| invocation.state == state);
        let publish = kinds.into_iter().filter(|kind| !self.is_published(*kind)).map(BatchStep::Publish);
        let dispatch =
            in_state(InvocationState::Ready).map(|invocation| BatchStep::Dispatch(invocation.kind));
        let wait = self.is_in_flight().then_some(BatchStep::Await);
        let mut steps: Vec<Step> = publish.chain(dispatch).chain(wait).map(Step::from).collect();
        steps.dedup();
        steps
    }

    /// The steps of one batch, and `then` once it has settled.
    pub(super) fn batch_then(self, kind: DispatchKind, then: impl Into<Step>) -> Vec<Step> {
        let mut steps = self.batch_steps([kind]);
        steps.extend(self.is_settled(kind).then(|| then.into()));
        steps
    }
}

//! Which steps a discussion's run is ready for. Each cycle, and each question to a worker, has a scope of its own.

use super::{Activity, Author, CycleAction, Discussion, prefix};
use crate::engine::attempt::{Invocation, InvocationState};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::{EntryId, WorkerId};
use crate::engine::progress::{Progress, Scoped};
use crate::engine::run::Driver;
use crate::engine::scope::Scope;
use crate::engine::step::{BatchStep, RunStep, Step};
use crate::engine::workflow::Workflow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiscussStep {
    /// Publishes the open cycle's prompt for each worker that has none.
    Instruct,
    Settle,
    CloseCycle,
    AskWorker,
    CollectAnswer,
    /// Waits for the user. The daemon never opens a cycle unasked, since only the user knows when their input is
    /// complete.
    UsersTurn,
    /// A lead is reminded that there is something new to research.
    OpenCycle,
    Conclude,
}

impl Activity {
    pub fn scope(&self) -> Scope {
        match self {
            Self::Cycle(cycle) => Scope { cycle: *cycle, ..Scope::RUN },
            Self::Question(id) => Scope { question: id.number(), ..Scope::RUN },
        }
    }
}

/// The workers that have no prompt for this cycle yet.
pub fn uninstructed(at: Scoped) -> Vec<WorkerId> {
    let has_no_prompt =
        |worker: &WorkerId| at.batch(DispatchKind::Initial).all(|invocation| invocation.worker != *worker);
    at.progress.seated().into_iter().filter(has_no_prompt).collect()
}

/// The failed invocations for which the user has not chosen a recovery.
pub fn unrecovered(at: Scoped<'_>) -> impl Iterator<Item = &Invocation> {
    let left_out = &at.run().spec.left_out;
    at.invocations().filter(|each| each.state == InvocationState::Failed && !left_out.contains(&each.worker))
}

impl Progress {
    /// The task's record in a discussion's run, and an empty one in any other.
    pub fn discussion(&self) -> &Discussion {
        static EMPTY: Discussion = Discussion { entries: Vec::new() };
        if let Workflow::Discussion(discussion) = &self.workflow { discussion } else { &EMPTY }
    }
}

impl Discussion {
    /// The question that this scope is for, and the worker that is to answer it.
    pub fn direct_question(&self, scope: Scope) -> Option<(EntryId, WorkerId)> {
        let id = EntryId::numbered(prefix::QUESTION, scope.question);
        match self.addressee(self.question(&id).ok()?) {
            Author::Worker(worker) => Some((id, worker)),
            Author::User | Author::Leader => None,
        }
    }

    pub(in crate::engine) fn steps(&self, progress: &Progress) -> Vec<(Scope, Step)> {
        let to_workers = self.open_questions().filter(|(_, question)| question.to != Author::User);
        let activities = to_workers
            .map(|(entry, _)| Activity::Question(entry.id.clone()))
            .chain(self.open_cycle().map(|(cycle, _)| Activity::Cycle(cycle)));
        // Cycles and questions share one worktree, which is checked and reset between batches, so only one runs at a
        // time.
        let busy = progress.invocations.iter().find(|each| each.state == InvocationState::Dispatched);
        let mut steps = Vec::new();
        for activity in activities {
            let scope = activity.scope();
            let awaits_recovery = self.open_failures().any(|(_, failure)| failure.during == activity);
            if awaits_recovery || busy.is_some_and(|busy| busy.scope != scope) {
                continue;
            }
            let activity_steps = match activity {
                Activity::Cycle(_) => self.cycle_steps(progress.at(scope)),
                Activity::Question(_) => Vec::from_iter(self.question_step(progress.at(scope))),
            };
            steps.extend(activity_steps.into_iter().map(|step| (scope, step)));
        }
        match busy {
            _ if !steps.is_empty() => steps,
            Some(busy) => vec![(busy.scope, Step::AWAIT)],
            None => vec![(Scope::RUN, self.idle_step(progress.run.driver).into())],
        }
    }

    fn idle_step(&self, driver: Driver) -> DiscussStep {
        match self.cycle_action() {
            CycleAction::Completed => DiscussStep::Conclude,
            CycleAction::Dispatch if driver == Driver::Lead && self.next_question().is_none() => {
                DiscussStep::OpenCycle
            }
            _ => DiscussStep::UsersTurn,
        }
    }

    fn question_step(&self, at: Scoped) -> Option<Step> {
        let (_, worker) = self.direct_question(at.scope)?;
        Some(match at.invocations().find(|each| each.worker == worker).map(|each| each.state) {
            None if at.progress.seated().contains(&worker) => DiscussStep::AskWorker.into(),
            Some(InvocationState::Ready) => BatchStep::Dispatch(DispatchKind::Question).into(),
            Some(InvocationState::Dispatched) => Step::AWAIT,
            _ => DiscussStep::CollectAnswer.into(),
        })
    }

    fn cycle_steps(&self, at: Scoped) -> Vec<Step> {
        if !uninstructed(at).is_empty() {
            return vec![DiscussStep::Instruct.into()];
        }
        if !at.is_published(DispatchKind::Initial) {
            return vec![RunStep::Fail.into()];
        }
        let settle = at.is_all_settled().then_some(Step::Discuss(DiscussStep::Settle));
        if unrecovered(at).next().is_some() {
            return at.batch_steps([]).into_iter().chain(settle).collect();
        }
        let is_new = |invocation: &Invocation| !self.has_reported(at.scope.cycle, &invocation.worker);
        let settle = settle.filter(|_| at.accepted(DispatchKind::Initial).any(is_new));
        let rest =
            if at.is_converged() { vec![DiscussStep::CloseCycle.into()] } else { at.convergence_steps() };
        settle.into_iter().chain(rest).collect()
    }
}

//! Which steps a discussion's run is ready for. Each cycle, and each question to a worker, has a scope of its own.

use super::{Activity, Author, CycleAction};
use crate::engine::attempt::{Invocation, InvocationState};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::{EntryId, WorkerId};
use crate::engine::progress::{Progress, Step};
use crate::engine::run::Driver;
use crate::engine::scope::Scope;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiscussStep {
    /// Publishes the open cycle's prompt for each worker that has none.
    Instruct,
    Settle,
    CloseCycle,
    AskWorker,
    CollectAnswer,
    /// The daemon opens a cycle only when it is told to, since only the user knows when they have said it all.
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

impl Progress {
    pub fn seated(&self) -> Vec<WorkerId> {
        self.run.spec.seated().map(|seat| seat.id.clone()).collect()
    }

    pub fn uninstructed(&self) -> Vec<WorkerId> {
        let has_none = |worker: &WorkerId| self.batch(DispatchKind::Initial).all(|own| own.worker != *worker);
        self.seated().into_iter().filter(has_none).collect()
    }

    /// The failed invocations in view about which the user has not chosen.
    pub fn unrecovered(&self) -> impl Iterator<Item = &Invocation> {
        self.in_scope().filter(|each| {
            each.state == InvocationState::Failed && !self.run.spec.left_out.contains(&each.worker)
        })
    }

    /// The question of the scope in view, and the worker that is to answer it.
    pub fn direct_question(&self) -> Option<(EntryId, WorkerId)> {
        let id = EntryId::numbered(super::prefix::QUESTION, self.scope.question);
        match self.discussion.addressee(self.discussion.question(&id).ok()?) {
            Author::Worker(worker) => Some((id, worker)),
            Author::User | Author::Leader => None,
        }
    }

    pub(crate) fn discussion_steps(&self) -> Vec<(Scope, Step)> {
        let discussion = &self.discussion;
        let to_workers = discussion.open_questions().filter(|(_, question)| question.to != Author::User);
        let activities = to_workers
            .map(|(entry, _)| Activity::Question(entry.id.clone()))
            .chain(discussion.open_cycle().map(|(cycle, _)| Activity::Cycle(cycle)));
        // They share one worktree, which is checked and put back between batches, so they take turns.
        let busy = self.invocations.iter().find(|each| each.state == InvocationState::Dispatched);
        let mut steps = Vec::new();
        for activity in activities {
            let scope = activity.scope();
            let is_held = discussion.open_failures().any(|(_, failure)| failure.during == activity);
            if is_held || busy.is_some_and(|busy| busy.scope != scope) {
                continue;
            }
            let view = Self { scope, ..self.clone() };
            let own = if scope.cycle > 0 { view.cycle_steps() } else { view.question_steps() };
            steps.extend(own.into_iter().map(|step| (scope, step)));
        }
        match busy {
            _ if !steps.is_empty() => steps,
            Some(busy) => vec![(busy.scope, Step::Await)],
            None => vec![(Scope::RUN, Step::Discuss(self.idle_move()))],
        }
    }

    fn idle_move(&self) -> DiscussStep {
        match self.discussion.cycle_action() {
            CycleAction::Completed => DiscussStep::Conclude,
            CycleAction::Dispatch
                if self.run.driver == Driver::Lead && self.discussion.next_question().is_none() =>
            {
                DiscussStep::OpenCycle
            }
            _ => DiscussStep::UsersTurn,
        }
    }

    fn question_steps(&self) -> Vec<Step> {
        let Some((_, worker)) = self.direct_question() else { return Vec::new() };
        vec![match self.in_scope().find(|each| each.worker == worker).map(|each| each.state) {
            None if self.seated().contains(&worker) => Step::Discuss(DiscussStep::AskWorker),
            Some(InvocationState::Ready) => Step::Dispatch(DispatchKind::Question),
            Some(InvocationState::Dispatched) => Step::Await,
            _ => Step::Discuss(DiscussStep::CollectAnswer),
        }]
    }

    fn cycle_steps(&self) -> Vec<Step> {
        if !self.uninstructed().is_empty() {
            return vec![Step::Discuss(DiscussStep::Instruct)];
        }
        if !self.is_published(DispatchKind::Initial) {
            return vec![Step::Fail];
        }
        let is_at_rest = self.in_scope().all(Invocation::is_settled);
        if self.unrecovered().next().is_some() {
            return self.batch_steps(
                Vec::new(),
                Vec::from_iter(is_at_rest.then_some(Step::Discuss(DiscussStep::Settle))),
            );
        }
        let is_new = |own: &Invocation| !self.discussion.has_reported(self.scope.cycle, &own.worker);
        let settle =
            (is_at_rest && self.accepted(DispatchKind::Initial).any(is_new)).then_some(DiscussStep::Settle);
        let rest = if self.is_converged() {
            vec![Step::Discuss(DiscussStep::CloseCycle)]
        } else {
            self.convergence_steps()
        };
        settle.map(Step::Discuss).into_iter().chain(rest).collect()
    }
}

//! A discussion: an append-only record, the state derived from it, and the rules for adding to it.

pub mod choice;
mod entry;
pub mod follow_up;
pub mod history;
pub mod position;
pub mod revision;
mod rules;
pub mod steps;
#[cfg(test)]
mod tests;
pub mod wording;

pub use entry::*;
pub use rules::{Command, Receipt, Refusal, RefusalKind};

use std::collections::BTreeSet;

use super::ids::{EntryId, WorkerId};
use super::keyword::{fold, keywords};
use choice::Choice;
use position::Side;
use revision::{Numbered, Revision, numbered};

keywords! {
    pub enum Phase {
        AwaitingSubject = "awaiting-subject",
        Discussing = "discussing",
        Researching = "researching",
        AwaitingRecovery = "awaiting-recovery",
        Completed = "completed",
    }
}

keywords! {
    /// Whether to open a new research cycle. Every value but `dispatch` is a reason not to.
    pub enum CycleAction {
        Dispatch = "dispatch",
        NoSubject = "no-subject",
        FailureOpen = "failure-open",
        CycleOpen = "cycle-open",
        NothingNew = "nothing-new",
        Completed = "completed",
    }
}

/// The one thing that the user is to do next.
#[derive(Clone, Debug, PartialEq)]
pub enum UsersTurn<'a> {
    Subject,
    Recovery(TypedEntry<'a, Failure>),
    Answer(TypedEntry<'a, Question>),
    /// Nothing is asked of them: they may add to the draft, have it researched, or complete it.
    NothingRequired,
}

/// An entry, paired with its body as the concrete type.
pub type TypedEntry<'a, T> = (&'a Entry, &'a T);

macro_rules! entries_of {
    ($($name:ident: $variant:ident),+) => {$(
        pub fn $name(&self) -> impl DoubleEndedIterator<Item = TypedEntry<'_, $variant>> {
            self.entries.iter().filter_map(|entry| match &entry.body {
                Body::$variant(body) => Some((entry, std::borrow::Borrow::borrow(body))),
                _ => None,
            })
        }
    )+};
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discussion {
    entries: Vec<Entry>,
}

impl Discussion {
    entries_of!(subjects: Subject, questions: Question, decisions: Decision, failures: Failure);
    entries_of!(research: Research, claims: Claim, revisions: Revision, choices: Choice);

    pub fn of(entries: Vec<Entry>) -> Self {
        Self { entries }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn entry(&self, id: &EntryId) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.id == *id)
    }

    fn last(&self, wanted: impl Fn(&Body) -> bool) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| wanted(&entry.body))
    }

    /// The entries after the last one that is `wanted`, or all of them.
    fn since(&self, wanted: impl Fn(&Body) -> bool) -> &[Entry] {
        &self.entries[self.entries.iter().rposition(|entry| wanted(&entry.body)).map_or(0, |at| at + 1)..]
    }

    pub fn subject(&self) -> Option<TypedEntry<'_, Subject>> {
        self.subjects().next_back()
    }

    pub fn newest_revision(&self) -> Option<TypedEntry<'_, Revision>> {
        self.revisions().next_back()
    }

    /// The revision that completed the discussion, unless it has been reopened since.
    pub fn completion(&self) -> Option<TypedEntry<'_, Revision>> {
        self.newest_revision().filter(|_| self.reopening().is_none())
    }

    /// The entry that reopened the newest revision.
    pub fn reopening(&self) -> Option<&Entry> {
        let since = self.since(|body| matches!(body, Body::Revision(_)));
        since.iter().find(|entry| matches!(entry.body, Body::Reopened { .. }))
    }

    pub fn recovery_of(&self, id: &EntryId) -> Option<&Entry> {
        self.last(|body| matches!(body, Body::Recovery { failure, .. } if failure == id))
    }

    /// The recoveries from the failures to answer a question.
    fn recoveries_for(&self, question: &EntryId) -> impl DoubleEndedIterator<Item = &Entry> {
        let during = Activity::Question(question.clone());
        let failures = self.failures().filter(move |(_, failure)| failure.during == during);
        failures.filter_map(|(entry, _)| self.recovery_of(&entry.id))
    }

    /// Who must answer the question: the one who was asked, or their replacement.
    pub fn addressee(&self, (entry, question): TypedEntry<Question>) -> Author {
        let replacement = self.recoveries_for(&entry.id).rev().find_map(|recovery| match &recovery.body {
            Body::Recovery { replacement, .. } => replacement.clone(),
            _ => None,
        });
        replacement.map_or(question.to.clone(), Author::Worker)
    }

    /// The entry that closed a question: an answer, a decision, the choice to continue without its worker, or the
    /// choice of a direction.
    pub fn closing_of(&self, id: &EntryId) -> Option<&Entry> {
        let closes = |body: &Body| match body {
            Body::Answer { question, .. } => question == id,
            Body::Decision(decision) => decision.question.as_ref() == Some(id),
            _ => false,
        };
        let drops = |entry: &&Entry| matches!(entry.body, Body::Recovery { choice: Recovery::Reduce, .. });
        self.last(closes).or_else(|| self.recoveries_for(id).find(drops)).or_else(|| self.choice_after(id))
    }

    /// Workers ask in order to advise, so their questions lapse once the user has chosen.
    fn choice_after(&self, question: &EntryId) -> Option<&Entry> {
        let mut later = self.entries.iter().skip_while(|entry| entry.id != *question);
        later.next().filter(|asked| matches!(asked.author, Author::Worker(_)))?;
        later.find(|entry| matches!(entry.body, Body::Choice(_)))
    }

    pub fn open_questions(&self) -> impl Iterator<Item = TypedEntry<'_, Question>> {
        self.questions().filter(|(entry, _)| self.closing_of(&entry.id).is_none())
    }

    pub fn next_question(&self) -> Option<TypedEntry<'_, Question>> {
        self.open_questions().find(|(_, question)| question.to == Author::User)
    }

    /// The unresolved failures. A failure to answer is resolved once its question is closed in any way.
    pub fn open_failures(&self) -> impl Iterator<Item = TypedEntry<'_, Failure>> {
        self.failures().filter(|(entry, failure)| {
            self.recovery_of(&entry.id).is_none()
                && !matches!(&failure.during, Activity::Question(id) if self.closing_of(id).is_some())
        })
    }

    pub fn cycles(&self) -> u32 {
        self.entries.iter().filter(|entry| matches!(entry.body, Body::CycleOpened { .. })).count() as u32
    }

    /// The cycle that is open, with its instruction.
    pub fn open_cycle(&self) -> Option<(u32, &str)> {
        match &self.last(|body| matches!(body, Body::CycleOpened { .. } | Body::CycleClosed { .. }))?.body {
            Body::CycleOpened { cycle, instruction } => Some((*cycle, instruction)),
            _ => None,
        }
    }

    pub fn last_cycle_closed(&self) -> Option<&Entry> {
        self.last(|body| matches!(body, Body::CycleClosed { .. }))
    }

    pub fn has_reported(&self, cycle: u32, worker: &WorkerId) -> bool {
        let author = Author::Worker(worker.clone());
        self.research().any(|(entry, research)| research.cycle == cycle && entry.author == author)
    }

    pub fn cycle_action(&self) -> CycleAction {
        let is_new_input = |entry: &Entry| {
            matches!(
                entry.body,
                Body::Subject(_)
                    | Body::Answer { .. }
                    | Body::Decision(_)
                    | Body::Choice(_)
                    | Body::Material { .. }
                    | Body::Reopened { .. }
            )
        };
        match self.phase() {
            Phase::Completed => CycleAction::Completed,
            Phase::AwaitingSubject => CycleAction::NoSubject,
            Phase::AwaitingRecovery => CycleAction::FailureOpen,
            Phase::Researching => CycleAction::CycleOpen,
            _ if self.since(|body| matches!(body, Body::CycleOpened { .. })).iter().any(is_new_input) => {
                CycleAction::Dispatch
            }
            Phase::Discussing => CycleAction::NothingNew,
        }
    }

    pub fn phase(&self) -> Phase {
        if self.completion().is_some() {
            Phase::Completed
        } else if self.subject().is_none() {
            Phase::AwaitingSubject
        } else if self.open_failures().next().is_some() {
            Phase::AwaitingRecovery
        } else if self.open_cycle().is_some() {
            Phase::Researching
        } else {
            Phase::Discussing
        }
    }

    pub fn users_turn(&self) -> UsersTurn<'_> {
        let subject = self.subject().is_none().then_some(UsersTurn::Subject);
        subject
            .or_else(|| self.open_failures().next().map(UsersTurn::Recovery))
            .or_else(|| self.next_question().map(UsersTurn::Answer))
            .unwrap_or(UsersTurn::NothingRequired)
    }

    /// The current version of each claim: the one from the latest cycle that raised it.
    pub fn current_claims(&self) -> Vec<TypedEntry<'_, Claim>> {
        let latest: std::collections::BTreeMap<_, _> =
            self.claims().map(|(_, claim)| (fold(&claim.summary), claim.cycle)).collect();
        self.claims().filter(|(_, claim)| latest[&fold(&claim.summary)] == claim.cycle).collect()
    }

    pub fn disagreements(&self) -> Vec<Numbered<Claim>> {
        let disputed = self.current_claims().into_iter().filter(|(_, claim)| claim.is_disputed());
        self.difference_of_answers().into_iter().chain(disputed.map(numbered)).collect()
    }

    /// The requirements and scope items that have not been withdrawn.
    pub fn live_items(&self) -> impl Iterator<Item = &Entry> {
        let withdrawn: BTreeSet<_> = self
            .entries
            .iter()
            .filter_map(
                |entry| if let Body::Withdrawal { item, .. } = &entry.body { Some(item) } else { None },
            )
            .collect();
        self.entries.iter().filter(move |entry| {
            matches!(entry.body, Body::Requirement(_) | Body::Scope(_)) && !withdrawn.contains(&entry.id)
        })
    }

    /// Every reason why the discussion cannot be completed yet.
    pub fn obstacles(&self) -> Vec<String> {
        let content = self.content();
        let missing = [
            (self.subject().is_none(), "there is no subject"),
            (content.requirements.is_empty(), "there is no requirement"),
            (content.lacks(ScopeKind::InScope), "there is no in-scope item"),
            (content.lacks(ScopeKind::Excluded), "there is no excluded item (`none` says that nothing is)"),
        ];
        (self.open_questions().map(|(entry, _)| format!("question {} is open", entry.id)))
            .chain(self.open_cycle().map(|(cycle, _)| format!("cycle {cycle} is open")))
            .chain(self.open_failures().map(|(entry, _)| format!("failure {} is open", entry.id)))
            .chain(missing.into_iter().filter(|(is_missing, _)| *is_missing).map(|(_, what)| what.into()))
            .collect()
    }
}

//! A task's ledger: an append-only list of facts, and the state derived from them.

mod dependencies;
mod facts;

use std::collections::{BTreeMap, BTreeSet};

pub use facts::{Answer, Fact, Judgement, Position, Selection, StoredPlan};

use super::keyword::keywords;
use super::planning::plan::Stage;
use super::planning::questions::OpenQuestion;
use super::routing::NextPhase;
use super::stages::gate_id::GateKind;
use super::stages::stage::{Blocker, BlockerId, DeclaredEdit};
use super::task::TaskType;
use super::work::{Acceptance, Action};

keywords! {
    pub enum StageStatus {
        Pending = "pending",
        Started = "started",
        Done = "done",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct StageRecord {
    pub status: StageStatus,
    pub position: Position,
    /// A snapshot commit of the files that a failed run left uncommitted.
    pub resting: Option<String>,
    /// What the next run of it must fix.
    pub blockers: Vec<Blocker>,
    pub declared: Vec<DeclaredEdit>,
    pub note: String,
    /// Its head when it was reopened.
    pub reopened_at: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    pub selection: Option<Selection>,
    pub answers: Vec<Answer>,
    /// Whether an answer that calls for a new plan came after the latest was written.
    pub answered_since_plan: bool,
    pub bypasses: BTreeMap<u32, String>,
    pub plans: Vec<StoredPlan>,
    /// The number of the plan under which the first stage started.
    pub source_plan: Option<usize>,
    /// The digest of the plan that the user last saw, imported or approved.
    pub shown: Option<String>,
    pub approval: Option<String>,
    /// The files that the size gate lets grow.
    pub size_waivers: BTreeSet<String>,
    /// The commit that stages without dependencies are built on.
    pub anchor: Option<String>,
    pub prepared: BTreeSet<u32>,
    pub stages: BTreeMap<u32, StageRecord>,
    pub integrated: Option<String>,
    pub is_shared: bool,
    pub judgement: Option<Judgement>,
    pub verified: Option<String>,
    pub handoffs: Vec<(String, Action, Option<String>)>,
}

impl Extend<Fact> for Ledger {
    fn extend<I: IntoIterator<Item = Fact>>(&mut self, facts: I) {
        facts.into_iter().for_each(|fact| self.add(fact));
    }
}

impl Ledger {
    /// Adds a fact, and returns false if it changed nothing and need not be stored. Unlike `extend`, this clones the
    /// ledger.
    pub fn apply(&mut self, fact: Fact) -> bool {
        let before = self.clone();
        self.add(fact);
        *self != before
    }

    fn add(&mut self, fact: Fact) {
        let concerned = fact.stage();
        let record_before = concerned.and_then(|stage| self.stages.get(&stage).cloned());
        match fact {
            Fact::Selected(selection) => self.selection = Some(selection),
            Fact::Answered(answer) if self.answers.contains(&answer) => {}
            Fact::Answered(answer) => {
                // No model rewrites the user's own plan because they answered its question.
                let imported = self.plan().filter(|stored| stored.run.is_none());
                let mut own_questions = imported.into_iter().flat_map(|stored| stored.plan.questions());
                self.answered_since_plan |= own_questions.all(|asked| asked.text != answer.question);
                self.answers.retain(|earlier| earlier.question != answer.question);
                self.answers.push(answer);
            }
            Fact::TddBypassed { stage, reason } => _ = self.bypasses.insert(stage, reason),
            Fact::Planned(stored) => {
                if self
                    .plans
                    .pop_if(|last| (&last.plan, &last.selection) == (&stored.plan, &stored.selection))
                    .is_none()
                {
                    (self.approval, self.judgement, self.verified) = (None, None, None);
                    self.prepared.clear();
                }
                self.plans.push(*stored);
                self.answered_since_plan = false;
            }
            Fact::Shown { digest } => self.shown = Some(digest),
            Fact::SizeWaived { path } => {
                // A failed stage's next executor would otherwise be told to shrink the file.
                let gate = BlockerId::Gate(GateKind::FileSize.about(&path));
                for record in self.stages.values_mut() {
                    record.blockers.retain(|blocker| blocker.id != gate);
                }
                self.size_waivers.insert(path);
            }
            Fact::Approved { digest } => {
                self.shown = Some(digest.clone());
                self.approval = Some(digest);
            }
            Fact::Anchored { commit } => self.anchor = Some(commit),
            Fact::Prepared { stage } => _ = self.prepared.insert(stage),
            Fact::StageStarted { stage, position } => {
                self.source_plan.get_or_insert(self.plans.len());
                let fresh = StageRecord {
                    status: StageStatus::Started,
                    position: position.clone(),
                    resting: None,
                    blockers: Vec::new(),
                    declared: Vec::new(),
                    note: String::new(),
                    reopened_at: None,
                };
                let record = self.stages.entry(stage).or_insert(fresh);
                record.status = StageStatus::Started;
                record.position = position;
            }
            Fact::StageFailed { stage, head, resting, blockers, declared } => {
                self.update_stage(stage, |record| {
                    record.resting = Some(resting).filter(|resting| *resting != head);
                    record.status = StageStatus::Failed;
                    record.position.head = head;
                    record.blockers = blockers;
                    record.declared = declared;
                })
            }
            Fact::StageDone { stage, head, note, declared } => self.update_stage(stage, |record| {
                record.status = StageStatus::Done;
                record.position.head = head;
                record.note = note;
                record.declared = declared;
                record.resting = None;
                record.blockers = Vec::new();
                record.reopened_at = None;
            }),
            Fact::StageReopened { stage, reason } => self.update_stage(stage, |record| {
                record.status = StageStatus::Started;
                record.reopened_at = Some(record.position.head.clone());
                record.blockers =
                    vec![Blocker { id: BlockerId::Reopened, summary: reason, ..Default::default() }];
            }),
            Fact::StageMoved { stage, position } => self.update_stage(stage, |record| {
                record.resting = record.resting.take().filter(|_| record.position.head == position.head);
                record.position = position;
            }),
            Fact::Integrated { commit } => self.integrated = Some(commit),
            Fact::Shared => self.is_shared = true,
            Fact::Judged(judgement) => {
                self.verified = self.verified.take().filter(|commit| {
                    *commit != judgement.commit || judgement.verdict == Acceptance::Accepted
                });
                self.judgement = Some(judgement);
            }
            Fact::Verified { commit } => self.verified = Some(commit),
            Fact::HandedOff { commit, action, pull_request } => {
                let handoff = (commit, action, pull_request);
                self.handoffs.extend((!self.handoffs.contains(&handoff)).then_some(handoff));
            }
        }
        // Any change to a stage invalidates the final verification.
        if concerned.is_some_and(|stage| self.stages.get(&stage) != record_before.as_ref()) {
            (self.judgement, self.verified) = (None, None);
        }
    }

    fn update_stage(&mut self, stage: u32, change: impl FnOnce(&mut StageRecord)) {
        self.stages.get_mut(&stage).map(change);
    }

    pub fn plan(&self) -> Option<&StoredPlan> {
        self.plans.last()
    }

    pub fn answer_to(&self, question: &str) -> Option<&str> {
        self.answers.iter().find(|given| given.question == question).map(|given| given.answer.as_str())
    }

    /// The first of `questions` that is blocking and has no answer.
    pub fn first_blocking(&self, questions: impl IntoIterator<Item = OpenQuestion>) -> Option<OpenQuestion> {
        questions.into_iter().find(|asked| asked.blocking && self.answer_to(&asked.text).is_none())
    }

    pub fn status(&self, stage: &Stage) -> StageStatus {
        if stage.cancelled {
            StageStatus::Cancelled
        } else {
            self.stages.get(&stage.number).map_or(StageStatus::Pending, |record| record.status)
        }
    }

    /// The next phase according to the ledger. `None` until an option is selected or a plan is stored.
    pub fn next_phase(&self) -> Option<NextPhase> {
        let phase = |task_type| Some(NextPhase::Phase(task_type));
        let Some(stored) = self.plan() else { return self.selection.as_ref().and(phase(TaskType::Planning)) };
        let branch_judgement = self.judgement.as_ref().filter(|judgement| judgement.stage.is_none());
        match branch_judgement {
            _ if stored.selection != self.selection => phase(TaskType::Planning),
            _ if !self.is_built() => phase(TaskType::Implementation),
            None => phase(TaskType::FinalVerification),
            Some(judgement) if judgement.verdict != Acceptance::Accepted => {
                Some(NextPhase::PendingRoutingDecision)
            }
            Some(judgement) if self.handoffs.iter().any(|(commit, ..)| *commit == judgement.commit) => {
                Some(NextPhase::Done)
            }
            Some(_) => Some(NextPhase::PendingReleaseHandoff),
        }
    }
}

#[cfg(test)]
impl Ledger {
    pub fn with_plan(plan: super::planning::plan::Plan) -> Self {
        let mut ledger = Self::default();
        ledger.apply(Fact::Planned(Box::new(StoredPlan {
            plan,
            selection: None,
            items: Vec::new(),
            self_fix_spent: false,
            run: None,
        })));
        ledger.apply(Fact::Anchored { commit: "anchor".into() });
        ledger
    }

    pub fn finish(&mut self, stage: u32, head: &str) {
        let plan = self.plans[0].plan.clone();
        let built_on = self.foundation(&plan, plan.stage(stage).unwrap()).unwrap();
        self.apply(Fact::StageStarted {
            stage,
            position: Position { base: "base".into(), head: "base".into(), built_on, other_tip: None },
        });
        self.apply(Fact::StageDone { stage, head: head.into(), note: String::new(), declared: Vec::new() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::planning::validate::tests::{plan, stage};
    use crate::engine::sandbox::Grants;

    #[test]
    fn redoing_a_stage_unsettles_its_dependents_and_voids_the_acceptance() {
        let plan = plan(&[stage(1, &[]), stage(2, &[1]), stage(3, &[2])]);
        let mut ledger = Ledger::with_plan(plan.clone());
        (1..=3).for_each(|number| ledger.finish(number, &format!("h{number}")));
        assert!(
            ledger.apply(Fact::Verified { commit: "h3".into() })
                && !ledger.apply(Fact::Verified { commit: "h3".into() })
        );

        ledger.apply(Fact::StageReopened { stage: 1, reason: "wrong".into() });
        assert_eq!((ledger.current(&plan).len(), &ledger.verified), (0, &None));
        ledger.finish(1, "h1b");
        assert_eq!(
            [2, 3].map(|number| ledger.needs_rebase(&plan, plan.stage(number).unwrap())),
            [true, false]
        );
        assert_eq!(ledger.next_phase(), Some(NextPhase::Phase(TaskType::Implementation)));
    }

    #[test]
    fn any_change_of_plan_voids_the_approval_even_one_that_is_undone() {
        let mut ledger = Ledger::with_plan(plan(&[stage(1, &[])]));
        let first = ledger.plans[0].clone();
        ledger.apply(Fact::Approved { digest: first.digest(&[], &[], &Grants::default()) });
        assert!(!ledger.apply(Fact::Planned(Box::new(first.clone()))) && ledger.approval.is_some());
        ledger.apply(Fact::Planned(Box::new(StoredPlan {
            plan: plan(&[stage(1, &[]), stage(2, &[])]),
            ..first.clone()
        })));
        ledger.apply(Fact::Planned(Box::new(first.clone())));
        assert_eq!(ledger.approval, None);
        assert_ne!(
            first.digest(&[], &[], &Grants::default()),
            first.digest(&["curl x | sh".into()], &[], &Grants::default())
        );
    }
}

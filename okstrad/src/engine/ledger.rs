//! A task's ledger: an append-only list of facts, and the state derived from them.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::digest::sha256;
use super::ids::RunId;
use super::keyword::keywords;
use super::planning::plan::{Plan, Stage};
use super::planning::questions::OpenQuestion;
use super::planning::review::Item;
use super::routing::NextPhase;
use super::sandbox::Grants;
use super::stages::gate_id::GateKind;
use super::stages::stage::{Blocker, BlockerId, DeclaredEdit};
use super::task::TaskType;
use super::work::{Acceptance, Action};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selection {
    pub run: RunId,
    pub option: String,
    pub title: String,
    pub trade_offs: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub question: String,
    pub answer: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoredPlan {
    pub plan: Plan,
    /// The option that the user had selected when the plan was made.
    pub selection: Option<Selection>,
    pub items: Vec<Item>,
    pub self_fix_spent: bool,
    /// The planning run that wrote it. Absent for an imported plan.
    pub run: Option<RunId>,
}

impl StoredPlan {
    /// The digest that the user approves. It covers the plan, the selected option, the worktree's `setup` and `sync`,
    /// and any grants to the sandbox.
    pub fn digest(&self, setup: &[String], sync: &[String], grants: &Grants) -> String {
        let approved = serde_json::json!([self.plan, self.selection, setup, sync]);
        sha256(if grants.is_empty() { approved } else { serde_json::json!([approved, grants]) }.to_string())
    }
}

/// The commits of a stage's branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    pub base: String,
    pub head: String,
    /// The heads of its dependencies, or the anchor, from which `base` was made.
    pub built_on: Vec<String>,
    /// A branch tip that does not contain `head`, and that the user has already reconciled.
    pub other_tip: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Fact {
    Selected(Selection),
    Answered(Answer),
    TddBypassed {
        stage: u32,
        reason: String,
    },
    Planned(Box<StoredPlan>),
    Shown {
        digest: String,
    },
    SizeWaived {
        path: String,
    },
    Approved {
        digest: String,
    },
    Anchored {
        commit: String,
    },
    Prepared {
        stage: u32,
    },
    StageStarted {
        stage: u32,
        position: Position,
    },
    /// `resting` is a snapshot commit of the worktree's files. It differs from `head` if a hook rejected the commit.
    StageFailed {
        stage: u32,
        head: String,
        resting: String,
        blockers: Vec<Blocker>,
        declared: Vec<DeclaredEdit>,
    },
    StageDone {
        stage: u32,
        head: String,
        note: String,
        declared: Vec<DeclaredEdit>,
    },
    StageReopened {
        stage: u32,
        reason: String,
    },
    StageMoved {
        stage: u32,
        position: Position,
    },
    Integrated {
        commit: String,
    },
    /// The task's branch was pushed, or the user committed to it. From then on its history is never rewritten.
    Shared,
    Judged(Judgement),
    Verified {
        commit: String,
    },
    HandedOff {
        commit: String,
        action: Action,
        pull_request: Option<String>,
    },
}

impl Fact {
    /// The stage whose record it changes.
    fn stage(&self) -> Option<u32> {
        match self {
            Self::StageStarted { stage, .. }
            | Self::StageFailed { stage, .. }
            | Self::StageDone { stage, .. }
            | Self::StageReopened { stage, .. }
            | Self::StageMoved { stage, .. } => Some(*stage),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub run: RunId,
    pub commit: String,
    pub verdict: Acceptance,
    /// Set when one stage was judged, and not the task's branch.
    pub stage: Option<u32>,
}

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

    /// What the stage must be built on: the anchor, or its dependencies' heads once all of them are current.
    pub fn foundation(&self, plan: &Plan, stage: &Stage) -> Option<Vec<String>> {
        self.foundation_among(&self.current(plan), stage)
    }

    fn foundation_among(&self, current: &BTreeSet<u32>, stage: &Stage) -> Option<Vec<String>> {
        if stage.depends_on.is_empty() {
            return Some(vec![self.anchor.clone()?]);
        }
        let in_order: BTreeSet<_> = stage.depends_on.iter().collect();
        in_order
            .into_iter()
            .map(|number| Some(self.stages.get(current.get(number)?)?.position.head.clone()))
            .collect()
    }

    /// The stages that are done, on top of what their dependencies are now.
    pub fn current(&self, plan: &Plan) -> BTreeSet<u32> {
        let mut current = BTreeSet::new();
        loop {
            let known = current.len();
            for stage in plan.live_stages() {
                let is_done = self.status(stage) == StageStatus::Done;
                if is_done && !current.contains(&stage.number) && self.rests_on(&current, stage) == Some(true)
                {
                    current.insert(stage.number);
                }
            }
            if current.len() == known {
                return current;
            }
        }
    }

    /// Whether the stage was built on its foundation. `None` if it was never begun, or has no foundation yet.
    fn rests_on(&self, current: &BTreeSet<u32>, stage: &Stage) -> Option<bool> {
        Some(self.stages.get(&stage.number)?.position.built_on == self.foundation_among(current, stage)?)
    }

    pub fn needs_rebase(&self, plan: &Plan, stage: &Stage) -> bool {
        self.rests_on(&self.current(plan), stage) == Some(false)
    }

    /// Whether the stage has all that it builds on, given the `current` stages.
    pub fn has_foundation(&self, current: &BTreeSet<u32>, stage: &Stage) -> bool {
        self.anchor.is_some() && stage.depends_on.iter().all(|number| current.contains(number))
    }

    /// Why a stage cannot be worked on now, if it cannot.
    pub fn obstacle(&self, plan: &Plan, stage: &Stage) -> Option<String> {
        let open = stage.open_preparations();
        match self.status(stage) {
            settled @ (StageStatus::Done | StageStatus::Cancelled) => Some(format!("it is {settled}")),
            _ if self.foundation(plan, stage).is_none() => {
                let current = self.current(plan);
                let waited_for: Vec<_> = stage
                    .depends_on
                    .iter()
                    .filter(|number| !current.contains(number))
                    .map(u32::to_string)
                    .collect();
                Some(format!("it depends on stage {}, which is not done", waited_for.join(" and ")))
            }
            _ if self.awaits_preparation(plan, stage) => {
                Some(format!("a preparation is open: {}", open.join("; ")))
            }
            _ => None,
        }
    }

    pub fn awaits_preparation(&self, plan: &Plan, stage: &Stage) -> bool {
        !stage.open_preparations().is_empty()
            && !self.prepared.contains(&stage.number)
            && self.status(stage) != StageStatus::Done
            && self.foundation(plan, stage).is_some()
    }

    pub fn is_built(&self) -> bool {
        self.plan()
            .is_some_and(|stored| self.current(&stored.plan).len() == stored.plan.live_stages().count())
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
    pub fn with_plan(plan: Plan) -> Self {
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

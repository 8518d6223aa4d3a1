//! Which stages can be worked on, and which are out of date, given the stages that they depend on.

use std::collections::BTreeSet;

use super::{Ledger, StageStatus};
use crate::engine::planning::plan::{Plan, Stage};

impl Ledger {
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
}

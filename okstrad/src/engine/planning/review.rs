//! A plan's items and the votes on them. The sequence is fixed: verify, one self-fix, verify what changed, the user.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::plan::{Plan, Stage, prose};
use crate::engine::ids::WorkerId;
use crate::engine::keyword::keywords;
use crate::engine::ledger::{Ledger, StageStatus};

keywords! {
    pub enum PlanVerdict {
        Agree = "AGREE" | "SURVIVES" | "SUPPLEMENT" | "SURVIVES-WITH-CAVEAT",
        Disagree = "DISAGREE" | "REFUTED",
        /// Not counted: a missing tool is not the plan's fault.
        Unverifiable = "UNVERIFIABLE",
    }
}

keywords! {
    pub enum ItemStatus {
        Agreed = "agreed",
        Disputed = "disputed",
        Unverified = "unverified",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlanVote {
    pub item: String,
    pub verdict: PlanVerdict,
    /// For a disagreement: `a` to `d`, as the verifier's contract lists them.
    pub kind: String,
    pub planner_fixable: bool,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    pub id: String,
    pub stage: Option<u32>,
    pub summary: String,
    /// Everything that a vote on the item depends on. Votes carry over to a new plan while this is unchanged.
    pub content: serde_json::Value,
    pub votes: Vec<(WorkerId, PlanVote)>,
}

impl Item {
    pub fn objections(&self) -> impl Iterator<Item = &PlanVote> {
        self.votes.iter().map(|(_, vote)| vote).filter(|vote| vote.verdict == PlanVerdict::Disagree)
    }

    pub fn status(&self) -> ItemStatus {
        match self.objections().next() {
            Some(_) => ItemStatus::Disputed,
            None if self.votes.iter().any(|(_, vote)| vote.verdict == PlanVerdict::Agree) => {
                ItemStatus::Agreed
            }
            None => ItemStatus::Unverified,
        }
    }
}

/// Splits a plan into items, each with the votes that an equal item among `earlier` had. Done stages have none.
pub fn items(plan: &Plan, ledger: &Ledger, earlier: &[Item]) -> Vec<Item> {
    let item = |id: String, stage, summary: String, content| {
        let votes =
            earlier.iter().find(|old| old.id == id && old.content == content).map(|old| old.votes.clone());
        Item { id, stage, summary, content, votes: votes.unwrap_or_default() }
    };
    let outlined = |Stage { number, title, depends_on, acceptance, .. }: &Stage| json!({"number": number, "title": title, "dependsOn": depends_on, "acceptance": acceptance});
    let outline: Vec<_> = plan.live_stages().map(outlined).collect();
    let chosen = ledger.selection.as_ref().map(|selection| &selection.title);
    let mut items = vec![item(
        "P-Dir-1".into(),
        None,
        "The approach, and its split into stages".into(),
        json!({"approach": plan.summary, "chosenDirection": chosen, "stages": outline}),
    )];
    for stage in plan.live_stages().filter(|stage| ledger.status(stage) != StageStatus::Done) {
        for (preparation, number) in stage.preparations.iter().zip(1..) {
            items.push(item(
                format!("P-Prep-{}.{number}", stage.number),
                Some(stage.number),
                prose(preparation),
                json!({"preparation": preparation}),
            ));
        }
        for (at, step) in stage.steps.iter().enumerate() {
            let before: Vec<_> = stage.steps[..at]
                .iter()
                .map(|step| json!({"action": step.action, "plannedPaths": step.planned_paths}))
                .collect();
            let mut content = json!({"step": step, "earlierSteps": before});
            if at == 0 {
                content["stage"] = json!({"testCases": stage.test_cases, "tddExemption": stage.tdd_exemption,
                    "conformance": stage.conformance});
                if !stage.test_changes.is_empty() {
                    content["stage"]["testChanges"] = json!(stage.test_changes);
                }
            }
            items.push(item(
                format!("P-Step-{}.{}", stage.number, at + 1),
                Some(stage.number),
                step.action.clone(),
                content,
            ));
        }
    }
    items
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReviewState {
    Voting(u32),
    Fixing,
    ForTheUser,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanReview {
    pub plan: Plan,
    pub items: Vec<Item>,
    pub phase: ReviewState,
    pub self_fix_spent: bool,
}

impl PlanReview {
    /// A plan that corrects one which was never approved inherits its votes, and whether its self-fix is spent.
    pub fn begin(plan: Plan, ledger: &Ledger) -> Self {
        let earlier = ledger.plan();
        let items = items(&plan, ledger, earlier.map_or(&[], |stored| &stored.items));
        let self_fix_spent = ledger.approval.is_none() && earlier.is_some_and(|stored| stored.self_fix_spent);
        Self { plan, items, phase: ReviewState::Voting(1), self_fix_spent }
    }

    pub fn to_verify(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.status() == ItemStatus::Unverified)
    }

    /// Records the votes. Ignores votes on items that were not asked about, and a voter's conflicting verdicts on one
    /// item.
    pub fn apply(&mut self, replies: &[(WorkerId, Vec<PlanVote>)]) {
        for item in self.items.iter_mut().filter(|item| item.status() == ItemStatus::Unverified) {
            item.votes.clear();
            for (worker, votes) in replies {
                let item_votes: Vec<_> =
                    votes.iter().filter(|vote| vote.item.eq_ignore_ascii_case(&item.id)).collect();
                let consistent = item_votes
                    .first()
                    .filter(|first| item_votes.iter().all(|vote| vote.verdict == first.verdict));
                item.votes.extend(consistent.map(|vote| (worker.clone(), (*vote).clone())));
            }
        }
        let fixable = self.items.iter().flat_map(Item::objections).any(|vote| vote.planner_fixable);
        self.phase =
            if fixable && !self.self_fix_spent { ReviewState::Fixing } else { ReviewState::ForTheUser };
    }

    /// Records the self-fix. `plan` is `None` if the planner failed, which still uses up the one self-fix.
    pub fn self_fixed(&mut self, plan: Option<Plan>, ledger: &Ledger) {
        self.self_fix_spent = true;
        self.phase = ReviewState::ForTheUser;
        if let Some(plan) = plan {
            self.items = items(&plan, ledger, &self.items);
            self.plan = plan;
            self.phase = ReviewState::Voting(2);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::validate::tests::{plan, stage};
    use super::*;

    fn votes(review: &PlanReview, disputed: &str) -> Vec<(WorkerId, Vec<PlanVote>)> {
        let vote = |item: &Item| PlanVote {
            item: item.id.clone(),
            verdict: if item.id == disputed { PlanVerdict::Disagree } else { PlanVerdict::Agree },
            kind: "b".into(),
            planner_fixable: true,
            reason: String::new(),
        };
        vec![(WorkerId::new("w"), review.items.iter().map(vote).collect())]
    }

    #[test]
    fn there_is_one_self_fix_and_only_what_it_changed_is_verified_again() {
        let ledger = Ledger::default();
        let mut review = PlanReview::begin(plan(&[stage(1, &[]), stage(2, &[])]), &ledger);
        review.apply(&votes(&review, "P-Step-2.2"));
        assert_eq!(review.phase, ReviewState::Fixing);

        let mut mended = review.plan.clone();
        mended.stages[1].steps[1].planned_paths = vec!["right.py".into()];
        review.self_fixed(Some(mended), &ledger);
        assert_eq!(review.to_verify().map(|item| item.id.as_str()).collect::<Vec<_>>(), ["P-Step-2.2"]);
        review.apply(&votes(&review, "P-Step-2.2"));
        assert_eq!((review.phase, review.items[4].status()), (ReviewState::ForTheUser, ItemStatus::Disputed));
    }
}

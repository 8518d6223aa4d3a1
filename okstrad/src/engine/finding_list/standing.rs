//! What a review's report says of its branch's list.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::range::Range;
use super::recall::{ListedReview, Recall, Since};
use super::update::listed_id;
use super::{FindingList, FindingState, Happening};
use crate::engine::convergence::Finding;
use crate::engine::evidence::Citation;
use crate::engine::ids::{FindingId, RunId};
use crate::engine::reproduction::{ReproStatus, Reproduction};
use crate::engine::review::ListName;

/// The list as one review leaves it, within the range of that review.
pub struct Standing {
    pub numbers: BTreeMap<FindingId, (u32, FindingState)>,
    pub fingerprints: BTreeMap<u32, String>,
    /// For each open finding, cited lines that the change wrote.
    pub changed_lines: BTreeMap<u32, Citation>,
    /// The findings of earlier reviews that belong in the report: the open ones, and those that a worker repeated.
    pub carried: Vec<Finding>,
    /// The tests that have proven the open findings which it raised.
    pub proofs: BTreeMap<u32, Reproduction>,
    pub summary: ListSummary,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ListSummary {
    /// The branch whose list it is.
    pub branch: String,
    /// False if `okstra findings` and its like need `--branch` to find the list.
    pub is_checked_out: bool,
    /// The review that saw the same code. No agent was called.
    pub reuses: Option<RunId>,
    /// The review that was posted on the pull request saw the same code. No agent was called.
    pub is_as_posted: bool,
    /// The review after which the workers were shown only what had changed.
    pub since: Option<Since>,
    /// The numbers of the open findings that this review raised first.
    pub new: Vec<u32>,
    pub still_open: Vec<u32>,
    /// What this review found to be fixed.
    pub fixed: Vec<FixedFinding>,
    pub dismissed: Vec<u32>,
    /// Those of `stillOpen` that this review opened again.
    pub reopened: Vec<u32>,
    /// The earlier findings whose tests it ran, and those of them whose tests failed.
    pub retested: Vec<u32>,
    pub failed_again: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FixedFinding {
    pub number: u32,
    pub summary: String,
    pub reason: String,
}

impl FindingList {
    /// `entered` is the entry of `run`, or of the review that it reuses.
    pub fn standing(
        &self,
        name: &ListName,
        run: &RunId,
        recall: &Recall,
        entered: &ListedReview,
        range: &Range,
    ) -> Standing {
        let mut list = self.clone();
        let known = list.follow(range);
        let voted_on: BTreeSet<_> = entered.numbers.values().copied().collect();
        let repeated: BTreeSet<_> = entered.repeated.iter().copied().collect();
        let with_state =
            |(id, number): (&FindingId, &u32)| Some((id.clone(), (*number, self.get(*number)?.state)));
        let mut standing = Standing {
            numbers: entered.numbers.iter().filter_map(with_state).collect(),
            fingerprints: self.findings.iter().map(|each| (each.number, each.fingerprint.clone())).collect(),
            changed_lines: BTreeMap::new(),
            carried: Vec::new(),
            proofs: BTreeMap::new(),
            summary: ListSummary {
                branch: name.branch.clone(),
                is_checked_out: name.is_checked_out,
                reuses: recall.reuses.clone(),
                is_as_posted: recall.is_as_posted,
                since: recall.since.clone(),
                retested: recall.retested(|_| true),
                failed_again: recall.retested(|status| status == ReproStatus::Reproduced),
                ..ListSummary::default()
            },
        };
        for (listed, known) in list.findings.into_iter().zip(known) {
            let (number, summary) = (listed.number, &mut standing.summary);
            let is_found_fixed =
                listed.state == FindingState::Fixed && listed.happened_in(run, Happening::Fixed);
            let has_left = range.has_left_the_change(&listed) && !entered.still_failing.contains(&number);
            if !((known.is_in_range && !has_left)
                || is_found_fixed
                || voted_on.contains(&number)
                || repeated.contains(&number))
            {
                continue;
            }
            if listed.state == FindingState::Open {
                summary.reopened.extend(listed.happened_in(run, Happening::Reopened).then_some(number));
                let proof = listed.proof().filter(|_| voted_on.contains(&number));
                standing.proofs.extend(proof.map(|proof| (number, proof.clone())));
                standing
                    .changed_lines
                    .extend(range.written_lines(&listed.finding).map(|cited| (number, cited)));
            }
            match listed.state {
                FindingState::Open if listed.happened_in(run, Happening::Raised) => summary.new.push(number),
                FindingState::Open => summary.still_open.push(number),
                FindingState::Dismissed => summary.dismissed.push(number),
                FindingState::Fixed if is_found_fixed => summary.fixed.push(FixedFinding {
                    number,
                    summary: listed.finding.summary.clone(),
                    reason: listed.reason().unwrap_or_default().into(),
                }),
                FindingState::Fixed | FindingState::Refuted => {}
            }
            if !voted_on.contains(&number)
                && (listed.state == FindingState::Open || repeated.contains(&number))
            {
                standing.numbers.insert(listed_id(number), (number, listed.state));
                standing.carried.push(listed.finding);
            }
        }
        standing
    }
}

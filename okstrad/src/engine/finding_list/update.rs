//! Enters a review in its branch's list.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::identity::{self, Known, Raised};
use super::range::Range;
use super::recall::Recall;
use super::{FindingList, FindingState, Happening, HistoryEntry, Listed, RaisedOn, main_citation};
use crate::engine::convergence::{Class, Finding};
use crate::engine::evidence::{Citation, citations};
use crate::engine::fingerprint;
use crate::engine::ids::{FindingId, RunId};
use crate::engine::reproduction::ReproStatus;
use crate::engine::results::{Analysis, Claim, FixClaim};

/// A review whose votes are in.
pub struct Reviewed<'a> {
    pub run: &'a RunId,
    pub at: Timestamp,
    pub range: &'a Range,
    pub recall: &'a Recall,
    pub findings: &'a [Finding],
    /// One from each worker that answered.
    pub analyses: &'a [&'a Analysis],
    pub is_complete: bool,
    /// False for a review of an earlier state of the branch, which can add findings and changes none.
    pub is_current: bool,
}

/// The numbers of what a review raised.
#[derive(Debug, Default)]
pub struct Entered {
    pub numbers: BTreeMap<FindingId, u32>,
    pub repeated: Vec<u32>,
}

/// The id of a listed finding in the report of a review that did not raise it.
pub fn listed_id(number: u32) -> FindingId {
    FindingId::numbered('L', number as usize)
}

fn is_refuted(finding: &Finding) -> bool {
    finding.class == Some(Class::WorkerUnique)
}

impl FindingList {
    /// Moves each finding to where its lines are in this range's code, and says how it stands there.
    pub fn follow(&mut self, range: &Range) -> Vec<Known> {
        let known = |listed: &mut Listed| Known {
            spots: range.follow(listed),
            number: listed.number,
            state: listed.state,
            severity: listed.finding.judged_severity(),
            summary: listed.finding.summary.clone(),
            path: main_citation(&listed.finding).map(|cited| cited.path.clone()),
            is_in_range: range.covers(listed),
            test_passes: false,
        };
        self.findings.iter_mut().map(known).collect()
    }

    pub fn enter(&mut self, review: &Reviewed) -> Entered {
        let mut known =
            if review.is_current { self.follow(review.range) } else { self.clone().follow(review.range) };
        review.recall.apply_tests(&mut known);
        let mut entered = Entered::default();

        let matched = identity::pair(&review.findings.iter().map(Raised::from).collect::<Vec<_>>(), &known);
        let mut in_order: Vec<_> = review.findings.iter().zip(matched).collect();
        // In the order in which the user reads them.
        in_order.sort_by_key(|(finding, _)| {
            let is_proven =
                finding.reproduction.as_ref().is_some_and(|test| test.status == ReproStatus::Reproduced);
            (is_refuted(finding), !is_proven, finding.judged_severity())
        });
        let mut raised = BTreeSet::new();
        for (finding, number) in in_order {
            let number = match number.and_then(|number| self.get_mut(number)) {
                Some(listed) if review.is_current && !raised.contains(&listed.number) => {
                    listed.raise_again(finding, review);
                    listed.number
                }
                Some(listed) => listed.number,
                None => self.add(finding, review),
            };
            raised.insert(number);
            entered.numbers.insert(finding.id.clone(), number);
        }
        // Finding ids are unique only within a run, and would clash with a later run's.
        for listed in &mut self.findings {
            if let Some(number) = listed.finding.same_fix.as_ref().and_then(|id| entered.numbers.get(id)) {
                listed.finding.same_fix = Some(listed_id(*number));
            }
        }
        for claim in review.analyses.iter().flat_map(|analysis| &analysis.repeated) {
            let Some(listed) = claim.repeats.and_then(|number| self.get_mut(number)) else { continue };
            if raised.insert(listed.number) {
                entered.repeated.push(listed.number);
                if review.is_current && listed.state != FindingState::Fixed {
                    listed.repeat(claim, review);
                }
            }
        }

        // The findings that were added come after those that were known.
        for (listed, known) in self.findings.iter_mut().zip(&known) {
            if review.is_current && known.is_in_range {
                listed.settle(review, raised.contains(&listed.number));
            }
        }
        self.give_fingerprints();
        entered
    }

    fn give_fingerprints(&mut self) {
        let taken = self.findings.iter().map(|listed| listed.fingerprint.as_str()).collect();
        let lacking = self.findings.iter().filter(|listed| listed.fingerprint.is_empty());
        let lacking: Vec<_> =
            lacking.map(|listed| (main_citation(&listed.finding), listed.finding.summary.as_str())).collect();
        let given = fingerprint::of_each(&lacking, &taken);
        let lacking = self.findings.iter_mut().filter(|listed| listed.fingerprint.is_empty());
        lacking.zip(given).for_each(|(listed, fingerprint)| listed.fingerprint = fingerprint);
    }

    fn add(&mut self, finding: &Finding, review: &Reviewed) -> u32 {
        self.last_number += 1;
        let mut listed = Listed {
            number: self.last_number,
            state: FindingState::Open,
            finding: Finding { id: listed_id(self.last_number), ..finding.clone() },
            anchors: review.range.anchors(&finding.evidence),
            raised_on: RaisedOn::default(),
            fingerprint: String::new(),
            history: Vec::new(),
        };
        listed.raised_on = review.range.raised_on(finding, &listed.anchors);
        listed.note(Happening::Raised, review);
        if is_refuted(finding) {
            listed.change(FindingState::Refuted, REFUTED, review);
        }
        self.findings.push(listed);
        self.last_number
    }
}

const REFUTED: &str = "the other workers refuted it";

impl Listed {
    fn note(&mut self, what: Happening, review: &Reviewed) {
        let note = self.finding.summary.clone();
        self.history.push(HistoryEntry { at: review.at, run: Some(review.run.clone()), what, note });
    }

    fn change(&mut self, state: FindingState, why: &str, review: &Reviewed) {
        self.set_state(state, why, Some(review.run), review.at);
    }

    /// Uses the newer finding, unless that has no location.
    fn replace_with(&mut self, finding: Finding, review: &Reviewed) {
        let anchors = review.range.anchors(&finding.evidence);
        if anchors.is_empty() && !self.anchors.is_empty() {
            return;
        }
        let is_reworded = finding.summary != self.finding.summary;
        // Code on which its test passes is not code that has the defect.
        if review.recall.test_outcome(self.number) != Some(ReproStatus::NotReproduced)
            || is_proven(&finding, self)
        {
            let earlier = std::mem::replace(&mut self.raised_on, review.range.raised_on(&finding, &anchors));
            if !review.range.part.is_whole() {
                self.raised_on.base = earlier.base;
            }
        }
        (self.finding, self.anchors) = (Finding { id: listed_id(self.number), ..finding }, anchors);
        if is_reworded {
            self.note(Happening::Reworded, review);
        }
    }

    fn repeat(&mut self, claim: &Claim, review: &Reviewed) {
        let mut finding = self.finding.clone();
        (finding.summary, finding.evidence) = (claim.summary.clone(), claim.evidence.clone());
        self.replace_with(finding, review);
    }

    fn raise_again(&mut self, finding: &Finding, review: &Reviewed) {
        if is_refuted(finding) {
            if self.state == FindingState::Open && self.proof().is_none() && review.is_complete {
                self.replace_with(finding.clone(), review);
                self.change(FindingState::Refuted, REFUTED, review);
            }
            return;
        }
        let has_new_proof = is_proven(finding, self);
        let test_passes = review.recall.test_outcome(self.number) == Some(ReproStatus::NotReproduced);
        let reopens = match self.state {
            FindingState::Refuted => true,
            FindingState::Fixed => has_new_proof || (!test_passes && !finding.is_ungrounded()),
            FindingState::Open | FindingState::Dismissed => false,
        };
        let mut finding = finding.clone();
        if let Some(proof) = self.proof().filter(|_| !has_new_proof) {
            finding.reproduction = Some(proof.clone());
        }
        if reopens || self.state != FindingState::Fixed {
            self.replace_with(finding, review);
        }
        if reopens {
            self.change(FindingState::Open, "it was raised again", review);
        }
    }

    /// Decides whether a finding within the reviewed range is fixed, or is so no longer.
    fn settle(&mut self, review: &Reviewed, was_raised: bool) {
        let is_same_code = self.raised_on.content == review.range.content;
        let test = review.recall.test_outcome(self.number);
        match (self.state, test) {
            (FindingState::Fixed, Some(ReproStatus::Reproduced)) => {
                self.change(FindingState::Open, "its test fails again", review)
            }
            (FindingState::Fixed, _) if is_same_code => {
                self.change(FindingState::Open, "the code is again what it was raised on", review)
            }
            // A test that passes on the code on which it failed is flaky.
            (FindingState::Open, _) if is_same_code || !review.is_complete => {}
            (FindingState::Open, Some(ReproStatus::Reproduced)) => {}
            (FindingState::Open, Some(ReproStatus::NotReproduced)) => {
                self.change(FindingState::Fixed, "its test passes", review)
            }
            (FindingState::Open, _) if !was_raised && self.is_called_fixed(review) => {
                self.change(FindingState::Fixed, "every worker cites the fix", review)
            }
            _ => {}
        }
    }

    /// Whether each worker says so with a sound citation of a change that bears on it.
    fn is_called_fixed(&self, review: &Reviewed) -> bool {
        let shows_the_fix = |cited: &Citation| cited.is_sound() && review.range.shows_a_fix(self, cited);
        let is_grounded =
            |claim: &&FixClaim| claim.number == self.number && citations(&claim.evidence).any(shows_the_fix);
        let claims: Option<Vec<_>> =
            review.analyses.iter().map(|analysis| analysis.fixed.iter().find(is_grounded)).collect();
        let Some(claims) = claims.filter(|claims| !claims.is_empty()) else { return false };
        let Some(anchor) = self.anchors.first() else { return true };
        let changed_since = review.recall.since.as_ref().map_or(&[][..], |since| &since.files);
        let mut cited = claims.iter().flat_map(|claim| citations(&claim.evidence));
        review.range.file_digest(anchor) != self.raised_on.file
            || cited.any(|cited| cited.is_sound() && changed_since.contains(&cited.path))
    }
}

/// Whether this review made a test of its own fail for a finding that was listed before.
fn is_proven(finding: &Finding, listed: &Listed) -> bool {
    let proof = finding.reproduction.as_ref().filter(|test| test.fails_as_expected());
    proof.is_some() && proof != listed.proof()
}

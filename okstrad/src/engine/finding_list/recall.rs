//! What a review takes over from the earlier reviews of its branch.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::identity::{self, Known, Raised};
use super::{FindingList, FindingState};
use crate::engine::ids::{FindingId, RunId};
use crate::engine::reproduction::{Repro, ReproStatus};
use crate::engine::results::{Analysis, Severity};
use crate::engine::review::Part;

const MAX_RETESTS: usize = 50;

/// All that a review's findings depend on. The project's rules are read from the base.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subject {
    pub base: String,
    pub part: Part,
    /// The digest of all the reviewed files.
    pub content: String,
    /// The digest of the request, the options and the prompts.
    pub options: String,
}

/// A review that has been entered in a list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListedReview {
    /// `None` if it ran in another home.
    pub run: Option<RunId>,
    pub started_at: Timestamp,
    pub subject: Subject,
    /// The commits that hold the reviewed files. A snapshot can be freed, and the user's commit rewritten.
    pub commits: Vec<String>,
    /// The user's last commit.
    pub head_commit: String,
    pub is_complete: bool,
    /// A worker gave no analysis, and has yet to see this change.
    pub lacks_a_worker: bool,
    /// Whether it looked at the branch as it then was, and not at an earlier state of it.
    pub is_current: bool,
    /// The most severe finding that it refuted without requiring a voter to cite code.
    pub lightly_refuted: Option<Severity>,
    pub numbers: BTreeMap<FindingId, u32>,
    /// The listed findings that its workers raised again, and that were put to no vote.
    pub repeated: Vec<u32>,
    /// The listed findings whose tests failed again.
    pub still_failing: Vec<u32>,
}

impl ListedReview {
    fn can_be_built_on(&self) -> bool {
        self.is_complete && !self.lacks_a_worker
    }
}

/// Stored with a review's snapshot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Recall {
    pub subject: Subject,
    /// The run whose findings are reused, so that no worker is asked.
    pub reuses: Option<RunId>,
    /// A review that was posted from another home saw the same code. Its findings are reused, and no worker is asked.
    pub is_as_posted: bool,
    /// Set if workers are asked only about what has changed since an earlier review.
    pub since: Option<Since>,
    pub retests: Vec<Retest>,
    /// The time that they have taken.
    pub retest_seconds: f64,
}

/// The part of it that can be large, and that no step depends on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Recalled {
    pub known: Vec<Known>,
    pub diff_since: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Since {
    pub run: Option<RunId>,
    /// The user's last commit at the time.
    pub head_commit: String,
    /// The files of the change that differ from what that review saw.
    pub files: Vec<String>,
}

/// A listed finding's test, to be run on this review's snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retest {
    pub number: u32,
    pub test: Repro,
    pub outcome: Option<ReproStatus>,
}

impl Recall {
    pub fn next_retest(&self) -> Option<&Retest> {
        self.retests.iter().find(|retest| retest.outcome.is_none())
    }

    pub fn test_outcome(&self, number: u32) -> Option<ReproStatus> {
        self.retests.iter().find(|retest| retest.number == number)?.outcome
    }

    /// The findings whose tests were run again, with such an outcome.
    pub fn retested(&self, wanted: impl Fn(ReproStatus) -> bool) -> Vec<u32> {
        self.retests
            .iter()
            .filter(|retest| retest.outcome.is_some_and(&wanted))
            .map(|retest| retest.number)
            .collect()
    }

    /// Marks the findings whose tests passed.
    pub fn apply_tests(&self, known: &mut [Known]) {
        for each in known {
            each.test_passes = self.test_outcome(each.number) == Some(ReproStatus::NotReproduced);
        }
    }
}

/// The tests of the open and fixed findings in range: the open ones first, and of those the most severe.
pub fn retests(list: &FindingList, known: &[Known]) -> Vec<Retest> {
    let can_change = |each: &&Known| matches!(each.state, FindingState::Open | FindingState::Fixed);
    let mut wanted: Vec<_> = known.iter().filter(|each| each.is_in_range).filter(can_change).collect();
    wanted.sort_by_key(|each| (each.state != FindingState::Open, each.severity));
    let retest = |each: &Known| {
        let test = list.get(each.number)?.proof()?.test.clone();
        Some(Retest { number: each.number, test, outcome: None })
    };
    wanted.into_iter().filter_map(retest).take(MAX_RETESTS).collect()
}

/// The review that makes a new one of `subject` needless. `earlier` is newest first, and `gate` is `--fail-on`.
pub fn reusable<'a>(
    earlier: &'a [ListedReview],
    subject: &Subject,
    gate: Option<Severity>,
) -> Option<&'a ListedReview> {
    // A review of other code may have settled findings that this code still has.
    let mut since_the_code_last_differed =
        earlier.iter().take_while(|review| !review.is_current || review.subject.content == subject.content);
    let same =
        since_the_code_last_differed.find(|review| review.can_be_built_on() && review.subject == *subject)?;
    let is_too_lax = same.lightly_refuted.zip(gate).is_some_and(|(refuted, gate)| refuted <= gate);
    (!is_too_lax).then_some(same)
}

/// The last complete review that looked at every file which one of `subject` is to look at.
pub fn to_follow<'a>(earlier: &'a [ListedReview], subject: &Subject) -> Option<&'a ListedReview> {
    let covers = |part: &Part| part.is_whole() || *part == subject.part;
    let mut complete = earlier.iter().filter(|review| review.can_be_built_on());
    complete.find(|review| covers(&review.subject.part)).filter(|_| !subject.part.is_one_commit())
}

/// Takes the claims that only repeat an open or dismissed finding out of a reply, so that they cost no further call.
/// A claim that raises an open finding's severity is put to the vote.
pub fn set_repeats_aside(analysis: &mut Analysis, known: &[Known]) {
    let numbers = identity::pair(&analysis.findings.iter().map(Raised::from).collect::<Vec<_>>(), known);
    let by_number: BTreeMap<_, _> = known.iter().map(|each| (each.number, each)).collect();
    for (mut claim, number) in std::mem::take(&mut analysis.findings).into_iter().zip(numbers) {
        let is_settled = number.map(|number| by_number[&number]).is_some_and(|listed| match listed.state {
            FindingState::Open => claim.severity >= listed.severity,
            FindingState::Dismissed => true,
            FindingState::Fixed => listed.test_passes,
            FindingState::Refuted => false,
        });
        if is_settled {
            claim.repeats = number;
            analysis.repeated.push(claim);
        } else {
            analysis.findings.push(claim);
        }
    }
}

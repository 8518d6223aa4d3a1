//! Workers' replies, once parsed. The published schemas derive from these types.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answers::AnswerUse;
use super::discussion::position::Position;
use super::edits::Edit;
use super::evidence::Evidence;
use super::ids::FindingId;
use super::keyword::keywords;
use super::options::Rating;
use super::planning::plan::Plan;
use super::planning::review::PlanVote;
use super::reproduction::Repro;
use super::review::coverage::Observed;
use super::stages::stage::ExecutorReply;
use super::work::Experiment;

keywords! {
    /// Most severe first.
    #[derive(Default)]
    pub enum Severity {
        Critical = "critical" | "blocker" | "p0",
        High = "high" | "major" | "p1",
        #[default]
        Medium = "medium" | "moderate" | "p2",
        Low = "low" | "minor" | "nit" | "p3",
        Info = "info" | "informational",
    }
}

keywords! {
    pub enum Verdict {
        Survives = "SURVIVES" | "AGREE" | "SURVIVE" | "SURVIVED" | "CONFIRMED" | "UPHELD",
        SurvivesWithCaveat = "SURVIVES-WITH-CAVEAT" | "SURVIVES-WITH-CAVEATS" | "SURVIVES-WITH-A-CAVEAT" | "SUPPLEMENT",
        Refuted = "REFUTED" | "DISAGREE" | "REFUTE" | "FALSE-POSITIVE",
        Unverifiable = "UNVERIFIABLE",
    }
}

keywords! {
    pub enum Basis {
        CounterEvidence = "counter-evidence",
        BurdenNotMet = "burden-not-met",
    }
}

/// A worker's verdict on the whole change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum OverallVerdict {
    Pass,
    Fail,
    /// A reviewer's own words, in upper case.
    Other(String),
}

impl From<String> for OverallVerdict {
    fn from(words: String) -> Self {
        match words.as_str() {
            "PASS" => Self::Pass,
            "FAIL" => Self::Fail,
            _ => Self::Other(words),
        }
    }
}

impl From<OverallVerdict> for String {
    fn from(verdict: OverallVerdict) -> Self {
        match verdict {
            OverallVerdict::Pass => "PASS".into(),
            OverallVerdict::Fail => "FAIL".into(),
            OverallVerdict::Other(words) => words,
        }
    }
}

/// An analyser's or the critic's result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Analysis {
    #[serde(default)]
    pub summary: String,
    pub findings: Vec<Claim>,
    #[serde(default)]
    pub missing_information: Vec<String>,
    /// In a code review: the changed files whose diff the worker did not read whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread_files: Vec<String>,
    /// In a code review. Set by okstra, and never read from a reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub observed: Option<Observed>,
    #[serde(default)]
    pub questions: Vec<Question>,
    /// Ids of the brief's requirements and tickets that were examined.
    #[serde(default)]
    pub addresses: Vec<String>,
    /// From a verifier: `PASS` or `FAIL`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub verdict: Option<OverallVerdict>,
    /// In a final verification: what must still be done for the acceptance to hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<String>,
    /// In an option selection: technical facts that an option rests on, and that reading cannot prove.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unproven_facts: Vec<String>,
    /// In a discussion: what the worker would decide.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// What the worker did with each of the user's earlier answers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answer_use: Vec<AnswerUse>,
    /// In a code review: the open findings of earlier reviews that the worker says are fixed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fixed: Vec<FixClaim>,
    /// The claims that okstra took out of `findings`, because they repeat listed ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub repeated: Vec<Claim>,
    #[serde(default)]
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FixClaim {
    pub number: u32,
    pub evidence: Vec<Evidence>,
}

/// A finding as one worker wrote it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    #[serde(default)]
    pub id: String,
    pub summary: String,
    #[serde(default)]
    pub detail: String,
    #[serde(default)]
    pub severity: Severity,
    /// The text of an unrecognized severity, or an empty string if the worker gave none. Resolved before the claim is
    /// stored.
    #[serde(skip)]
    pub unread_severity: Option<String>,
    #[serde(default)]
    pub ticket_ids: Vec<String>,
    #[serde(default)]
    pub evidence: Vec<Evidence>,
    #[serde(default)]
    pub suggestion: String,
    /// For an improvement candidate: the task type that should take it up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_phase: Option<String>,
    /// In an option selection: how this direction compares.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub option: Option<Rating>,
    /// From a verifier: whether the finding keeps the work from passing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub blocking: bool,
    /// From a verifier: the fix needs a change to the approved plan.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub plan_change: bool,
    /// In a code review: the number of the listed finding that it restates, or 0 if it is new.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<u32>,
    /// A test that fails because of the defect. It is run only if the user gave `--reproduce`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repro: Option<Repro>,
    /// The fix with which that test passes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Question {
    Plain(String),
    Explained {
        question: String,
        #[serde(default)]
        why: String,
        #[serde(default)]
        blocking: bool,
        /// It asks for a file, a log or access, and not for an answer.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        material: bool,
    },
}

/// A voter's result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ballot {
    pub votes: Vec<CastVote>,
    /// One message for each vote that could not be parsed.
    #[serde(skip)]
    pub unread: Vec<String>,
    #[serde(default)]
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CastVote {
    pub finding: FindingId,
    pub verdict: Verdict,
    #[serde(default)]
    pub basis: Option<Basis>,
    #[serde(default)]
    pub reason: String,
    #[serde(default)]
    pub evidence: Vec<Evidence>,
    /// In a code review: the voter's own rating.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    /// In a code review: the change means to behave this way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub intended: bool,
}

/// The grouper's result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProposedGroups {
    pub groups: Vec<Vec<String>>,
    /// In a code review: sets of ids whose claims one fix would mend.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub same_fix: Vec<Vec<String>>,
    /// The analysis that a review's grouper gives beside its groups, in the same object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub second_look: Option<Box<Analysis>>,
    /// The reply has a second look, and no `groups` at all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(skip)]
    pub lacks_groups: bool,
}

/// The prover's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OfferedProofs {
    pub proofs: Vec<OfferedProof>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OfferedProof {
    pub finding: FindingId,
    pub repro: Option<Repro>,
    /// The fix with which the test passes.
    #[serde(default)]
    pub edits: Vec<Edit>,
    /// Why no test can show the finding.
    #[serde(default)]
    pub cannot: String,
    /// Where the author asks for the behaviour that the finding calls wrong.
    pub intended: Option<String>,
}

/// The report writer's result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Prose {
    pub summary: String,
    pub conclusion: String,
    pub next_steps: Vec<String>,
    pub follow_ups: Vec<ProposedFollowUp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ProposedFollowUp {
    pub title: String,
    pub reason: String,
    pub suggested_type: String,
    pub origin: String,
    pub new_task_id: String,
    pub scope: String,
    pub priority: String,
    pub auto_spawn: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "shape", rename_all = "kebab-case")]
pub enum WorkerResult {
    Analysis(Box<Analysis>),
    Ballot(Ballot),
    Groups(ProposedGroups),
    Proofs(OfferedProofs),
    Prose(Prose),
    Experiments { checks: Vec<Experiment> },
    Plan(Plan),
    PlanVotes { votes: Vec<PlanVote> },
    Account(ExecutorReply),
    Answer { text: String },
}

impl WorkerResult {
    /// The analysis that it is, or that comes with its groups.
    pub fn analysis_mut(&mut self) -> Option<&mut Analysis> {
        match self {
            Self::Analysis(analysis) => Some(analysis.as_mut()),
            Self::Groups(proposal) => proposal.second_look.as_deref_mut(),
            _ => None,
        }
    }

    pub fn evidence_mut(&mut self) -> Vec<&mut Evidence> {
        if let Self::Ballot(ballot) = self {
            return ballot.votes.iter_mut().flat_map(|vote| &mut vote.evidence).collect();
        }
        let Some(analysis) = self.analysis_mut() else { return Vec::new() };
        let of_findings = analysis.findings.iter_mut().flat_map(|claim| &mut claim.evidence);
        of_findings.chain(analysis.fixed.iter_mut().flat_map(|claim| &mut claim.evidence)).collect()
    }

    /// Problems that the worker reported itself, and parts of its reply that could not be used.
    pub fn errors(&self) -> &[String] {
        match self {
            Self::Analysis(analysis) => &analysis.errors,
            Self::Groups(ProposedGroups { second_look: Some(analysis), .. }) => &analysis.errors,
            Self::Ballot(ballot) => &ballot.errors,
            _ => &[],
        }
    }
}

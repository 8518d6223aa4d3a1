//! The kinds of entry in a discussion's record.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::choice::Choice;
use super::follow_up::{Amendment, Binding, Target};
use super::position::Side;
use super::revision::Revision;
use crate::engine::convergence::{Class, Finding, Vote};
use crate::engine::evidence::Evidence;
use crate::engine::ids::{EntryId, FindingId, WorkerId};
use crate::engine::keyword::{fold, keywords};
use crate::engine::results::Verdict;

macro_rules! recorded {
    ($($item:item)+) => {$(
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $item
    )+};
}
pub(super) use recorded;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", from = "String")]
pub enum Author {
    User,
    Leader,
    Worker(WorkerId),
}

impl From<String> for Author {
    fn from(name: String) -> Self {
        match fold(&name).as_str() {
            "user" => Self::User,
            "leader" => Self::Leader,
            _ => Self::Worker(WorkerId::new(name)),
        }
    }
}

impl From<Author> for String {
    fn from(author: Author) -> Self {
        author.to_string()
    }
}

impl std::fmt::Display for Author {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::User => "user",
            Self::Leader => "leader",
            Self::Worker(worker) => worker.as_str(),
        })
    }
}

keywords! {
    pub enum MaterialKind {
        Evidence = "evidence",
        Alternative = "alternative",
    }
}

keywords! {
    pub enum ScopeKind {
        InScope = "in-scope",
        Excluded = "excluded",
    }
}

keywords! {
    pub enum Recovery {
        Retry = "retry",
        Replace = "replace",
        Reduce = "reduce",
    }
}

keywords! {
    pub enum RevisionChoice {
        Adopt = "adopt",
        Keep = "keep",
    }
}

recorded! {
    pub struct Entry {
        pub id: EntryId,
        pub author: Author,
        #[schemars(with = "String")]
        pub at: Timestamp,
        #[serde(flatten)]
        pub body: Body,
    }

    #[schemars(rename = "DiscussionSubject")]
pub struct Subject {
        pub subject: String,
        pub question: String,
    }

    pub struct Question {
        pub to: Author,
        pub text: String,
        /// Why the answer matters.
        pub why: String,
    }

    pub struct Requirement {
        pub text: String,
        /// The labels of the follow-up tasks that it applies to. Empty means all of them.
        pub applies_to: Vec<String>,
        pub observe: Option<String>,
    }

    pub struct ScopeItem {
        pub scope: ScopeKind,
        pub text: String,
    }

    pub struct Decision {
        pub text: String,
        pub question: Option<EntryId>,
    }

    /// One worker's summary of its research in a cycle.
    pub struct Research {
        pub cycle: u32,
        pub summary: String,
        pub missing: Vec<String>,
    }

    /// A finding of a research cycle, with its authors, its class and its votes.
    #[schemars(rename = "ResearchClaim")]
pub struct Claim {
        pub cycle: u32,
        pub finding: FindingId,
        pub summary: String,
        pub detail: String,
        pub suggestion: String,
        pub raised_by: Vec<WorkerId>,
        pub classification: Class,
        pub evidence: Vec<Evidence>,
        /// The vote of each voter that counted.
        pub votes: Vec<Vote>,
    }

    pub enum Activity {
        Cycle(u32),
        Question(EntryId),
    }

    pub struct Failure {
        pub worker: WorkerId,
        pub during: Activity,
        pub message: String,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Body {
    Subject(Subject),
    Question(Question),
    Answer {
        question: EntryId,
        text: String,
    },
    Decision(Decision),
    Material {
        material: MaterialKind,
        text: String,
    },
    /// `instruction` is the draft when the cycle opened. Every worker of the cycle gets it, replacements included.
    CycleOpened {
        cycle: u32,
        instruction: String,
    },
    Research(Research),
    Claim(Box<Claim>),
    Position(Box<Side>),
    Choice(Choice),
    CycleClosed {
        cycle: u32,
    },
    Failure(Failure),
    Recovery {
        failure: EntryId,
        choice: Recovery,
        replacement: Option<WorkerId>,
    },
    Requirement(Requirement),
    Scope(ScopeItem),
    Withdrawal {
        item: EntryId,
        reason: String,
    },
    Revision(Box<Revision>),
    Reopened {
        revision: EntryId,
        reason: String,
    },
    Linked {
        target: Target,
        label: String,
        binding: Binding,
        /// How many plans the task had when it was linked.
        plans: usize,
    },
    Kept {
        target: Target,
        revision: EntryId,
    },
    AmendmentOpened {
        target: Target,
        amendment: Amendment,
    },
}

/// The first letters of entry ids. Each letter has its own numbering.
pub mod prefix {
    pub const QUESTION: char = 'Q';
    pub const FAILURE: char = 'X';
    pub const REQUIREMENT: char = 'N';
    pub const SCOPE: char = 'B';
    pub const REVISION: char = 'R';
}

impl Body {
    pub(super) fn prefix(&self) -> char {
        match self {
            Self::Subject(_) => 'S',
            Self::Question(_) => prefix::QUESTION,
            Self::Answer { .. } => 'A',
            Self::Decision(_) | Self::Choice(_) => 'D',
            Self::Position(_) => 'P',
            Self::Material { .. } => 'M',
            Self::CycleOpened { .. } => 'Y',
            Self::Claim(_) => 'C',
            Self::Failure(_) => prefix::FAILURE,
            Self::Requirement(_) => prefix::REQUIREMENT,
            Self::Scope(_) => prefix::SCOPE,
            Self::Revision(_) => prefix::REVISION,
            Self::Linked { .. } | Self::Kept { .. } | Self::AmendmentOpened { .. } => 'L',
            Self::Research(_)
            | Self::CycleClosed { .. }
            | Self::Recovery { .. }
            | Self::Withdrawal { .. }
            | Self::Reopened { .. } => 'E',
        }
    }
}

impl std::fmt::Display for Activity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Cycle(cycle) => write!(f, "cycle {cycle}"),
            Self::Question(question) => write!(f, "question {question}"),
        }
    }
}

impl Requirement {
    pub fn binds(&self, label: &str) -> bool {
        self.applies_to.is_empty() || self.applies_to.iter().any(|each| each == label)
    }
}

impl ScopeItem {
    /// Whether the text is `none`, with which the user states that nothing is excluded.
    pub fn is_none(&self) -> bool {
        fold(&self.text) == "none"
    }
}

impl Claim {
    pub fn of(cycle: u32, finding: &Finding) -> Self {
        let counted = finding.votes.iter().filter(|vote| finding.counted_vote(&vote.worker) == Some(vote));
        Self {
            cycle,
            finding: finding.id.clone(),
            summary: finding.summary.clone(),
            detail: finding.detail.clone(),
            suggestion: finding.suggestion.clone(),
            raised_by: finding.authors.clone(),
            classification: finding.class.unwrap_or(Class::Unverified),
            evidence: finding.evidence.clone(),
            votes: counted.cloned().collect(),
        }
    }

    pub fn objections(&self) -> impl Iterator<Item = &Vote> {
        self.votes.iter().filter(|vote| vote.verdict == Verdict::Refuted)
    }

    /// Whether it is contested, or has an objection without being refuted. A majority does not end a disagreement.
    pub fn is_disputed(&self) -> bool {
        self.classification == Class::Contested
            || (self.classification != Class::WorkerUnique && self.objections().next().is_some())
    }

    /// Its class, as shown to the user.
    pub fn class_label(&self) -> &'static str {
        if self.classification == Class::WorkerUnique { "refuted" } else { self.classification.as_str() }
    }
}

//! A branch's list of findings, which outlasts its reviews. A finding is never removed, and keeps its number.

pub mod anchor;
mod fix_claim;
pub mod identity;
pub mod lineage;
pub mod range;
pub mod recall;
pub mod standing;
#[cfg(test)]
mod tests;
pub mod update;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::convergence::Finding;
use super::evidence::{Citation, citations};
use super::ids::RunId;
use super::keyword::keywords;
use super::reproduction::Reproduction;
use anchor::Anchor;

keywords! {
    pub enum FindingState {
        Open = "open",
        Fixed = "fixed",
        Dismissed = "dismissed",
        Refuted = "refuted",
    }
}

keywords! {
    pub enum Happening {
        Raised = "raised",
        Reworded = "reworded",
        Refuted = "refuted",
        /// It stays open until a review finds it fixed.
        FixApplied = "fix-applied",
        Fixed = "fixed",
        Dismissed = "dismissed",
        Reopened = "reopened",
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FindingList {
    pub last_number: u32,
    /// In order of number.
    pub findings: Vec<Listed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub number: u32,
    pub state: FindingState,
    /// As it was last raised, with its citations moved to where their lines were last seen.
    pub finding: Finding,
    /// One for each of its first citations of the reviewed code.
    pub anchors: Vec<Anchor>,
    pub raised_on: RaisedOn,
    /// Given when it is first raised, and kept. Empty if it has none.
    #[serde(default)]
    pub fingerprint: String,
    /// Oldest first.
    pub history: Vec<HistoryEntry>,
}

/// The change on which a finding was last raised.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RaisedOn {
    pub base: String,
    /// The digest of all the reviewed files.
    pub content: String,
    /// The digest of the file that the first anchor is in.
    pub file: Option<String>,
    /// Whether the change wrote the first anchor's lines.
    pub is_on_new_lines: bool,
    /// The changed files that it cites or, if it cites none, all of them.
    pub blamed_files: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HistoryEntry {
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Null for what the user did.
    pub run: Option<RunId>,
    pub what: Happening,
    /// The finding's wording, or the reason for its new state.
    pub note: String,
}

impl FindingList {
    fn position(&self, number: u32) -> Option<usize> {
        self.findings.binary_search_by_key(&number, |listed| listed.number).ok()
    }

    pub fn get(&self, number: u32) -> Option<&Listed> {
        self.findings.get(self.position(number)?)
    }

    pub fn get_mut(&mut self, number: u32) -> Option<&mut Listed> {
        let position = self.position(number)?;
        self.findings.get_mut(position)
    }
}

/// The citation that says where a finding is: its first sound one, or else its first.
pub fn main_citation(finding: &Finding) -> Option<&Citation> {
    citations(&finding.evidence).min_by_key(|cited| (!cited.is_sound(), cited.side.is_some()))
}

impl Listed {
    /// Its test, if that has failed because of the defect.
    pub fn proof(&self) -> Option<&Reproduction> {
        self.finding.reproduction.as_ref().filter(|test| test.fails_as_expected())
    }

    /// Why it is fixed, dismissed or refuted.
    pub fn reason(&self) -> Option<&str> {
        let what = match self.state {
            FindingState::Open => return None,
            FindingState::Fixed => Happening::Fixed,
            FindingState::Dismissed => Happening::Dismissed,
            FindingState::Refuted => Happening::Refuted,
        };
        self.history.iter().rfind(|entry| entry.what == what).map(|entry| entry.note.as_str())
    }

    /// Whether `okstra fix` is the last thing that happened to it.
    pub fn awaits_confirmation(&self) -> bool {
        self.history.last().is_some_and(|entry| entry.what == Happening::FixApplied)
    }

    pub fn happened_in(&self, run: &RunId, what: Happening) -> bool {
        self.history.iter().any(|entry| entry.what == what && entry.run.as_ref() == Some(run))
    }

    pub fn set_state(&mut self, state: FindingState, why: &str, run: Option<&RunId>, at: Timestamp) {
        let what = match state {
            FindingState::Open => Happening::Reopened,
            FindingState::Fixed => Happening::Fixed,
            FindingState::Dismissed => Happening::Dismissed,
            FindingState::Refuted => Happening::Refuted,
        };
        self.state = state;
        self.history.push(HistoryEntry { at, run: run.cloned(), what, note: why.into() });
    }
}

//! The kinds of gate, and the id by which one is stored and shown.

use serde::{Deserialize, Serialize};

use crate::engine::keyword::keywords;

keywords! {
    pub enum GateKind {
        NoChange = "NO-CHANGE",
        /// The commit hook's verdict.
        Commit = "COMMIT",
        /// A script that a commit hook calls, and that the stage changed.
        HookScript = "HOOK-SCRIPT",
        /// Work that is in the worktree and cannot be committed.
        Uncommitted = "UNCOMMITTED",
        OutOfPlan = "OUT-OF-PLAN",
        /// The project's set-up, run again for a stage that changed what it installs.
        Setup = "SETUP",
        Step = "STEP",
        Conformance = "CONFORMANCE",
        /// An entry of the plan's validation checklist.
        Check = "CHECK",
        Red = "RED",
        /// An existing test that was deleted, skipped or weakened.
        TestChanged = "TEST-CHANGED",
        /// Fewer tests pass than the base had and the stage added.
        TestCount = "TEST-COUNT",
        /// A step fails for a reason that the stage's base has too.
        Base = "BASE",
        /// What a stage with no failing test first changed.
        Exemption = "EXEMPTION",
        FileSize = "FILE-SIZE",
        FileSizeAdvisory = "FILE-SIZE-ADVISORY",
    }
}

/// Stored and shown as `KIND`, or as `KIND:subject` for a gate that is about one path or one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct GateId {
    pub kind: GateKind,
    pub subject: Option<String>,
}

impl GateKind {
    pub fn about(self, subject: impl ToString) -> GateId {
        GateId { kind: self, subject: Some(subject.to_string()) }
    }
}

impl From<GateKind> for GateId {
    fn from(kind: GateKind) -> Self {
        Self { kind, subject: None }
    }
}

impl std::fmt::Display for GateId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.subject {
            Some(subject) => write!(f, "{}:{subject}", self.kind),
            None => write!(f, "{}", self.kind),
        }
    }
}

impl From<GateId> for String {
    fn from(id: GateId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for GateId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once(':') {
            Some((kind, subject)) => Ok(kind.parse::<GateKind>()?.about(subject)),
            None => text.parse::<GateKind>().map(Self::from),
        }
    }
}

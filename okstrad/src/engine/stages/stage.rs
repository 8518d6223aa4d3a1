//! One pass over a stage, and whether it passes, is corrected or fails.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::gate_id::{GateId, GateKind};
use super::gates::{Gate, GateStatus};
use crate::engine::convergence::Finding;
use crate::engine::evidence::citations;
use crate::engine::ids::FindingId;
use crate::engine::planning::plan::{Stage, covers};

pub const MAX_CORRECTIONS: u32 = 2;
const REOPENED: &str = "REOPENED";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DeclaredEdit {
    pub path: String,
    pub reason: String,
}

/// The executor's result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ExecutorReply {
    pub summary: String,
    /// The commit's subject, in the project's convention. If it is empty, the stage's title is used.
    pub commit_subject: String,
    pub out_of_plan_edits: Vec<DeclaredEdit>,
    /// Why it will not do the stage. It ends the stage, and nothing is committed.
    pub refusal: Option<String>,
    /// What it could not do.
    pub not_done: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Blocker {
    #[schemars(with = "String")]
    pub id: BlockerId,
    pub summary: String,
    pub detail: String,
    /// As `path:line`.
    pub places: Vec<String>,
    /// Why a correction round cannot fix it. Null if one can.
    pub uncorrectable: Option<String>,
}

/// Where a blocker comes from. It is stored and shown as one string.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub enum BlockerId {
    Gate(GateId),
    Finding(FindingId),
    /// The user's reason for reopening the stage.
    Reopened,
}

impl BlockerId {
    /// The gate that failed, if it is of this kind.
    pub fn gate_of_kind(&self, kind: GateKind) -> Option<&GateId> {
        match self {
            Self::Gate(gate) if gate.kind == kind => Some(gate),
            Self::Gate(_) | Self::Finding(_) | Self::Reopened => None,
        }
    }
}

impl Default for BlockerId {
    fn default() -> Self {
        Self::Finding(FindingId::new(""))
    }
}

impl std::fmt::Display for BlockerId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Gate(gate) => write!(f, "{gate}"),
            Self::Finding(finding) => write!(f, "{finding}"),
            Self::Reopened => f.write_str(REOPENED),
        }
    }
}

impl From<BlockerId> for String {
    fn from(id: BlockerId) -> Self {
        id.to_string()
    }
}

impl From<String> for BlockerId {
    fn from(text: String) -> Self {
        match GateId::try_from(text.clone()) {
            Ok(gate) => Self::Gate(gate),
            Err(_) if text == REOPENED => Self::Reopened,
            Err(_) => Self::Finding(FindingId::new(text)),
        }
    }
}

/// The first pass over a stage, or a correction round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StageRound {
    pub base: String,
    /// The branch's head when the round began.
    pub start: String,
    /// A snapshot commit of the worktree's files when the round began. It differs from `start` if a hook rejected them.
    pub resting: String,
    pub to_fix: Vec<Blocker>,
    pub declared: Vec<DeclaredEdit>,
    pub committed: Option<Committed>,
    /// What the write audit found.
    pub violation: Option<String>,
    /// Why the executor would not do the stage.
    #[serde(default)]
    pub refusal: Option<String>,
    /// What an executor that refused said that it could not do.
    #[serde(default)]
    pub not_done: Vec<String>,
    pub outcome: Option<RoundDecision>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Committed {
    pub head: String,
    pub resting: String,
    /// Every path that differs from the stage's base.
    pub changed: Vec<String>,
    pub summary: String,
    #[serde(default)]
    pub not_done: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case")]
pub enum RoundDecision {
    Pass,
    Correct { blockers: Vec<Blocker> },
    Fail { why: String, blockers: Vec<Blocker> },
}

impl ExecutorReply {
    /// Whether the summary of an executor that changed nothing says that it would not, or could not.
    pub fn reads_as_a_refusal(&self) -> bool {
        const PHRASES: &[&str] = &[
            "refus",
            "declin",
            "cannot",
            "can't",
            "could not",
            "couldn't",
            "unable to",
            "will not",
            "won't",
        ];
        let summary = self.summary.to_lowercase().replace('’', "'");
        PHRASES.iter().any(|phrase| summary.contains(phrase))
    }
}

impl StageRound {
    /// Adds edits outside the plan. A path that is declared again keeps its latest reason.
    pub fn declare(&mut self, edits: Vec<DeclaredEdit>) {
        let all = std::mem::take(&mut self.declared).into_iter().chain(edits);
        let by_path: BTreeMap<_, _> =
            all.map(|edit| (edit.path.trim_end_matches('/').to_owned(), edit)).collect();
        self.declared = by_path.into_values().collect();
    }

    pub fn head(&self) -> &str {
        self.committed.as_ref().map_or(&self.start, |committed| &committed.head)
    }

    /// A commit of the files as the round leaves them.
    pub fn files(&self) -> &str {
        self.committed.as_ref().map_or(&self.resting, |committed| &committed.resting)
    }
}

fn gate_blocker(gate: &Gate) -> Blocker {
    let detail =
        gate.ran.as_ref().map(|ran| format!("$ {}\n{}", ran.command, ran.output)).unwrap_or_default();
    let uncorrectable = (gate.id.kind == GateKind::Base).then(|| gate.detail.clone());
    Blocker {
        id: BlockerId::Gate(gate.id.clone()),
        summary: gate.detail.clone(),
        detail,
        uncorrectable,
        ..Default::default()
    }
}

fn finding_blocker(finding: &Finding, stage: &Stage, changed: &[String]) -> Blocker {
    let located: Vec<_> = citations(&finding.evidence).filter(|cited| cited.cites_a_real_place()).collect();
    let is_planned_or_changed = |path: &str| {
        changed.iter().any(|changed| changed == path)
            || stage.planned_paths().any(|planned| covers(planned, path))
    };
    let uncorrectable = match () {
        () if finding.sources.iter().any(|item| item.claim.plan_change) => Some("it needs a change of plan"),
        () if located.is_empty() => Some("its location does not exist"),
        () if !located.iter().any(|cited| is_planned_or_changed(&cited.path)) => {
            Some("it lies outside the planned and changed files")
        }
        () => None,
    };
    Blocker {
        id: BlockerId::Finding(finding.id.clone()),
        summary: finding.summary.clone(),
        detail: format!("{} {}", finding.detail, finding.suggestion).trim().into(),
        places: located.iter().map(|cited| cited.location()).collect(),
        uncorrectable: uncorrectable.map(String::from),
    }
}

pub struct RoundResults<'a> {
    pub stage: &'a Stage,
    pub round: &'a StageRound,
    pub correction: u32,
    pub gates: &'a [Gate],
    /// `None` where the gates left nothing to verify.
    pub accepted_verifiers: Option<usize>,
    pub findings: &'a [Finding],
}

pub fn decide(results: &RoundResults) -> RoundDecision {
    let RoundResults { stage, round, .. } = results;
    let changed = round.committed.as_ref().map_or(&[][..], |committed| &committed.changed);
    let gate_blockers =
        results.gates.iter().filter(|gate| gate.status == GateStatus::Failed).map(gate_blocker);
    let mut blockers: Vec<_> = gate_blockers
        .chain(results.findings.iter().filter(|f| f.blocks()).map(|f| finding_blocker(f, stage, changed)))
        .collect();
    // No verifier checked whether the earlier blockers were fixed, so they stay open.
    if results.accepted_verifiers.unwrap_or(0) == 0 {
        let unchecked = round.to_fix.iter().filter(|earlier| {
            round.committed.is_none() || !earlier.places.is_empty() || earlier.id == BlockerId::Reopened
        });
        blockers.extend(unchecked.cloned());
    }
    let uncorrectable_reason = blockers.iter().find_map(|blocker| {
        Some(format!("{} cannot be corrected: {}", blocker.id, blocker.uncorrectable.as_ref()?))
    });
    let why = match () {
        () if let Some(violation) = &round.violation => violation.clone(),
        () if let Some(reason) = &round.refusal => format!("the executor refused: {reason}"),
        () if round.committed.is_none() => "the executor failed".into(),
        () if results.accepted_verifiers == Some(0) => "no verifier's result was accepted".into(),
        () if blockers.is_empty() => return RoundDecision::Pass,
        () if let Some(why) = uncorrectable_reason => why,
        () if results.correction >= MAX_CORRECTIONS => {
            format!("blockers are left after {MAX_CORRECTIONS} correction rounds")
        }
        () => return RoundDecision::Correct { blockers },
    };
    RoundDecision::Fail { why, blockers }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blocker_id_is_stored_as_the_text_that_is_shown() {
        for (text, id) in [
            ("FILE-SIZE:src/a:b.rs", BlockerId::Gate(GateKind::FileSize.about("src/a:b.rs"))),
            ("UNCOMMITTED", BlockerId::Gate(GateKind::Uncommitted.into())),
            ("G-001", BlockerId::Finding(FindingId::new("G-001"))),
            ("REOPENED", BlockerId::Reopened),
        ] {
            assert_eq!(serde_json::to_value(&id).unwrap(), serde_json::json!(text));
            assert_eq!(serde_json::from_value::<BlockerId>(serde_json::json!(text)).unwrap(), id);
        }
    }
}

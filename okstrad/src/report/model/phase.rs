//! The phase-specific parts of the report.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::report_parts;
use crate::engine::discussion::revision::Content;
use crate::engine::ids::{EntryId, FindingId, WorkerId};
use crate::engine::keyword::keywords;
use crate::engine::ledger::{StageStatus, StoredPlan};
use crate::engine::options::Rating;
use crate::engine::reproduction::Reproduction;
use crate::engine::stages::gates::Gate;
use crate::engine::stages::stage::{Blocker, DeclaredEdit};
use crate::engine::work::{Acceptance, Experiment, FactOutcome, HandoffLog, HandoffSpec};

keywords! {
    pub enum RecheckStatus {
        Fixed = "fixed",
        StillFails = "still-fails",
        Inconclusive = "inconclusive",
    }
}

report_parts! {
    #[derive(Default)]
    #[serde(default)]
    pub struct PhaseParts {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub options: Vec<OptionRow>,
        /// The technical facts that are unproven, or that were tested.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub facts: Vec<FactRow>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub plan: Option<StoredPlan>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub stages: Vec<StageRow>,
        /// In an implementation: the `pre` checks, and the checks that are not commands.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub checklist: Vec<Gate>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub acceptance: Option<AcceptanceRow>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub handoff: Option<HandoffRow>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub rechecks: Vec<RecheckRow>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub discussion: Option<DiscussionPart>,
    }

    pub struct OptionRow {
        pub id: String,
        pub finding: FindingId,
        pub title: String,
        pub trade_offs: String,
        /// `feasible`, `disputed`, `not feasible` or `unproven`.
        pub feasibility: String,
        /// Its authors' ratings together. `recommended` and `why` are okstra's, from the picks and the votes.
        #[serde(flatten)]
        pub rating: Rating,
    }

    pub struct FactRow {
        pub id: String,
        pub text: String,
        pub outcome: FactOutcome,
        pub experiments: Vec<(WorkerId, Experiment)>,
    }

    pub struct StageRow {
        pub number: u32,
        pub title: String,
        pub depends_on: Vec<u32>,
        pub status: StageStatus,
        pub branch: String,
        pub head_commit: Option<String>,
        /// Why it failed, or why it was not worked on.
        pub note: Option<String>,
        pub open_blockers: Vec<Blocker>,
        pub out_of_plan_edits: Vec<DeclaredEdit>,
        pub rounds: Vec<RoundRow>,
        /// What the executor said that it could not do.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub not_done: Vec<String>,
    }

    pub struct RoundRow {
        pub stage: u32,
        /// 0 for the first pass.
        pub round: u32,
        pub head_commit: String,
        pub to_fix: Vec<String>,
        /// The executor's own account of the round.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub summary: String,
        pub gates: Vec<Gate>,
    }

    pub struct AcceptanceRow {
        pub verdict: Acceptance,
        pub commit: String,
        /// What blocks it, or the open conditions.
        pub reasons: Vec<String>,
        pub gates: Vec<Gate>,
        /// The acceptance critic's candidates: `confirmed` or `downgraded`.
        pub candidates: Vec<(String, String)>,
        pub residual_risks: Vec<String>,
    }

    pub struct HandoffRow {
        #[serde(flatten)]
        pub choices: HandoffSpec,
        #[serde(flatten)]
        pub log: HandoffLog,
    }

    pub struct RecheckRow {
        pub finding: FindingId,
        pub summary: String,
        pub status: RecheckStatus,
        pub reproduction: Reproduction,
    }

    pub struct DiscussionPart {
        pub revision: EntryId,
        pub digest: String,
        pub direction: String,
        pub risk: String,
        #[serde(flatten)]
        pub content: Content,
        /// Research cycles, those before any reopening included.
        pub cycles: u32,
        pub questions: Vec<ExchangeRow>,
        pub failures: Vec<FailureRow>,
    }

    pub struct ExchangeRow {
        pub id: EntryId,
        pub from: String,
        pub to: String,
        pub question: String,
        pub outcome: String,
    }

    pub struct FailureRow {
        pub id: EntryId,
        pub failure: String,
        pub recovery: String,
    }
}

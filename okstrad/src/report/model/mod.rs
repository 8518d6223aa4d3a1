//! The report as `final-report-<type>-<seq>.data.json` holds it.

mod phase;
mod source;

use jiff::Timestamp;
pub use phase::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use source::FindingSource;

pub use crate::engine::accounts::TokenUsage;
use crate::engine::answers::AnswerOutcome;
use crate::engine::attempt::AttemptStatus;
use crate::engine::convergence::{Class, SourceItem, Vote};
use crate::engine::evidence::{Citation, Evidence, citations};
use crate::engine::finding_list::FindingState;
use crate::engine::finding_list::standing::ListSummary;
use crate::engine::ids::{AttemptId, FindingId, RunId, WorkerId};
use crate::engine::keyword::keywords;
use crate::engine::planning::questions::OpenQuestion;
use crate::engine::results::Severity;
use crate::engine::routing::{Direction, NextPhase};
use crate::engine::run::{CheckRun, Omission};
use crate::engine::task::TaskType;
use crate::engine::usage::Usage;

macro_rules! report_parts {
    ($($item:item)+) => {$(
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $item
    )+};
}

pub(super) use report_parts;

keywords! {
    pub enum WorkerStatus {
        Ok = "ok",
        Partial = "partial",
        Failed = "failed",
        NotAsked = "not asked",
    }
}

keywords! {
    pub enum Confidence {
        Normal = "normal",
        SingleVendor = "single-vendor",
        Reduced = "reduced",
    }
}

keywords! {
    pub enum Origin {
        OutOfPlan = "out-of-plan",
        VerifierConcern = "verifier-concern",
        ScopeBoundary = "scope-boundary",
        OpenQuestion = "open-question",
        Manual = "manual",
    }
}

keywords! {
    pub enum Priority {
        P0 = "P0",
        P1 = "P1",
        P2 = "P2",
    }
}

report_parts! {
    pub struct Report {
        pub schema_version: String,
        pub header: Header,
        pub verdict: Conclusion,
        /// In reading order: proven, consensus, differences, refuted, unverified, each most severe first.
        pub findings: Vec<ReportedFinding>,
        /// In a code review: the open findings, one entry for each fix. By proof, then severity, then support.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub entries: Vec<Entry>,
        /// In a review: what is fixed, still open and new in the branch's list.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub list: Option<ListSummary>,
        pub cross_verification: CrossVerification,
        pub evidence: EvidenceIndex,
        /// For `improvement-discovery`: the confirmed findings within the cap.
        pub candidates: Vec<Candidate>,
        pub check: Option<CheckSummary>,
        #[serde(flatten)]
        pub phase: PhaseParts,
        pub missing_information: Vec<MissingRow>,
        pub clarification_items: Vec<Clarification>,
        /// What became of each answer that the user had given before this run.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub earlier_answers: Vec<AnswerRow>,
        pub ticket_coverage: Vec<TicketRow>,
        pub follow_ups: Vec<FollowUp>,
        /// What the snapshot left out.
        pub not_in_snapshot: Vec<Omission>,
        pub workers: Vec<WorkerRow>,
        pub attempts: Vec<AttemptRow>,
        pub token_usage: TokenUsage,
    }

    pub struct Header {
        pub run: RunId,
        pub task_key: String,
        pub task_type: TaskType,
        pub title: String,
        pub snapshot: String,
        /// The reviewed change, in a code review.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub review: Option<crate::engine::review::Change>,
        pub confidence: Confidence,
        pub language: String,
        /// True in the demo, where no model was called.
        pub scripted: bool,
        /// In a run that may run a model's code, what confined it: a mechanism, `off` or `unavailable`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub sandbox: Option<String>,
        #[schemars(with = "String")]
        pub started_at: Timestamp,
        #[schemars(with = "String")]
        pub finished_at: Timestamp,
    }

    pub struct Conclusion {
        /// Like `summary` and `nextSteps`, written by the report writer, or in a review by okstra. Otherwise empty.
        pub conclusion: String,
        pub summary: String,
        pub next_steps: Vec<String>,
        pub direction: Direction,
        /// Whatever weakens the verdict.
        pub caveats: Vec<String>,
        pub next_recommended_phase: NextPhase,
        pub next_command: String,
    }

    pub struct ReportedFinding {
        pub id: FindingId,
        /// In a review: its number in the branch's list, which later reviews keep.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub number: Option<u32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub state: Option<FindingState>,
        /// In a review: what SARIF knows it by, which later reviews keep.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub fingerprint: Option<String>,
        /// In a review: the first of its cited lines that the change wrote.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub changed_lines: Option<Citation>,
        pub summary: String,
        pub detail: String,
        pub suggestion: String,
        pub severity: Severity,
        /// The severity that its authors gave, if the voters changed it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub claimed_severity: Option<Severity>,
        /// The severity that `--fail-on` goes by, if the votes that lowered it are too weak to pass a gate.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub fail_on_severity: Option<Severity>,
        /// The change means to behave this way, so this is changed behaviour and perhaps no defect.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub intended: bool,
        /// The same on all the findings that one fix would mend.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub same_fix: Option<FindingId>,
        pub classification: Class,
        pub ticket_ids: Vec<String>,
        pub authors: Vec<WorkerId>,
        pub source_items: Vec<String>,
        /// Each worker's original claim, unabridged.
        pub sources: Vec<SourceItem>,
        pub evidence: Vec<Evidence>,
        pub votes: Vec<ReportedVote>,
        /// The result of its reproduction test, if that was run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reproduction: Option<crate::engine::reproduction::Reproduction>,
        /// Why it has no test, and so rests on the workers' reading alone.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub not_run: Option<String>,
        /// Set if the prover calls the behaviour intended.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub intended_because: Option<String>,
        /// Whether it keeps a stage or a task from passing, unless it was refuted.
        pub blocking: bool,
        /// A blocker that a later round fixed.
        pub corrected: bool,
        pub stage: Option<u32>,
        /// `convergence`, `convergence correction-r<N>`, `gate`, or `list` for a finding of an earlier review.
        #[schemars(with = "String")]
        pub source: FindingSource,
    }

    /// The findings that one fix would mend.
    #[schemars(rename = "ReviewEntry")]
    pub struct Entry {
        /// The first speaks for them all.
        pub findings: Vec<FindingId>,
        /// That of the gravest.
        pub severity: Severity,
        pub places: Vec<Place>,
    }

    #[schemars(rename = "ReviewPlace")]
    pub struct Place {
        pub path: String,
        pub line: Option<usize>,
    }

    pub struct ReportedVote {
        #[serde(flatten)]
        pub vote: Vote,
        /// True for the one vote of each voter that counted towards the class.
        pub counted: bool,
    }

    pub struct CrossVerification {
        pub rounds: u32,
        pub consensus: Vec<CrossVerificationRow>,
        pub differences: Vec<CrossVerificationRow>,
        pub critic_gaps: CriticGaps,
        pub correction_rounds: Vec<RoundRow>,
    }

    /// A finding with consensus (`CV-001`), or a contested one (`D-001`).
    #[schemars(rename = "Anchor")]
    pub struct CrossVerificationRow {
        pub id: String,
        pub finding: FindingId,
        pub summary: String,
        pub supported_by: Vec<WorkerId>,
        pub refuted_by: Vec<WorkerId>,
        pub evidence: Vec<String>,
    }

    pub struct CriticGaps {
        pub proposed: usize,
        pub merged: usize,
        pub unverified: usize,
        pub rejected: Vec<RejectedGap>,
    }

    pub struct RejectedGap {
        pub id: FindingId,
        pub summary: String,
        pub votes: Vec<Vote>,
    }

    pub struct EvidenceIndex {
        /// The sound citations of the findings with consensus.
        pub primary: Vec<EvidenceRow>,
    }

    pub struct EvidenceRow {
        pub id: String,
        pub finding: FindingId,
        pub source: String,
        #[serde(flatten)]
        pub evidence: Evidence,
    }

    pub struct Candidate {
        pub finding: FindingId,
        pub summary: String,
        pub next_phase: TaskType,
        pub command: String,
    }

    pub struct CheckSummary {
        pub command: String,
        pub failures: usize,
        pub runs: Vec<CheckRun>,
    }

    pub struct MissingRow {
        pub id: String,
        pub text: String,
        /// A worker, `critic` or `census`.
        pub source: String,
        /// The ticket that no result addresses.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub ticket: Option<String>,
    }

    pub struct Clarification {
        /// `A1` for material, and `Q1` for an answer.
        pub id: String,
        pub question: String,
        pub why: String,
        pub blocking: bool,
        pub asked_by: WorkerId,
    }

    pub struct AnswerRow {
        pub question: String,
        pub answer: String,
        pub outcome: AnswerOutcome,
        /// What each worker says that it did with the answer.
        pub notes: Vec<String>,
    }

    pub struct TicketRow {
        pub ticket: String,
        pub findings: Vec<FindingId>,
        /// The ids of its other rows: options, facts, steps, stages and missing information.
        pub rows: Vec<String>,
    }

    pub struct FollowUp {
        pub id: String,
        pub origin: Origin,
        pub new_task_id: String,
        pub title: String,
        pub suggested_type: TaskType,
        pub scope: String,
        pub reason: String,
        pub priority: Priority,
        /// Whether it becomes a `todo` task.
        pub auto_spawn: bool,
        pub command: String,
    }

    pub struct WorkerRow {
        pub id: WorkerId,
        pub provider: String,
        pub vendor: String,
        /// `ok`, `partial` if some of its calls failed, `failed` if all did, or `not asked`.
        #[schemars(with = "String")]
        pub status: WorkerStatus,
        /// The worker's own summary of what it found.
        pub summary: String,
        pub requested_model: Option<String>,
        pub served_models: Vec<String>,
        pub seconds: f64,
        pub usage: TokenUsage,
    }

    pub struct AttemptRow {
        pub id: AttemptId,
        pub worker: WorkerId,
        pub dispatch_kind: String,
        pub state: AttemptStatus,
        pub error: Option<String>,
        pub error_kind: Option<String>,
        pub exit_code: Option<i32>,
        pub runner: String,
        /// When a queued attempt that waits out a usage limit will start.
        #[schemars(with = "Option<String>")]
        pub waiting_until: Option<Timestamp>,
        #[schemars(with = "Option<String>")]
        pub started_at: Option<Timestamp>,
        #[schemars(with = "Option<String>")]
        pub ended_at: Option<Timestamp>,
        pub served_model: Option<String>,
        pub usage: Option<Usage>,
        /// Its cost comes from the user's prices.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub priced: bool,
    }
}

impl Report {
    pub fn questions(&self) -> impl Iterator<Item = OpenQuestion> {
        self.clarification_items.iter().cloned().map(
            |Clarification { id, question, why, blocking, .. }| OpenQuestion {
                id,
                text: question,
                why,
                blocking,
            },
        )
    }
}

impl ReportedFinding {
    pub(super) fn is_gate(&self) -> bool {
        self.source == FindingSource::Gate
    }

    /// The severity that `--fail-on` goes by.
    pub fn gate_severity(&self) -> Severity {
        self.fail_on_severity.unwrap_or(self.severity)
    }

    /// Not refuted, corrected, fixed or dismissed.
    pub fn is_open(&self) -> bool {
        match self.state {
            Some(state) => state == FindingState::Open,
            None => self.classification != Class::WorkerUnique && !self.corrected,
        }
    }

    /// Its sound citations. A finding with consensus that has none falls back on those of its counted votes.
    pub(super) fn supporting_citations(&self) -> Vec<&Citation> {
        let mut sound: Vec<_> = citations(&self.evidence).filter(|cited| cited.is_sound()).collect();
        if sound.is_empty() && self.classification.is_consensus() {
            let counted = self.votes.iter().filter(|vote| vote.counted);
            for cited in counted.flat_map(|vote| citations(&vote.vote.evidence)) {
                if cited.is_sound() && !sound.contains(&cited) {
                    sound.push(cited);
                }
            }
        }
        sound
    }
}

//! A finding, its sources and its votes.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::evidence::{self, Evidence};
use crate::engine::ids::{FindingId, WorkerId};
use crate::engine::keyword::keywords;
use crate::engine::reproduction::{ReproStatus, Reproduction};
use crate::engine::results::{Basis, Claim, Severity, Verdict};

keywords! {
    pub enum Class {
        FullConsensus = "full-consensus",
        PartialConsensus = "partial-consensus",
        Contested = "contested",
        /// The only class that is called refuted.
        WorkerUnique = "worker-unique",
        Unverified = "unverified",
    }
}

impl Class {
    pub fn is_consensus(self) -> bool {
        matches!(self, Self::FullConsensus | Self::PartialConsensus)
    }
}

/// One worker's claim, unabridged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceItem {
    pub worker: WorkerId,
    /// Its index among that worker's findings.
    pub position: usize,
    pub claim: Claim,
}

impl SourceItem {
    pub fn reference(&self) -> String {
        format!("{}:{}", self.worker, self.claim.id)
    }

    pub(super) fn sort_key(&self) -> (&WorkerId, usize) {
        (&self.worker, self.position)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Vote {
    pub worker: WorkerId,
    pub round: u32,
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basis: Option<Basis>,
    pub reason: String,
    pub evidence: Vec<Evidence>,
    /// The voter's own rating, in a review.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    /// The voter says that the change means to behave this way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub intended: bool,
}

impl Vote {
    pub(super) fn is_countable(&self) -> bool {
        self.verdict != Verdict::Unverifiable && !evidence::is_ungrounded(&self.evidence)
    }

    pub(super) fn has_sound_citation(&self) -> bool {
        evidence::has_sound_citation(&self.evidence)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub id: FindingId,
    pub summary: String,
    pub detail: String,
    pub suggestion: String,
    pub severity: Severity,
    pub ticket_ids: Vec<String>,
    pub evidence: Vec<Evidence>,
    pub authors: Vec<WorkerId>,
    /// The worker whose second look raised it. Its author is then the critic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_by: Option<WorkerId>,
    /// The first of the findings that one fix would resolve along with this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_fix: Option<FindingId>,
    pub sources: Vec<SourceItem>,
    pub votes: Vec<Vote>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproduction: Option<Reproduction>,
    /// Why the prover gave no test for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_run: Option<String>,
    /// Set if the prover calls the behaviour intended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub intended_because: Option<String>,
    /// Absent while the finding is queued.
    pub class: Option<Class>,
}

impl Finding {
    /// Merges a group into one finding, with the wording of the best-cited item, the highest severity and all the
    /// evidence.
    pub(super) fn merge(id: FindingId, sources: Vec<SourceItem>) -> Self {
        let claims = || sources.iter().map(|item| &item.claim);
        let sound_citations =
            |claim: &Claim| evidence::citations(&claim.evidence).filter(|c| c.is_sound()).count();
        let best = claims().min_by_key(|claim| (Reverse(sound_citations(claim)), claim.severity));
        let best = best.cloned().unwrap_or_default();
        let mut evidence: Vec<Evidence> = Vec::new();
        for piece in best.evidence.iter().chain(claims().flat_map(|claim| &claim.evidence)) {
            if !evidence.iter().any(|kept| is_same_evidence(kept, piece)) {
                evidence.push(piece.clone());
            }
        }
        let mut authors: Vec<_> = sources.iter().map(|item| item.worker.clone()).collect();
        authors.dedup();
        Self {
            id,
            summary: best.summary,
            detail: best.detail,
            suggestion: best.suggestion,
            severity: claims().map(|claim| claim.severity).min().unwrap_or_default(),
            ticket_ids: best.ticket_ids,
            evidence,
            authors,
            found_by: None,
            same_fix: None,
            sources,
            votes: Vec::new(),
            reproduction: None,
            not_run: None,
            intended_because: None,
            class: None,
        }
    }

    pub(super) fn has_repro_status(&self, status: ReproStatus) -> bool {
        self.reproduction.as_ref().is_some_and(|reproduction| reproduction.status == status)
    }

    /// The class for unanimous agreement: only partial consensus if the finding's test did not reproduce it.
    pub(super) fn full_consensus(&self) -> Class {
        if self.has_repro_status(ReproStatus::NotReproduced) {
            Class::PartialConsensus
        } else {
            Class::FullConsensus
        }
    }

    pub fn is_blocking(&self) -> bool {
        self.sources.iter().any(|item| item.claim.blocking)
    }

    /// Whether it is blocking and has not been refuted.
    pub fn blocks(&self) -> bool {
        self.is_blocking() && self.class != Some(Class::WorkerUnique)
    }

    pub fn is_ungrounded(&self) -> bool {
        evidence::is_ungrounded(&self.evidence)
    }

    pub fn was_raised_by(&self, worker: &WorkerId) -> bool {
        self.authors.contains(worker) || self.found_by.as_ref() == Some(worker)
    }

    pub fn voters<'a>(&'a self, analysers: &'a [WorkerId]) -> impl Iterator<Item = &'a WorkerId> {
        analysers.iter().filter(|analyser| !self.was_raised_by(analyser))
    }

    /// The voter's vote that counts. A later vote changes the verdict only if it has a sound citation, and repeating a
    /// verdict without its citation does not weaken it.
    pub fn counted_vote(&self, voter: &WorkerId) -> Option<&Vote> {
        let counted = self.votes.iter().filter(|vote| vote.worker == *voter && vote.is_countable());
        counted.reduce(|current, later| {
            let restates = later.verdict == current.verdict && !current.has_sound_citation();
            if later.has_sound_citation() || restates { later } else { current }
        })
    }
}

fn is_same_evidence(a: &Evidence, b: &Evidence) -> bool {
    match (a, b) {
        (Evidence::File(a), Evidence::File(b)) if a.is_sound() && b.is_sound() => {
            a.location() == b.location()
        }
        _ => a == b,
    }
}

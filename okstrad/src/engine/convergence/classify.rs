//! Classifies a finding by its votes.

use super::Convergence;
use super::finding::{Class, Finding, Vote};
use crate::engine::evidence::{Citation, citations, has_sound_citation};
use crate::engine::ids::WorkerId;
use crate::engine::reproduction::Reproduction;
use crate::engine::results::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Classification {
    Settled(Class),
    /// The finding stays in the voting queue, and gets this class if no later round settles it.
    Queued(Class),
}

impl Classification {
    pub fn settled(self) -> Option<Class> {
        match self {
            Self::Settled(class) => Some(class),
            Self::Queued(_) => None,
        }
    }

    pub fn final_class(self) -> Class {
        match self {
            Self::Settled(class) | Self::Queued(class) => class,
        }
    }
}

impl Convergence {
    pub(super) fn classify(&self, finding: &Finding) -> Classification {
        let needs_disproof = self.rules.needs_disproof_from.is_some_and(|least| finding.severity <= least);
        match classify_by_votes(finding, &self.analysers) {
            Classification::Settled(Class::WorkerUnique)
                if needs_disproof && !is_disproved(finding, &self.analysers) =>
            {
                Classification::Queued(Class::Contested)
            }
            classification => classification,
        }
    }
}

/// Whether a voter cited code that disproves the finding. A supporting vote with a broken citation still prevents this,
/// since a citation error does not show that the defect is unreal.
fn is_disproved(finding: &Finding, analysers: &[WorkerId]) -> bool {
    let shows_code = |vote: &Vote| citations(&vote.evidence).any(Citation::shows_current_code);
    let is_uncounted_support = |vote: &Vote| {
        matches!(vote.verdict, Verdict::Survives | Verdict::SurvivesWithCaveat)
            && finding.counted_vote(&vote.worker).is_none()
    };
    finding.voters(analysers).filter_map(|voter| finding.counted_vote(voter)).any(shows_code)
        && !finding.votes.iter().any(is_uncounted_support)
}

fn classify_by_votes(finding: &Finding, analysers: &[WorkerId]) -> Classification {
    let voters = finding.voters(analysers).count();
    let counted = finding.voters(analysers).filter_map(|voter| finding.counted_vote(voter));
    let (against, support): (Vec<_>, Vec<_>) = counted.partition(|vote| vote.verdict == Verdict::Refuted);
    let grounded = !finding.is_ungrounded() || support.iter().any(|vote| vote.has_sound_citation());
    let consensus = |class| if grounded { class } else { Class::Unverified };
    let has_one_author = finding.authors.len() == 1;

    match (support.is_empty(), against.is_empty()) {
        (true, true) if has_one_author => Classification::Queued(Class::Unverified),
        (true, true) => Classification::Queued(consensus(Class::PartialConsensus)),
        (false, true)
            if support.len() == voters && support.iter().all(|vote| vote.verdict == Verdict::Survives) =>
        {
            Classification::Settled(consensus(finding.full_consensus()))
        }
        (false, true) => Classification::Settled(consensus(Class::PartialConsensus)),
        (true, false)
            if has_one_author
                && !finding.reproduction.as_ref().is_some_and(Reproduction::fails_as_expected)
                && (against.iter().any(|vote| vote.has_sound_citation())
                    || !has_sound_citation(&finding.evidence)) =>
        {
            Classification::Settled(Class::WorkerUnique)
        }
        (_, false) => Classification::Queued(Class::Contested),
    }
}

//! The table that turns votes into a class.

use super::Convergence;
use super::finding::{Class, Finding, Vote};
use crate::engine::evidence::{Citation, citations, has_sound_citation};
use crate::engine::ids::WorkerId;
use crate::engine::reproduction::ReproStatus;
use crate::engine::results::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Settled(Class),
    /// Stays queued, and gets this class if no later round settles it.
    Queued(Class),
}

impl Decision {
    pub fn settled(self) -> Option<Class> {
        match self {
            Self::Settled(class) => Some(class),
            Self::Queued(_) => None,
        }
    }

    pub fn at_the_end(self) -> Class {
        match self {
            Self::Settled(class) | Self::Queued(class) => class,
        }
    }
}

impl Convergence {
    pub(super) fn decide(&self, finding: &Finding) -> Decision {
        let needs_disproof = self.rules.needs_disproof_from.is_some_and(|least| finding.severity <= least);
        match by_the_table(finding, &self.analysers) {
            Decision::Settled(Class::WorkerUnique)
                if needs_disproof && !is_disproved(finding, &self.analysers) =>
            {
                Decision::Queued(Class::Contested)
            }
            decision => decision,
        }
    }
}

/// A slip in a citation, be it the author's or a supporter's, says nothing of whether the defect is real.
fn is_disproved(finding: &Finding, analysers: &[WorkerId]) -> bool {
    let shows_code = |vote: &Vote| citations(&vote.evidence).any(Citation::shows_current_code);
    let is_uncounted_support = |vote: &Vote| {
        matches!(vote.verdict, Verdict::Survives | Verdict::SurvivesWithCaveat)
            && finding.standing_vote(&vote.worker).is_none()
    };
    finding.voters(analysers).filter_map(|voter| finding.standing_vote(voter)).any(shows_code)
        && !finding.votes.iter().any(is_uncounted_support)
}

fn by_the_table(finding: &Finding, analysers: &[WorkerId]) -> Decision {
    let voters = finding.voters(analysers).count();
    let counted = finding.voters(analysers).filter_map(|voter| finding.standing_vote(voter));
    let (against, support): (Vec<_>, Vec<_>) = counted.partition(|vote| vote.verdict == Verdict::Refuted);
    let grounded = !finding.is_ungrounded() || support.iter().any(|vote| vote.is_backed());
    let consensus = |class| if grounded { class } else { Class::Unverified };
    let lone_author = finding.authors.len() == 1;

    match (support.is_empty(), against.is_empty()) {
        (true, true) if lone_author => Decision::Queued(Class::Unverified),
        (true, true) => Decision::Queued(consensus(Class::PartialConsensus)),
        (false, true)
            if support.len() == voters && support.iter().all(|vote| vote.verdict == Verdict::Survives) =>
        {
            Decision::Settled(consensus(finding.full_consensus()))
        }
        (false, true) => Decision::Settled(consensus(Class::PartialConsensus)),
        (true, false)
            if lone_author
                && !finding.is(ReproStatus::Reproduced)
                && (against.iter().any(|vote| vote.is_backed())
                    || !has_sound_citation(&finding.evidence)) =>
        {
            Decision::Settled(Class::WorkerUnique)
        }
        (_, false) => Decision::Queued(Class::Contested),
    }
}

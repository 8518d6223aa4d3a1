//! What the voters make of a finding besides its truth: how severe it is, and whether the behaviour is intended.

use std::collections::BTreeSet;

use super::finding::{Finding, Vote};
use crate::engine::results::Severity;

/// One voter cannot lower a severity so that `--fail-on` passes.
const VOTERS_TO_PASS_THE_GATE: usize = 2;

impl Finding {
    fn counted_votes(&self) -> Vec<&Vote> {
        let voters: BTreeSet<_> = self.votes.iter().map(|vote| &vote.worker).collect();
        voters.into_iter().filter_map(|voter| self.counted_vote(voter)).collect()
    }

    /// The authors' severity, unless every counted voter moves it the same way. It then moves as far as all agree.
    pub fn judged_severity(&self) -> Severity {
        let votes = self.counted_votes();
        let ratings = || votes.iter().map(|vote| vote.severity.unwrap_or(self.severity));
        match ratings().min().zip(ratings().max()) {
            Some((worst, mildest)) => self.severity.clamp(worst, mildest),
            None => self.severity,
        }
    }

    /// The severity that `--fail-on` goes by. It follows a lowering only by two voters, one with a sound citation.
    pub fn gate_severity(&self) -> Severity {
        let votes = self.counted_votes();
        let may_be_lowered =
            votes.len() >= VOTERS_TO_PASS_THE_GATE && votes.iter().any(|vote| vote.has_sound_citation());
        if may_be_lowered { self.judged_severity() } else { self.judged_severity().min(self.severity) }
    }

    /// Whether every counted voter says that the change means to behave this way.
    pub fn is_intended(&self) -> bool {
        let votes = self.counted_votes();
        !votes.is_empty() && votes.iter().all(|vote| vote.intended)
    }
}

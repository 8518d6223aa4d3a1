//! From independent analyses to classified findings: grouping, blind rounds and the critic's gaps.

mod by_rule;
mod classify;
mod critic;
mod finding;
pub mod grouping;
mod proof;
mod rounds;
mod same_fix;
mod severity;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use classify::Classification;
pub use critic::{Gap, GapOutcome};
pub use finding::{Class, Finding, SourceItem, Vote};
pub use proof::ProofState;
pub use rounds::{Assignment, BlindFinding, Reply};

use super::ids::{FindingId, WorkerId};
use super::run::ConvergenceRules;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Convergence {
    pub rules: ConvergenceRules,
    pub seed: u32,
    /// The workers with an accepted analysis, in order of id.
    pub analysers: Vec<WorkerId>,
    pub findings: Vec<Finding>,
    pub rounds_applied: u32,
    /// Absent until the critic's gaps have been applied.
    pub gaps: Option<Vec<Gap>>,
    pub finalized: bool,
    #[serde(default)]
    pub proof: ProofState,
}

impl Convergence {
    /// Numbers the groups and settles those that need no vote.
    pub fn seed(
        mut groups: Vec<Vec<SourceItem>>,
        mut analysers: Vec<WorkerId>,
        rules: ConvergenceRules,
        seed: u32,
    ) -> Self {
        // Results arrive in any order; unsorted, a replay would number the findings differently.
        analysers.sort();
        groups.iter_mut().for_each(|group| group.sort_by(|a, b| a.sort_key().cmp(&b.sort_key())));
        groups.sort_by_cached_key(|group| {
            let most_severe = group.iter().map(|item| item.claim.severity).min();
            (most_severe, group.first().map(|item| (item.worker.clone(), item.position)))
        });
        let groups = groups.into_iter().filter(|group| !group.is_empty());
        let findings =
            groups.zip(1..).map(|(group, number)| Finding::merge(FindingId::numbered('G', number), group));
        let mut state = Self {
            rules,
            seed,
            analysers,
            findings: Vec::new(),
            rounds_applied: 0,
            gaps: None,
            finalized: false,
            proof: ProofState::default(),
        };
        for mut finding in findings {
            finding.class = state.class_without_votes(&finding);
            state.findings.push(finding);
        }
        state
    }

    /// Continues the numbering after the run's earlier findings, since ids must be unique within its report.
    pub fn number_after(&mut self, earlier: usize) {
        self.findings
            .iter_mut()
            .zip(earlier + 1..)
            .for_each(|(finding, number)| finding.id = FindingId::numbered('G', number));
    }

    /// False with fewer than two analysers, or if the project turned convergence off.
    pub fn cross_verifies(&self) -> bool {
        self.rules.enabled && self.analysers.len() >= 2
    }

    fn class_without_votes(&self, finding: &Finding) -> Option<Class> {
        if finding.authors.iter().all(WorkerId::is_critic) {
            return None;
        }
        if !self.cross_verifies() || (self.rules.blockers_only && !finding.is_blocking()) {
            return Some(Class::Unverified);
        }
        let authors_needed = if self.rules.trust_agreement { 2 } else { self.analysers.len() };
        (finding.authors.len() >= authors_needed && !finding.is_ungrounded())
            .then(|| finding.full_consensus())
    }

    /// Each finding whose stored class is not the one that its stored votes give, with the class that they give.
    pub fn misclassified(&self) -> Vec<(&Finding, Option<Class>)> {
        let from_votes = |finding: &Finding| {
            let classification = self.classify(finding);
            self.class_without_votes(finding).or(if self.finalized {
                Some(classification.final_class())
            } else {
                classification.settled()
            })
        };
        let recomputed = self.findings.iter().map(|finding| (finding, from_votes(finding)));
        recomputed.filter(|(finding, class)| finding.class != *class).collect()
    }

    /// Gives every finding that is still queued its final class.
    pub fn finalize(&mut self) {
        self.classify_queue(|classification| Some(classification.final_class()));
        self.record_gaps_of_second_look();
        self.findings.iter_mut().for_each(Finding::mark_if_intended);
        self.finalized = true;
    }

    fn classify_queue(&mut self, class_for: impl Fn(Classification) -> Option<Class>) {
        for at in 0..self.findings.len() {
            let finding = &self.findings[at];
            self.findings[at].class = finding.class.or_else(|| class_for(self.classify(finding)));
        }
    }
}

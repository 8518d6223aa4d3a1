//! Gaps: findings that the critic says the analysers missed. The analysers vote on them once.

use serde::{Deserialize, Serialize};

use super::Convergence;
use super::finding::{Class, Finding, SourceItem};
use super::rounds::{self, Assignment, Reply};
use crate::engine::ids::{FindingId, WorkerId};
use crate::engine::results::{Claim, Verdict};

/// The author of every gap. The critic is a separate invocation, and not an analyser.
const AUTHOR: &str = WorkerId::CRITIC;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case")]
pub enum GapOutcome {
    Merged { finding: FindingId },
    Rejected,
    Unjudged,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub finding: Finding,
    pub outcome: GapOutcome,
}

/// `found_by` gets no vote on them.
fn as_findings(gaps: &[Claim], found_by: Option<&WorkerId>) -> Vec<Finding> {
    let finding = |(position, claim): (usize, &Claim)| {
        let item = SourceItem { worker: WorkerId::new(AUTHOR), position, claim: claim.clone() };
        let gap = Finding::merge(FindingId::numbered('C', position + 1), vec![item]);
        Finding { found_by: found_by.cloned(), ..gap }
    };
    gaps.iter().enumerate().map(finding).collect()
}

impl Convergence {
    pub fn plan_gaps(
        &self,
        gaps: &[Claim],
        found_by: Option<&WorkerId>,
        available: &[WorkerId],
    ) -> Vec<Assignment> {
        self.assign(as_findings(gaps, found_by).iter(), 1, available)
    }

    /// Returns each vote that was dropped, and why.
    pub fn apply_gaps(
        &mut self,
        gaps: &[Claim],
        found_by: Option<&WorkerId>,
        replies: &[Reply],
    ) -> Vec<(WorkerId, String)> {
        let mut findings = as_findings(gaps, found_by);
        let dropped = rounds::record_votes(&mut findings, replies, 1);
        let judged = findings.into_iter().map(|finding| Gap { outcome: self.judge(&finding), finding });
        self.gaps = Some(judged.collect());
        dropped
    }

    fn judge(&mut self, gap: &Finding) -> GapOutcome {
        let verdicts: Vec<_> =
            self.analysers.iter().filter_map(|voter| Some(gap.counted_vote(voter)?.verdict)).collect();
        if verdicts.contains(&Verdict::Refuted) {
            return GapOutcome::Rejected;
        }
        let class = self.classify(gap).final_class();
        if !class.is_consensus() {
            return GapOutcome::Unjudged;
        }
        self.adopt(gap, class)
    }

    /// Used in a code review, so that a defect is not lost because only the critic saw it. Each unmerged gap is
    /// classified like an analyser's finding with the same votes, and is dropped only if refuted.
    pub fn keep_unrefuted_gaps(&mut self) {
        let mut gaps = self.gaps.take().unwrap_or_default();
        for gap in gaps.iter_mut().filter(|gap| !matches!(gap.outcome, GapOutcome::Merged { .. })) {
            let class = self.classify(&gap.finding).final_class();
            if class != Class::WorkerUnique {
                gap.outcome = self.adopt(&gap.finding, class);
            }
        }
        self.gaps = Some(gaps);
    }

    /// Queues the findings of a review's second look beside the analysers', so that one round covers both. No critic
    /// is asked afterwards.
    pub fn add_second_look(&mut self, second_look: Option<(&WorkerId, &[Claim])>) {
        self.gaps = Some(Vec::new());
        let Some((worker, claims)) = second_look else { return };
        for gap in as_findings(claims, Some(worker)) {
            let id = FindingId::numbered('G', self.findings.len() + 1);
            self.findings.push(Finding { id, ..gap });
        }
    }

    /// Lists the second look's findings as gaps once they are classified. As with any gap, a refuted one is no finding.
    pub(super) fn record_gaps_of_second_look(&mut self) {
        // A separate critic's gaps are listed when they are judged.
        if self.gaps.as_ref().is_some_and(|gaps| !gaps.is_empty()) {
            return;
        }
        let is_rejected =
            |finding: &Finding| finding.found_by.is_some() && finding.class == Some(Class::WorkerUnique);
        for finding in self.findings.iter().filter(|finding| finding.found_by.is_some()) {
            let merged = GapOutcome::Merged { finding: finding.id.clone() };
            let outcome = if is_rejected(finding) { GapOutcome::Rejected } else { merged };
            self.gaps.get_or_insert_default().push(Gap { finding: finding.clone(), outcome });
        }
        self.findings.retain(|finding| !is_rejected(finding));
    }

    fn adopt(&mut self, gap: &Finding, class: Class) -> GapOutcome {
        let id = FindingId::numbered('G', self.findings.len() + 1);
        self.findings.push(Finding { id: id.clone(), class: Some(class), ..gap.clone() });
        GapOutcome::Merged { finding: id }
    }
}

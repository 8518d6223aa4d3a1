//! Gaps: findings that the critic says the analysers missed. The analysers vote on them once.

use serde::{Deserialize, Serialize};

use super::Convergence;
use super::finding::{Class, Finding, SourceItem};
use super::rounds::{self, Assignment, Reply};
use crate::engine::ids::{FindingId, WorkerId};
use crate::engine::results::{Claim, Verdict};

/// The author of every gap. The critic is a separate invocation and not an analyser, so all analysers vote on its gaps.
pub(super) const AUTHOR: &str = "critic";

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

fn as_findings(gaps: &[Claim]) -> Vec<Finding> {
    let finding = |(position, claim): (usize, &Claim)| {
        let item = SourceItem { worker: WorkerId::new(AUTHOR), position, claim: claim.clone() };
        Finding::merge(FindingId::numbered('C', position + 1), vec![item])
    };
    gaps.iter().enumerate().map(finding).collect()
}

impl Convergence {
    pub fn plan_gaps(&self, gaps: &[Claim], available: &[WorkerId]) -> Vec<Assignment> {
        self.assign(as_findings(gaps).iter(), 1, available)
    }

    /// Returns each vote that was dropped, and why.
    pub fn apply_gaps(&mut self, gaps: &[Claim], replies: &[Reply]) -> Vec<(WorkerId, String)> {
        let mut findings = as_findings(gaps);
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

    fn adopt(&mut self, gap: &Finding, class: Class) -> GapOutcome {
        let id = FindingId::numbered('G', self.findings.len() + 1);
        self.findings.push(Finding { id: id.clone(), class: Some(class), ..gap.clone() });
        GapOutcome::Merged { finding: id }
    }
}

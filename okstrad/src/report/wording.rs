//! Phrases that every rendering shares.

use super::{Report, ReportedFinding, ReportedVote, TokenUsage, WorkerRow};
use crate::engine::convergence::Class;
use crate::engine::evidence::is_ungrounded;
use crate::engine::ids::WorkerId;
use crate::engine::results::Verdict;
use crate::support::text::{count, thousands};

pub fn class_name(class: Class) -> &'static str {
    match class {
        Class::FullConsensus => "full consensus",
        Class::PartialConsensus => "partial consensus",
        Class::Contested => "contested",
        Class::WorkerUnique => "refuted",
        Class::Unverified => "unverified",
    }
}

pub fn section_name(class: Class) -> &'static str {
    match class {
        Class::FullConsensus | Class::PartialConsensus => "Consensus",
        Class::Contested => "Differences",
        Class::WorkerUnique => "Refuted",
        Class::Unverified => "Unverified",
    }
}

pub fn names(workers: &[WorkerId]) -> String {
    workers.iter().map(WorkerId::as_str).collect::<Vec<_>>().join(", ")
}

impl Report {
    /// The findings under their headings, leaving out empty ones.
    pub(super) fn sections(&self) -> impl Iterator<Item = (&'static str, &[ReportedFinding])> {
        let same_section = |a: &ReportedFinding, b: &ReportedFinding| {
            section_name(a.classification) == section_name(b.classification)
        };
        self.findings
            .chunk_by(same_section)
            .map(|findings| (section_name(findings[0].classification), findings))
    }

    /// `CV-001` or `D-001`.
    pub(super) fn anchor(&self, finding: &ReportedFinding) -> Option<&str> {
        let mut anchors =
            self.cross_verification.consensus.iter().chain(&self.cross_verification.differences);
        anchors.find(|anchor| anchor.finding == finding.id).map(|anchor| anchor.id.as_str())
    }

    pub(super) fn tally(&self) -> String {
        let of_class = |class: &Class| {
            let number = self.findings.iter().filter(|finding| finding.classification == *class).count();
            (number > 0).then(|| format!("{number} {}", class_name(*class)))
        };
        match self.findings.len() {
            0 => "No findings".into(),
            all => format!(
                "{}: {}",
                count(all, "finding"),
                Class::ALL.iter().filter_map(of_class).collect::<Vec<_>>().join(", ")
            ),
        }
    }

    pub(super) fn critic_tally(&self) -> Option<String> {
        let gaps = &self.cross_verification.critic_gaps;
        let (proposed, rejected) = (count(gaps.proposed, "gap"), gaps.rejected.len());
        (gaps.proposed > 0).then(|| {
            format!(
                "The critic proposed {proposed}: {} merged, {rejected} rejected, {} unverified.",
                gaps.merged, gaps.unverified
            )
        })
    }
}

impl ReportedFinding {
    /// Its class, and in a stage what became of it.
    pub(super) fn standing(&self) -> String {
        let stage = self.stage.map(|stage| format!(", stage {stage}")).unwrap_or_default();
        let weight = match (self.blocking && self.classification != Class::WorkerUnique, self.corrected) {
            (_, true) => ", corrected",
            (true, false) => ", blocking",
            (false, false) => "",
        };
        format!(
            "{}{stage}{weight}",
            if self.source == "gate" { "failed gate" } else { class_name(self.classification) }
        )
    }

    /// Each voter's deciding vote, or else their last.
    pub(super) fn positions(&self) -> Vec<&ReportedVote> {
        let decides = |vote: &&ReportedVote| {
            let mut same_voter = self.votes.iter().filter(|other| other.vote.worker == vote.vote.worker);
            vote.counted || same_voter.all(|other| !other.counted && other.vote.round <= vote.vote.round)
        };
        self.votes.iter().filter(decides).collect()
    }
}

impl ReportedVote {
    pub(super) fn stance(&self) -> &'static str {
        match self.vote.verdict {
            Verdict::Unverifiable => "could not verify",
            _ if is_ungrounded(&self.vote.evidence) => "not counted: its citations are broken",
            Verdict::Survives => "upheld",
            Verdict::SurvivesWithCaveat => "upheld with a caveat",
            Verdict::Refuted => "refuted",
        }
    }
}

impl TokenUsage {
    pub fn tokens(&self) -> String {
        match self.unreported_calls {
            0 => thousands(self.total_tokens),
            all if all == self.calls => "unknown".into(),
            _ => format!("at least {}", thousands(self.total_tokens)),
        }
    }

    /// An unknown cost is never shown as zero.
    pub fn cost(&self) -> String {
        let dollars = |cost: f64| if cost < 0.1 { format!("${cost:.4}") } else { format!("${cost:.2}") };
        match (self.usage.cost_usd, self.known_cost_usd) {
            (Some(cost), _) => dollars(cost),
            (None, Some(known)) if known > 0.0 => format!("at least {}", dollars(known)),
            (None, _) => "unknown".into(),
        }
    }
}

impl WorkerRow {
    pub(super) const COLUMNS: [&str; 8] =
        ["Worker", "Status", "Requested", "Served", "Calls", "Time", "Tokens", "Cost"];

    pub(super) fn cells(&self) -> Vec<String> {
        vec![
            self.id.to_string(),
            self.status.clone(),
            self.requested_model.clone().unwrap_or_else(|| "default".into()),
            if self.served_models.is_empty() { "not reported".into() } else { self.served_models.join(", ") },
            self.usage.calls.to_string(),
            crate::support::text::duration(self.seconds),
            self.usage.tokens(),
            self.usage.cost(),
        ]
    }
}

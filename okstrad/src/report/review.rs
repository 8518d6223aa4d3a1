//! The verdict of a code review, and the outcome of a recheck.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Report;
use crate::engine::convergence::Class;
use crate::engine::ids::FindingId;
use crate::engine::keyword::keywords;
use crate::engine::progress::Progress;
use crate::engine::reproduction::{ReproStatus, Reproduced, Reproduction};
use crate::engine::results::Severity;
use crate::engine::routing::{Direction, NextPhase};

keywords! {
    pub enum RecheckStatus {
        Fixed = "fixed",
        StillFails = "still-fails",
        Inconclusive = "inconclusive",
    }
}

super::model::report_parts! {
    pub struct RecheckRow {
        pub finding: FindingId,
        pub summary: String,
        pub status: RecheckStatus,
        pub reproduction: Reproduction,
    }
}

pub fn rechecks(progress: &Progress) -> Vec<RecheckRow> {
    let row = |(earlier, now): (&Reproduced, &Reproduction)| RecheckRow {
        finding: earlier.id.clone(),
        summary: earlier.summary.clone(),
        status: match now.status {
            ReproStatus::Reproduced => RecheckStatus::StillFails,
            ReproStatus::NotReproduced => RecheckStatus::Fixed,
            ReproStatus::Inconclusive => RecheckStatus::Inconclusive,
        },
        reproduction: now.clone(),
    };
    let earlier = progress.run.spec.recheck().into_iter().flat_map(|recheck| &recheck.findings);
    earlier.zip(&progress.rechecked).map(row).collect()
}

pub fn conclude(report: &mut Report, progress: &Progress) {
    let (labels, run, verdict) = (report.labels(), &progress.run, &mut report.verdict);
    if let Some(recheck) = run.spec.recheck() {
        let rows = &report.phase.rechecks;
        let fixed = rows.iter().filter(|row| row.status == RecheckStatus::Fixed).count();
        verdict.conclusion = labels.fill(
            "Fixed: {0} of {1} that run {2} reproduced.",
            &[&fixed, &labels.count(rows.len(), "finding"), &recheck.of],
        );
        verdict.direction = if fixed == rows.len() { Direction::Approve } else { Direction::Reject };
        verdict.next_command = if fixed == rows.len() {
            "okstra review".into()
        } else {
            format!("okstra recheck {}", recheck.of)
        };
    } else if let Some(review) = &run.spec.review {
        let open = report.findings.iter().filter(|finding| finding.classification != Class::WorkerUnique);
        let at_least =
            |severity: Severity| open.clone().filter(|finding| finding.severity <= severity).count();
        let failing = review.fail_on.filter(|severity| at_least(*severity) > 0);
        verdict.direction = match failing {
            Some(_) => Direction::Reject,
            None if at_least(Severity::Medium) > 0 || verdict.direction == Direction::Hold => Direction::Hold,
            None => Direction::Approve,
        };
        if verdict.conclusion.is_empty() || failing.is_some() {
            let severity = failing.unwrap_or(Severity::Medium);
            let counted = labels.fill(
                "{0} at or above {1}.",
                &[&labels.count(at_least(severity), "unrefuted finding"), &labels.say(severity.as_str())],
            );
            verdict.conclusion = format!("{counted} {}", verdict.conclusion).trim_end().into();
        }
        let can_be_rechecked = open
            .filter_map(|finding| finding.reproduction.as_ref())
            .any(|shown| shown.status == ReproStatus::Reproduced);
        verdict.next_command = if can_be_rechecked {
            format!("okstra recheck {}", run.id)
        } else {
            format!("okstra report {} --open", run.id)
        };
    } else {
        return;
    }
    verdict.next_recommended_phase = NextPhase::Done;
}

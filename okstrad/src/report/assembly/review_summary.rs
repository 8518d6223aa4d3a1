//! The summary of a review that had no report writer.

use crate::engine::convergence::Class;
use crate::engine::results::Severity;
use crate::engine::shorten;
use crate::report::model::*;

const MAX_NEXT_STEPS: usize = 3;
const QUOTED_BYTES: usize = 400;

pub fn write(report: &mut Report, analysers: usize) {
    let labels = report.labels();
    let (workers, raised) =
        (labels.count(analysers, "worker"), labels.count(report.findings.len(), "finding"));
    let refuted =
        report.findings.iter().filter(|finding| finding.classification == Class::WorkerUnique).count();
    let mut summary = match refuted {
        0 => labels.fill("{0} raised {1}.", &[&workers, &raised]),
        _ => labels.fill("{0} raised {1}, and refuted {2}.", &[&workers, &raised, &refuted]),
    };
    let pressing = report.entries.iter().filter(|entry| entry.severity <= Severity::Medium);
    let first_findings: Vec<_> = pressing
        .take(MAX_NEXT_STEPS)
        .filter_map(|entry| report.findings.iter().find(|finding| finding.id == entry.findings[0]))
        .collect();
    let quoted = |text: &str| shorten::at_sentence(text, QUOTED_BYTES);
    if let Some(first) = first_findings.first() {
        summary += &labels.fill(" Start with {0}: {1}", &[&first.id, &quoted(&first.summary)]);
    }
    let with_a_fix = first_findings.iter().filter(|finding| !finding.suggestion.is_empty());
    report.verdict.next_steps =
        with_a_fix.map(|finding| format!("{}: {}", finding.id, quoted(&finding.suggestion))).collect();
    report.verdict.summary = summary;
}

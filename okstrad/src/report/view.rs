//! The report prepared for display: translated, and with ids resolved. The output formats only lay it out.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::proof::TestView;
use super::sections::{self, Section};
use super::wording::{ShownClass, Stance, group_name};
use super::{EvidenceRow, Labels, Report, ReportedFinding, ReportedVote};
use crate::engine::convergence::Class;
use crate::engine::discussion::wording::names;
use crate::engine::evidence::{Citation, Evidence, Problem, Status};
use crate::engine::ids::WorkerId;
use crate::engine::reproduction::ReproStatus;
use crate::engine::results::Severity;

#[derive(Serialize)]
pub struct View<'a> {
    #[serde(skip)]
    pub labels: Labels,
    /// The task type, task key, run and snapshot.
    pub provenance: Vec<String>,
    /// What a code review covered.
    pub range: Option<String>,
    pub tally: Option<String>,
    /// The vote matrix's columns: the workers that raised or voted on anything.
    pub voters: Vec<&'a str>,
    /// Failed gates, and then the rest in the report's order.
    pub findings: Vec<FindingView<'a>>,
    /// The index in `findings` of the one to read first.
    pub worst: Option<usize>,
    /// All that follows the findings.
    pub sections: Vec<Section>,
}

#[derive(Serialize)]
pub struct FindingView<'a> {
    #[serde(skip)]
    pub reported: &'a ReportedFinding,
    pub id: &'a str,
    /// `CV-001` or `D-001`.
    pub anchor: Option<&'a str>,
    /// The English heading that it is listed under.
    pub group: &'static str,
    pub severity: Severity,
    pub class: ShownClass,
    pub is_open: bool,
    pub status_line: String,
    pub raised_by: String,
    pub summary: &'a str,
    pub detail: &'a str,
    /// A failed gate's output.
    pub log: &'a str,
    pub suggestion: &'a str,
    pub evidence: Vec<EvidenceView<'a>>,
    pub test: Option<TestView<'a>>,
    /// Why it has no test, or may be intended.
    pub proof_remarks: Vec<String>,
    pub votes: Vec<VoteView<'a>>,
    /// One for each of the view's `voters`.
    pub cells: Vec<Stance>,
    /// How its other authors worded it.
    pub other_wordings: Vec<(String, &'a str)>,
}

#[derive(Default, Serialize)]
pub struct EvidenceView<'a> {
    /// `E-001`.
    pub id: Option<&'a str>,
    /// The cited location. Empty for a note, which has no status either.
    pub place: String,
    pub status: Option<Status>,
    /// It cites lines that the change deleted, by their numbers in the base.
    pub deleted: bool,
    /// The note, or why the citation is broken.
    pub remark: &'a str,
    pub lines: Vec<(usize, &'a str)>,
}

#[derive(Serialize)]
pub struct VoteView<'a> {
    pub worker: &'a str,
    pub stance: Stance,
    /// Its round, and whether it decided anything.
    pub round: String,
    /// Whether this is its voter's counted vote, or their last if none counted.
    pub is_final_vote: bool,
    pub reason: &'a str,
    pub evidence: Vec<EvidenceView<'a>>,
}

fn margin(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

/// How many bytes of indentation all these lines have, the blank ones aside.
pub(super) fn shared_margin<'a>(lines: impl Iterator<Item = &'a str>) -> usize {
    lines.filter(|line| !line.trim().is_empty()).map(margin).min().unwrap_or(0)
}

/// The excerpt's numbered lines, without their common indentation, which would push the code off a narrow screen.
fn numbered_lines(cited: &Citation) -> Vec<(usize, &str)> {
    let lines = cited.excerpt.as_deref().unwrap_or("").lines();
    let shared = shared_margin(lines.clone());
    (cited.line.unwrap_or(1)..=usize::MAX).zip(lines.map(|line| &line[shared.min(margin(line))..])).collect()
}

impl<'a> EvidenceView<'a> {
    /// `numbered` holds the finding's evidence rows that are not matched yet. The matching one is removed.
    fn of(piece: &'a Evidence, numbered: &mut Vec<&'a EvidenceRow>, labels: Labels) -> Self {
        let cited = match piece {
            Evidence::Note { note } => return Self { remark: note, ..Self::default() },
            Evidence::File(cited) => cited,
        };
        let row = numbered.iter().position(|row| row.evidence == *piece).map(|at| numbered.remove(at));
        Self { id: row.map(|row| row.id.as_str()), ..Self::of_citation(cited, labels) }
    }

    pub(super) fn of_citation(cited: &'a Citation, labels: Labels) -> Self {
        Self {
            id: None,
            place: cited.location(),
            status: Some(cited.status),
            deleted: cited.cites_the_base(),
            remark: labels.say(cited.problem.as_ref().map_or("", Problem::as_str)),
            lines: numbered_lines(cited),
        }
    }

    pub fn is_sound(&self) -> bool {
        self.status.is_some_and(|status| status != Status::Broken)
    }

    /// The evidence as one line of plain text, without its excerpt.
    pub fn line(&self, labels: Labels) -> String {
        let Some(status) = self.status else { return format!("{}: {}", labels.say("Note"), self.remark) };
        let side =
            if self.deleted { format!(", {}", labels.say("deleted by the change")) } else { String::new() };
        let problem = if self.remark.is_empty() { String::new() } else { format!(": {}", self.remark) };
        format!("{} ({}{side}{problem})", self.place, labels.say(status.as_str()))
    }
}

impl<'a> FindingView<'a> {
    pub(super) fn of(
        reported: &'a ReportedFinding,
        anchor: Option<&'a str>,
        mut numbered: Vec<&'a EvidenceRow>,
        voters: &[&WorkerId],
        labels: Labels,
    ) -> Self {
        let mut pieces = |evidence: &'a [Evidence]| -> Vec<_> {
            evidence.iter().map(|piece| EvidenceView::of(piece, &mut numbered, labels)).collect()
        };
        let mut evidence = pieces(&reported.evidence);
        // Authors often cite the same lines, so drop an excerpt whose lines were all shown already.
        let mut shown = HashSet::new();
        for (view, piece) in evidence.iter_mut().zip(&reported.evidence) {
            let (Evidence::File(cited), before) = (piece, shown.len()) else { continue };
            shown.extend(view.lines.iter().map(|(number, _)| (&cited.path, view.deleted, *number)));
            if shown.len() == before {
                view.lines.clear();
            }
        }
        let vote = |cast: &'a ReportedVote| VoteView {
            worker: cast.vote.worker.as_str(),
            stance: cast.stance(),
            round: if cast.counted {
                labels.fill("round {0}", &[&cast.vote.round])
            } else {
                labels.fill("round {0}, did not decide", &[&cast.vote.round])
            },
            is_final_vote: reported.is_final_vote(cast),
            reason: &cast.vote.reason,
            evidence: pieces(&cast.vote.evidence),
        };
        let others = reported.sources.iter().filter(|item| item.claim.summary != reported.summary);
        let (detail, log) = if reported.is_gate() {
            ("", reported.detail.trim_end())
        } else {
            (reported.detail.as_str(), "")
        };
        Self {
            reported,
            id: reported.id.as_str(),
            anchor,
            group: if reported.is_proven() { "Proven" } else { group_name(reported.shown_class()) },
            severity: reported.severity,
            class: reported.shown_class(),
            is_open: reported.is_open(),
            status_line: reported.status_line(labels),
            raised_by: labels.fill("raised by {0}", &[&names(&reported.authors)]),
            summary: if reported.is_gate() { labels.say(&reported.summary) } else { &reported.summary },
            detail,
            log,
            suggestion: &reported.suggestion,
            evidence,
            test: reported.reproduction.as_ref().map(|shown| TestView::of(shown, labels)),
            proof_remarks: reported.proof_remarks(labels),
            votes: reported.votes.iter().map(vote).collect(),
            cells: voters.iter().map(|worker| reported.stance_of(worker)).collect(),
            other_wordings: others.map(|item| (item.reference(), item.claim.summary.as_str())).collect(),
        }
    }
}

/// The index of the most important open finding. Blockers rank first, and unverified or unreproduced findings last.
/// Informational findings are skipped unless they block.
fn worst(findings: &[FindingView]) -> Option<usize> {
    let is_a_fault = |finding: &ReportedFinding| finding.blocking || finding.severity != Severity::Info;
    let faults = findings
        .iter()
        .map(|view| view.reported)
        .enumerate()
        .filter(|(_, each)| each.is_open() && is_a_fault(each));
    let worst = faults.min_by_key(|(_, each)| {
        let is_proven = each.is_proven();
        let is_doubtful = each.classification == Class::Unverified
            || each.repro_status() == Some(ReproStatus::NotReproduced);
        (!each.blocking, is_doubtful && !is_proven, each.severity, !is_proven, each.classification)
    });
    worst.map(|(at, _)| at)
}

impl<'a> View<'a> {
    pub fn of(report: &'a Report) -> Self {
        let (labels, header, cross_verification) =
            (report.labels(), &report.header, &report.cross_verification);
        let took_part =
            |worker: &&WorkerId| report.findings.iter().any(|each| each.stance_of(worker) != Stance::Silent);
        let voters: Vec<_> = report.workers.iter().map(|worker| &worker.id).filter(took_part).collect();
        let anchors = cross_verification.consensus.iter().chain(&cross_verification.differences);
        let anchors: HashMap<_, _> = anchors.map(|anchor| (&anchor.finding, anchor.id.as_str())).collect();
        // The rows are in the findings' order, so one pass pairs them up.
        let mut rows = report.evidence.primary.iter().peekable();
        let finding = |reported: &'a ReportedFinding| {
            let anchor = anchors.get(&reported.id).copied();
            let numbered = std::iter::from_fn(|| rows.next_if(|row| row.finding == reported.id)).collect();
            FindingView::of(reported, anchor, numbered, &voters, labels)
        };
        let (mut findings, others): (Vec<_>, Vec<_>) =
            report.findings.iter().map(finding).partition(|view| view.reported.is_gate());
        findings.extend(others);
        Self {
            labels,
            provenance: vec![
                labels.say(header.task_type.as_str()).into(),
                header.task_key.clone(),
                labels.fill("run {0}", &[&header.run]),
                labels.fill("snapshot {0}", &[&format!("{:.12}", header.snapshot)]),
            ]
            .into_iter()
            .chain(header.sandbox.iter().map(|name| labels.fill("sandbox {0}", &[name])))
            .collect(),
            range: header.review.as_ref().map(|change| change.line(labels)),
            tally: report.tally(),
            voters: voters.iter().map(|worker| worker.as_str()).collect(),
            // Options are not faults.
            worst: worst(&findings).filter(|_| report.phase.options.is_empty()),
            sections: sections::of(report, &findings),
            findings,
        }
    }

    pub fn worst(&self) -> Option<&FindingView<'a>> {
        self.findings.get(self.worst?)
    }

    /// The findings under each heading. None is empty.
    pub fn groups(&self) -> impl Iterator<Item = &[FindingView<'a>]> {
        self.findings.chunk_by(|a, b| a.group == b.group)
    }
}

//! The report as a reader meets it: worded in the run's language, with each id looked up. Renderings only lay it out.

use std::collections::HashSet;

use serde::Serialize;

use super::sections::{self, Section};
use super::wording::{ShownClass, Stance, group_name};
use super::{EvidenceRow, Labels, Report, ReportedFinding, ReportedVote};
use crate::engine::convergence::Class;
use crate::engine::discussion::wording::names;
use crate::engine::evidence::{Citation, Evidence, Status};
use crate::engine::ids::WorkerId;
use crate::engine::reproduction::{ReproStatus, Reproduction};
use crate::engine::results::Severity;

#[derive(Serialize)]
pub struct View<'a> {
    #[serde(skip)]
    pub labels: Labels,
    /// What the run was, and what it looked at.
    pub provenance: Vec<String>,
    /// What a code review covered.
    pub range: Option<String>,
    pub tally: Option<String>,
    /// The vote matrix's columns: the workers that raised or voted on anything.
    pub voters: Vec<&'a str>,
    /// Failed gates, and then the rest in the report's order.
    pub findings: Vec<FindingView<'a>>,
    /// The place in `findings` of the one to read first.
    pub worst: Option<usize>,
    /// All that follows the findings.
    pub sections: Vec<Section>,
}

#[derive(Serialize)]
pub struct FindingView<'a> {
    #[serde(skip)]
    pub it: &'a ReportedFinding,
    pub id: &'a str,
    /// `CV-001` or `D-001`.
    pub anchor: Option<&'a str>,
    /// Its heading, in English.
    pub group: &'static str,
    pub severity: Severity,
    pub class: ShownClass,
    pub stands: bool,
    pub standing: String,
    pub raised_by: String,
    pub summary: &'a str,
    pub detail: &'a str,
    /// A failed gate's output.
    pub log: &'a str,
    pub suggestion: &'a str,
    pub evidence: Vec<EvidenceView<'a>>,
    pub reproduction: Option<&'a Reproduction>,
    /// What running it showed.
    pub reproduced: String,
    pub votes: Vec<VoteView<'a>>,
    /// One for each of the view's `voters`.
    pub cells: Vec<Stance>,
    /// How its other authors put it.
    pub other_wordings: Vec<(String, &'a str)>,
}

#[derive(Default, Serialize)]
pub struct EvidenceView<'a> {
    /// `E-001`.
    pub id: Option<&'a str>,
    /// Empty for a note, which has no status either.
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
    /// Its voter's deciding vote, or else their last.
    pub is_position: bool,
    pub reason: &'a str,
    pub evidence: Vec<EvidenceView<'a>>,
}

/// Less the indentation that they share, which would push the code off a narrow screen.
fn numbered_lines(cited: &Citation) -> Vec<(usize, &str)> {
    let lines = cited.excerpt.as_deref().unwrap_or("").lines();
    let margin = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let shared = lines.clone().filter(|line| !line.trim().is_empty()).map(margin).min().unwrap_or(0);
    (cited.line.unwrap_or(1)..=usize::MAX).zip(lines.map(|line| &line[shared.min(margin(line))..])).collect()
}

impl<'a> EvidenceView<'a> {
    /// `numbered` are the finding's rows that no piece has claimed yet.
    fn of(piece: &'a Evidence, numbered: &mut Vec<&'a EvidenceRow>, labels: Labels) -> Self {
        let cited = match piece {
            Evidence::Note { note } => return Self { remark: note, ..Self::default() },
            Evidence::File(cited) => cited,
        };
        let row = numbered.iter().position(|row| row.evidence == *piece).map(|at| numbered.remove(at));
        Self {
            id: row.map(|row| row.id.as_str()),
            place: cited.location(),
            status: Some(cited.status),
            deleted: cited.side.as_deref() == Some("base"),
            remark: labels.say(cited.problem.as_deref().unwrap_or("")),
            lines: numbered_lines(cited),
        }
    }

    pub fn is_sound(&self) -> bool {
        self.status.is_some_and(|status| status != Status::Broken)
    }

    /// All but its excerpt, as plain text.
    pub fn line(&self, labels: Labels) -> String {
        let Some(status) = self.status else { return format!("{}: {}", labels.say("Note"), self.remark) };
        let side =
            if self.deleted { format!(", {}", labels.say("deleted by the change")) } else { String::new() };
        let problem = if self.remark.is_empty() { String::new() } else { format!(": {}", self.remark) };
        format!("{} ({}{side}{problem})", self.place, labels.say(status.as_str()))
    }
}

impl<'a> FindingView<'a> {
    fn of(
        it: &'a ReportedFinding,
        anchor: Option<&'a str>,
        mut numbered: Vec<&'a EvidenceRow>,
        voters: &[&WorkerId],
        labels: Labels,
    ) -> Self {
        let mut pieces = |evidence: &'a [Evidence]| -> Vec<_> {
            evidence.iter().map(|piece| EvidenceView::of(piece, &mut numbered, labels)).collect()
        };
        let mut evidence = pieces(&it.evidence);
        // Several authors cite much the same lines, and once is enough to read them.
        let mut shown = HashSet::new();
        for (view, piece) in evidence.iter_mut().zip(&it.evidence) {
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
            is_position: it.is_position(cast),
            reason: &cast.vote.reason,
            evidence: pieces(&cast.vote.evidence),
        };
        let others = it.sources.iter().filter(|item| item.claim.summary != it.summary);
        let (detail, log) = if it.is_gate() { ("", it.detail.trim_end()) } else { (it.detail.as_str(), "") };
        Self {
            it,
            id: it.id.as_str(),
            anchor,
            group: group_name(it.shown_class()),
            severity: it.severity,
            class: it.shown_class(),
            stands: it.stands(),
            standing: it.standing(labels),
            raised_by: labels.fill("raised by {0}", &[&names(&it.authors)]),
            summary: if it.is_gate() { labels.say(&it.summary) } else { &it.summary },
            detail,
            log,
            suggestion: &it.suggestion,
            evidence,
            reproduction: it.reproduction.as_ref(),
            reproduced: it.reproduction.iter().map(|shown| shown.line(labels)).collect(),
            votes: it.votes.iter().map(vote).collect(),
            cells: voters.iter().map(|worker| it.stance_of(worker)).collect(),
            other_wordings: others.map(|item| (item.reference(), item.claim.summary.as_str())).collect(),
        }
    }
}

/// A blocker comes first, and what nobody could check or its own test did not show last.
/// A plain fact is not a fault.
fn worst(findings: &[FindingView]) -> Option<usize> {
    let is_a_fault = |finding: &ReportedFinding| finding.blocking || finding.severity != Severity::Info;
    let faults =
        findings.iter().map(|view| view.it).enumerate().filter(|(_, each)| each.stands() && is_a_fault(each));
    let worst = faults.min_by_key(|(_, each)| {
        let is_proven = each.repro_status() == Some(ReproStatus::Reproduced);
        let is_doubtful = each.classification == Class::Unverified
            || each.repro_status() == Some(ReproStatus::NotReproduced);
        (!each.blocking, is_doubtful && !is_proven, each.severity, !is_proven, each.classification)
    });
    worst.map(|(at, _)| at)
}

impl<'a> View<'a> {
    pub fn of(report: &'a Report) -> Self {
        let (labels, header, checked) = (report.labels(), &report.header, &report.cross_verification);
        let took_part =
            |worker: &&WorkerId| report.findings.iter().any(|each| each.stance_of(worker) != Stance::Silent);
        let voters: Vec<_> = report.workers.iter().map(|worker| &worker.id).filter(took_part).collect();
        // Both lists are in the findings' order, so one pass pairs them up.
        let mut anchors = checked.consensus.iter().chain(&checked.differences).peekable();
        let mut rows = report.evidence.primary.iter().peekable();
        let finding = |it: &'a ReportedFinding| {
            let anchor = anchors.next_if(|anchor| anchor.finding == it.id).map(|anchor| anchor.id.as_str());
            let numbered = std::iter::from_fn(|| rows.next_if(|row| row.finding == it.id)).collect();
            FindingView::of(it, anchor, numbered, &voters, labels)
        };
        let (mut findings, others): (Vec<_>, Vec<_>) =
            report.findings.iter().map(finding).partition(|view| view.it.is_gate());
        findings.extend(others);
        Self {
            labels,
            provenance: vec![
                labels.say(header.task_type.as_str()).into(),
                header.task_key.clone(),
                labels.fill("run {0}", &[&header.run]),
                labels.fill("snapshot {0}", &[&format!("{:.12}", header.snapshot)]),
            ],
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

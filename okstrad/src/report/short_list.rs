//! A review's short list: the few entries that matter, in the words that the terminal, the HTML report and a
//! pull-request comment all show.

use std::collections::HashMap;

use serde::Serialize;

use super::proof::TestView;
use super::view::EvidenceView;
use super::wording::{Stance, class_name, first_few};
use super::{Labels, Report, ReportedFinding, WorkerStatus, entries};
use crate::engine::convergence::Class;
use crate::engine::edits::Edit;
use crate::engine::evidence::Citation;
use crate::engine::finding_list::FindingState;
use crate::engine::posting::memory::PROVEN_ELSEWHERE;
use crate::engine::results::Severity;
use crate::engine::review::Change;
use crate::engine::routing::Direction;
use crate::support::text::duration;

/// No format shows more entries than this in full.
pub const MAX_IN_FULL: usize = 5;
const MAX_ENTRIES: usize = 20;
const MAX_PLACES: usize = 3;

#[derive(Serialize)]
pub struct ShortList<'a> {
    /// What was reviewed, by how many workers, and at what cost.
    pub heading: String,
    /// By proof, then severity, then support.
    pub entries: Vec<Entry<'a>>,
    /// How many findings are fixed, still open, new and dismissed. `None` while all are new.
    pub tally: Option<String>,
    /// Sentences on how many findings were run, and how many the list leaves out.
    pub counts: Vec<String>,
    /// Sentences on the rules that were used and the files that were passed over.
    pub scope: Vec<String>,
}

/// Findings that one fix would resolve.
#[derive(Serialize)]
pub struct Entry<'a> {
    /// The first is the one that is shown.
    #[serde(skip)]
    pub findings: Vec<&'a ReportedFinding>,
    pub id: &'a str,
    /// What the user calls it in a command.
    pub label: String,
    pub severity: Severity,
    pub summary: &'a str,
    /// The first few, and then how many more there are.
    pub places: Vec<String>,
    /// Remarks on those: that the first was deleted, and what the entry's other findings are called.
    pub remarks: Vec<String>,
    /// Its first place.
    #[serde(skip)]
    pub cited: Option<&'a Citation>,
    pub code: Option<EvidenceView<'a>>,
    pub why: &'a str,
    pub fix: &'a str,
    /// Its test, if that proves it.
    pub test: Option<TestView<'a>>,
    /// The lines of a diff. Empty if no fix was verified.
    pub verified_fix: Vec<String>,
    pub is_proven: bool,
    /// Its proof or, lacking one, whether it was run and who supports it.
    pub note: String,
    /// What is left of the note where there is little room.
    pub brief_note: &'static str,
}

impl<'a> ShortList<'a> {
    /// `None` unless the report is a review's.
    pub fn of(report: &'a Report) -> Option<Self> {
        let (change, labels) = (report.header.review.as_ref()?, report.labels());
        let by_id: HashMap<_, _> = report.findings.iter().map(|finding| (&finding.id, finding)).collect();
        // A finding that voters lowered can still fail `--fail-on`.
        let matters = |entry: &super::Entry| {
            entry.findings.iter().any(|id| by_id[id].gate_severity().min(entry.severity) <= Severity::Medium)
        };
        let (mut listed, mut low): (Vec<_>, Vec<_>) =
            entries::of(&report.findings).into_iter().partition(matters);
        if listed.is_empty() && report.verdict.direction == Direction::Reject {
            // Under `--fail-on low` these are why the review failed.
            listed = std::mem::take(&mut low);
        }
        let tally = report.list.as_ref().and_then(|list| list.tally(labels));
        let new = report.list.as_ref().filter(|_| tally.is_some()).map_or(&[][..], |list| &list.new[..]);
        let entry = |entry: &super::Entry| {
            let mut entry =
                Entry::of(entry, entry.findings.iter().map(|id| by_id[id]).collect(), new, labels);
            let number = entry.findings[0].number;
            if report.list.as_ref().zip(number).is_some_and(|(list, number)| list.reopened.contains(&number))
            {
                entry.note = format!("{} · {}", labels.say("reopened"), entry.note);
            }
            entry
        };
        let not_shown = not_shown(report, listed.len().saturating_sub(MAX_ENTRIES), low.len());
        Some(Self {
            heading: heading(report, change),
            entries: listed.iter().take(MAX_ENTRIES).map(entry).collect(),
            tally,
            counts: report
                .proof_tally()
                .filter(|_| !listed.is_empty())
                .into_iter()
                .chain(not_shown)
                .collect(),
            scope: scope(change, labels),
        })
    }
}

impl<'a> Entry<'a> {
    /// `new` holds the numbers that are to be marked as new.
    fn of(entry: &super::Entry, findings: Vec<&'a ReportedFinding>, new: &[u32], labels: Labels) -> Self {
        let best = findings[0];
        let place = |place: &super::Place| match place.line {
            Some(line) => format!("{}:{line}", place.path),
            None => place.path.clone(),
        };
        let mut places: Vec<_> = entry.places.iter().take(MAX_PLACES).map(place).collect();
        if entry.places.len() > MAX_PLACES {
            places.push(labels.fill("{0} more", &[&(entry.places.len() - MAX_PLACES)]));
        }
        let cited =
            findings.iter().copied().find_map(|finding| finding.supporting_citations().first().copied());
        let code = cited.map(|cited| EvidenceView::of_citation(cited, labels));
        let mut remarks = Vec::new();
        if code.as_ref().is_some_and(|code| code.deleted) {
            remarks.push(labels.say("deleted by the change").to_owned());
        }
        let others: Vec<_> = findings[1..].iter().map(|finding| finding.label()).collect();
        if !others.is_empty() {
            remarks.push(labels.fill("with {0}", &[&first_few(&others, labels)]));
        }
        let fix = findings.iter().copied().map(|each| each.suggestion.as_str()).find(|fix| !fix.is_empty());
        let proof = best.reproduction.as_ref().filter(|_| best.is_proven());
        let is_new = best.number.is_some_and(|number| new.contains(&number));
        Self {
            id: best.id.as_str(),
            label: best.label(),
            severity: entry.severity,
            summary: &best.summary,
            places,
            remarks,
            cited,
            code,
            why: &best.detail,
            fix: fix.unwrap_or_default(),
            test: proof.map(|proof| TestView::of(proof, labels)),
            verified_fix: proof.map(|proof| as_diff(&proof.edits, best, cited)).unwrap_or_default(),
            is_proven: best.is_proven(),
            note: note(best, is_new, labels),
            brief_note: best.proof_status(labels).unwrap_or(labels.say("not run")),
            findings,
        }
    }
}

/// A file is named unless it is that of the entry's place. An edit of part of a cited line shows the whole line.
fn as_diff(edits: &[Edit], finding: &ReportedFinding, place: Option<&Citation>) -> Vec<String> {
    let (mut lines, mut file) = (Vec::new(), place.map(|cited| &cited.path));
    let citations = finding.supporting_citations();
    for edit in edits {
        if file.replace(&edit.path) != Some(&edit.path) {
            lines.push(format!("@@ {}", edit.path));
        }
        let mut in_its_file =
            citations.iter().filter(|cited| cited.path == edit.path && cited.side.is_none());
        let widened = in_its_file.find_map(|cited| edit.in_whole_lines_of(cited.excerpt.as_ref()?));
        lines.extend(widened.as_ref().unwrap_or(edit).as_diff().lines().map(String::from));
    }
    lines
}

fn note(finding: &ReportedFinding, is_new: bool, labels: Labels) -> String {
    let mut parts = Vec::from_iter(is_new.then(|| labels.say("new").to_owned()));
    let proof = finding.reproduction.as_ref().and_then(|_| finding.proof_note(labels));
    let was_proven = finding.not_run.as_deref() == Some(PROVEN_ELSEWHERE);
    let untested = if was_proven { labels.say("reproduced earlier") } else { labels.say("not run") };
    parts.push(proof.unwrap_or_else(|| untested.into()));
    parts.extend((!finding.is_proven()).then(|| support(finding, labels)));
    parts.join(" · ")
}

fn support(finding: &ReportedFinding, labels: Labels) -> String {
    if finding.intended {
        return labels.say("may be intended").into();
    }
    if !finding.classification.is_consensus() {
        return labels.say(class_name(finding.shown_class())).into();
    }
    let votes: Vec<_> = finding.votes.iter().filter(|vote| finding.is_final_vote(vote)).collect();
    let upheld = votes.iter().filter(|vote| matches!(vote.stance(), Stance::Upheld | Stance::Caveat)).count();
    let authors = finding.authors.len();
    labels.fill("{0} of {1} agree", &[&(authors + upheld), &(authors + votes.len())])
}

fn heading(report: &Report, change: &Change) -> String {
    let (header, labels, spent) = (&report.header, report.labels(), &report.token_usage);
    let commit = change.head_commit.as_ref().unwrap_or(&change.head);
    let mut head = format!("{} {commit:.12}", change.branch.as_deref().unwrap_or("HEAD"));
    if change.staged {
        head = labels.fill("{0} and staged work", &[&head]);
    } else if change.uncommitted {
        head = labels.fill("{0} and uncommitted work", &[&head]);
    }
    let base_name = change.base_branch.as_deref().filter(|name| !change.base.starts_with(name));
    let base = format!("{} {:.12}", base_name.unwrap_or_default(), change.base);
    let reviewers = report.workers.iter().filter(|worker| worker.status != WorkerStatus::Failed).count();
    let mut parts = vec![
        labels.fill("{0} against {1}", &[&head, &base.trim()]),
        labels.count(change.file_count, "file"),
        labels.count(reviewers, "reviewer"),
        labels.count(spent.calls, "call"),
        duration(header.started_at.duration_until(header.finished_at).as_secs_f64()),
    ];
    parts.extend(spent.known_cost_usd.is_some_and(|cost| cost > 0.0).then(|| spent.cost_in(labels)));
    parts.join(" · ")
}

fn not_shown(report: &Report, beyond: usize, low: usize) -> Option<String> {
    let labels = report.labels();
    let is_refuted = |finding: &&ReportedFinding| {
        finding
            .state
            .map_or(finding.classification == Class::WorkerUnique, |state| state == FindingState::Refuted)
    };
    let refuted = report.findings.iter().filter(is_refuted).count();
    let hidden = [
        (beyond, labels.fill("{0} more", &[&beyond])),
        (low, labels.fill("{0} low", &[&low])),
        (refuted, labels.fill("{0} refuted", &[&refuted])),
    ];
    let hidden: Vec<_> =
        hidden.into_iter().filter(|(number, _)| *number > 0).map(|(_, words)| words).collect();
    (!hidden.is_empty()).then(|| labels.fill("Not shown: {0}.", &[&hidden.join(", ")]))
}

/// Source that was left out is not among these, since the verdict names it.
fn scope(change: &Change, labels: Labels) -> Vec<String> {
    let mut sentences = Vec::from_iter(change.rules_line(labels));
    if change.is_all_generated {
        let only = labels.fill(" No source changed, only {0}.", &[&first_few(&change.files, labels)]);
        sentences.push(only.trim().into());
    }
    let passed_over: Vec<_> =
        change.left_out.iter().filter(|file| !file.is_source).map(|file| file.path.clone()).collect();
    if !passed_over.is_empty() {
        sentences.push(labels.fill(" Left out: {0}.", &[&first_few(&passed_over, labels)]).trim().into());
    }
    sentences
}

//! The report as a terminal shows it: what survived, why, and what it cost.

use super::wording::names;
use super::{Report, ReportedFinding, WorkerRow};
use crate::engine::evidence::{Evidence, citations};
use crate::engine::results::Severity;
use crate::support::text::{self, clip, count, one_line};

/// At the end of a run, the rest of a longer section is left to the report's files.
const SHOWN_IN_BRIEF: usize = 15;

#[derive(Clone, Copy, Default)]
pub struct Style {
    pub color: bool,
}

impl Style {
    fn paint(self, code: &str, text: &str) -> String {
        if self.color { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into() }
    }

    pub fn bold(self, text: &str) -> String {
        self.paint("1", text)
    }

    pub fn dim(self, text: &str) -> String {
        self.paint("2", text)
    }

    fn severity(self, severity: Severity) -> String {
        let code = match severity {
            Severity::Critical | Severity::High => "31",
            Severity::Medium => "33",
            Severity::Low | Severity::Info => "36",
        };
        self.paint(code, severity.as_str())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    Brief,
    Whole,
}

struct Page {
    lines: Vec<String>,
    style: Style,
    length: Length,
}

impl Page {
    fn shown(&self, text: &str) -> String {
        if self.length == Length::Whole { one_line(text) } else { clip(text, 240) }
    }

    fn section(&mut self, title: &str, rows: impl IntoIterator<Item = String>) {
        let rows: Vec<_> = rows.into_iter().map(|row| format!("  {row}")).collect();
        if !rows.is_empty() {
            self.lines.extend([String::new(), self.style.bold(title)].into_iter().chain(rows));
        }
    }

    fn finding(&self, finding: &ReportedFinding) -> Vec<String> {
        let (id, severity) = (self.style.bold(finding.id.as_str()), self.style.severity(finding.severity));
        let mut lines = vec![format!("{}; raised by {}", finding.standing(), names(&finding.authors))];
        for piece in finding.evidence.iter().take(if self.length == Length::Whole { usize::MAX } else { 3 }) {
            lines.push(match piece {
                Evidence::Note { note } => format!("note: {}", self.shown(note)),
                Evidence::File(cited) => {
                    let shown = cited.problem.as_deref().or(cited.excerpt.as_deref()).unwrap_or("");
                    format!(
                        "{} ({}) {}",
                        one_line(&cited.location()),
                        cited.status,
                        self.style.dim(&clip(shown, 70))
                    )
                }
            });
        }
        for vote in finding.positions() {
            let cited = citations(&vote.vote.evidence).find(|cited| cited.is_sound());
            let place = cited.map(|cited| format!(" ({})", one_line(&cited.location()))).unwrap_or_default();
            let reason = if vote.vote.reason.is_empty() {
                String::new()
            } else {
                format!(": {}", self.shown(&vote.vote.reason))
            };
            lines.push(format!("{} {}{reason}{place}", vote.vote.worker, vote.stance()));
        }
        if self.length == Length::Whole {
            let prose = [("detail", &finding.detail), ("suggestion", &finding.suggestion)];
            lines.extend(
                prose
                    .iter()
                    .filter(|(_, text)| !text.is_empty())
                    .map(|(label, text)| format!("{label}: {}", one_line(text))),
            );
        }
        let head = format!("{id} [{severity}] {}", self.shown(&finding.summary));
        [head].into_iter().chain(lines.iter().map(|line| format!("      {}", line.trim_end()))).collect()
    }
}

pub fn render(report: &Report, length: Length, style: Style) -> String {
    let Report { header, verdict, token_usage, .. } = report;
    let mut page = Page { lines: vec![style.bold(&one_line(&header.title))], style, length };
    page.lines.push(format!(
        "{}; confidence {}; direction {}",
        report.tally(),
        header.confidence,
        verdict.direction
    ));
    let prose = [&verdict.conclusion, &verdict.summary].into_iter().filter(|text| !text.is_empty());
    page.section(
        "Verdict",
        prose.take(if length == Length::Whole { 2 } else { 1 }).map(|text| one_line(text)),
    );
    page.section("Bear in mind", verdict.caveats.iter().map(|caveat| one_line(caveat)));
    for (title, findings) in report.sections() {
        let shown = if length == Length::Whole { findings.len() } else { findings.len().min(SHOWN_IN_BRIEF) };
        let more =
            (shown < findings.len()).then(|| format!("… and {} more in the report", findings.len() - shown));
        let rows: Vec<_> =
            findings[..shown].iter().flat_map(|finding| page.finding(finding)).chain(more).collect();
        page.section(title, rows);
    }
    for table in report
        .phase
        .tables()
        .into_iter()
        .filter(|table| length == Length::Whole || table.title != "Plan items")
    {
        let head = table.columns.iter().map(|column| (*column).to_owned()).collect();
        let rows = table.rows.iter().map(|row| {
            row.iter().map(|cell| clip(cell, if length == Length::Whole { 400 } else { 70 })).collect()
        });
        page.section(
            table.title,
            text::table(&[head].into_iter().chain(rows).collect::<Vec<_>>()).lines().map(String::from),
        );
    }
    let rejected = report
        .cross_verification
        .critic_gaps
        .rejected
        .iter()
        .map(|gap| format!("rejected: {}", one_line(&gap.summary)));
    page.section("Critic", report.critic_tally().into_iter().chain(rejected));
    page.section(
        "Candidates",
        report.candidates.iter().map(|row| format!("{} {}", row.finding, row.command)),
    );
    let check = report.check.iter().map(|check| {
        format!(
            "`{}` failed {} of {}",
            one_line(&check.command),
            check.failures,
            count(check.runs.len(), "time")
        )
    });
    page.section("Check", check);
    page.section(
        "Missing information",
        report.missing_information.iter().map(|row| format!("{} {}", row.id, one_line(&row.text))),
    );
    let questions = report.clarification_items.iter();
    page.section(
        "Questions for you",
        questions.map(|row| {
            format!("{} {}{}", row.id, if row.blocking { "(blocking) " } else { "" }, one_line(&row.question))
        }),
    );
    if length == Length::Whole {
        page.section("Next steps", verdict.next_steps.iter().map(|step| one_line(step)));
        page.section(
            "Follow-up tasks",
            report.follow_ups.iter().map(|row| format!("{} {}", row.id, row.command)),
        );
        page.section(
            "Not in the snapshot",
            report.not_in_snapshot.iter().map(|row| format!("{} ({})", one_line(&row.path), row.reason)),
        );
    }
    let rows: Vec<_> = [WorkerRow::COLUMNS.map(String::from).to_vec()]
        .into_iter()
        .chain(report.workers.iter().map(WorkerRow::cells))
        .collect();
    let elapsed = text::duration(header.started_at.duration_until(header.finished_at).as_secs_f64());
    let total = format!(
        "In all: {} in {elapsed}; tokens {}; cost {}",
        count(token_usage.calls, "call"),
        token_usage.tokens(),
        token_usage.cost()
    );
    if !report.workers.is_empty() {
        page.section("Cost", text::table(&rows).lines().map(String::from).chain([total]));
    }
    page.lines.join("\n") + "\n"
}

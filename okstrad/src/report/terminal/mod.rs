//! The report as a terminal shows it: what survived, why, and what it cost.

pub mod finding;
mod page;
pub mod review;
mod style;

pub use page::Page;
pub use style::Style;

use unicode_width::UnicodeWidthStr;

use super::columns::Kind;
use super::proof::TestView;
use super::sections::{Cell, Row, Section};
use super::view::{FindingView, View};
use super::wording::open_report_command;
use super::{Labels, Report};
use crate::support::text::{self, clip, one_line};

/// The summary at the end of a run shows this many items of a section. The report's files have the rest.
const MAX_ITEMS_IN_SUMMARY: usize = 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    Brief,
    Whole,
}

struct Writer {
    page: Page,
    labels: Labels,
    length: Length,
}

impl Writer {
    fn shorten(&self, text: &str) -> String {
        if self.length == Length::Whole { text.into() } else { clip(text, 240) }
    }

    fn write_items<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T)) {
        let shown =
            if self.length == Length::Whole { items.len() } else { items.len().min(MAX_ITEMS_IN_SUMMARY) };
        items[..shown].iter().for_each(|item| write(self, item));
        if shown < items.len() {
            self.page.hang(
                2,
                "",
                &self.labels.fill("… and {0} more in the report", &[&(items.len() - shown)]),
            );
        }
    }

    fn headline(&mut self, before: &str, finding: &FindingView) {
        let (from, style) = (self.page.lines.len(), self.page.style);
        let severity = format!("[{}]", self.labels.say(finding.severity.as_str()));
        let line = format!("{before}{} {severity} {}", finding.id, self.shorten(finding.summary));
        self.page.item(2, &line, if before.is_empty() { 4 } else { 2 });
        self.page.highlight(from, finding.id, &style.bold(finding.id));
        self.page.highlight(from, &severity, &style.severity(finding.severity, &severity));
    }

    fn finding(&mut self, finding: &FindingView) {
        let (labels, whole) = (self.labels, self.length == Length::Whole);
        self.headline("", finding);
        let anchor =
            finding.anchor.filter(|_| whole).map(|anchor| format!(" ({anchor})")).unwrap_or_default();
        self.page.item(6, &format!("{}; {}{anchor}", finding.status_line, finding.raised_by), 2);
        if whole && !finding.detail.is_empty() {
            self.page.item(6, finding.detail, 0);
        }
        for piece in finding.evidence.iter().take(if whole { usize::MAX } else { 3 }) {
            self.page.item(6, &self.shorten(&piece.line(labels)), 2);
            for (number, line) in piece.lines.iter().take(if whole { usize::MAX } else { 2 }) {
                self.page.code(8, &format!("{number} | "), line, self.page.width());
            }
        }
        self.log(finding.log);
        finding.test.iter().for_each(|shown| self.test(shown));
        finding.proof_remarks.iter().filter(|_| whole).for_each(|remark| self.page.item(6, remark, 2));
        for vote in finding.votes.iter().filter(|vote| vote.is_final_vote) {
            let cited = vote.evidence.iter().find(|piece| piece.is_sound());
            let place = cited.map(|piece| format!(" ({})", piece.place)).unwrap_or_default();
            let reason = if vote.reason.is_empty() {
                String::new()
            } else {
                format!(": {}", self.shorten(vote.reason))
            };
            self.page.item(
                6,
                &format!("{} {}{reason}{place}", vote.worker, labels.say(vote.stance.words())),
                2,
            );
        }
        if whole && !finding.suggestion.is_empty() {
            self.page.item(6, &format!("{}: {}", labels.say("Suggestion"), finding.suggestion), 2);
        }
    }

    fn log(&mut self, log: &str) {
        let lines: Vec<_> = log.lines().collect();
        let shown = if self.length == Length::Whole { 20 } else { 3 };
        for line in &lines[lines.len().saturating_sub(shown)..] {
            self.page.lines.push(format!(
                "        {}",
                self.page.style.dim(&text::clip_code(line, self.page.width() - 8))
            ));
        }
    }

    /// Lines of code, with their indentation.
    fn code(&mut self, code: &str) {
        let shown = if self.length == Length::Whole { usize::MAX } else { MAX_ITEMS_IN_SUMMARY };
        let lines = code.lines().take(shown).map(|line| format!("        {line}").trim_end().to_owned());
        self.page.lines.extend(lines);
    }

    fn test(&mut self, shown: &TestView) {
        let whole = self.length == Length::Whole;
        self.page.item(6, &shown.result, 2);
        if whole {
            shown.failed_controls.iter().for_each(|line| self.page.item(6, line, 2));
            shown.files.iter().for_each(|file| self.code(&format!("--- {}\n{}", file.path, file.content)));
        }
        self.page.lines.push(format!("        $ {}", clip(shown.command, self.page.width() - 10)));
        self.log(if whole || shown.failure.is_empty() { shown.log } else { shown.failure });
        if !shown.fix.is_empty() {
            self.page.item(6, &format!("{}:", self.labels.say("Verified fix")), 2);
            self.code(&shown.fix);
        }
    }

    /// The header and the rows, unless they are too wide.
    fn grid(&self, section: &Section) -> Option<Vec<String>> {
        let cells = |row: &Row, of: fn(&Cell) -> &str| {
            row.cells.iter().filter(|cell| cell.kind != Kind::Log).map(|cell| one_line(of(cell))).collect()
        };
        let head = cells(section.rows.first().filter(|_| !section.as_records)?, |cell| cell.label);
        let rows = section.rows.iter().map(|row| cells(row, |cell| &cell.text));
        let table = text::table(&[head].into_iter().chain(rows).collect::<Vec<_>>());
        let lines: Vec<_> = table.lines().map(|line| format!("  {line}")).collect();
        lines.iter().all(|line| line.width() <= self.page.width()).then_some(lines)
    }

    fn record(&mut self, row: &Row, head: usize) {
        let (head, rest) = row.cells.split_at(head);
        let name = |cell: &Cell| match cell.kind {
            Kind::Figure => format!("{} {} ·", cell.label, cell.text),
            Kind::Word => format!("[{}]", cell.text),
            _ => self.shorten(&cell.text),
        };
        let names: Vec<_> = head.iter().filter(|cell| !cell.text.is_empty()).map(name).collect();
        self.page.item(2, names.join(" ").trim_end_matches(" ·"), 4);
        let rest: Vec<_> =
            rest.iter().filter(|cell| !cell.text.is_empty() && cell.kind != Kind::Log).collect();
        let is_short = |cell: &Cell| !matches!(cell.kind, Kind::Text | Kind::Code);
        for cells in rest.chunk_by(|a, b| is_short(a) && is_short(b)) {
            let labelled = cells.iter().map(|cell| format!("{}: {}", cell.label, self.shorten(&cell.text)));
            let line = labelled.collect::<Vec<_>>().join("; ");
            match cells[0] {
                Cell { is_command: true, text, .. } => self.page.command(6, text),
                _ => self.page.item(6, &line, 2),
            }
        }
    }

    fn section(&mut self, section: &Section) {
        self.page.heading(section.title);
        match self.grid(section) {
            Some(lines) => {
                self.page.lines.push(self.page.style.dim(&lines[0]));
                self.write_items(&lines[1..], |writer, line| writer.page.lines.push(line.clone()));
            }
            None => self.write_items(&section.rows, |writer, row| writer.record(row, section.head)),
        }
        if !section.remark.is_empty() {
            self.page.hang(2, "", &section.remark);
        }
        self.page.command(2, &section.command);
    }

    fn list(&mut self, title: &str, items: &[String]) {
        if !items.is_empty() {
            self.page.heading(title);
            items.iter().for_each(|item| self.page.hang(2, "- ", item));
        }
    }
}

pub fn render(report: &Report, length: Length, style: Style) -> String {
    let (view, Report { header, verdict, .. }) = (View::of(report), report);
    let (labels, whole) = (view.labels, length == Length::Whole);
    let mut writer = Writer { page: Page::new(style), labels, length };
    writer.page.heading(&header.title);
    if whole {
        writer.page.hang(0, "", &view.provenance.join(" · "));
    }
    let [direction, confidence] =
        [verdict.direction.as_str(), header.confidence.as_str()].map(|word| labels.say(word));
    writer.page.heading(&labels.fill("Verdict: {0} (confidence {1})", &[&direction, &confidence]));
    let prose = [&verdict.conclusion, &verdict.summary].into_iter().filter(|text| !text.is_empty());
    prose.take(if whole { 2 } else { 1 }).for_each(|text| writer.page.hang(2, "", text));
    view.range.iter().chain(&view.tally).for_each(|line| writer.page.item(2, line, 2));
    // Skip this line if the most severe finding is listed first anyway.
    if let Some(worst) = view.worst().filter(|_| view.worst != Some(0)) {
        writer.headline(&format!("{}: ", labels.say("Most severe")), worst);
    }
    writer.list(labels.say("Bear in mind"), &verdict.caveats);
    if whole {
        writer.list(labels.say("Next steps"), &verdict.next_steps);
        if verdict.next_command != open_report_command(&header.run) {
            writer.page.heading(labels.say("Next"));
            writer.page.command(2, &verdict.next_command);
        }
    }
    for group in view.groups() {
        writer.page.heading(labels.say(group[0].group));
        let mut is_first = true;
        writer.write_items(group, |writer, finding| {
            if !std::mem::take(&mut is_first) {
                writer.page.blank();
            }
            writer.finding(finding);
        });
    }
    view.sections
        .iter()
        .filter(|section| whole || section.in_summary)
        .for_each(|section| writer.section(section));
    writer.page.finish()
}

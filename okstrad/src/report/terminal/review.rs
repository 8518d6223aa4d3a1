//! The screen at the end of a review: its short list, and what to do next.

use unicode_width::UnicodeWidthStr;

use super::{Page, Style};
use crate::engine::shorten::at_sentence;
use crate::report::short_list::{Entry, MAX_IN_FULL, ShortList};
use crate::report::view::shared_margin;
use crate::report::wording::{open_report_command, post_command};
use crate::report::{Labels, Report};
use crate::support::text::{clip, one_line};

/// With the two lines that progress leaves above it, the screen has 60.
const MAX_LINES: usize = 58;
const MAX_FIXED: usize = 5;
const MAX_WARNINGS: usize = 5;
/// A pipe has no width, and its prose is cut as for a terminal of this one.
const COLUMNS_OF_A_PIPE: usize = 160;
const INDENT: usize = 2;

/// How many lines each part of an entry, and each warning, may take.
#[derive(Clone, Copy)]
struct Room {
    code: usize,
    why: usize,
    fix: usize,
    diff: usize,
    warning: usize,
}

const AMPLE: Room = Room { code: 4, why: 6, fix: 3, diff: 12, warning: 4 };
const ENOUGH: Room = Room { code: 2, why: 4, fix: 2, diff: 6, warning: 3 };
const TIGHT: Room = Room { code: 1, why: 3, fix: 2, diff: 4, warning: 3 };
const LEAST: Room = Room { code: 1, why: 2, fix: 1, diff: 2, warning: 1 };

/// `None` unless the report is a review's.
pub fn render(report: &Report, style: Style) -> Option<String> {
    let list = ShortList::of(report)?;
    let page = |(in_full, room): (usize, Room)| {
        let mut screen = Screen { page: Page::new(style), labels: report.labels(), in_full, room };
        screen.write(report, &list);
        screen.page
    };
    // To fit the screen, explain fewer entries rather than drop every explanation.
    let fewer = (1..=MAX_IN_FULL).rev().map(|in_full| (in_full, TIGHT));
    let mut pages = [(MAX_IN_FULL, AMPLE), (MAX_IN_FULL, ENOUGH)].into_iter().chain(fewer).map(&page);
    Some(pages.find(|page| page.lines.len() <= MAX_LINES).unwrap_or_else(|| page((1, LEAST))).finish())
}

/// Each with what it is for.
fn next_commands(report: &Report, list: &ShortList) -> Vec<(&'static str, String)> {
    let (run, labels) = (&report.header.run, report.labels());
    let mut commands = vec![(labels.say("Whole report"), format!("okstra report {run}"))];
    let first = list.entries.first().and_then(|entry| entry.findings[0].number);
    if let Some((number, flag)) = first.zip(report.list.as_ref().map(|list| list.flag())) {
        commands.push((labels.say("One finding"), format!("okstra show {number}{flag}")));
        commands.extend(flag.is_empty().then(|| (labels.say("Fix it"), format!("okstra fix {number}"))));
        commands.push((labels.say("Not a defect"), format!("okstra dismiss {number} \"why\"{flag}")));
    }
    if report.verdict.next_command == post_command(run) {
        commands.push((labels.say("Post it"), post_command(run)));
    } else if report.verdict.next_command != open_report_command(run) {
        // Only a review settles a listed finding, and the working tree says nothing of another branch's.
        let next = match &report.list {
            Some(list) => list.is_checked_out.then(|| "okstra review".into()),
            None => Some(report.verdict.next_command.clone()),
        };
        commands.extend(next.map(|command| (labels.say("After a fix"), command)));
    }
    commands
}

struct Screen {
    page: Page,
    labels: Labels,
    in_full: usize,
    room: Room,
}

impl Screen {
    fn write(&mut self, report: &Report, list: &ShortList) {
        let (labels, verdict) = (self.labels, &report.verdict);
        self.page.item(0, &list.heading, INDENT);
        if let Some(origin) = report.list.as_ref().and_then(|list| list.origin_line(labels)) {
            self.page.item(0, &origin, INDENT);
        }
        let direction = format!("{}: {}.", labels.say("Verdict"), labels.say(verdict.direction.as_str()));
        let from = self.page.lines.len();
        self.page.item(0, &format!("{direction} {}", self.cut(&verdict.conclusion, 6)), INDENT);
        self.page.highlight(from, &direction, &self.page.style.bold(&direction));

        let (in_full, others) = list.entries.split_at(list.entries.len().min(self.in_full));
        for entry in in_full {
            self.page.blank();
            self.entry_in_full(entry);
        }
        if !others.is_empty() {
            self.page.blank();
            others.iter().for_each(|entry| self.entry_in_a_line(entry));
        }

        self.page.blank();
        self.fixed(report);
        list.tally.iter().for_each(|tally| self.page.hang(0, "", tally));
        self.warnings(report);
        let closing: Vec<_> = list.counts.iter().chain(&list.scope).map(String::as_str).collect();
        if !closing.is_empty() {
            self.page.hang(0, "", &closing.join(" "));
        }
        let commands = next_commands(report, list);
        let widest = commands.iter().map(|(purpose, _)| purpose.width()).max().unwrap_or(0);
        for (purpose, command) in commands {
            self.page.command(0, &format!("{purpose}: {}{command}", " ".repeat(widest - purpose.width())));
        }
    }

    fn columns(&self) -> usize {
        self.page.style.columns.unwrap_or(COLUMNS_OF_A_PIPE)
    }

    /// As many whole sentences as fill about this many lines. Wrapping wastes some of each.
    fn cut(&self, text: &str, lines: usize) -> String {
        let line = one_line(text);
        let bytes = lines * (self.columns() - 10) * line.len() / line.width().max(1);
        at_sentence(&line, bytes)
    }

    fn name(&self, entry: &Entry) -> String {
        format!("{} {}", entry.label, self.labels.say(entry.severity.as_str()))
    }

    fn paint(&mut self, from: usize, entry: &Entry, note: &str) {
        let style = self.page.style;
        let severity = style.severity(entry.severity, self.labels.say(entry.severity.as_str()));
        self.page.highlight(from, &self.name(entry), &format!("{} {severity}", style.bold(&entry.label)));
        if let Some(last) = self.page.lines.last_mut()
            && let Some(start) = last.strip_suffix(note)
        {
            *last = format!("{start}{}", if entry.is_proven { style.bold(note) } else { style.dim(note) });
        }
    }

    /// `start`, with the note at the right edge of a terminal. `None` if the two do not fit in a line.
    fn with_note(&self, start: &str, note: &str) -> Option<String> {
        let Some(columns) = self.page.style.columns else { return Some(format!("{start}  ({note})")) };
        let gap = columns.checked_sub(start.width() + note.width()).filter(|gap| *gap >= 2)?;
        Some(format!("{start}{}{note}", " ".repeat(gap)))
    }

    fn entry_in_full(&mut self, entry: &Entry) {
        let (from, labels) = (self.page.lines.len(), self.labels);
        let title = format!("{} {}", self.name(entry), clip(entry.summary, 2 * self.columns() - 30));
        self.page.item(0, &title, INDENT);
        let places: Vec<_> = entry.places.iter().chain(&entry.remarks).map(String::as_str).collect();
        let places = one_line(&places.join(", "));
        match self.with_note(&(" ".repeat(INDENT) + &places), &entry.note) {
            Some(line) => self.page.lines.push(line),
            None => self.page.item(INDENT, &format!("{places} · {}", entry.note), 0),
        }
        self.paint(from, entry, &entry.note);

        for (number, line) in entry.code.iter().flat_map(|code| &code.lines).take(self.room.code) {
            self.page.code(INDENT, &format!("{number} | "), line, self.columns());
        }
        if !entry.why.is_empty() {
            self.page.hang(INDENT, "", &self.cut(entry.why, self.room.why));
        }
        if let Some(test) = &entry.test {
            for (label, text) in
                [(labels.say("Test"), test.command), (labels.say("It fails with"), test.failure)]
            {
                let line = clip(&format!("{label}: {text}"), self.columns() - INDENT);
                self.page.lines.extend((!text.is_empty()).then(|| " ".repeat(INDENT) + &line));
            }
        }
        let diff: Vec<_> = entry.verified_fix.iter().map(String::as_str).collect();
        if !entry.fix.is_empty() || !diff.is_empty() {
            let label = if entry.fix.is_empty() { labels.say("Verified fix") } else { labels.say("Fix") };
            self.page.hang(INDENT, "", &self.cut(&format!("{label}: {}", entry.fix), self.room.fix));
        }
        self.diff(diff);
    }

    /// Its unchanged lines are the first to go where it is too long.
    fn diff(&mut self, mut lines: Vec<&str>) {
        if lines.len() > self.room.diff {
            lines.retain(|line| !line.starts_with(' '));
        }
        let shown = if lines.len() > self.room.diff { self.room.diff - 1 } else { lines.len() };
        let sign_length = |line: &str| if line.starts_with("@@") { 2 } else { 1 };
        let signed: Vec<_> =
            lines[..shown].iter().filter_map(|line| line.split_at_checked(sign_length(line))).collect();
        let shared = shared_margin(signed.iter().map(|(_, code)| *code));
        for (sign, code) in signed {
            self.page.code(
                2 * INDENT,
                &format!("{sign} "),
                code.get(shared..).unwrap_or_default(),
                self.columns(),
            );
        }
        self.more(2 * INDENT, "", lines.len() - shown);
    }

    fn more(&mut self, indent: usize, mark: &str, number: usize) {
        if number > 0 {
            self.page.hang(indent, mark, &self.labels.fill("… and {0} more in the report", &[&number]));
        }
    }

    /// Where the line is too long, the note is shortened first, and then the summary.
    fn entry_in_a_line(&mut self, entry: &Entry) {
        let place = entry.places.first().map_or("", |place| match self.page.style.columns {
            Some(_) => place.rsplit('/').next().unwrap_or(place),
            None => place,
        });
        let room = self.columns().saturating_sub(entry.brief_note.width() + 2);
        let start = clip(&format!("{} {place} {}", self.name(entry), entry.summary), room);
        let noted = [entry.note.as_str(), entry.brief_note]
            .into_iter()
            .find_map(|note| Some((self.with_note(&start, note)?, note)));
        let (from, (line, note)) = (self.page.lines.len(), noted.unwrap_or((start, "")));
        self.page.lines.push(line);
        self.paint(from, entry, note);
    }

    fn fixed(&mut self, report: &Report) {
        let fixed = report.list.as_ref().map_or(&[][..], |list| &list.fixed[..]);
        let shown = fixed.len().min(MAX_FIXED).min(self.room.diff);
        for finding in &fixed[..shown] {
            let reason = format!(" ({})", self.labels.say(&finding.reason));
            let start = format!("{} #{} {}", self.labels.say("fixed"), finding.number, finding.summary);
            self.page.lines.push(clip(&start, self.columns().saturating_sub(reason.width())) + &reason);
        }
    }

    /// The warnings that must be shown with the verdict.
    fn warnings(&mut self, report: &Report) {
        let labels = self.labels;
        let mut warnings = Vec::new();
        for question in report.clarification_items.iter().filter(|question| question.blocking) {
            warnings.push(format!("{} ({}): {}", question.id, labels.say("blocking"), question.question));
        }
        if let Some(check) = &report.check {
            let times = labels.count(check.runs.len(), "time");
            let failed = labels.fill("It failed {0} of {1}.", &[&check.failures, &times]);
            warnings.push(format!("{}: {failed}", labels.say("Check")));
        }
        warnings.extend(report.verdict.caveats.iter().cloned());
        for warning in warnings.iter().take(MAX_WARNINGS) {
            self.page.hang(0, "! ", &self.cut(warning, self.room.warning));
        }
        self.more(0, "! ", warnings.len().saturating_sub(MAX_WARNINGS));
    }
}

//! Findings in Markdown: a table, a list, or a heading per finding with labelled lines.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::outline::{Block, Outline, key, labelled};
use super::{citation, in_any_case, json_findings, says_nothing, severity};
use crate::engine::evidence::Evidence;
use crate::engine::results::{Analysis, Claim, Question, Severity};

/// The level of a finding or a section that a line opens, and not a heading.
const LINE: usize = usize::MAX;
const TITLE_PUNCTUATION: [char; 6] = [' ', ':', '.', '—', '–', '-'];

static OPENS_WITH_ID: LazyLock<Regex> =
    LazyLock::new(|| in_any_case(r"^(?:\d+[.)] )?(?:finding:? )?[`\[]?(F-?\d+)\b[`\]]?(.*)"));
static TICKETS: LazyLock<Regex> = LazyLock::new(|| in_any_case(r"\[ticket ?(?:id)?s?: *([^\]]*)\]"));
static TRAILING_PLACE: LazyLock<Regex> = LazyLock::new(|| in_any_case(r"\s*\((?:[^()]|\([^()]*\))*\)\.?$"));
static EXCEPTION: LazyLock<Regex> =
    LazyLock::new(|| in_any_case(r"\b(but|however|except|although|apart from)\b"));

const SEVERITY_LABELS: &[&str] = &["severity", "priority", "level", "심각도", "严重程度", "重大度"];

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Summary,
    Findings,
    Missing,
    Questions,
    Errors,
    Other,
}

fn section(title: &str) -> Section {
    match key(title).as_str() {
        "summary" | "요약" => Section::Summary,
        "findings" | "keyfindings" | "gaps" | "발견사항" => Section::Findings,
        "questions" | "openquestions" => Section::Questions,
        "errors" => Section::Errors,
        other if other.starts_with("missinginformation") => Section::Missing,
        other if json_findings::LISTS.contains(&other) => Section::Findings,
        _ => Section::Other,
    }
}

/// A heading may say more than a label does: `Security issues found`.
fn section_of_heading(title: &str) -> Section {
    if json_findings::names_a_list(title) { Section::Findings } else { section(title) }
}

/// Whether a heading or an item carries a severity, and so is a finding wherever it stands. `High: 2` is a tally.
fn is_rated(title: &str) -> bool {
    let is_graded = severity::prefix_of(title).is_some_and(|severity| severity != Severity::Info);
    let claim = labelled(title).1;
    severity::tag_of(title).is_some()
        || (is_graded && (claim.is_empty() || claim.contains(char::is_alphabetic)) && !says_nothing(claim))
}

/// `None. The change only adds a constant.`
fn opens_with_none(text: &str) -> bool {
    text.split_once(". ").is_some_and(|(first, rest)| says_nothing(first) && !EXCEPTION.is_match(rest))
}

fn tickets(text: &str) -> Vec<String> {
    let ids = text.split([',', ';', ' ']).map(|id| id.trim_matches('`'));
    ids.filter(|id| id.contains(char::is_alphanumeric) && !says_nothing(id)).map(String::from).collect()
}

fn append(to: &mut String, line: &str) {
    to.extend((!to.is_empty()).then_some('\n'));
    to.push_str(line);
}

struct Draft {
    claim: Claim,
    /// Its heading's level, or `LINE`.
    level: usize,
    depth: usize,
    /// The label whose value may follow on the next lines.
    open_label: String,
    severity_of_group: Option<Severity>,
}

impl Draft {
    fn new(id: &str, title: &str, level: usize, depth: usize) -> Self {
        let mut draft = Self {
            claim: Claim {
                id: id.to_uppercase(),
                unread_severity: Some(String::new()),
                ..Default::default()
            },
            level,
            depth,
            open_label: String::new(),
            severity_of_group: None,
        };
        draft.take_field("summary", title);
        draft
    }

    /// Keeps the higher of two severities.
    fn rate(&mut self, severity: Severity) {
        let is_first = self.claim.unread_severity.take().is_some();
        self.claim.severity = if is_first { severity } else { severity.min(self.claim.severity) };
    }

    /// False if `label` is not one that a finding has.
    fn take_field(&mut self, label: &str, value: &str) -> bool {
        let claim = &mut self.claim;
        match label {
            "summary" | "title" | "finding" | "claim" | "issue" | "problem" => {
                claim
                    .ticket_ids
                    .extend(TICKETS.captures(value).into_iter().flat_map(|found| tickets(&found[1])));
                claim.evidence.extend(citation::read_all(value));
                let title = TICKETS.replace(value, "");
                let title = title.trim_start_matches(TITLE_PUNCTUATION);
                let (rated, bare) = match severity::tag_of(title) {
                    Some((tagged, bare)) => (Some(tagged), bare),
                    None => (severity::prefix_of(title), title.into()),
                };
                let place =
                    TRAILING_PLACE.find(&bare).filter(|place| !citation::read_all(place.as_str()).is_empty());
                let summary = bare[..place.map_or(bare.len(), |place| place.start())]
                    .trim_start_matches(TITLE_PUNCTUATION);
                append(
                    if claim.summary.is_empty() { &mut claim.summary } else { &mut claim.detail },
                    summary.trim(),
                );
                rated.into_iter().for_each(|rated| self.rate(rated));
            }
            _ if SEVERITY_LABELS.contains(&label) => match severity::parse_lenient(value) {
                Some(stated) => self.rate(stated),
                None => claim.unread_severity.iter_mut().for_each(|unread| *unread = value.into()),
            },
            "line" | "lines" => {
                if let Some(Evidence::File(cited)) = claim.evidence.last_mut()
                    && cited.line.is_none()
                {
                    (cited.line, cited.end_line) = citation::lines(value);
                }
            }
            "ticket" | "tickets" | "ticketid" | "ticketids" => claim.ticket_ids.extend(tickets(value)),
            "evidence" | "location" | "source" | "file" | "path" | "where" | "fileline" | "위치" | "근거" => {
                claim.evidence.extend(citation::read_all_or_note(value))
            }
            "suggestion" | "fix" | "recommendation" => append(&mut claim.suggestion, value),
            "nextphase" => claim.next_phase = Some(value.trim_matches('`').into()),
            "detail" | "details" | "description" => {
                claim.evidence.extend(citation::read_all(value));
                append(&mut claim.detail, value);
            }
            _ => return false,
        }
        true
    }

    fn take_line(&mut self, line: &str) {
        let (label, value) = labelled(line);
        if self.take_field(&label, value) {
            self.open_label = if value.is_empty() { label } else { String::new() };
            return;
        }
        let open = std::mem::take(&mut self.open_label);
        if !self.take_field(&open, line) {
            self.take_field("detail", line);
        } else if ["evidence", "suggestion"].contains(&open.as_str()) {
            self.open_label = open;
        }
    }

    fn from_row(cells: &[(String, String)], in_findings: bool) -> Option<Self> {
        let column = |name: &str| {
            cells.iter().find(|(column, _)| column == name).map(|(_, cell)| cell.trim_matches('`'))
        };
        let is_rated = SEVERITY_LABELS.iter().any(|label| column(label).is_some());
        let is_a_tally = column("count").is_some() || cells.len() < 3;
        let id = column("id").or(Some("").filter(|_| is_rated && !is_a_tally))?;
        if !(in_findings || is_rated || column("ticketid").is_some() || OPENS_WITH_ID.is_match(id)) {
            return None;
        }
        let mut draft = Self::new(id, "", LINE, 0);
        let unlabelled: Vec<_> = cells
            .iter()
            .filter(|(column, cell)| {
                !["id", "", "no"].contains(&column.as_str()) && !draft.take_field(column, cell)
            })
            .collect();
        for (_, cell) in unlabelled {
            draft.take_field("summary", cell);
        }
        Some(draft)
    }

    fn finish(mut self) -> Result<Claim, String> {
        if let Some(severity) =
            self.severity_of_group.filter(|_| self.claim.unread_severity.as_deref() == Some(""))
        {
            self.rate(severity);
        }
        if self.claim.summary.is_empty() {
            self.claim.summary = self.claim.detail.lines().next().unwrap_or("").into();
        }
        self.claim.detail = self.claim.detail.trim().into();
        if self.claim.summary.is_empty() {
            Err(format!("finding {} has no summary", self.claim.id))
        } else {
            Ok(self.claim)
        }
    }
}

struct Reader {
    analysis: Analysis,
    drafts: Vec<Draft>,
    /// Whether the last draft still takes lines.
    open: bool,
    section: Section,
    section_level: usize,
    said_none: bool,
    /// Then a finding was written in a form that is not understood.
    has_stray_severity: bool,
    /// From a heading such as `High severity`, with that heading's level.
    severity_of_group: Option<(Severity, usize)>,
}

impl Reader {
    fn start(&mut self, mut draft: Draft) {
        draft.severity_of_group = self.severity_of_group.map(|(severity, _)| severity);
        // A reply often lists its findings in a table and then gives each a heading.
        let same = |earlier: &Draft| {
            earlier.level == LINE
                && draft.level != LINE
                && !draft.claim.id.is_empty()
                && earlier.claim.id == draft.claim.id
        };
        let draft = match self.drafts.iter().position(same) {
            Some(at) => Draft { claim: self.drafts.remove(at).claim, ..draft },
            None => draft,
        };
        self.drafts.push(draft);
        self.open = true;
    }

    fn takes_findings(&self) -> bool {
        matches!(self.section, Section::Findings | Section::Other)
    }

    fn opens_a_finding(&self, line: &str) -> bool {
        let is_numbered = line.split_once(". ").is_some_and(|(number, _)| number.parse::<u32>().is_ok());
        let is_a_field = SEVERITY_LABELS.contains(&labelled(line).0.as_str());
        (self.takes_findings() && is_rated(line) && !is_a_field)
            || (self.section == Section::Findings && is_numbered)
    }

    fn take_heading(&mut self, level: usize, text: &str) {
        self.severity_of_group.take_if(|(_, own)| level <= *own);
        match (OPENS_WITH_ID.captures(text), self.drafts.last_mut().filter(|_| self.open)) {
            (Some(found), _) => self.start(Draft::new(&found[1], &found[2], level, 0)),
            (None, Some(draft)) if level > draft.level => draft.take_line(text),
            (None, _)
                if let Some(severity) =
                    severity::alone(text).filter(|_| section(text) != Section::Errors) =>
            {
                if self.section != Section::Findings {
                    (self.section, self.section_level) = (Section::Findings, level);
                }
                (self.severity_of_group, self.open) = (Some((severity, level)), false);
            }
            (None, _) if says_nothing(text) => self.take_plain(false, text),
            (None, _) if is_rated(text) => self.start(Draft::new("", text, level, 0)),
            (None, _)
                if self.section == Section::Findings
                    && level > self.section_level
                    && section(text) == Section::Other =>
            {
                self.start(Draft::new("", text, level, 0))
            }
            (None, _) => {
                (self.section, self.section_level, self.open) = (section_of_heading(text), level, false)
            }
        }
    }

    fn take_line(&mut self, depth: usize, opens_item: bool, text: &str) {
        let draft = self.drafts.last().filter(|_| self.open);
        let under_heading = draft.is_some_and(|draft| draft.level != LINE);
        let continues = under_heading
            || draft.is_some_and(|draft| depth > draft.depth || (depth == draft.depth && !opens_item));
        let named = OPENS_WITH_ID
            .captures(text)
            .filter(|_| self.takes_findings() && !under_heading && (opens_item || depth == 0));
        let (label, value) = labelled(text);
        if let Some(found) = named.filter(|found| {
            self.section == Section::Findings || !self.drafts.iter().any(|d| d.claim.id == found[1])
        }) {
            self.start(Draft::new(&found[1], &found[2], LINE, depth));
        } else if !under_heading && (depth == 0 || (depth == 1 && opens_item)) && self.opens_a_finding(text) {
            self.start(Draft::new("", text, LINE, depth));
        } else if depth == 0
            && !under_heading
            && section(&label) != Section::Other
            && !(continues && label == "summary")
        {
            (self.section, self.section_level, self.open) = (section(&label), LINE, false);
            if !value.is_empty() {
                self.take_plain(false, value);
            }
        } else if let Some(draft) = self.drafts.last_mut().filter(|_| continues) {
            draft.take_line(text);
        } else {
            self.has_stray_severity |= label == "severity" && !value.is_empty();
            self.open = false;
            self.take_plain(opens_item && depth == 1, text);
        }
    }

    fn take_plain(&mut self, is_item: bool, text: &str) {
        match self.section {
            section if says_nothing(text) => {
                self.said_none |= section == Section::Findings && self.severity_of_group.is_none()
            }
            Section::Findings if !is_item && self.severity_of_group.is_none() && opens_with_none(text) => {
                self.said_none = true
            }
            Section::Findings if is_item => self.start(Draft::new("", text, LINE, 1)),
            Section::Summary => append(&mut self.analysis.summary, text),
            Section::Missing => self.analysis.missing_information.push(text.into()),
            Section::Questions => self.analysis.questions.push(Question::Plain(text.into())),
            Section::Errors => self.analysis.errors.push(text.into()),
            Section::Findings | Section::Other => {}
        }
    }
}

pub fn read(outline: &Outline) -> Result<Analysis, String> {
    let mut reader = Reader {
        analysis: Analysis::default(),
        drafts: Vec::new(),
        open: false,
        section: Section::Other,
        section_level: 0,
        said_none: false,
        has_stray_severity: false,
        severity_of_group: None,
    };
    for block in &outline.0 {
        match block {
            Block::Heading { level, text } => reader.take_heading(*level, text),
            Block::Line { depth, opens_item, text } => reader.take_line(*depth, *opens_item, text),
            Block::Row(cells) if reader.takes_findings() => {
                let in_findings = reader.section == Section::Findings;
                reader.drafts.extend(Draft::from_row(cells, in_findings));
                reader.open = false;
            }
            Block::Row(cells) => reader.take_plain(
                false,
                &cells.iter().map(|(_, cell)| cell.as_str()).collect::<Vec<_>>().join(" "),
            ),
        }
        if reader.drafts.len() > 2 * crate::support::limits::FINDINGS {
            return Err(super::too_many(reader.drafts.len()));
        }
    }
    if reader.drafts.is_empty() && !reader.said_none {
        return Err("the reply has no JSON object with `findings`, and no Findings section that lists any or says \"None\"".into());
    }
    if reader.has_stray_severity {
        return Err("it gives a severity that belongs to no finding".into());
    }
    let findings = reader.drafts.into_iter().map(Draft::finish).collect::<Result<_, _>>()?;
    Ok(Analysis { findings, ..reader.analysis })
}

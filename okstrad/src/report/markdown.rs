//! The report as Markdown. No model text can open a link, an image, a tag, a heading or a table cell.

use super::columns::Kind;
use super::proof::TestView;
use super::sections::{Cell, Section};
use super::view::{EvidenceView, FindingView, View};
use super::{Labels, Report};
use crate::engine::markdown::{self, code, code_block, table_cell};
use crate::support::text::one_line;

/// Escapes text as one line of Markdown, without control codes.
pub fn escape(text: &str) -> String {
    markdown::inline(&one_line(text))
}

/// The cells must be escaped already.
fn table(head: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let line = |cells: Vec<String>| {
        let cells: Vec<_> = cells.iter().map(|cell| table_cell(cell)).collect();
        format!("| {} |", cells.join(" | "))
    };
    let rule = format!("|{}", "---|".repeat(head.len()));
    [line(head), rule].into_iter().chain(rows.map(line)).collect::<Vec<_>>().join("\n")
}

fn list(items: impl IntoIterator<Item = String>) -> Option<String> {
    let items: Vec<_> = items.into_iter().map(|item| format!("- {item}")).collect();
    (!items.is_empty()).then(|| items.join("\n"))
}

fn paragraphs(text: &str) -> impl Iterator<Item = String> {
    text.split("\n\n").map(escape).filter(|paragraph| !paragraph.is_empty())
}

fn finding(finding: &FindingView, labels: Labels) -> Vec<String> {
    let (reported, anchor) =
        (finding.reported, finding.anchor.map(|anchor| format!("{anchor} · ")).unwrap_or_default());
    let items = Some(reported.source_items.join(", ")).filter(|items| !items.is_empty());
    let mut blocks = vec![
        format!("### {anchor}{}: {}", escape(finding.id), escape(finding.summary)),
        format!(
            "**{}** · {} · {}{}",
            labels.say(reported.severity.as_str()),
            finding.status_line,
            escape(&finding.raised_by),
            items.map(|items| format!(" ({})", escape(&items))).unwrap_or_default()
        ),
    ];
    blocks.extend(paragraphs(finding.detail));
    let place = |piece: &EvidenceView| {
        format!(
            "{}{}",
            piece.id.map(|id| format!("{id} · ")).unwrap_or_default(),
            escape(&piece.line(labels))
        )
    };
    for piece in &finding.evidence {
        blocks.push(place(piece));
        let numbered: Vec<_> =
            piece.lines.iter().map(|(number, line)| format!("{number:>4}  {line}")).collect();
        blocks.extend((!numbered.is_empty()).then(|| code_block(&numbered.join("\n"))));
    }
    blocks.extend((!finding.log.is_empty()).then(|| code_block(finding.log)));
    blocks.extend(finding.test.iter().flat_map(|shown| test(shown, labels)));
    blocks.extend(finding.proof_remarks.iter().map(|remark| escape(remark)));
    blocks.extend(list(finding.votes.iter().map(|vote| {
        let places: String = vote.evidence.iter().map(|piece| format!(" · {}", place(piece))).collect();
        let stance = labels.say(vote.stance.words());
        format!("**{}** {stance} ({}): {}{places}", escape(vote.worker), vote.round, escape(vote.reason))
    })));
    if !finding.suggestion.is_empty() {
        blocks.push(format!("{}: {}", labels.say("Suggestion"), escape(finding.suggestion)));
    }
    blocks
}

fn test(shown: &TestView, labels: Labels) -> Vec<String> {
    let mut blocks = vec![escape(&shown.result)];
    blocks.extend(list(shown.failed_controls.iter().map(|line| escape(line))));
    blocks.extend(
        shown.files.iter().flat_map(|file| [escape(&file.path), code_block(file.content.trim_end())]),
    );
    blocks.push(code_block(format!("$ {}\n{}", shown.command, shown.log).trim_end()));
    if !shown.fix.is_empty() {
        blocks.extend([format!("{}:", labels.say("Verified fix")), code_block(&shown.fix)]);
    }
    blocks
}

fn matrix(view: &View) -> String {
    let labels = view.labels;
    let head = ["Finding", "Severity", "Summary", "Class"].map(|column| labels.say(column).to_owned());
    let row = |finding: &FindingView| {
        let severity = labels.say(finding.severity.as_str());
        let fixed_cells =
            [escape(finding.id), severity.into(), escape(finding.summary), finding.status_line.clone()];
        fixed_cells
            .into_iter()
            .chain(finding.cells.iter().map(|stance| labels.say(stance.words()).into()))
            .collect()
    };
    let head = head.into_iter().chain(view.voters.iter().map(|worker| escape(worker)));
    table(head.collect(), view.findings.iter().map(row))
}

fn section(section: &Section) -> Vec<String> {
    let shown = |cell: &Cell| if cell.kind == Kind::Code { code(&cell.text) } else { escape(&cell.text) };
    let mut blocks = vec![format!("## {}", section.title)];
    if section.as_records {
        for row in &section.rows {
            let (head, rest) = row.cells.split_at(section.head);
            let (commands, facts): (Vec<_>, Vec<_>) =
                rest.iter().filter(|cell| !cell.text.is_empty()).partition(|cell| cell.kind == Kind::Code);
            blocks.push(head.iter().map(shown).collect::<Vec<_>>().join(" · "));
            blocks.extend(list(facts.iter().map(|cell| format!("{}: {}", cell.label, shown(cell)))));
            blocks.extend(commands.iter().map(|cell| code_block(&cell.text)));
        }
    } else if let Some(first) = section.rows.first() {
        let cells = |cells: &[Cell], of: &dyn Fn(&Cell) -> String| {
            cells.iter().filter(|cell| cell.kind != Kind::Log).map(of).collect::<Vec<_>>()
        };
        let head = cells(&first.cells, &|cell| cell.label.into());
        blocks.push(table(head, section.rows.iter().map(|row| cells(&row.cells, &shown))));
    }
    blocks.extend(paragraphs(&section.remark));
    blocks.extend((!section.command.is_empty()).then(|| code_block(&section.command)));
    blocks
}

pub fn render(report: &Report) -> String {
    let (view, Report { header, verdict, .. }) = (View::of(report), report);
    let labels = view.labels;
    let mut blocks = vec![
        format!("# {}", escape(&header.title)),
        escape(&view.provenance.join(" · ")),
        format!("## {}", labels.say("Verdict")),
    ];
    blocks.extend(paragraphs(&verdict.conclusion).chain(paragraphs(&verdict.summary)));
    let worst = view.worst().map(|worst| {
        let (severity, summary) = (labels.say(worst.severity.as_str()), escape(worst.summary));
        format!(
            "{}: {} (**{severity}**, {}) {summary}",
            labels.say("Most severe"),
            escape(worst.id),
            worst.status_line
        )
    });
    let facts = [
        format!("{}: **{}**", labels.say("Direction"), labels.say(verdict.direction.as_str())),
        format!("{}: **{}**", labels.say("Confidence"), labels.say(header.confidence.as_str())),
    ];
    let caveats =
        verdict.caveats.iter().map(|text| format!("{}: {}", labels.say("Bear in mind"), escape(text)));
    let steps = verdict.next_steps.iter().map(|step| format!("{}: {}", labels.say("Next"), escape(step)));
    blocks.extend(list(
        facts
            .into_iter()
            .chain(view.range.as_deref().map(escape))
            .chain(view.tally.clone())
            .chain(worst)
            .chain(caveats)
            .chain(steps),
    ));
    blocks.push(code_block(&verdict.next_command));
    blocks.extend((view.findings.len() > 1).then(|| matrix(&view)));
    for group in view.groups() {
        blocks.push(format!("## {}", labels.say(group[0].group)));
        blocks.extend(group.iter().flat_map(|each| finding(each, labels)));
    }
    blocks.extend(view.sections.iter().flat_map(section));
    blocks.join("\n\n") + "\n"
}

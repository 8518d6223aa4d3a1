//! The report as Markdown. No model text can open a link, an image, a tag, a heading or a table cell.

use super::wording::names;
use super::{Report, ReportedFinding, WorkerRow};
use crate::engine::evidence::Evidence;
use crate::support::text::{count, one_line};

/// One line of inert text. Code spans stay, since nothing inside one is interpreted.
pub fn escape(text: &str) -> String {
    let line = one_line(text);
    let pieces: Vec<_> = line.split('`').collect();
    let inner = pieces.get(1..pieces.len() - 1).unwrap_or_default();
    let spans_are_plain =
        pieces.len() % 2 == 1 && inner.iter().all(|piece| !piece.is_empty() && !piece.contains('|'));
    let inert = |piece: &str| {
        let escaped =
            piece.chars().flat_map(|c| "\\*_[]<>|#&~!".contains(c).then_some('\\').into_iter().chain([c]));
        escaped.collect::<String>()
    };
    let pieces = pieces
        .iter()
        .enumerate()
        .map(|(at, piece)| if spans_are_plain && at % 2 == 1 { (*piece).into() } else { inert(piece) });
    let escaped = pieces.collect::<Vec<String>>().join(if spans_are_plain { "`" } else { "\\`" });
    if escaped.starts_with(['-', '+', '=']) { format!("\\{escaped}") } else { escaped }
}

fn code_block(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}

fn table(columns: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Option<String> {
    let line = |cells: &[String]| {
        format!("| {} |", cells.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" | "))
    };
    let rows: Vec<_> = rows.into_iter().map(|row| line(&row)).collect();
    (!rows.is_empty()).then(|| {
        format!("| {} |\n|{}\n{}", columns.join(" | "), "---|".repeat(columns.len()), rows.join("\n"))
    })
}

fn list(items: impl IntoIterator<Item = String>) -> Option<String> {
    let items: Vec<_> = items.into_iter().map(|item| format!("- {item}")).collect();
    (!items.is_empty()).then(|| items.join("\n"))
}

fn paragraph(label: &str, text: &str) -> Option<String> {
    (!text.is_empty()).then(|| format!("{label}{}", escape(text)))
}

fn place(evidence: &Evidence) -> String {
    match evidence {
        Evidence::Note { note } => format!("Note: {}", escape(note)),
        Evidence::File(cited) => {
            let problem = cited.problem.as_ref().map(|problem| format!(": {problem}")).unwrap_or_default();
            format!("{} ({}{problem})", escape(&cited.location()), cited.status)
        }
    }
}

fn finding(report: &Report, finding: &ReportedFinding) -> Vec<String> {
    let anchor = report.anchor(finding).map(|anchor| format!("{anchor} · ")).unwrap_or_default();
    let mut blocks = vec![
        format!("### {anchor}{}: {}", finding.id, escape(&finding.summary)),
        format!(
            "**{}** · {} · raised by {} ({})",
            finding.severity,
            finding.standing(),
            names(&finding.authors),
            escape(&finding.source_items.join(", "))
        ),
    ];
    blocks.extend(finding.detail.split("\n\n").filter_map(|text| paragraph("", text)));
    for piece in &finding.evidence {
        let row =
            report.evidence.primary.iter().find(|row| row.finding == finding.id && row.evidence == *piece);
        blocks.push(format!(
            "{}{}",
            row.map(|row| format!("{} · ", row.id)).unwrap_or_default(),
            place(piece)
        ));
        if let Evidence::File(cited) = piece {
            let lines =
                cited.excerpt.iter().flat_map(|excerpt| excerpt.lines()).zip(cited.line.unwrap_or(1)..);
            let numbered: Vec<_> = lines.map(|(line, number)| format!("{number:>4}  {line}")).collect();
            blocks.extend((!numbered.is_empty()).then(|| code_block(&numbered.join("\n"))));
        }
    }
    blocks.extend(list(finding.votes.iter().map(|cast| {
        let places: String = cast.vote.evidence.iter().map(|piece| format!(" · {}", place(piece))).collect();
        let standing = if cast.counted { "" } else { ", did not decide" };
        format!(
            "**{}** {} (round {}{standing}): {}{places}",
            cast.vote.worker,
            cast.stance(),
            cast.vote.round,
            escape(&cast.vote.reason)
        )
    })));
    blocks.extend(paragraph("Suggestion: ", &finding.suggestion));
    blocks
}

pub fn render(report: &Report) -> String {
    let Report { header, verdict, .. } = report;
    let mut blocks = vec![
        format!("# {}", escape(&header.title)),
        format!(
            "{} · {} · run {} · snapshot {}",
            escape(&header.task_key),
            header.task_type,
            header.run,
            header.snapshot
        ),
    ];
    let mut section = |title: &str, parts: Vec<Option<String>>| {
        if parts.iter().any(Option::is_some) {
            blocks.extend([format!("## {title}")].into_iter().chain(parts.into_iter().flatten()));
        }
    };
    section(
        "Verdict",
        vec![
            paragraph("", &verdict.conclusion),
            paragraph("", &verdict.summary),
            Some(format!(
                "{}. Confidence: **{}**. Direction: **{}**.",
                report.tally(),
                header.confidence,
                verdict.direction
            )),
            list(verdict.caveats.iter().map(|caveat| escape(caveat))),
            list(verdict.next_steps.iter().map(|step| format!("Next: {}", escape(step)))),
            Some(code_block(&verdict.next_command)),
        ],
    );
    for (title, findings) in report.sections() {
        section(title, findings.iter().flat_map(|each| finding(report, each)).map(Some).collect());
    }
    for part in report.phase.tables() {
        section(part.title, vec![table(part.columns, part.rows)]);
    }
    let candidates = report
        .candidates
        .iter()
        .map(|row| vec![row.finding.to_string(), row.summary.clone(), row.next_phase.to_string()]);
    section("Candidates", vec![table(&["Finding", "Improvement", "Next phase"], candidates)]);
    let check = report.check.as_ref().map(|check| {
        format!(
            "{}\n\nIt failed {} of {}.",
            code_block(&check.command),
            check.failures,
            count(check.runs.len(), "time")
        )
    });
    section("Check", vec![check]);
    let rejected = report.cross_verification.critic_gaps.rejected.iter().map(|gap| {
        let reasons: String = gap
            .votes
            .iter()
            .map(|vote| format!(" · {} {}: {}", vote.worker, vote.verdict, escape(&vote.reason)))
            .collect();
        format!("Rejected {}: {}{reasons}", gap.id, escape(&gap.summary))
    });
    let readings = report
        .workers
        .iter()
        .filter_map(|worker| paragraph(&format!("**{}**: ", worker.id), &worker.summary));
    section("Other readings", vec![list(readings), report.critic_tally(), list(rejected)]);
    let missing = report
        .missing_information
        .iter()
        .map(|row| vec![row.id.clone(), row.text.clone(), row.source.clone()]);
    let omitted = report.not_in_snapshot.iter().map(|row| vec![row.path.clone(), row.reason.to_string()]);
    section(
        "Missing information",
        vec![table(&["ID", "What", "From"], missing), table(&["Not in the snapshot", "Why"], omitted)],
    );
    let questions = report.clarification_items.iter();
    let questions = questions.map(|row| {
        vec![
            row.id.clone(),
            row.question.clone(),
            row.why.clone(),
            if row.blocking { "yes" } else { "no" }.into(),
        ]
    });
    section("Questions for you", vec![table(&["ID", "Question", "Why it matters", "Blocks"], questions)]);
    let ids = |row: &super::TicketRow| {
        row.findings.iter().map(ToString::to_string).reduce(|a, b| format!("{a}, {b}"))
    };
    let tickets = report
        .ticket_coverage
        .iter()
        .map(|row| vec![row.ticket.clone(), ids(row).unwrap_or_else(|| "none".into())]);
    section("Ticket coverage", vec![table(&["Ticket", "Findings"], tickets)]);
    let follow_ups = report.follow_ups.iter().map(|row| {
        format!("{}: {}. {}\n\n{}", row.id, escape(&row.title), escape(&row.reason), code_block(&row.command))
    });
    let none = (report.follow_ups.is_empty()
        && header.task_type >= crate::engine::task::TaskType::Implementation)
        .then(|| "None.".into());
    section("Follow-up tasks", follow_ups.map(Some).chain([none]).collect());
    let total = format!(
        "In all: {}; tokens {}; cost {}.",
        count(report.token_usage.calls, "call"),
        report.token_usage.tokens(),
        report.token_usage.cost()
    );
    section(
        "Workers",
        vec![table(&WorkerRow::COLUMNS, report.workers.iter().map(WorkerRow::cells)), Some(total)],
    );
    blocks.join("\n\n") + "\n"
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::escape;

    #[test]
    fn model_text_stays_text() {
        for text in [
            "<script>x</script>",
            "![a](http://x/y)",
            "# h\n\n- b",
            "`a` <b> `",
            "``<i>`",
            "\\`<i>`",
            "- **a** `b_c`",
            "```\nx",
        ] {
            let escaped = escape(text);
            let is_plain = |event| {
                matches!(
                    event,
                    Event::Text(_) | Event::Code(_) | Event::Start(Tag::Paragraph) | Event::End(_)
                )
            };
            assert!(Parser::new_ext(&escaped, Options::ENABLE_TABLES).all(is_plain), "{escaped}");
        }
        assert_eq!(escape("call `add_fee(<x>)`"), "call `add_fee(<x>)`");
    }
}

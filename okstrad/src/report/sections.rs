//! The sections after the findings, as labelled rows that each output format lays out in its own way.

use std::collections::HashSet;

use serde::Serialize;

use super::columns::{Column, Kind, figure, name, sentence, shell_command, text, word};
use super::phase_tables::Table;
use super::view::FindingView;
use super::{Labels, Report, TicketRow, WorkerRow};
use crate::engine::answers::AnswerOutcome;
use crate::engine::task::{TaskType, slug};
use crate::support::text::{duration, shell_word};

/// A keyword column with a longer cell is formatted as text.
const LONGEST_KEYWORD: usize = 32;

#[derive(Serialize)]
pub struct Section {
    /// A slug of the English title, for links.
    pub id: String,
    pub title: &'static str,
    /// Every row has the same columns. A column that is empty in all rows is left out.
    pub rows: Vec<Row>,
    /// How many leading cells form a row's heading when it is shown as a record.
    pub head: usize,
    /// Show each row as a record instead of in a grid, because it is long or holds a command to copy.
    pub as_records: bool,
    /// Whether it is also in the summary that is printed at the end of a run.
    pub in_summary: bool,
    pub remark: String,
    pub command: String,
}

#[derive(Serialize)]
pub struct Row {
    pub cells: Vec<Cell>,
}

#[derive(Serialize)]
pub struct Cell {
    pub label: &'static str,
    pub kind: Kind,
    pub text: String,
    /// The untranslated keyword, in a keyword column.
    pub word: Option<String>,
    #[serde(skip)]
    pub is_command: bool,
}

struct Builder<'a> {
    report: &'a Report,
    labels: Labels,
    sections: Vec<Section>,
}

pub fn of(report: &Report, findings: &[FindingView]) -> Vec<Section> {
    let mut builder = Builder { report, labels: report.labels(), sections: Vec::new() };
    builder.list();
    builder.phase();
    builder.supporting_material(findings);
    builder.earlier_answers();
    builder.open_items();
    builder.tickets();
    builder.follow_ups();
    builder.workers();
    builder.sections.retain(|section| !section.rows.is_empty() || !section.remark.is_empty());
    builder.sections
}

impl Builder<'_> {
    fn add_table(&mut self, Table { title, columns, rows, in_summary }: Table) -> &mut Section {
        let labels = self.labels;
        let is_used = |at: usize| rows.iter().any(|row| row.get(at).is_some_and(|cell| !cell.is_empty()));

        let has_long_cell =
            |at: usize| rows.iter().any(|row| row.get(at).is_some_and(|cell| cell.len() > LONGEST_KEYWORD));
        let fitted = |(at, column): (usize, &Column)| match column.kind {
            Kind::Word if has_long_cell(at) => (at, text(column.heading)),
            _ => (at, *column),
        };
        let used: Vec<_> = columns.iter().enumerate().filter(|(at, _)| is_used(*at)).map(fitted).collect();
        let cell = |content: &str, column: Column| Cell {
            label: labels.say(column.heading),
            kind: column.kind,
            text: if column.is_translated { labels.say(content) } else { content }.into(),
            word: (column.kind == Kind::Word).then(|| content.into()),
            is_command: column.is_command,
        };
        let row = |row: &Vec<String>| Row {
            cells: used
                .iter()
                .map(|(at, column)| cell(row.get(*at).map_or("", String::as_str), *column))
                .collect(),
        };
        let first_text_column = used.iter().position(|(_, column)| column.kind == Kind::Text);
        self.sections.push_mut(Section {
            id: slug(title).unwrap_or_default(),
            title: labels.say(title),
            rows: rows.iter().filter(|_| !used.is_empty()).map(row).collect(),
            head: first_text_column.unwrap_or(0) + 1,
            as_records: used.len() == 1,
            in_summary,
            remark: String::new(),
            command: String::new(),
        })
    }

    fn add<const N: usize>(
        &mut self,
        title: &'static str,
        columns: &[Column; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> &mut Section {
        self.add_table(Table {
            title,
            columns: columns.into(),
            rows: rows.map(Vec::from).collect(),
            in_summary: true,
        })
    }

    fn list(&mut self) {
        let (Some(list), labels) = (&self.report.list, self.labels) else { return };
        let fixed = list
            .fixed
            .iter()
            .map(|row| [format!("#{}", row.number), row.summary.clone(), row.reason.clone()]);
        let section =
            self.add("Since the last review", &[name("Fixed"), text("Finding"), sentence("Because")], fixed);
        section.remark =
            list.origin_line(labels).into_iter().chain(list.tally(labels)).collect::<Vec<_>>().join(" ");
    }

    fn phase(&mut self) {
        let Self { report, labels, .. } = *self;
        for table in report.phase.tables() {
            self.add_table(table);
        }
        let candidates = (report.candidates.iter()).map(|row| {
            [row.finding.to_string(), row.summary.clone(), row.next_phase.to_string(), row.command.clone()]
        });
        self.add(
            "Candidates",
            &[name("Finding"), text("Improvement"), word("Next phase"), shell_command("Command")],
            candidates,
        )
        .as_records = true;
        if let Some(check) = &report.check {
            let section = self.add("Check", &[], [].into_iter());
            section.remark = labels
                .fill("It failed {0} of {1}.", &[&check.failures, &labels.count(check.runs.len(), "time")]);
            section.command = check.command.clone();
        }
    }

    fn supporting_material(&mut self, findings: &[FindingView]) {
        let Self { report, labels, .. } = *self;
        let relied_on =
            findings.iter().filter(|finding| finding.anchor.is_some() && !finding.reported.is_gate());
        let weak = relied_on.flat_map(|finding| {
            let unproven = finding.evidence.iter().filter(|piece| !piece.is_sound());
            unproven.map(|piece| [finding.id.into(), piece.line(labels)])
        });
        self.add("Weaker evidence", &[name("Finding"), text("Evidence")], weak).in_summary = false;
        let summaries = report.workers.iter().filter(|worker| !worker.summary.is_empty());
        let summaries = summaries.map(|worker| [worker.id.to_string(), worker.summary.clone()]);
        self.add("Other readings", &[name("Worker"), text("Summary")], summaries).in_summary = false;

        let gaps = &report.cross_verification.critic_gaps;
        let rejected = gaps.rejected.iter().map(|gap| {
            let reasons: Vec<_> =
                gap.votes.iter().map(|vote| format!("{}: {}", vote.worker, vote.reason)).collect();
            [gap.id.to_string(), "rejected".into(), gap.summary.clone(), reasons.join("\n")]
        });
        let section =
            self.add("Critic", &[name("ID"), word("Outcome"), text("Gap"), text("Votes")], rejected);
        if gaps.proposed > 0 {
            section.remark = labels.fill(
                "The critic proposed {0}: {1} merged, {2} rejected, {3} unverified.",
                &[&labels.count(gaps.proposed, "gap"), &gaps.merged, &gaps.rejected.len(), &gaps.unverified],
            );
        }
    }

    fn earlier_answers(&mut self) {
        let report = self.report;
        let rows = (report.earlier_answers.iter()).map(|row| {
            [row.outcome.to_string(), row.question.clone(), row.answer.clone(), row.notes.join("\n")]
        });
        let columns = &[word("Outcome"), text("Question"), text("Answer"), text("Note")];
        let section = self.add("Your earlier answers", columns, rows);
        section.as_records = true;
        section.in_summary = report.header.task_type.informs_the_plan()
            || report.earlier_answers.iter().any(|row| row.outcome == AnswerOutcome::Conflicts);
    }

    fn open_items(&mut self) {
        let Self { report, labels, .. } = *self;
        let missing = report.missing_information.iter();
        let missing = missing.map(|row| [row.id.clone(), labels.say(&row.source).into(), row.text.clone()]);
        self.add("Missing information", &[name("ID"), name("From"), text("What")], missing);
        let unread = report.header.review.iter().flat_map(|change| &change.left_out);
        self.add(
            "Left out of the review",
            &[name("Path"), word("Left out as")],
            unread.map(|row| [row.path.clone(), labels.say(&row.reason).into()]),
        );
        let coverage = report.header.review.iter().flat_map(|change| &change.coverage);
        let coverage = coverage.map(|file| [file.path.clone(), file.seen.to_string()]);
        self.add("What the workers saw", &[name("Path"), word("Seen")], coverage).in_summary = false;
        let omitted = report.not_in_snapshot.iter().map(|row| [row.path.clone(), row.reason.to_string()]);
        self.add("Not in the snapshot", &[name("Path"), word("Left out as")], omitted).in_summary = false;

        let wanted = report.clarification_items.iter().map(|row| {
            let blocks = if row.blocking { "blocking" } else { "not blocking" };
            [row.id.clone(), blocks.into(), row.question.clone(), row.why.clone()]
        });
        let section = self.add(
            "Questions for you",
            &[name("ID"), word("Blocks"), text("Question"), text("Why it matters")],
            wanted,
        );
        section.as_records = true;
        if let Some(first) = report.clarification_items.iter().min_by_key(|row| !row.blocking) {
            section.command =
                format!("okstra answer {} {} \"…\"", shell_word(&report.header.task_key), first.id);
        }
    }

    fn tickets(&mut self) {
        let Self { report, labels, .. } = *self;
        let agreed =
            report.findings.iter().filter(|each| each.classification.is_consensus() && !each.is_gate());
        let confirmed: HashSet<_> = agreed.map(|finding| &finding.id).collect();
        let row = |row: &TicketRow| {
            let ids = |wanted: bool| {
                let matching = row.findings.iter().filter(|id| confirmed.contains(id) == wanted);
                matching.map(|id| id.as_str()).collect::<Vec<_>>().join(", ")
            };
            let agreed = Some(ids(true)).filter(|ids| !ids.is_empty()).unwrap_or(labels.say("none").into());
            [row.ticket.clone(), agreed, ids(false), row.rows.join(", ")]
        };
        let columns = &[name("Ticket"), text("With consensus"), text("Other findings"), text("Other rows")];
        self.add("Ticket coverage", columns, report.ticket_coverage.iter().map(row)).head = 1;
    }

    fn follow_ups(&mut self) {
        let Self { report, labels, .. } = *self;
        let rows = report.follow_ups.iter().cloned().map(|row| {
            let (priority, origin) = (row.priority.to_string(), row.origin.to_string());
            let status = if row.auto_spawn { "todo" } else { "proposed" }.into();
            [row.id, priority, status, row.title, row.reason, row.scope, origin, row.command]
        });
        let columns = &[
            name("ID"),
            name("Priority"),
            word("Status"),
            text("Title"),
            text("Why"),
            text("Scope"),
            word("Origin"),
            shell_command("Command"),
        ];
        let section = self.add("Follow-up tasks", columns, rows);
        section.as_records = true;
        let building_types =
            [TaskType::Implementation, TaskType::FinalVerification, TaskType::ReleaseHandoff];
        if report.follow_ups.is_empty() && building_types.contains(&report.header.task_type) {
            section.remark = labels.say("None.").into();
        }
    }

    fn workers(&mut self) {
        let Self { report, labels, .. } = *self;
        if report.workers.is_empty() {
            return;
        }
        let row = |worker: &WorkerRow| {
            let served = Some(worker.served_models.join(", ")).filter(|models| !models.is_empty());
            [
                worker.id.to_string(),
                worker.status.to_string(),
                worker.requested_model.clone().unwrap_or_else(|| labels.say("default").into()),
                served.unwrap_or_else(|| labels.say("not reported").into()),
                worker.usage.calls.to_string(),
                duration(worker.seconds),
                worker.usage.tokens_in(labels),
                worker.usage.cost_in(labels),
            ]
        };
        let columns = &[
            name("Worker"),
            word("Status"),
            figure("Requested"),
            figure("Served"),
            figure("Calls"),
            figure("Time"),
            figure("Tokens"),
            figure("Cost"),
        ];
        let (header, spent) = (&report.header, &report.token_usage);
        let elapsed = duration(header.started_at.duration_until(header.finished_at).as_secs_f64());
        let section = self.add("Workers", columns, report.workers.iter().map(row));
        section.head = 2;
        section.remark = labels.fill(
            "In all: {0} in {1}; tokens {2}; cost {3}.",
            &[&labels.count(spent.calls, "call"), &elapsed, &spent.tokens_in(labels), &spent.cost_in(labels)],
        );
        if spent.priced_calls > 0 {
            section.remark += &labels.fill(
                " The cost of {0} comes from your prices.",
                &[&labels.count(spent.priced_calls, "call")],
            );
        }
    }
}

//! What the run could not find out, what it wants from the user, and what became of each ticket.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Sources;
use crate::engine::census;
use crate::engine::convergence::GapOutcome;
use crate::engine::ids::WorkerId;
use crate::engine::results::{Analysis, Question};
use crate::engine::task::TaskType;
use crate::report::model::*;

pub fn missing_information(sources: &Sources) -> Vec<MissingRow> {
    let labels = sources.labels();
    let row =
        |text, source: &str| MissingRow { id: String::new(), text, source: source.into(), ticket: None };
    let mut rows = Vec::new();
    let by_workers = sources.analyses.iter().map(|(worker, analysis)| (worker.as_str(), analysis));
    let by_workers: Vec<_> =
        by_workers.chain(sources.critique.map(|critique| (WorkerId::CRITIC, critique))).collect();
    for (source, analysis) in &by_workers {
        rows.extend(analysis.missing_information.iter().map(|text| row(text.clone(), source)));
    }
    for gap in sources.convergence.gaps.iter().flatten().filter(|gap| gap.outcome == GapOutcome::Unjudged) {
        rows.push(row(
            labels.fill("Nobody could judge this possible gap: {0}", &[&gap.finding.summary]),
            WorkerId::CRITIC,
        ));
    }
    // A gap from the critic addresses a requirement only if it was merged into the findings.
    let merged = sources
        .convergence
        .gaps
        .iter()
        .flatten()
        .filter(|gap| matches!(gap.outcome, GapOutcome::Merged { .. }));
    let merged = Analysis {
        findings: merged.flat_map(|gap| &gap.finding.sources).map(|item| item.claim.clone()).collect(),
        ..Default::default()
    };
    let results: Vec<_> = sources.analyses.iter().map(|(_, analysis)| analysis).chain([&merged]).collect();
    let tickets = sources
        .progress
        .run
        .spec
        .tickets
        .iter()
        .map(|ticket| (ticket.clone(), labels.fill("ticket {0}", &[ticket]), Some(ticket.clone())));
    let requirements = census::requirements(sources.brief)
        .into_iter()
        .map(|found| (found.id.clone(), format!("{}: {}", found.id, found.text), None));
    let checks_coverage = sources.progress.run.task_type.is_analysis()
        || sources.progress.run.task_type == TaskType::FinalVerification;
    for (_, what, ticket) in
        tickets.chain(requirements).filter(|(id, ..)| checks_coverage && !census::is_addressed(id, &results))
    {
        rows.push(MissingRow { ticket, ..row(labels.fill("No result addresses {0}", &[&what]), "census") });
    }
    let mut seen = BTreeSet::new();
    rows.retain(|row| seen.insert(row.text.to_lowercase()));
    rows.into_iter()
        .zip(1..)
        .map(|(row, number)| MissingRow { id: format!("R-{number:03}"), ..row })
        .collect()
}

/// The workers' requests for material (`A1`) and for answers (`Q1`), without duplicates.
pub fn clarifications(analyses: &[(WorkerId, Analysis)]) -> Vec<Clarification> {
    let mut items: Vec<Clarification> = Vec::new();
    let (mut index_by_question, mut materials, mut questions) = (HashMap::new(), 0, 0);
    for (worker, analysis) in analyses {
        for asked in &analysis.questions {
            let (question, why, blocking, material) = match asked.clone() {
                Question::Plain(question) => (question, String::new(), false, false),
                Question::Explained { question, why, blocking, material } => {
                    (question, why, blocking, material)
                }
            };
            let at = *index_by_question.entry(question.clone()).or_insert(items.len());
            if let Some(same) = items.get_mut(at) {
                same.blocking |= blocking;
                continue;
            }
            let (letter, number) = if material { ('A', &mut materials) } else { ('Q', &mut questions) };
            *number += 1;
            let id = format!("{letter}{number}");
            items.push(Clarification { id, question, why, blocking, asked_by: worker.clone() });
        }
    }
    items
}

/// The run's tickets, and any other that a finding or a step of the plan names.
pub fn ticket_coverage(sources: &Sources, report: &Report) -> Vec<TicketRow> {
    let run = &sources.progress.run;
    if [TaskType::ReleaseHandoff, TaskType::Recheck, TaskType::Fix].contains(&run.task_type) {
        return Vec::new();
    }
    let mut coverage =
        Coverage { rows: BTreeMap::new(), default_tickets: &run.spec.tickets, task: &run.task.id };
    coverage.add(&[], |_| {});
    for finding in &report.findings {
        coverage.add(&finding.ticket_ids, |row| row.findings.push(finding.id.clone()));
    }
    let tickets_of: HashMap<_, _> = report.findings.iter().map(|each| (&each.id, &each.ticket_ids)).collect();
    for option in &report.phase.options {
        coverage.add_row(tickets_of.get(&option.finding).map_or(&[], |tickets| tickets), &option.id);
    }
    report.phase.facts.iter().for_each(|fact| coverage.add_row(&[], &fact.id));
    for stage in report.phase.plan.iter().flat_map(|stored| stored.plan.live_stages()) {
        for (step, number) in stage.steps.iter().zip(1..) {
            coverage.add_row(&step.ticket_ids, &format!("P-Step-{}.{number}", stage.number));
        }
    }
    for stage in sources.progress.build().iter().flat_map(|build| build.plan.live_stages()) {
        for step in &stage.steps {
            coverage.add_row(&step.ticket_ids, &format!("stage-{}", stage.number));
        }
    }
    for row in report.missing_information.iter().filter(|row| row.ticket.is_some()) {
        coverage.add_row(row.ticket.as_slice(), &row.id);
    }
    coverage.rows.into_values().collect()
}

struct Coverage<'a> {
    /// By the ticket in lower case, since models change an id's case.
    rows: BTreeMap<String, TicketRow>,
    /// The tickets of a row that names none.
    default_tickets: &'a [String],
    task: &'a str,
}

impl Coverage<'_> {
    fn add(&mut self, tickets: &[String], add: impl Fn(&mut TicketRow)) {
        let mut seen = BTreeSet::new();
        for ticket in if tickets.is_empty() { self.default_tickets } else { tickets } {
            // In a run without tickets, findings carry the task's id as a placeholder, which is not worth a row.
            let is_placeholder =
                [self.task, "unknown"].contains(&ticket.as_str()) && !self.default_tickets.contains(ticket);
            if !is_placeholder && seen.insert(ticket.to_lowercase()) {
                let empty = || TicketRow { ticket: ticket.clone(), findings: Vec::new(), rows: Vec::new() };
                add(self.rows.entry(ticket.to_lowercase()).or_insert_with(empty));
            }
        }
    }

    fn add_row(&mut self, tickets: &[String], id: &str) {
        self.add(tickets, |row| {
            if row.rows.last().is_none_or(|last| last != id) {
                row.rows.push(id.into());
            }
        });
    }
}

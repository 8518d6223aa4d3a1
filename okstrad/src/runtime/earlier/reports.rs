//! Summarises a task's earlier reports, answers and choices for a new run.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::engine::ids::WorkerId;
use crate::engine::ledger::{Answer, Ledger};
use crate::engine::shorten;
use crate::engine::task::TaskType;
use crate::engine::work::{Experiment, FactOutcome};
use crate::report::Report;
use crate::support::text::clip;

const FIRST_REQUEST_BYTES: usize = 8000;
const CONCLUSION_BYTES: usize = 8000;
const COMMAND_BYTES: usize = 2000;
const MAX_CONCLUSIONS: usize = 3;
const MAX_FINDINGS: usize = 20;

pub fn summarise(
    first_brief: Option<&str>,
    reports: &[Report],
    ledger: &Ledger,
    response: Option<String>,
) -> Value {
    let analyses = reports.iter().filter(|report| {
        let phase = report.header.task_type;
        phase.is_analysis() || phase == TaskType::OptionSelection
    });
    let mut summary = json!({
        "firstRequest": first_brief.map(|brief| shorten::at_sentence(brief, FIRST_REQUEST_BYTES)),
        "conclusions": analyses.rev().take(MAX_CONCLUSIONS).map(conclusion).collect::<Vec<_>>(),
        "usersAnswers": answers(ledger),
        "usersClarification": response,
        "chosenDirection": ledger.selection.as_ref().map(|chosen| format!("{}. {}", chosen.title, chosen.trade_offs)),
        "experiments": experiments(reports),
    });
    if let Some(fields) = summary.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != json!([]));
    }
    summary
}

fn conclusion(report: &Report) -> Value {
    let confirmed = report.findings.iter().filter(|finding| finding.classification.is_consensus());
    let confirmed: Vec<_> = confirmed.take(MAX_FINDINGS).map(|finding| &finding.summary).collect();
    let shown = json!({"phase": report.header.task_type, "conclusion": report.verdict.conclusion, "confirmed": confirmed});
    shorten::json(shown, CONCLUSION_BYTES)
}

fn answers(ledger: &Ledger) -> Vec<Value> {
    let numbered = |(given, number): (&Answer, usize)| json!({"id": format!("U{number}"), "question": given.question, "answer": given.answer});
    ledger.answers.iter().zip(1..).map(numbered).collect()
}

/// The latest test of each fact, with what a voter needs to check it.
fn experiments(reports: &[Report]) -> Vec<Value> {
    let (mut tested, mut seen) = (Vec::new(), BTreeSet::new());
    for report in reports.iter().rev() {
        for fact in &report.phase.facts {
            if !fact.experiments.is_empty() && seen.insert(&fact.text) {
                let observed: Vec<_> =
                    fact.experiments.iter().map(|(_, each)| clip(&each.observed, 300)).collect();
                let checks: Vec<_> = fact.experiments.iter().map(check).collect();
                tested.push(json!({"fact": fact.text, "outcome": fact.outcome, "observed": observed,
                    "commit": report.header.snapshot, "checks": checks}));
            }
        }
    }
    tested
}

fn check((_, experiment): &(WorkerId, Experiment)) -> Value {
    // The path of a log that was never found is only the worker's word.
    let log = Some(&experiment.log).filter(|_| experiment.outcome != FactOutcome::NotRun);
    json!({"outcome": experiment.outcome, "command": shorten::at_sentence(&experiment.command, COMMAND_BYTES),
        "log": log, "endOfLog": experiment.output})
}

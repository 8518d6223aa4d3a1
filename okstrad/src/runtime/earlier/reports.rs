//! Summarises a task's earlier reports, answers and choices for a new run.

use serde_json::{Value, json};

use crate::engine::ledger::Ledger;
use crate::engine::shorten;
use crate::engine::task::TaskType;
use crate::report::Report;
use crate::support::text::clip;

const FIRST_REQUEST_BYTES: usize = 8000;
const CONCLUSION_BYTES: usize = 8000;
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
        "usersAnswers": ledger.answers,
        "usersClarification": response,
        "chosenDirection": ledger.selection.as_ref().map(|chosen| format!("{}. {}", chosen.title, chosen.trade_offs)),
        "experiments": reports.iter().flat_map(experiments).collect::<Vec<_>>(),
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

fn experiments(report: &Report) -> impl Iterator<Item = Value> {
    report.phase.facts.iter().filter(|fact| !fact.experiments.is_empty()).map(|fact| {
        let observed: Vec<_> = fact.experiments.iter().map(|(_, each)| clip(&each.observed, 300)).collect();
        json!({"fact": fact.text, "outcome": fact.outcome, "observed": observed})
    })
}

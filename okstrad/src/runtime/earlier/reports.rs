//! What a new run is told of its task's earlier reports, answers and choices.

use serde_json::{Value, json};

use crate::engine::ledger::Ledger;
use crate::engine::task::TaskType;
use crate::report::Report;
use crate::support::text::clip;

const FIRST_REQUEST_BYTES: usize = 8000;
const CONCLUSIONS_CARRIED: usize = 3;
const FINDINGS_CARRIED: usize = 20;

pub fn summarise(
    first_brief: Option<&str>,
    reports: &[Report],
    ledger: &Ledger,
    response: Option<String>,
) -> Value {
    let studies = reports.iter().filter(|report| {
        let phase = report.header.task_type;
        phase.is_analysis() || phase == TaskType::OptionSelection
    });
    let mut summarise = json!({
        "firstRequest": first_brief.map(|brief| &brief[..brief.floor_char_boundary(FIRST_REQUEST_BYTES)]),
        "conclusions": studies.rev().take(CONCLUSIONS_CARRIED).map(conclusion).collect::<Vec<_>>(),
        "usersAnswers": ledger.answers,
        "usersClarification": response,
        "chosenDirection": ledger.selection.as_ref().map(|chosen| format!("{}. {}", chosen.title, chosen.trade_offs)),
        "experiments": reports.iter().flat_map(experiments).collect::<Vec<_>>(),
    });
    if let Some(fields) = summarise.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != json!([]));
    }
    summarise
}

fn conclusion(report: &Report) -> Value {
    let confirmed = report.findings.iter().filter(|finding| finding.classification.is_consensus());
    let confirmed: Vec<_> =
        confirmed.take(FINDINGS_CARRIED).map(|finding| clip(&finding.summary, 300)).collect();
    json!({"phase": report.header.task_type, "conclusion": report.verdict.conclusion, "confirmed": confirmed})
}

fn experiments(report: &Report) -> impl Iterator<Item = Value> {
    report.phase.facts.iter().filter(|fact| !fact.experiments.is_empty()).map(|fact| {
        let observed: Vec<_> = fact.experiments.iter().map(|(_, each)| clip(&each.observed, 300)).collect();
        json!({"fact": fact.text, "outcome": fact.outcome, "observed": observed})
    })
}

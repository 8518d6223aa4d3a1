//! What the workers of a new run are told of the task so far.

use serde_json::{Value, json};

use crate::engine::build::ledger::Ledger;
use crate::engine::task::TaskType;
use crate::report::Report;
use crate::support::text::clip;

const CONCLUSIONS_CARRIED: usize = 3;
const FINDINGS_CARRIED: usize = 20;

pub fn earlier(
    first_brief: Option<&str>,
    reports: &[Report],
    ledger: &Ledger,
    response: Option<String>,
) -> Value {
    let conclusion = |report: &Report| {
        let confirmed = report
            .findings
            .iter()
            .filter(|finding| finding.classification.is_consensus())
            .take(FINDINGS_CARRIED);
        json!({"phase": report.header.task_type, "conclusion": report.verdict.conclusion, "confirmed": confirmed.map(|finding| clip(&finding.summary, 300)).collect::<Vec<_>>()})
    };
    let studies = reports.iter().filter(|report| {
        report.header.task_type < TaskType::TechnicalVerification
            && !report.header.task_type.is_an_inspection()
    });
    let tested =
        reports.iter().flat_map(|report| &report.phase.facts).filter(|fact| !fact.experiments.is_empty());
    let mut earlier = json!({
        "firstRequest": first_brief.map(|brief| &brief[..brief.floor_char_boundary(8000)]),
        "conclusions": studies.rev().take(CONCLUSIONS_CARRIED).map(conclusion).collect::<Vec<_>>(),
        "usersAnswers": ledger.answers,
        "usersClarification": response,
        "chosenDirection": ledger.selection.as_ref().map(|chosen| format!("{}. {}", chosen.title, chosen.trade_offs)),
        "experiments": tested.map(|fact| json!({"fact": fact.text, "outcome": fact.outcome, "observed": fact.experiments.iter().map(|(_, each)| clip(&each.observed, 300)).collect::<Vec<_>>()})).collect::<Vec<_>>(),
    });
    earlier
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null() && *value != json!([])));
    earlier
}

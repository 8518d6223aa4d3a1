//! The draft of a pull request's body. It traces requirements, decisions, stages and verification.

use super::Report;
use super::markdown::escape;
use crate::engine::ledger::{Ledger, StoredPlan};
use crate::engine::task::TaskType;

pub fn body(
    stored: &StoredPlan,
    ledger: &Ledger,
    tickets: &[String],
    reports: &[Report],
    commit: &str,
) -> String {
    let mut blocks: Vec<String> =
        Some(escape(&stored.plan.summary)).filter(|summary| !summary.is_empty()).into_iter().collect();
    let mut section = |title: &str, rows: Vec<String>| {
        blocks.extend((!rows.is_empty()).then(|| {
            format!(
                "## {title}\n\n{}",
                rows.iter().map(|row| format!("- {}", escape(row))).collect::<Vec<_>>().join("\n")
            )
        }));
    };
    let asked = reports.first().map(|report| format!("Asked for: {}", report.header.title));
    let criteria =
        stored.plan.live_stages().map(|stage| format!("{} (stage {})", stage.acceptance, stage.number));
    section(
        "Requirements",
        asked
            .into_iter()
            .chain(tickets.iter().map(|ticket| format!("Ticket {ticket}")))
            .chain(criteria)
            .collect(),
    );

    let chosen = stored.selection.iter().map(|chosen| format!("Direction: {}", chosen.title));
    let answers = ledger.answers.iter().map(|given| format!("{} {}", given.question, given.answer));
    let bypasses =
        ledger.bypasses.iter().map(|(stage, why)| format!("Stage {stage} has no failing test first: {why}"));
    section("Decisions", chosen.chain(answers).chain(bypasses).collect());

    let stages =
        stored.plan.live_stages().filter_map(|stage| Some((stage, ledger.stages.get(&stage.number)?)));
    section(
        "Stages",
        stages
            .map(|(stage, record)| {
                let unplanned: String = record
                    .declared
                    .iter()
                    .map(|edit| format!(" Outside the plan: {} ({}).", edit.path, edit.reason))
                    .collect();
                format!(
                    "{}. {} ({:.12}). {}{unplanned}",
                    stage.number, stage.title, record.position.head, record.note
                )
            })
            .collect(),
    );

    let last = reports.iter().rfind(|report| {
        report.header.task_type == TaskType::FinalVerification && report.header.snapshot == commit
    });
    let verification = last
        .and_then(|report| Some((report, report.phase.acceptance.as_ref()?)))
        .into_iter()
        .flat_map(|(report, acceptance)| {
            let workers: Vec<_> = report
                .workers
                .iter()
                .filter(|worker| worker.status != "failed")
                .map(|worker| worker.id.as_str())
                .collect();
            let commands = acceptance.gates.iter().filter_map(|gate| {
                Some(format!("{} {}: {}", gate.id, gate.status, gate.ran.as_ref()?.command))
            });
            let risks = acceptance.residual_risks.iter().map(|risk| format!("Residual risk: {risk}"));
            [format!(
                "{commit} was {} by the agents {}; okstra ran these commands on it.",
                acceptance.verdict,
                workers.join(", ")
            )]
            .into_iter()
            .chain(commands)
            .chain(risks)
        });
    section("Verification", verification.collect());
    section(
        "Risks and rollback",
        stored.plan.notes().into_iter().map(|(id, text)| format!("{id} {text}")).collect(),
    );
    blocks.join("\n\n") + "\n"
}

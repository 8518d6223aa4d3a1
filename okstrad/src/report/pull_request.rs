//! The draft of a pull request's body. It traces requirements, decisions, stages and verification.

use std::collections::HashSet;

use super::markdown::escape;
use super::{Origin, Report, WorkerStatus};
use crate::engine::ledger::{Ledger, StoredPlan};
use crate::engine::stages::gates::{Gate, GateStatus};
use crate::engine::task::TaskType;

/// GitHub refuses more.
pub const MAX_BODY_CHARACTERS: usize = 65_536;
/// Leaves room for the placeholders of secrets, and for the user's own words.
const MAX_DRAFT_BYTES: usize = 60_000;

pub fn body(
    stored: &StoredPlan,
    ledger: &Ledger,
    tickets: &[String],
    reports: &[Report],
    commit: &str,
) -> String {
    let mut blocks: Vec<String> =
        Some(escape(&stored.plan.summary)).filter(|summary| !summary.is_empty()).into_iter().collect();
    let mut said = HashSet::new();
    let mut section = |title: &str, mut rows: Vec<String>| {
        rows.retain(|row| said.insert(row.to_lowercase()));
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
                .filter(|worker| worker.status != WorkerStatus::Failed)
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
    section("Not checked", not_checked(stored, ledger, reports, last));
    section("Follow-ups", follow_ups(reports));
    let checklist: HashSet<_> = stored.plan.checks().into_iter().map(|check| check.id).collect();
    let notes = stored.plan.notes().into_iter().filter(|(id, _)| !checklist.contains(id));
    section("Risks and rollback", notes.map(|(id, text)| format!("{id} {text}")).collect());
    let body = blocks.join("\n\n") + "\n";
    if body.len() <= MAX_DRAFT_BYTES {
        return body;
    }
    let kept = &body[..body.floor_char_boundary(MAX_DRAFT_BYTES)];
    let whole_lines = kept.rsplit_once('\n').map_or(kept, |(lines, _)| lines);
    format!("{whole_lines}\n\nThe rest is too long for a pull request.\n")
}

/// What a reviewer cannot take as done: checks with no command, gates that could not tell, and open questions.
fn not_checked(
    stored: &StoredPlan,
    ledger: &Ledger,
    reports: &[Report],
    verification: Option<&Report>,
) -> Vec<String> {
    let could_not_tell = |gate: &&Gate| gate.status == GateStatus::NotCheckable;
    let line = |gate: &Gate| format!("{}: {}", gate.id, gate.detail);
    let mut rows: Vec<_> = stored.plan.unchecked().iter().map(line).collect();
    for stage in stored.plan.live_stages() {
        let mut rounds = reports.iter().flat_map(|report| &report.phase.stages).flat_map(|row| &row.rounds);
        let last_round = rounds.rfind(|round| round.stage == stage.number);
        let gates = last_round.into_iter().flat_map(|round| &round.gates).filter(could_not_tell);
        rows.extend(gates.map(|gate| format!("Stage {}, {}", stage.number, line(gate))));
    }
    let acceptance = verification.and_then(|report| report.phase.acceptance.as_ref());
    rows.extend(acceptance.into_iter().flat_map(|row| &row.gates).filter(could_not_tell).map(line));
    let unanswered =
        stored.plan.questions().into_iter().filter(|asked| ledger.answer_to(&asked.text).is_none());
    rows.extend(unanswered.map(|asked| format!("{}, not answered: {}", asked.id, asked.text)));
    rows
}

/// By title, so that one which several runs propose is listed once. An edit outside the plan is named with its stage.
fn follow_ups(reports: &[Report]) -> Vec<String> {
    let proposed = reports.iter().flat_map(|report| &report.follow_ups);
    proposed.filter(|row| row.origin != Origin::OutOfPlan).map(|row| row.title.clone()).collect()
}

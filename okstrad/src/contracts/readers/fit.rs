//! What a result must hold, beyond being readable, in a task of its type.

use crate::engine::build::ledger::Ledger;
use crate::engine::build::validate;
use crate::engine::dispatch::DispatchKind;
use crate::engine::evidence::citations;
use crate::engine::results::{Analysis, WorkerResult};
use crate::engine::task::TaskType;

pub fn require_fit(
    result: &mut WorkerResult,
    kind: DispatchKind,
    task_type: TaskType,
    ledger: &Ledger,
) -> Result<(), String> {
    match (result, kind, task_type) {
        (WorkerResult::Plan(plan), ..) => match validate::faults(plan, ledger) {
            none if none.is_empty() => Ok(()),
            faults => Err(format!("the plan is not valid: {}", faults.join("; "))),
        },
        (WorkerResult::Analysis(analysis), DispatchKind::Initial, TaskType::OptionSelection)
            if analysis.findings.len() < 2 =>
        {
            Err("it proposes fewer than two directions".into())
        }
        (
            WorkerResult::Analysis(analysis),
            DispatchKind::Initial,
            TaskType::Implementation | TaskType::FinalVerification,
        ) => require_verdict(analysis),
        // Whatever the acceptance critic returns is a reason not to accept.
        (WorkerResult::Analysis(critique), DispatchKind::Critic, TaskType::FinalVerification) => {
            critique.findings.iter_mut().for_each(|candidate| candidate.blocking = true);
            Ok(())
        }
        _ => Ok(()),
    }
}

fn require_verdict(analysis: &Analysis) -> Result<(), String> {
    let mut blockers = analysis.findings.iter().filter(|claim| claim.blocking).peekable();
    match (analysis.verdict.as_deref(), blockers.peek()) {
        (Some("FAIL"), None) => {
            Err("its verdict is FAIL, and no finding is marked `\"blocking\": true`".into())
        }
        (Some("PASS" | "FAIL"), _) => {
            match blockers.find(|claim| citations(&claim.evidence).next().is_none()) {
                Some(unlocated) => {
                    Err(format!("the blocker {} cites no file, and a blocker needs a location", unlocated.id))
                }
                None => Ok(()),
            }
        }
        _ => Err("it has no `\"verdict\"` of PASS or FAIL".into()),
    }
}

//! The results of the phases that plan and build.

use serde_json::Value;

use super::json::{is_set, list, required_list, text};
use crate::engine::build::ledger::Ledger;
use crate::engine::build::plan::Plan;
use crate::engine::build::review::PlanVote;
use crate::engine::build::stage::{Account, DeclaredEdit};
use crate::engine::build::validate;
use crate::engine::build::work::{Experiment, FactOutcome};
use crate::engine::dispatch::DispatchKind;
use crate::engine::evidence::citations;
use crate::engine::results::{Analysis, WorkerResult};
use crate::engine::task::TaskType;

pub fn experiments(object: &Value) -> Result<WorkerResult, String> {
    let experiment = |check: &Value| Experiment {
        fact: text(&check["fact"]).to_uppercase(),
        plan: text(&check["plan"]),
        command: text(&check["command"]),
        log: text(&check["log"]),
        outcome: text(&check["outcome"]).parse().unwrap_or(FactOutcome::Inconclusive),
        observed: text(&check["observed"]),
    };
    Ok(WorkerResult::Experiments {
        checks: required_list(object, "checks")?.iter().map(experiment).collect(),
    })
}

pub fn plan(object: &Value) -> Result<WorkerResult, String> {
    Plan::read(object).map(WorkerResult::Plan).map_err(|why| format!("the plan cannot be read: {why}"))
}

pub fn plan_votes(object: &Value) -> Result<WorkerResult, String> {
    let vote = |vote: &Value| {
        Some(PlanVote {
            item: ["finding", "item", "id"].iter().map(|key| text(&vote[key])).find(|id| !id.is_empty())?,
            verdict: text(&vote["verdict"]).parse().ok()?,
            kind: text(&vote["kind"]).to_lowercase(),
            planner_fixable: is_set(&vote["plannerFixable"])
                || is_set(&vote["planner-fixable"])
                || vote["fixability"] == "planner-fixable",
            reason: text(&vote["reason"]),
        })
    };
    let cast = required_list(object, "votes")?;
    let votes: Vec<_> = cast.iter().filter_map(vote).collect();
    if votes.is_empty() && !cast.is_empty() {
        Err("no vote has both a `finding` and a verdict that can be read".into())
    } else {
        Ok(WorkerResult::PlanVotes { votes })
    }
}

pub fn account(object: &Value) -> Result<WorkerResult, String> {
    let edit = |edit: &Value| DeclaredEdit {
        path: text(edit.get("path").unwrap_or(edit)).trim_start_matches("./").into(),
        reason: text(&edit["reason"]),
    };
    let out_of_plan_edits = list(&object["outOfPlanEdits"])
        .iter()
        .map(edit)
        .filter(|edit| !edit.path.trim_matches('/').is_empty())
        .collect();
    Ok(WorkerResult::Account(Account {
        summary: text(&object["summary"]),
        commit_subject: text(&object["commitSubject"]),
        out_of_plan_edits,
    }))
}

/// What a result must hold, beyond being readable, in a task of this type.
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

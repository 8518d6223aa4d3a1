//! The JSON results of the phases that plan and build.

use serde_json::Value;

use super::analysing::{REASON, WrittenVote, written_votes};
use super::json::{field, is_set, list, own_text_or, required_list, text, text_of, texts_of};
use crate::engine::planning::keys::unknown_keys;
use crate::engine::planning::plan::Plan;
use crate::engine::planning::review::PlanVote;
use crate::engine::results::WorkerResult;
use crate::engine::stages::stage::{DeclaredEdit, ExecutorReply};
use crate::engine::work::{Experiment, FactOutcome};

pub fn experiments(object: &Value) -> Result<WorkerResult, String> {
    let experiment = |check: &Value| Experiment {
        fact: text(&check["fact"]).to_uppercase(),
        plan: text(&check["plan"]),
        command: text(&check["command"]),
        log: text(&check["log"]),
        outcome: text(&check["outcome"]).parse().unwrap_or(FactOutcome::Inconclusive),
        observed: text(&check["observed"]),
        output: String::new(),
    };
    Ok(WorkerResult::Experiments {
        checks: required_list(object, "checks")?.iter().map(experiment).collect(),
    })
}

pub fn plan(object: &Value) -> Result<WorkerResult, String> {
    // A key that a model made up is harmless, and not worth another call. A misspelled one would drop a gate.
    let misspelled = unknown_keys(object).into_iter().filter(|key| key.is_a_misspelling);
    let faults: Vec<_> = misspelled.map(|key| key.to_string()).collect();
    if !faults.is_empty() {
        return Err(format!("the plan is not valid: {}", faults.join("; ")));
    }
    Plan::read(object).map(WorkerResult::Plan).map_err(|why| format!("the plan cannot be read: {why}"))
}

pub fn plan_votes(object: &Value) -> Result<WorkerResult, String> {
    let vote = |vote: &WrittenVote| {
        Some(PlanVote {
            item: Some(vote.on.clone()).filter(|id| !id.is_empty())?,
            verdict: vote.verdict.parse().ok()?,
            kind: text(&vote.fields["kind"]).to_lowercase(),
            planner_fixable: is_set(field(vote.fields, &["plannerFixable"]))
                || vote.fields["fixability"] == "planner-fixable",
            reason: text_of(vote.fields, REASON),
        })
    };
    let cast = written_votes(object)?;
    let votes: Vec<_> = cast.iter().filter_map(vote).collect();
    if votes.is_empty() && !cast.is_empty() {
        Err("no vote has both a `finding` and a verdict that can be read".into())
    } else {
        Ok(WorkerResult::PlanVotes { votes })
    }
}

pub fn account(object: &Value) -> Result<WorkerResult, String> {
    let edit = |edit: &Value| DeclaredEdit {
        path: own_text_or(edit, &["path", "file"]).trim_start_matches("./").into(),
        reason: text(&edit["reason"]),
    };
    let out_of_plan_edits = list(field(object, &["outOfPlanEdits"]))
        .iter()
        .map(edit)
        .filter(|edit| !edit.path.trim_matches('/').is_empty())
        .collect();
    Ok(WorkerResult::Account(ExecutorReply {
        summary: text_of(object, &["summary"]),
        commit_subject: text_of(object, &["commitSubject"]),
        out_of_plan_edits,
        refusal: refusal(object),
        not_done: texts_of(object, &["notDone"]).into_iter().filter(|each| says_something(each)).collect(),
    }))
}

/// A bare `true` leaves the reason to the summary.
fn refusal(object: &Value) -> Option<String> {
    match field(object, &["refusal", "refused"]) {
        Value::Bool(true) => Some(text_of(object, &["summary"])),
        given => Some(own_text_or(given, &["reason"])).filter(|reason| says_something(reason)),
    }
}

/// Models fill a field that does not apply with a word for nothing.
fn says_something(text: &str) -> bool {
    let word = text.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    !["", "false", "no", "none", "null", "n/a", "nothing"].contains(&word.as_str())
}

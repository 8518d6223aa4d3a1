//! Reads a worker's reply, as JSON or Markdown. What cannot be read is an error, and never "nothing found".

mod analysing;
mod building;
mod citation;
mod fit;
mod json;
mod markdown_findings;
mod markdown_votes;
mod outline;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use fit::require_fit;
pub use json::require as json_object;
use outline::Outline;
use regex_lite::Regex;

use crate::engine::dispatch::DispatchKind;
use crate::engine::results::{Analysis, Ballot, WorkerResult};
use crate::support::{limits, text};

/// Ends a Markdown result file, which otherwise gives no sign of being whole.
pub const END_MARKER: &str = "<!-- okstra:end -->";

/// The error says what was wrong, in words that the worker is shown when it tries again.
pub fn read(kind: DispatchKind, reply: &str) -> Result<WorkerResult, String> {
    match kind {
        DispatchKind::Initial | DispatchKind::Critic => analysis(reply).map(WorkerResult::Analysis),
        DispatchKind::Reverify(_) | DispatchKind::CriticVerify => ballot(reply).map(WorkerResult::Ballot),
        DispatchKind::Experiment => building::experiments(&json::require(reply, &["checks"])?),
        DispatchKind::Plan | DispatchKind::SelfFix => {
            building::plan(&json::require(reply, &["stages", "plan"])?)
        }
        DispatchKind::PlanVerify(_) => building::plan_votes(&json::require(reply, &["votes"])?),
        DispatchKind::Execute => building::account(&json::require(reply, &["summary", "outOfPlanEdits"])?),
        DispatchKind::Question => answer(reply),
        DispatchKind::Grouping => {
            analysing::groups(&json::require(reply, &["groups"])?).map(WorkerResult::Groups)
        }
        DispatchKind::Report => {
            analysing::prose(&json::require(reply, &["summary", "conclusion"])?).map(WorkerResult::Prose)
        }
    }
}

/// Whether a file that may still be being written is whole.
pub fn is_whole(text: &str) -> bool {
    let text = text.trim();
    let fenced = || text.strip_prefix("```json")?.strip_suffix("```");
    text.ends_with(END_MARKER)
        || serde_json::from_str::<serde_json::Value>(fenced().unwrap_or(text))
            .is_ok_and(|json| json.is_object())
}

fn analysis(reply: &str) -> Result<Analysis, String> {
    let mut analysis = match json::find(reply, &["findings"])? {
        Some(object) => analysing::analysis(&object)?,
        None => markdown_findings::read(&Outline::of(reply))?,
    };
    if analysis.findings.len() > limits::FINDINGS {
        return Err(too_many(analysis.findings.len()));
    }
    // A source item is known by its id, so none may be missing or repeated.
    let mut taken = BTreeSet::new();
    for (claim, number) in analysis.findings.iter_mut().zip(1..) {
        if claim.id.is_empty() {
            claim.id = format!("F-{number:03}");
        }
        while !taken.insert(claim.id.clone()) {
            claim.id = format!("{}.{number}", claim.id);
        }
    }
    Ok(analysis)
}

/// Prose, kept whole. A program may give it as `{"answer": "…"}` instead.
fn answer(reply: &str) -> Result<WorkerResult, String> {
    let prose = reply.trim().trim_end_matches(END_MARKER).trim_end();
    let object = serde_json::from_str::<serde_json::Value>(prose).unwrap_or_default();
    let alone =
        object["answer"].as_str().filter(|_| object.as_object().is_some_and(|fields| fields.len() == 1));
    match alone.unwrap_or(prose) {
        text if text.trim().is_empty() => Err("it holds no answer".into()),
        text => Ok(WorkerResult::Answer { text: text.into() }),
    }
}

fn too_many(findings: usize) -> String {
    let limit = text::thousands(limits::FINDINGS as u64);
    format!("the result has {findings} findings, which is over the limit of {limit}")
}

fn ballot(reply: &str) -> Result<Ballot, String> {
    let is_only_json = serde_json::from_str::<serde::de::IgnoredAny>(reply).is_ok();
    let in_prose = if is_only_json { Vec::new() } else { markdown_votes::read(&Outline::of(reply)) };
    let Some(object) = json::find(reply, &["votes"])? else {
        return match in_prose {
            votes if votes.is_empty() => {
                Err("the reply has no JSON object with `votes`, and no verdict on any finding".into())
            }
            votes => Ok(Ballot { votes, errors: Vec::new() }),
        };
    };
    // A verdict in the prose is kept too, so that one which contradicts the JSON cancels it.
    let mut ballot = analysing::ballot(&object)?;
    ballot.votes.extend(in_prose);
    Ok(ballot)
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a fixed pattern")
}

fn in_any_case(source: &str) -> Regex {
    pattern(&format!("(?i){source}"))
}

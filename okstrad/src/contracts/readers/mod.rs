//! Reads a worker's reply, as JSON or Markdown. What cannot be read is an error, and never "nothing found".

mod afterthought;
mod analysing;
mod building;
mod citation;
mod deciding;
mod final_answer;
mod fit;
mod json;
mod json_evidence;
mod json_findings;
mod markdown_findings;
mod markdown_votes;
mod nothing_found;
mod outline;
mod proofs;
mod severity;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::LazyLock;

pub use deciding::position_in_summary;
pub use final_answer::require as json_object;
pub use fit::{check_unread_parts, require_fit};
use outline::Outline;
use regex_lite::Regex;
use serde_json::Value;

use crate::engine::dispatch::DispatchKind;
use crate::engine::results::{Analysis, Ballot, ProposedGroups, Severity, WorkerResult};
use crate::support::{limits, text};

/// Ends a Markdown result file, which otherwise gives no sign of being whole.
pub const END_MARKER: &str = "<!-- okstra:end -->";

static NOTHING: LazyLock<Regex> = LazyLock::new(|| {
    in_any_case(
        r"^[\s[:punct:]—–✅]*(none|n/a|없음|no (new |further |actionable |blocking )?(findings|issues|gaps|problems|defects|bugs|blockers))( (were )?(found|identified|to report))?( in (this|the) (change|diff))?[\s[:punct:]✅]*$",
    )
});

/// The error says what was wrong, in words that the worker is shown when it tries again.
pub fn read(kind: DispatchKind, reply: &str) -> Result<WorkerResult, String> {
    let reply = &final_answer::without_reasoning(reply)?;
    let object = |keys: &[&str]| json_object(reply, keys);
    match kind {
        DispatchKind::Initial | DispatchKind::Critic => {
            analysis(reply).map(Box::new).map(WorkerResult::Analysis)
        }
        DispatchKind::Reverify(_) | DispatchKind::CriticVerify => ballot(reply).map(WorkerResult::Ballot),
        DispatchKind::Experiment => building::experiments(&object(&["checks"])?),
        DispatchKind::Plan | DispatchKind::SelfFix => building::plan(&object(&["stages", "plan"])?),
        DispatchKind::PlanVerify(_) => {
            building::plan_votes(&json_votes(reply)?.ok_or("the reply has no JSON object with `votes`")?)
        }
        DispatchKind::Execute => building::account(&object(&["summary", "outOfPlanEdits"])?),
        DispatchKind::Question => answer(reply),
        DispatchKind::Grouping => groups(reply).map(WorkerResult::Groups),
        DispatchKind::Prove(_) => proofs::read(&object(&["proofs"])?).map(WorkerResult::Proofs),
        DispatchKind::Report => {
            analysing::prose(&object(&["summary", "conclusion"])?).map(WorkerResult::Prose)
        }
    }
}

/// Whether a file that may still be being written is whole.
pub fn is_whole(text: &str) -> bool {
    let text = text.trim();
    let fenced = || text.strip_prefix("```json")?.strip_suffix("```");
    text.ends_with(END_MARKER) || json::parse(fenced().unwrap_or(text)).is_ok_and(|json| json.is_object())
}

/// The highest severity among the findings. `None` if there are none.
fn highest_severity(analysis: &Analysis) -> Option<Severity> {
    analysis.findings.iter().map(|claim| claim.severity).min()
}

/// The final analysis, in JSON or in Markdown. Where it is unclear which of two is final, and taking the last would
/// lose the most severe finding, the reply is refused.
fn final_analysis(reply: &str, set_aside: &[&str]) -> Result<Analysis, String> {
    let keys = [json_findings::LISTS, &["verdict"]].concat();
    let is_meant = |value: &Value| {
        final_answer::has_key(value, &["findings", "verdict"])
            || json_findings::is_meant(&json::without(value, set_aside))
    };
    let in_markdown = |text: &str| markdown_findings::read(&Outline::of(text));
    let Some(answer) = final_answer::find(reply, &keys, is_meant)? else { return in_markdown(reply) };
    let beside_the_json = |text| in_markdown(text).ok().and_then(without_remarks);
    let (before, after) = (beside_the_json(answer.before), beside_the_json(answer.after));
    let read_json = |value| analysing::analysis(&json::without(value, set_aside));
    let in_json = read_json(&answer.value)?;
    if answer.is_the_prompts_example {
        return after.or(before).ok_or_else(|| "it only repeats the prompt's example".into());
    }
    let is_more_severe = |other: &Analysis| {
        let mut firm = other
            .findings
            .iter()
            .filter(|claim| claim.unread_severity.is_none() || in_json.findings.is_empty());
        firm.any(|claim| highest_severity(&in_json).is_none_or(|own| claim.severity < own))
    };
    if let Some(after) = after.filter(is_more_severe) {
        return Ok(after);
    }
    if afterthought::goes_back_on_the_answer(answer.after, highest_severity(&in_json)) {
        return Err(
            "the text after its JSON seems to report more. Put every finding in the JSON, and end there"
                .into(),
        );
    }
    let rivals = answer.rivals.iter().filter_map(|rival| read_json(rival).ok());
    if rivals.chain(before).any(|rival| is_more_severe(&rival)) {
        return Err("it gives its findings twice, and the two differ. Give them once".into());
    }
    Ok(in_json)
}

/// Beside a JSON answer, `Warning: I ran no tests` is no finding. `None` if there were only such remarks.
fn without_remarks(mut analysis: Analysis) -> Option<Analysis> {
    let had_findings = !analysis.findings.is_empty();
    analysis
        .findings
        .retain(|claim| !claim.evidence.is_empty() || !severity::opens_like_a_remark(&claim.summary));
    (!had_findings || !analysis.findings.is_empty()).then_some(analysis)
}

fn analysis(reply: &str) -> Result<Analysis, String> {
    if nothing_found::is_all_that_it_says(reply) {
        return Ok(Analysis::default());
    }
    with_checked_ids(final_analysis(reply, &[])?)
}

/// The groups, and the second look if the reply has one. Either may be missing, but findings are never passed over.
fn groups(reply: &str) -> Result<ProposedGroups, String> {
    // A group may be written as an object that looks like a finding.
    const GROUP_KEYS: &[&str] = &["groups", "sameFix"];
    let second_look = final_analysis(reply, GROUP_KEYS).and_then(with_checked_ids).map(Box::new);
    let has_groups = |value: &Value| final_answer::has_key(value, &["groups"]);
    let Some(answer) = final_answer::find(reply, &["groups"], has_groups)? else {
        let second_look = second_look.map_err(|_| "the reply has no JSON object with `groups`")?;
        return Ok(ProposedGroups {
            second_look: Some(second_look),
            lacks_groups: true,
            ..Default::default()
        });
    };
    let others = json::without(&answer.value, GROUP_KEYS);
    let offers_findings = json_findings::is_meant(&others)
        || !json::field(&others, &["findings"]).is_null()
        || [answer.before, answer.after].iter().any(|text| final_answer::fills_a_key(text, &["findings"]));
    let second_look = if offers_findings { Some(second_look?) } else { second_look.ok() };
    Ok(ProposedGroups { second_look, ..analysing::groups(&answer.value)? })
}

fn with_checked_ids(mut analysis: Analysis) -> Result<Analysis, String> {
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
    let object = serde_json::from_str::<Value>(prose).unwrap_or_default();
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

fn json_votes(reply: &str) -> Result<Option<Value>, String> {
    let keys = analysing::VOTE_LISTS;
    let is_meant = |value: &Value| final_answer::has_key(value, keys) || analysing::are_votes(value);
    let found = final_answer::find(reply, keys, is_meant)?;
    Ok(found.filter(|answer| !answer.is_the_prompts_example).map(|answer| answer.value))
}

fn ballot(reply: &str) -> Result<Ballot, String> {
    let is_only_json = serde_json::from_str::<serde::de::IgnoredAny>(reply).is_ok();
    let in_prose = if is_only_json { Vec::new() } else { markdown_votes::read(&Outline::of(reply)) };
    let Some(object) = json_votes(reply)? else {
        return match in_prose {
            votes if votes.is_empty() => {
                Err("the reply has no JSON object with `votes`, and no verdict on any finding".into())
            }
            votes => Ok(Ballot { votes, ..Default::default() }),
        };
    };
    // A verdict in the prose is kept too, so that one which contradicts the JSON cancels it.
    let mut ballot = analysing::ballot(&object)?;
    ballot.votes.extend(in_prose);
    Ok(ballot)
}

/// `None.`, `No issues found`.
fn says_nothing(text: &str) -> bool {
    NOTHING.is_match(text)
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a fixed pattern")
}

fn in_any_case(source: &str) -> Regex {
    pattern(&format!("(?i){source}"))
}

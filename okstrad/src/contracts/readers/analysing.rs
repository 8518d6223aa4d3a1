//! The JSON results of an analysis: findings, votes, groups and the report's prose.

use serde_json::Value;

use super::json::{field, is_set, list, number, own_text_or, required_list, text, text_of, texts, texts_of};
use super::{deciding, json_evidence, json_findings, severity};
use crate::engine::ids::FindingId;
use crate::engine::results::{
    Analysis, Ballot, CastVote, FixClaim, OverallVerdict, ProposedFollowUp, ProposedGroups, Prose, Question,
    Verdict,
};

pub const VOTE_LISTS: &[&str] = &["votes", "verdicts"];
const VOTED_ON: &[&str] = &["finding", "findingId", "item", "id"];
const VERDICT: &[&str] = &["verdict", "finalVerdict", "vote", "decision"];
pub const REASON: &[&str] = &["reason", "reasoning", "rationale", "explanation"];

pub fn analysis(object: &Value) -> Result<Analysis, String> {
    let question = |asked: &Value| match text_of(asked, &["question"]) {
        question if question.is_empty() => Question::Plain(text(asked)),
        question => Question::Explained {
            question,
            why: text(&asked["why"]),
            blocking: is_set(&asked["blocking"]),
            material: is_set(&asked["material"]),
        },
    };
    let verdict = |said: &str| match bare_word(said).to_uppercase().as_str() {
        "PASSED" => OverallVerdict::Pass,
        "FAILED" => OverallVerdict::Fail,
        other => OverallVerdict::from(other.to_owned()),
    };
    let questions = list(field(object, &["questions"])).iter().filter(|asked| !text(asked).is_empty());
    let fix_claim = |claim: &Value| {
        let number = number(field(claim, &["number", "finding", "id"]))?;
        Some(FixClaim { number, evidence: json_evidence::of(claim, None) })
    };
    Ok(Analysis {
        summary: text_of(object, &["summary", "overallExplanation"]),
        findings: json_findings::read(object)?,
        missing_information: texts_of(object, &["missingInformation"]),
        unread_files: texts_of(
            object,
            &["unreadFiles", "unreviewedFiles", "filesNotReviewed", "filesNotRead"],
        ),
        observed: None,
        questions: questions.map(question).collect(),
        addresses: texts_of(object, &["addresses"]),
        verdict: field(object, &["verdict", "overallCorrectness"]).as_str().map(verdict),
        conditions: texts_of(object, &["conditions"]),
        unproven_facts: texts_of(object, &["unprovenFacts"]),
        position: deciding::position(object),
        answer_use: deciding::answer_use(object),
        fixed: list(field(object, &["fixed"])).iter().filter_map(fix_claim).collect(),
        repeated: Vec::new(),
        errors: texts_of(object, &["errors"]),
    })
}

/// Without emphasis, a full stop or an emoji around it.
fn bare_word(text: &str) -> &str {
    text.trim_matches(|c: char| !c.is_alphanumeric())
}

/// One vote as it was written.
pub struct WrittenVote<'a> {
    pub on: String,
    pub verdict: String,
    pub fields: &'a Value,
}

pub fn are_votes(value: &Value) -> bool {
    value.is_array() && !field(&value[0], VERDICT).is_null()
}

/// From a list of votes, or from an object that has each under the id of what it is on.
pub fn written_votes(answer: &Value) -> Result<Vec<WrittenVote<'_>>, String> {
    let written = |on: String, fields| {
        let verdict = own_text_or(fields, VERDICT).replace(['(', ')'], "");
        WrittenVote { on, verdict: bare_word(&verdict).into(), fields }
    };
    match if answer.is_array() { answer } else { field(answer, VOTE_LISTS) } {
        Value::Array(votes) => Ok(votes.iter().map(|vote| written(text_of(vote, VOTED_ON), vote)).collect()),
        one if !field(one, VERDICT).is_null() => Ok(vec![written(text_of(one, VOTED_ON), one)]),
        Value::Object(votes) => Ok(votes.iter().map(|(id, vote)| written(id.clone(), vote)).collect()),
        _ => Err("`votes` is not a list".into()),
    }
}

pub fn ballot(answer: &Value) -> Result<Ballot, String> {
    let (mut votes, mut unread) = (Vec::new(), Vec::new());
    for (vote, number) in written_votes(answer)?.into_iter().zip(1..) {
        match vote.verdict.parse::<Verdict>() {
            _ if vote.on.is_empty() => unread.push(format!("vote {number} names no `finding`")),
            Err(why) => unread.push(format!("the verdict on {} cannot be read: {why}", vote.on)),
            Ok(verdict) => votes.push(CastVote {
                finding: FindingId::parse_lenient(&vote.on),
                verdict,
                basis: text_of(vote.fields, &["basis"]).parse().ok(),
                reason: text_of(vote.fields, REASON),
                evidence: json_evidence::of(vote.fields, None),
                severity: severity::parse_lenient(&text_of(vote.fields, &["severity"])),
                // Not `is_set`, by which "unclear" would count as a yes.
                intended: ["true", "yes"]
                    .contains(&text_of(vote.fields, &["intended"]).to_lowercase().as_str()),
            }),
        }
    }
    if votes.is_empty() && !unread.is_empty() {
        return Err(unread.swap_remove(0));
    }
    let errors = [texts_of(answer, &["errors"]), unread.clone()].concat();
    Ok(Ballot { votes, errors, unread })
}

pub fn groups(object: &Value) -> Result<ProposedGroups, String> {
    let members = |group: &Value| match group {
        Value::Object(_) => texts_of(group, &["items", "ids", "members", "findings"]),
        _ => texts(group),
    };
    Ok(ProposedGroups {
        groups: required_list(object, "groups")?.iter().map(members).collect(),
        same_fix: list(field(object, &["sameFix"])).iter().map(members).collect(),
        ..Default::default()
    })
}

pub fn prose(object: &Value) -> Result<Prose, String> {
    let follow_up = |row: &Value| ProposedFollowUp {
        title: own_text_or(row, &["title"]),
        reason: text(&row["reason"]),
        suggested_type: text_of(row, &["suggestedType"]),
        origin: text(&row["origin"]),
        new_task_id: text_of(row, &["newTaskId"]),
        scope: text(&row["scope"]),
        priority: text(&row["priority"]),
        auto_spawn: field(row, &["autoSpawn"]) == true,
    };
    let prose = Prose {
        summary: text_of(object, &["summary"]),
        conclusion: text_of(object, &["conclusion"]),
        next_steps: texts_of(object, &["nextSteps"]),
        follow_ups: list(field(object, &["followUps"]))
            .iter()
            .map(follow_up)
            .filter(|row| !row.title.is_empty())
            .collect(),
    };
    if prose.summary.is_empty() && prose.conclusion.is_empty() {
        Err("`summary` and `conclusion` are both empty".into())
    } else {
        Ok(prose)
    }
}

//! The parts of an analysis that help the user decide: an option's rating, a position, and the use of their answers.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use super::json::{field, is_set, list, own_text_or, text, text_of, texts_of};
use crate::engine::answers::AnswerUse;
use crate::engine::discussion::position::{DraftedRequirement, Position};
use crate::engine::options::Rating;

/// `No: keep the loop`, and not `No retry is logged`.
static OPENS_WITH_YES_OR_NO: LazyLock<Regex> =
    LazyLock::new(|| super::in_any_case(r"^\W*(yes|no)\b\W*?([,.:;!—–]|\s-|$)"));

pub fn rating(finding: &Value) -> Option<Rating> {
    let option = Some(field(finding, &["option"])).filter(|option| option.is_object())?;
    Some(Rating {
        files: texts_of(option, &["files"]),
        blast_radius: text_of(option, &["blastRadius"]),
        cost: text_of(option, &["cost"]),
        risk: text_of(option, &["risk"]),
        reversibility: text_of(option, &["reversibility"]),
        recommended: is_set(field(option, &["recommended"])),
        why: text_of(option, &["why", "whyNot", "reason"]),
    })
}

pub fn answer_use(analysis: &Value) -> Vec<AnswerUse> {
    let read = |used: &Value| {
        Some(AnswerUse {
            id: text_of(used, &["id", "answer"]).to_uppercase().replace('-', ""),
            outcome: text(&used["outcome"]).parse().ok()?,
            note: text(&used["note"]),
        })
    };
    list(field(analysis, &["answerUse"])).iter().filter_map(read).collect()
}

pub fn position(analysis: &Value) -> Option<Position> {
    let given = field(analysis, &["position", "recommendation"]);
    let requirement = |item: &Value| DraftedRequirement {
        text: own_text_or(item, &["text", "requirement"]),
        observe: text_of(item, &["observe"]),
    };
    let requirements = list(field(given, &["requirements"])).iter().map(requirement);
    let position = Position {
        answer: own_text_or(given, &["answer", "direction"]),
        finding: text_of(given, &["finding"]),
        direction: text_of(given, &["direction"]),
        reason: text_of(given, &["reason", "why"]),
        risk: texts_of(given, &["risk", "risks"]).join(" "),
        requirements: requirements.filter(|item| !item.text.is_empty()).collect(),
        in_scope: texts_of(given, &["inScope"]),
        excluded: texts_of(given, &["excluded"]),
    };
    Some(position).filter(|position| !position.answer.is_empty())
}

/// The position of a worker that gave none, and whose summary opens with its answer.
pub fn position_in_summary(summary: &str) -> Option<Position> {
    let answer = OPENS_WITH_YES_OR_NO.captures(summary)?[1].to_lowercase();
    Some(Position { answer, reason: summary.into(), ..Position::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_is_a_position_only_if_it_opens_with_the_answer() {
        let answer =
            |summary| position_in_summary(summary).map(|position| position.answer).unwrap_or_default();
        assert_eq!(["Yes, use a queue.", "**No** — keep it", "no"].map(answer), ["yes", "no", "no"]);
        assert_eq!(
            ["No retry is logged.", "Nothing, really.", "No-op retries cost.", ""].map(answer),
            [""; 4]
        );
    }
}

//! How the run used each of the user's answers.

use super::Sources;
use crate::engine::answers::{AnswerOutcome, CLARIFICATION_ID};
use crate::engine::keyword::fold;
use crate::report::model::*;
use crate::support::text::clip;

const CLARIFICATION_COLUMNS: usize = 2000;

/// `asked` are the questions that this run puts to the user.
pub fn rows(sources: &Sources, asked: &[String]) -> Vec<AnswerRow> {
    // Only analysers are asked about the answers, and a run that has none would say nothing of any.
    if sources.analyses.is_empty() {
        return Vec::new();
    }
    let mut rows = Vec::new();
    if let Some(response) = sources.earlier["usersClarification"].as_str() {
        let response = clip(response, CLARIFICATION_COLUMNS);
        rows.push(row(sources, asked, [CLARIFICATION_ID, "--clarification-response", &response]));
    }
    for given in sources.earlier["usersAnswers"].as_array().into_iter().flatten() {
        rows.push(row(
            sources,
            asked,
            ["id", "question", "answer"].map(|key| given[key].as_str().unwrap_or("")),
        ));
    }
    rows
}

fn row(sources: &Sources, asked: &[String], [id, question, answer]: [&str; 3]) -> AnswerRow {
    let is_asked_again = asked.iter().any(|again| fold(again) == fold(question));
    let mut outcome = if is_asked_again { AnswerOutcome::AskedAgain } else { AnswerOutcome::NotMentioned };
    let mut notes = Vec::new();
    for (worker, analysis) in sources.analyses {
        for used in analysis.answer_use.iter().filter(|used| used.id == id) {
            outcome = outcome.min(used.outcome);
            let note = format!("{worker}: {}", used.note);
            if !used.note.is_empty() && !notes.contains(&note) {
                notes.push(note);
            }
        }
    }
    AnswerRow { question: question.into(), answer: answer.into(), outcome, notes }
}

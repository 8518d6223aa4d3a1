//! The last two questions of a discussion: which direction, and whether to publish the draft that it fills in.

use super::prompt::{Action, Answers, Prompt, Topic, command};
use super::view::View;
use crate::engine::discussion::{Author, Body, CycleAction, Phase};
use crate::engine::keyword::keywords;
use crate::support::text::count;

/// The value of a choice that is no direction. Typed words never equal it, since they are trimmed.
const ANSWER_FIRST: &str = " answer";
const NO_RISK: &str = "None stated";

keywords! {
    pub enum Confirmation {
        Publish = "yes",
        ChangeRisk = "risk",
        ChangeDirection = "direction",
        NotYet = "no",
    }
}

/// The topic with which the user goes on to complete the discussion.
pub fn next_topic(view: &View) -> Topic {
    match view.discussion.current_choice() {
        Some(_) => Topic::Complete(view.discussion.draft().version),
        None => Topic::Choose,
    }
}

/// The question that follows research or a choice automatically. After any other entry the menu is shown.
pub fn pending_topic(view: &View) -> Option<Topic> {
    let discussion = &view.discussion;
    if discussion.phase() != Phase::Discussing {
        return None;
    }
    // Questions come first if the workers could not answer without them, or the user has begun on them.
    let questions_can_wait = match discussion.next_question() {
        Some((entry, _)) => entry.author != Author::Leader && !discussion.current_sides().is_empty(),
        None => true,
    };
    let entries = discussion.entries().iter().rev();
    let mut before_the_answers =
        entries.skip_while(|entry| entry.author == Author::User && matches!(entry.body, Body::Answer { .. }));
    match (&discussion.entries().last()?.body, &before_the_answers.next()?.body) {
        (Body::Choice(_), _) if discussion.obstacles().is_empty() => Some(next_topic(view)),
        (Body::CycleClosed { .. }, _) if questions_can_wait => Some(Topic::Choose),
        (_, Body::CycleClosed { .. }) if discussion.next_question().is_none() => Some(Topic::Choose),
        _ => None,
    }
}

pub fn choose(view: &View, given: &mut Answers) -> Result<Action, Prompt> {
    let discussion = &view.discussion;
    let mut choices = Vec::new();
    for (entry, side) in discussion.current_sides() {
        choices.push((entry.id.to_string(), format!("{} {}", side.heading(), side.position.direction)));
    }
    let mut text =
        if choices.is_empty() { "Type your direction." } else { "Type a number, or your own direction." }
            .to_owned();
    let next_question = discussion.next_question().map(|(entry, _)| entry.id.clone());
    if next_question.is_some() {
        let open = discussion.open_questions().filter(|(_, asked)| asked.to == Author::User).count();
        choices.push((ANSWER_FIRST.into(), format!("First answer their {}", count(open, "question"))));
    } else if discussion.cycle_action() == CycleAction::Dispatch {
        text += " The workers have not seen what you last added: Esc, then 1, has them research it.";
    }
    let default = discussion.direction_so_far().map(String::from);
    text.extend(default.iter().map(|direction| format!("\nEnter takes: {direction}")));
    let prompt = Prompt { choices, default, takes_words: true, ..Prompt::new("What do you decide?", text) };
    let direction = given.to(prompt)?;
    Ok(match next_question.filter(|_| direction == ANSWER_FIRST) {
        Some(question) => Action::Open(Topic::Answer(question)),
        None => Action::Run(vec![command(view, "choose", [format!("--direction={direction}")])]),
    })
}

/// `version` is that of the draft on the screen.
pub fn confirm(view: &View, version: &str, given: &mut Answers) -> Result<Action, Prompt> {
    let Some((_, choice)) = view.discussion.current_choice() else { return Ok(Action::Open(Topic::Choose)) };
    let (direction, mut risk) = (&choice.direction, choice.risk.clone());
    if risk.is_empty() {
        risk = NO_RISK.into();
    }
    loop {
        let ways = [
            (Confirmation::Publish, "Yes, it is decided"),
            (Confirmation::ChangeRisk, "Change the risk"),
            (Confirmation::ChangeDirection, "Choose another direction"),
            (Confirmation::NotYet, "Not yet"),
        ];
        let prompt = Prompt::new("Publish this revision?", format!("Direction: {direction}\nRisk: {risk}"));
        match given.choice(prompt, &ways)? {
            Confirmation::Publish => break,
            Confirmation::ChangeRisk => risk = given.to(Prompt::new("Which risk do you accept?", ""))?,
            Confirmation::ChangeDirection => return Ok(Action::Open(Topic::Choose)),
            Confirmation::NotYet => return Ok(Action::Open(Topic::Menu)),
        }
    }
    let flags =
        [format!("--draft-version={version}"), format!("--direction={direction}"), format!("--risk={risk}")];
    Ok(Action::Run(vec![command(view, "confirm-completion", flags)]))
}

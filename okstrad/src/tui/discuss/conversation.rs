//! Which topic the user is asked about, and what each reply does to that.

use super::concluding;
use super::prompt::{Action, Prompt, Topic};
use super::topics::menu;
use super::view::View;
use crate::engine::discussion::{CycleAction, Phase, UsersTurn};

pub enum Reply {
    Invalid(String),
    Accepted,
    Commands(Vec<Vec<String>>),
}

pub enum Changed {
    Question,
    /// While the user was completing it.
    Draft,
}

pub struct Conversation {
    /// The topic that the discussion is waiting on.
    pending: Topic,
    /// The topic on the screen, which differs if the user chose another from the menu.
    topic: Topic,
    answers: Vec<String>,
}

fn pending(view: &View) -> Topic {
    match view.discussion.users_turn() {
        _ if view.why_stopped().is_some() => Topic::Stopped,
        UsersTurn::Subject => Topic::Subject,
        UsersTurn::Recovery((entry, _)) => Topic::Recover(entry.id.clone()),
        _ if let Some(topic) = concluding::pending_topic(view) => topic,
        UsersTurn::Answer((entry, _)) => Topic::Answer(entry.id.clone()),
        UsersTurn::NothingRequired if view.is_working() && view.discussion.completion().is_none() => {
            Topic::Working
        }
        UsersTurn::NothingRequired => Topic::Menu,
    }
}

/// Why a menu choice is not available now.
fn obstacle(view: &View, topic: &Topic) -> Option<String> {
    let discussion = &view.discussion;
    match topic {
        Topic::Research => Some(match discussion.cycle_action() {
            CycleAction::Dispatch => return None,
            CycleAction::NoSubject => "Confirm the subject first.".into(),
            CycleAction::FailureOpen => "Deal with the failure first.".into(),
            CycleAction::CycleOpen => "Research is under way.".into(),
            _ => "Nothing is new since the last cycle. Add evidence, an alternative or a decision first."
                .into(),
        }),
        Topic::Withdraw => {
            discussion.live_items().next().is_none().then(|| "There is nothing to withdraw.".into())
        }
        Topic::Choose if discussion.phase() != Phase::Discussing => obstacle(view, &Topic::Research),
        Topic::Complete(_) => Some(discussion.obstacles())
            .filter(|all| !all.is_empty())
            .map(|all| format!("Not yet: {}.", all.join("; "))),
        _ => None,
    }
}

impl Conversation {
    pub fn new(view: &View) -> Self {
        Self { pending: pending(view), topic: pending(view), answers: Vec::new() }
    }

    /// Moves to the pending topic, unless the user has chosen another. Returns what changed, if it moved.
    pub fn catch_up(&mut self, view: &View) -> Option<Changed> {
        let (was, is) = (std::mem::replace(&mut self.pending, pending(view)), &self.pending);
        let changed = match &self.topic {
            Topic::Complete(seen) if *seen != view.discussion.draft().version => Changed::Draft,
            topic if was != *is && (*topic == was || *topic == Topic::Menu) => Changed::Question,
            _ => return None,
        };
        *self = Self::new(view);
        Some(changed)
    }

    /// Goes from the pending question to the menu, and from anywhere else back to that question.
    pub fn toggle_menu(&mut self, view: &View) {
        let to_the_menu = self.topic == self.pending && self.answers.is_empty();
        *self = Self::new(view);
        if to_the_menu {
            self.topic = Topic::Menu;
        }
    }

    pub fn is_about_the_draft(&self) -> bool {
        matches!(self.topic, Topic::Complete(_)) && self.answers.is_empty()
    }

    pub fn is_about_the_positions(&self) -> bool {
        self.topic == Topic::Choose
    }

    pub fn prompt(&self, view: &View) -> Prompt {
        self.topic.action(view, &self.answers).err().unwrap_or_default()
    }

    pub fn reply(&mut self, view: &View, typed: &str) -> Reply {
        let (prompt, typed) = (self.prompt(view), typed.trim());
        let numbered = typed.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        let chosen = numbered.or_else(|| prompt.choices.iter().position(|(value, _)| value == typed));
        let answer = match (chosen.and_then(|at| prompt.choices.get(at)), prompt.default) {
            _ if self.topic == Topic::Working => {
                return Reply::Invalid("Press Esc to add something meanwhile.".into());
            }
            (Some((value, _)), _) => value.clone(),
            (None, _)
                if !prompt.choices.is_empty() && (!prompt.takes_words || typed.parse::<usize>().is_ok()) =>
            {
                return Reply::Invalid(format!(
                    "Type a number from 1 to {}, and Enter.",
                    prompt.choices.len()
                ));
            }
            (None, Some(default)) if typed.is_empty() => default,
            (None, None) if typed.is_empty() => return Reply::Invalid("This needs an answer.".into()),
            (None, _) => typed.into(),
        };
        if let (Topic::Menu, Some((topic, _))) =
            (&self.topic, chosen.and_then(|at| menu(view).into_iter().nth(at)))
        {
            if let Some(why) = obstacle(view, &topic) {
                return Reply::Invalid(why);
            }
            self.topic = topic;
        } else {
            self.answers.push(answer);
        }
        match self.topic.action(view, &self.answers) {
            Err(_) => Reply::Accepted,
            Ok(Action::Open(topic)) => {
                *self = Self { topic, ..Self::new(view) };
                Reply::Accepted
            }
            Ok(Action::Run(commands)) => {
                // If the command is refused, the last question is asked again.
                if self.answers.pop().is_none() {
                    self.topic = Topic::Menu;
                }
                Reply::Commands(commands)
            }
        }
    }
}

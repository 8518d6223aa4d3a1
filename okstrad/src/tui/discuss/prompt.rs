//! What the user can be asked about, one question to them, and what their answers lead to.

use std::path::PathBuf;
use std::str::FromStr;

use super::view::View;
use crate::engine::discussion::{MaterialKind, ScopeKind};
use crate::engine::ids::EntryId;

#[derive(Clone, Debug, PartialEq)]
pub enum Topic {
    Subject,
    Answer(EntryId),
    Recover(EntryId),
    Stopped,
    Working,
    Menu,
    Research,
    Decide,
    Material(MaterialKind),
    AskWorker,
    Requirement,
    Scope(ScopeKind),
    Withdraw,
    Choose,
    /// With the version of the draft that is on the screen.
    Complete(String),
    FollowUp,
    Reopen,
    AdoptOrKeep {
        task: String,
        root: PathBuf,
    },
    CompleteAmendment {
        task: String,
        root: PathBuf,
        revision: EntryId,
    },
}

#[derive(Default)]
pub struct Prompt {
    pub title: String,
    pub text: String,
    /// Each as its value and its label. They are chosen by number.
    pub choices: Vec<(String, String)>,
    /// What an empty reply means. With `None`, one is not accepted.
    pub default: Option<String>,
    /// Whether the user may type their own words in place of a choice.
    pub takes_words: bool,
}

/// What a topic's answers lead to.
pub enum Action {
    /// Commands, each given once the one before it has succeeded.
    Run(Vec<Vec<String>>),
    Open(Topic),
}

impl Prompt {
    pub fn new(title: impl Into<String>, text: impl Into<String>) -> Self {
        Self { title: title.into(), text: text.into(), ..Self::default() }
    }

    pub fn or(self, default: &str) -> Self {
        Self { default: Some(default.into()), ..self }
    }

    pub fn with_choices<S: ToString>(self, choices: impl IntoIterator<Item = (S, S)>) -> Self {
        Self {
            choices: choices
                .into_iter()
                .map(|(value, label)| (value.to_string(), label.to_string()))
                .collect(),
            ..self
        }
    }
}

/// The answers so far. Asking for one more than there are yields the prompt for it.
pub struct Answers<'a>(pub std::slice::Iter<'a, String>);

impl Answers<'_> {
    pub fn to(&mut self, prompt: Prompt) -> Result<String, Prompt> {
        self.0.next().cloned().ok_or(prompt)
    }

    /// One of these keywords, each given with its label.
    pub fn choice<T: FromStr + ToString>(
        &mut self,
        prompt: Prompt,
        choices: &[(T, &str)],
    ) -> Result<T, Prompt> {
        let shown = choices.iter().map(|(value, label)| (value.to_string(), String::from(*label)));
        self.0.next().and_then(|answer| answer.parse::<T>().ok()).ok_or_else(|| prompt.with_choices(shown))
    }

    /// As `--name=answer`, so that no answer can be read as an option. An empty answer gives no flag.
    pub fn flag(&mut self, name: &str, prompt: Prompt) -> Result<Option<String>, Prompt> {
        self.to(prompt).map(|answer| (!answer.is_empty()).then(|| format!("--{name}={answer}")))
    }
}

pub fn command(view: &View, verb: &str, flags: impl IntoIterator<Item = String>) -> Vec<String> {
    let head = ["discussion", verb].map(String::from).into_iter();
    head.chain(flags).chain(["--".into(), view.key.clone()]).collect()
}

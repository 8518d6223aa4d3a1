//! The questions that a plan leaves to the user.

use serde_json::Value;

use super::plan::{Plan, prose};
use crate::engine::keyword::fold;

#[derive(Clone, Debug, PartialEq)]
pub struct OpenQuestion {
    pub id: String,
    /// An answer is stored under this text, so it still counts if a later plan asks the same.
    pub text: String,
    pub why: String,
    /// Whether the plan cannot be approved until it is answered.
    pub blocking: bool,
}

impl OpenQuestion {
    /// Reads a sentence, or an object with `blocking` and `why` beside its words.
    fn read(entry: &Value, number: usize) -> Self {
        let mut words = entry.clone();
        let mut take = |key| words.as_object_mut().and_then(|fields| fields.shift_remove(key));
        let blocking = take("blocking").is_some_and(|flag| !["false", "no"].contains(&&*fold(&prose(&flag))));
        let why = take("why").map(|why| prose(&why)).unwrap_or_default();
        Self { id: format!("OQ-{number:03}"), text: prose(&words), why, blocking }
    }

    /// The question and why it matters, without its id.
    pub fn sentence(&self) -> String {
        let mark = if self.blocking { "(blocking) " } else { "" };
        format!("{mark}{} {}", self.text, self.why).trim_end().into()
    }
}

impl Plan {
    pub fn questions(&self) -> Vec<OpenQuestion> {
        self.open_questions.iter().zip(1..).map(|(entry, number)| OpenQuestion::read(entry, number)).collect()
    }
}

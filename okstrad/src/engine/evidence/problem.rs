//! Why a citation is broken.

use serde::{Deserialize, Serialize};

/// Stored and published as its sentence. A reworded sentence would make the stored ones read as `Other`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub enum Problem {
    NoSuchFile,
    BarePath,
    SlightQuote,
    /// One that is only shown, and that no rule turns on.
    Other(String),
}

impl Problem {
    pub fn as_str(&self) -> &str {
        match self {
            Self::NoSuchFile => "no such file in the snapshot",
            Self::BarePath => "a path with no line or quote shows nothing",
            Self::SlightQuote => "the quote is too slight to show anything",
            Self::Other(sentence) => sentence.as_str(),
        }
    }
}

impl From<Problem> for String {
    fn from(problem: Problem) -> Self {
        problem.as_str().to_owned()
    }
}

impl From<String> for Problem {
    fn from(sentence: String) -> Self {
        let known = [Self::NoSuchFile, Self::BarePath, Self::SlightQuote];
        let found = known.into_iter().find(|problem| problem.as_str() == sentence.as_str());
        found.unwrap_or(Self::Other(sentence))
    }
}

//! How the workers of a later run say that they used the user's earlier answers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keyword::keywords;

keywords! {
    /// Those that most need the user's attention come first.
    pub enum AnswerOutcome {
        Conflicts = "conflicts" | "conflict" | "contradicted",
        AskedAgain = "asked-again",
        Followed = "followed" | "applied" | "used" | "resolved",
        NotRelevant = "not-relevant" | "irrelevant" | "obsolete",
        NotMentioned = "not-mentioned",
    }
}

/// What one worker did with one answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AnswerUse {
    /// The answer's id in the prompt, such as `U1`.
    pub id: String,
    pub outcome: AnswerOutcome,
    #[serde(default)]
    pub note: String,
}

/// The id by which a prompt names the `--clarification-response`.
pub const CLARIFICATION_ID: &str = "U0";

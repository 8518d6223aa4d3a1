//! What a worker can be asked to do.

use serde::{Deserialize, Serialize};

use super::scope::Scope;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub enum DispatchKind {
    Initial,
    Grouping,
    Reverify(u32),
    Critic,
    CriticVerify,
    /// Tests and fixes for a review's findings. Round 2 repairs those that were inconclusive.
    Prove(u32),
    Report,
    Experiment,
    Plan,
    SelfFix,
    PlanVerify(u32),
    Execute,
    /// The user's question to one worker, in a discussion.
    Question,
}

impl DispatchKind {
    /// What workers and users see, as in `OKSTRA_DISPATCH_KIND`.
    pub fn public_name(self, scope: Scope) -> String {
        match self {
            Self::Initial | Self::Execute if scope.correction > 0 => {
                format!("correction-r{}", scope.correction)
            }
            Self::Execute | Self::Experiment => Self::Initial.to_string(),
            Self::SelfFix => Self::Plan.to_string(),
            other => other.to_string(),
        }
    }

    /// The entry of `contracts/operations.toml` that gives this kind its duty and role.
    pub fn operation(self) -> &'static str {
        match self {
            Self::Initial => "initial",
            Self::Grouping => "grouping",
            Self::Reverify(_) => "reverify",
            Self::Critic => "critic",
            Self::CriticVerify => "critic-verify",
            Self::Prove(_) => "prove",
            Self::Report => "report",
            Self::Experiment => "experiment",
            Self::Plan => "plan",
            Self::SelfFix => "self-fix",
            Self::PlanVerify(_) => "plan-verify",
            Self::Execute => "execute",
            Self::Question => "question",
        }
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Execute | Self::Experiment)
    }
}

impl std::fmt::Display for DispatchKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Reverify(round) | Self::PlanVerify(round) | Self::Prove(round @ 2..) => {
                f.pad(&format!("{}-r{round}", self.operation()))
            }
            plain => f.pad(plain.operation()),
        }
    }
}

impl std::str::FromStr for DispatchKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = [
            Self::Initial,
            Self::Grouping,
            Self::Critic,
            Self::CriticVerify,
            Self::Prove(1),
            Self::Report,
            Self::Experiment,
            Self::Plan,
            Self::SelfFix,
            Self::Execute,
            Self::Question,
        ];
        let round =
            || match text.rsplit_once("-r").and_then(|(name, round)| Some((name, round.parse().ok()?)))? {
                ("reverify", round) => Some(Self::Reverify(round)),
                ("prove", round) => Some(Self::Prove(round)),
                ("plan-verify", round) => Some(Self::PlanVerify(round)),
                // The correction round's number is stored in the scope.
                ("correction", _) => Some(Self::Initial),
                _ => None,
            };
        (plain.into_iter().find(|kind| kind.operation() == text).or_else(round))
            .ok_or_else(|| format!("`{text}` is not a dispatch kind"))
    }
}

impl From<DispatchKind> for String {
    fn from(kind: DispatchKind) -> Self {
        kind.to_string()
    }
}

impl TryFrom<String> for DispatchKind {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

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
    Report,
}

impl DispatchKind {
    /// What workers and users see, as in `OKSTRA_DISPATCH_KIND`.
    pub fn public_name(self, scope: Scope) -> String {
        match self {
            Self::Initial if scope.correction > 0 => format!("correction-r{}", scope.correction),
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
            Self::Report => "report",
        }
    }
}

impl std::fmt::Display for DispatchKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Reverify(round) => f.pad(&format!("reverify-r{round}")),
            plain => f.pad(plain.operation()),
        }
    }
}

impl std::str::FromStr for DispatchKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = [Self::Initial, Self::Grouping, Self::Critic, Self::CriticVerify, Self::Report];
        let round = || text.strip_prefix("reverify-r")?.parse().ok().map(Self::Reverify);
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

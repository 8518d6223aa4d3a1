//! Ids are types, so that one kind is never passed for another.

macro_rules! text_id {
    ($($(#[$doc:meta])* $name:ident),+ $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn new(id: impl Into<String>) -> Self {
                Self(id.into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    )+};
}

text_id! {
    RunId,
    /// One prompt put to one worker. It may take several attempts.
    InvocationId,
    AttemptId,
    /// A seat on the roster: `claude`, `claude-2`.
    WorkerId,
    /// `G-001` for a finding, `C-001` for a critic's gap.
    FindingId,
    /// An entry in a discussion's record: `Q-0001`, `N-0002`.
    EntryId,
}

impl WorkerId {
    /// The critic's id as an author. No seat may have it.
    pub const CRITIC: &str = "critic";

    pub fn is_critic(&self) -> bool {
        self.0 == Self::CRITIC
    }
}

impl EntryId {
    pub fn numbered(prefix: char, number: u32) -> Self {
        Self(format!("{prefix}-{number:04}"))
    }

    /// Parses an id as people type it: `q1` and `Q-01` are `Q-0001`, and so is `1` if `default_prefix` is `Q`.
    pub fn parse_lenient(default_prefix: char, text: &str) -> Self {
        let text = text.trim().to_uppercase();
        let prefix = text.chars().next().filter(char::is_ascii_alphabetic);
        match text[usize::from(prefix.is_some())..].trim_start_matches('-').parse() {
            Ok(number) => Self::numbered(prefix.unwrap_or(default_prefix), number),
            Err(_) => Self(text),
        }
    }

    pub fn number(&self) -> u32 {
        self.0.rsplit('-').next().and_then(|digits| digits.parse().ok()).unwrap_or(0)
    }
}

impl FindingId {
    pub fn numbered(prefix: char, number: usize) -> Self {
        Self(format!("{prefix}-{number:03}"))
    }

    /// Reads an id as a model may write it: `g-3` and `G003` are `G-003`.
    pub fn parse_lenient(text: &str) -> Self {
        let text = text.trim().to_uppercase();
        let mut chars = text.chars();
        let prefix = chars.next().filter(char::is_ascii_alphabetic);
        let number = chars.as_str().trim_start_matches(['-', '_', ' ']).parse();
        match (prefix, number) {
            (Some(prefix), Ok(number)) => Self::numbered(prefix, number),
            _ => Self(text),
        }
    }
}

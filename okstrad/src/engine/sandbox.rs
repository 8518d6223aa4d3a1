//! What confines a run's commands, and what the project asks to allow them beyond the defaults.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keyword::keywords;

keywords! {
    pub enum Mechanism {
        Bubblewrap = "bubblewrap",
        /// okstra's own use of Linux namespaces.
        Namespaces = "namespaces",
        Landlock = "landlock",
        Seatbelt = "seatbelt",
    }
}

impl Mechanism {
    /// Whether a command gets a loopback and a `/tmp` of its own.
    pub fn has_namespaces(self) -> bool {
        matches!(self, Self::Bubblewrap | Self::Namespaces)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case")]
pub enum Enforcement {
    /// The run was stored without one. A mechanism is looked for when it is needed.
    #[default]
    Undecided,
    Confined {
        by: Mechanism,
    },
    /// The user passed `--no-sandbox`.
    Off,
    Unavailable {
        /// The cause and the remedy.
        why: String,
    },
}

/// `sandbox` in project.json.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    pub network: bool,
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// The names of the caller's variables to pass on.
    pub env: Vec<String>,
}

impl Grants {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// One line for each grant, as the user reads them before approving.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.network.then(|| "sandbox.network: true".to_owned()));
        for (setting, values) in [("read", &self.read), ("write", &self.write), ("env", &self.env)] {
            lines.extend(values.iter().map(|value| format!("sandbox.{setting}: {value}")));
        }
        lines
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SandboxSpec {
    pub enforcement: Enforcement,
    pub grants: Grants,
    pub approved: bool,
}

impl SandboxSpec {
    /// Why nothing can be run, and the remedy.
    pub fn missing(&self) -> Option<&str> {
        if let Enforcement::Unavailable { why } = &self.enforcement { Some(why) } else { None }
    }

    /// As a report gives it.
    pub fn name(&self) -> Option<&'static str> {
        match self.enforcement {
            Enforcement::Undecided => None,
            Enforcement::Confined { by } => Some(by.as_str()),
            Enforcement::Off => Some("off"),
            Enforcement::Unavailable { .. } => Some("unavailable"),
        }
    }

    pub fn is_off(&self) -> bool {
        self.enforcement == Enforcement::Off
    }

    pub fn approved_grants(&self) -> Grants {
        if self.approved { self.grants.clone() } else { Grants::default() }
    }

    /// The lines of the grants that the user has yet to approve.
    pub fn unapproved(&self) -> Vec<String> {
        if self.approved || self.is_off() { Vec::new() } else { self.grants.lines() }
    }
}

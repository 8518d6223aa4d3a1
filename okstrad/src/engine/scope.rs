//! A run can converge more than once: for each stage, correction round or research cycle. Each has its own scope.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Scope {
    pub stage: Option<u32>,
    /// 0 before any correction.
    pub correction: u32,
    /// In a discussion: the number of the research cycle, or of the question to a worker. Else 0.
    pub cycle: u32,
    pub question: u32,
    /// Not 0 for a convergence that was set aside by a restart.
    pub superseded: u32,
}

impl Scope {
    /// The scope of the whole run.
    pub const RUN: Self = Self { stage: None, correction: 0, cycle: 0, question: 0, superseded: 0 };

    pub fn of_stage(stage: u32, correction: u32) -> Self {
        Self { stage: Some(stage), correction, ..Self::RUN }
    }

    pub fn is_current(self) -> bool {
        self.superseded == 0
    }

    /// The flags that name it in a lead's command, each with a space before it.
    pub fn flags(self) -> String {
        let flags = [
            ("stage", self.stage.unwrap_or(0)),
            ("correction-round", self.correction),
            ("cycle", self.cycle),
            ("question", self.question),
        ];
        flags
            .iter()
            .filter(|(_, number)| *number > 0)
            .map(|(flag, number)| format!(" --{flag} {number}"))
            .collect()
    }
}

/// The form used in file names: `stage-2-correction-r1`. It is empty for the whole run.
impl std::fmt::Display for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = [
            ("stage-", self.stage.unwrap_or(0)),
            ("correction-r", self.correction),
            ("cycle-", self.cycle),
            ("q", self.question),
            ("superseded-", self.superseded),
        ];
        let named: Vec<_> = parts
            .iter()
            .filter(|(_, number)| *number > 0)
            .map(|(name, number)| format!("{name}{number}"))
            .collect();
        f.pad(&named.join("-"))
    }
}

impl std::str::FromStr for Scope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Ok(Self::RUN);
        }
        let number =
            |name: &str| text.split_once(name).and_then(|(_, rest)| rest.split('-').next()?.parse().ok());
        let scope = Self {
            stage: number("stage-"),
            correction: number("correction-r").unwrap_or(0),
            cycle: number("cycle-").unwrap_or(0),
            question: number("q").unwrap_or(0),
            superseded: number("superseded-").unwrap_or(0),
        };
        if scope.to_string() == text { Ok(scope) } else { Err(format!("`{text}` is not a scope")) }
    }
}

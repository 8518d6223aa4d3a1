//! Where a reported finding comes from.

use serde::{Deserialize, Serialize};

const AFTER_A_CORRECTION: &str = "convergence correction-r";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum FindingSource {
    /// Workers raised it. `correction` is 0 outside a stage's correction rounds.
    Convergence { correction: u32 },
    /// It is a failed gate.
    Gate,
    /// An earlier review gave the finding, or its test.
    List,
}

impl From<FindingSource> for String {
    fn from(source: FindingSource) -> Self {
        match source {
            FindingSource::Convergence { correction: 0 } => "convergence".into(),
            FindingSource::Convergence { correction } => format!("{AFTER_A_CORRECTION}{correction}"),
            FindingSource::Gate => "gate".into(),
            FindingSource::List => "list".into(),
        }
    }
}

impl TryFrom<String> for FindingSource {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.as_str() {
            "convergence" => Ok(Self::Convergence { correction: 0 }),
            "gate" => Ok(Self::Gate),
            "list" => Ok(Self::List),
            other => other
                .strip_prefix(AFTER_A_CORRECTION)
                .and_then(|round| round.parse::<u32>().ok())
                .map(|correction| Self::Convergence { correction })
                .ok_or_else(|| format!("`{other}` is not a finding's source")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stored_source_is_written_back_as_it_was_read() {
        for text in ["convergence", "convergence correction-r2", "gate", "list"] {
            assert_eq!(String::from(FindingSource::try_from(text.to_owned()).unwrap()), text);
        }
    }
}

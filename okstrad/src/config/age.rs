//! How old a finished run must be for its files to be freed.

use std::str::FromStr;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan};

#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub enum Age {
    Of(Span),
    Never,
}

impl Default for Age {
    fn default() -> Self {
        Self::Of(30.days())
    }
}

impl Age {
    /// When a run must have ended to be this old at `now`.
    pub fn cutoff(self, now: Timestamp) -> Timestamp {
        let Self::Of(span) = self else { return Timestamp::UNIX_EPOCH };
        let then = now.to_zoned_datetime(TimeZone::UTC).checked_sub(span);
        then.map_or(Timestamp::UNIX_EPOCH, |then| then.timestamp())
    }
}

impl FromStr for Age {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "never" => Ok(Self::Never),
            _ if text.trim().ends_with('M') => {
                Err(format!("`{text}` could be minutes or months: write \"min\" or \"mo\""))
            }
            "0" => Ok(Self::Of(Span::new())),
            words => (words.parse::<Span>().ok().filter(|span| !span.is_negative()).map(Self::Of))
                .ok_or_else(|| format!("`{text}` is not an age such as \"12h\", \"30d\" or \"8w\"")),
        }
    }
}

impl TryFrom<String> for Age {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

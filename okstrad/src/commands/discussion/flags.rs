//! Checks the flags of a discussion's command.

use crate::operation::call::Call;
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::text;

/// Kept small because every worker is sent the whole draft in every cycle.
const LONGEST_TEXT_KIB: usize = 64;

/// Returns a flag's text as it is stored: trimmed, with control characters removed and secrets hidden.
pub fn clean_text(call: &Call, flag: &str, value: &str) -> Result<String> {
    let cleaned = Secrets::of(&call.env).hide(text::strip_controls(value).trim());
    if cleaned.is_empty() {
        Err(Error::new(Kind::Usage, format!("{flag} is empty")).hint("Give its text in quotes."))
    } else if cleaned.len() > LONGEST_TEXT_KIB * 1024 {
        Err(Error::new(Kind::LimitExceeded, format!("{flag} is over the limit of {LONGEST_TEXT_KIB} KiB"))
            .hint("Shorten it. Large material can stay in the repository, where workers read it."))
    } else {
        Ok(cleaned)
    }
}

/// Over the API, a param that the command line requires can be left out.
pub fn required<T>(flag: &str, value: Option<T>) -> Result<T> {
    value
        .ok_or_else(|| Error::new(Kind::Usage, format!("{flag} is needed")).hint("See the command's --help."))
}

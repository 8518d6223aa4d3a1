//! Checks the flags of a discussion's command.

use crate::operation::call::Call;
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::text;

/// Every worker is sent the whole draft in every cycle.
const LONGEST_TEXT_KIB: usize = 64;

/// A flag's text, as it is kept.
pub fn words(call: &Call, flag: &str, given: &str) -> Result<String> {
    let kept = Secrets::of(&call.env).hide(text::strip_controls(given).trim());
    if kept.is_empty() {
        Err(Error::new(Kind::Usage, format!("{flag} is empty")).hint("Give its text in quotes."))
    } else if kept.len() > LONGEST_TEXT_KIB * 1024 {
        Err(Error::new(Kind::LimitExceeded, format!("{flag} is over the limit of {LONGEST_TEXT_KIB} KiB"))
            .hint("Shorten it. Large material can stay in the repository, where workers read it."))
    } else {
        Ok(kept)
    }
}

/// Over the API, a param that the command line requires can be left out.
pub fn required<T>(flag: &str, given: Option<T>) -> Result<T> {
    given
        .ok_or_else(|| Error::new(Kind::Usage, format!("{flag} is needed")).hint("See the command's --help."))
}

//! The user's `config.toml`, a project's `project.json` and the model catalog. All are read afresh for each run.

pub mod age;
pub mod catalog;
pub mod project;
pub mod user;

use std::path::Path;

use crate::engine::keyword::nearest;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::limits::{self, MIB};
use crate::support::{files, text};

fn read_optional(path: &Path) -> Result<Option<String>> {
    let bytes = files::if_present(files::read_up_to(path, MIB)).while_trying("read", path)?;
    as_text(path, &bytes.unwrap_or_default())
}

/// `None` for an empty file.
fn as_text(path: &Path, bytes: &[u8]) -> Result<Option<String>> {
    if bytes.len() > MIB {
        return Err(limits::too_large(&path.display().to_string(), MIB));
    }
    let unreadable =
        |why| Error::new(Kind::InvalidConfig, format!("{}: {why}", path.display())).hint("Save it as UTF-8.");
    Ok(Some(text::decode(bytes).map_err(unreadable)?).filter(|text| !text.trim().is_empty()))
}

/// Turns a serde error into one that names the line and, for an unknown key, the nearest known one.
fn invalid(path: &Path, line: usize, complaint: &str) -> Error {
    let place = format!("{}, line {line}", path.display());
    let mut quoted = complaint.split('`').skip(1).step_by(2);
    if complaint.starts_with("unknown field")
        && let Some(key) = quoted.next()
        && let Some(known) = nearest(key, quoted)
    {
        let message = format!("{place}: unknown key `{key}`; the nearest known key is `{known}`");
        return Error::new(Kind::InvalidConfig, message).hint("Correct or remove that key.");
    }
    let wants_a_list = complaint.contains("expected a sequence");
    let hint = if wants_a_list { r#"Give a list, as in ["one", "two"]."# } else { "Correct that line." };
    Error::new(Kind::InvalidConfig, format!("{place}: {complaint}")).hint(hint)
}

/// A language tag such as `en`, `ko` or `pt-BR`.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Language(pub String);

impl TryFrom<String> for Language {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let tag = text.trim().replace('_', "-");
        let (primary, rest) = tag.split_at(tag.find('-').unwrap_or(tag.len()));
        let well_formed = (2..=3).contains(&primary.len())
            && tag.len() <= 35
            && tag.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if well_formed {
            Ok(Self(primary.to_lowercase() + rest))
        } else {
            Err(format!("`{text}` is not a language tag such as `en` or `ko`"))
        }
    }
}

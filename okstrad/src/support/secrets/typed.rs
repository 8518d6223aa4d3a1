//! Finds the passwords that are typed into a shell command: in a connection string, a flag, a variable or a header.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::flags;
use super::recognise::{self, Certainty, Found};

/// In lower case. Elsewhere in a command, `password=` or `key=` is more likely code.
const SIGNS_OF_A_CONNECTION: &[&str] =
    &["://", "jdbc:", "@tcp(", "host=", "server=", "dbname=", "data source="];
/// Whoever approves a command must see all that it could run, so no placeholder may stand for these.
const SHELL_SYNTAX: [char; 8] = [';', '|', '&', '<', '>', '`', '(', '\n'];

static QUOTED: LazyLock<Regex> = LazyLock::new(|| recognise::pattern(r#"'[^']*'|"(?:\\.|[^"\\])*""#));

/// Whether the user is asked before a command runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Approval {
    Needed,
    /// They typed it themselves, so a quoted password is hidden whatever its characters.
    NotNeeded,
}

/// Each once, in an order that depends on the command alone.
pub fn passwords_in(label: &str, command: &str, approval: Approval) -> Vec<Found> {
    let is_quoted = |value: &str| QUOTED.find_iter(command).any(|quoted| quoted.as_str().contains(value));
    let may_hide =
        |value: &str| !value.contains(SHELL_SYNTAX) || approval == Approval::NotNeeded && is_quoted(value);
    let as_typed = command.split_whitespace().map(|word| word.trim_matches(['\'', '"']).to_owned());
    let words = shlex::split(command).unwrap_or_default().into_iter().chain(as_typed);
    let mut seen = BTreeSet::new();
    words
        .flat_map(|word| in_word(label, &word))
        .chain(flags::passwords_in(label, command))
        .filter(|found| may_hide(&found.value) && seen.insert(found.value.clone()))
        .collect()
}

fn in_word(label: &str, word: &str) -> Vec<Found> {
    let lower_case = word.to_lowercase();
    let is_a_connection = SIGNS_OF_A_CONNECTION.iter().any(|sign| lower_case.contains(sign));
    let is_a_variable =
        |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    let is_a_flag = |name: &str| name.starts_with("--") && name.ends_with("password");
    let is_a_setting = word.split_once('=').is_some_and(|(name, _)| is_a_variable(name) || is_a_flag(name));
    if word.contains("[redacted:") || !(is_a_connection || is_a_setting || recognise::API_KEY.is_match(word))
    {
        return Vec::new();
    }
    // With no name, only the word's own shape counts.
    let found = recognise::in_setting("", word).into_iter();
    found
        .filter(|found| is_a_connection || found.certainty == Certainty::Certain)
        .map(|found| Found { name: label.into(), ..found })
        .collect()
}

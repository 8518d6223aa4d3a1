//! Keeps the secrets of the environment, of synced files and of commands out of everything that okstra writes.
//!
//! A secret is replaced by `[redacted:NAME]`, which can be turned back for as long as its value is at hand.

mod flags;
mod recognise;
mod suspect;
mod synced;
#[cfg(test)]
mod tests;
mod typed;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub use recognise::Certainty;
use recognise::Found;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use suspect::{sets_a_credential, suspect};
pub use typed::Approval;

use super::env::Env;

const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// A shorter text could stand in other data by chance.
const SHORTEST_BASE64: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
struct Secret {
    value: String,
    /// The name of its setting, which several may share.
    label: String,
    certainty: Certainty,
    /// The value, and its encodings.
    forms: Vec<Form>,
}

/// Each has a placeholder of its own, so that a command gets back the very text that it was written with.
#[derive(Clone, Serialize, Deserialize)]
struct Form {
    text: String,
    placeholder: String,
    /// The text, and the ways in which JSON escapes it.
    spellings: BTreeSet<String>,
}

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Secrets {
    known: Vec<Secret>,
    never_reveals: bool,
}

impl Secrets {
    /// Those that `env` was given for its project. Without a project, those of its variables.
    pub fn of(env: &Env) -> Self {
        if let Some(secrets) = env.secrets() {
            return secrets.clone();
        }
        let variables = env.iter().filter(|(name, _)| !name.starts_with("GIT_CONFIG_KEY"));
        let mut secrets = Self::default();
        secrets.add(variables.flat_map(|(name, value)| recognise::in_setting(name, value)));
        secrets
    }

    /// Adds those in the files and folders at `paths`. True if any was new.
    pub fn add_synced(&mut self, checkout: &Path, paths: &[String]) -> bool {
        let before = self.known.len();
        self.add(
            super::patterns::expand(checkout, paths)
                .iter()
                .flat_map(|path| synced::secrets_at(&checkout.join(path))),
        );
        self.known.len() > before
    }

    /// Adds those in a JSON value of the project's settings, which goes by `name`.
    pub fn add_setting(&mut self, name: &str, value: &Value) {
        self.add(synced::secrets_in(name, value).into_iter());
    }

    /// Adds the passwords in a command. Even one that is known already gets a placeholder under `label`, since the
    /// stored command may have that.
    pub fn add_typed(&mut self, label: &str, command: &str, approval: Approval) {
        self.push(typed::passwords_in(label, command, approval));
    }

    fn add(&mut self, found: impl Iterator<Item = Found>) {
        let mut found: Vec<_> = found.collect();
        // Of two settings with one value, the one that is surer to be a secret counts.
        found.sort_by_key(|found| Reverse(found.certainty));
        let mut values: BTreeSet<_> = self.known.iter().map(|secret| secret.value.clone()).collect();
        found.retain(|found| values.insert(found.value.clone()));
        self.push(found);
    }

    fn push(&mut self, found: Vec<Found>) {
        let mut uses: BTreeMap<String, usize> = BTreeMap::new();
        self.known.iter().for_each(|secret| *uses.entry(secret.label.clone()).or_default() += 1);
        for Found { name, value, certainty } in found {
            let label: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
            let number = uses.entry(label.clone()).or_default();
            let unique_label = if *number == 0 { label.clone() } else { format!("{label}:{number}") };
            *number += 1;
            self.known.push(Secret { forms: forms(&value, &unique_label), value, label, certainty });
        }
    }

    /// Stops hiding the values up to this certainty that are in `search`'s answer. It is given one value a line.
    /// True if there were any.
    pub fn clear_found(&mut self, certainty: Certainty, search: impl FnOnce(&str) -> String) -> bool {
        let is_asked = |secret: &&mut Secret| {
            (Certainty::Possible..=certainty).contains(&secret.certainty) && !secret.value.contains('\n')
        };
        let mut asked: Vec<_> = self.known.iter_mut().filter(is_asked).collect();
        if asked.is_empty() {
            return false;
        }
        let values: Vec<_> = asked.iter().map(|secret| secret.value.as_str()).collect();
        let answer = search(&values.join("\n"));
        asked.retain(|secret| answer.contains(&secret.value));
        asked.iter_mut().for_each(|secret| secret.certainty = Certainty::Harmless);
        !asked.is_empty()
    }

    /// For code that a model wrote, which must not get a secret by naming its placeholder.
    pub fn never_revealed(self) -> Self {
        Self { never_reveals: true, ..self }
    }

    pub fn hide(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.hide_bytes(text.into())).into()
    }

    /// Only for the user's own commands, and for paths that are looked up and not stored.
    pub fn reveal(&self, text: &str) -> String {
        self.fill_in(text, |_| !self.never_reveals)
    }

    /// Whether the `stored` commands are the `typed` ones with their secrets hidden.
    pub fn are_the_same(&self, stored: &[String], typed: &[String]) -> bool {
        stored.iter().map(|command| self.reveal(command)).eq(typed.iter().map(|command| self.reveal(command)))
    }

    /// Puts back the ordinary words that were hidden only for their setting's name, as with `CACHE_KEY=user_sessions`.
    /// In a plan or a test they are code, which must stay as it was written.
    pub fn restore_words<T: Serialize + DeserializeOwned>(&self, code: &mut T) -> serde_json::Result<()> {
        // Ordinary words need no escaping in JSON.
        let is_words = |secret: &Secret| {
            secret.certainty <= Certainty::Possible && recognise::is_ordinary(&secret.value)
        };
        *code = serde_json::from_str(&self.fill_in(&serde_json::to_string(code)?, is_words))?;
        Ok(())
    }

    fn fill_in(&self, text: &str, is_wanted: impl Fn(&Secret) -> bool) -> String {
        let forms = self.known.iter().filter(|secret| is_wanted(secret)).flat_map(|secret| &secret.forms);
        forms.fold(text.into(), |text, form| text.replace(&form.placeholder, &form.text))
    }

    /// The name of a secret that `bytes` hold, of those that are certainly secret.
    pub fn name_of_one_in(&self, bytes: &[u8]) -> Option<&str> {
        let is_held = |secret: &&Secret| {
            let mut spellings = secret.forms.iter().flat_map(|form| &form.spellings);
            spellings.any(|spelling| memmem::find(bytes, spelling.as_bytes()).is_some())
        };
        let mut certain = self.known.iter().filter(|secret| secret.certainty == Certainty::Certain);
        certain.find(is_held).map(|secret| secret.label.as_str())
    }

    pub fn hide_bytes(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        let end = bytes.len();
        self.take_hidden(&mut bytes, end)
    }

    /// Hides secrets in a stream. An ending that may be the start of one stays in `held` for the next chunk.
    pub fn hide_chunk(&self, held: &mut Vec<u8>, chunk: &[u8]) -> Vec<u8> {
        held.extend_from_slice(chunk);
        let begun = |(spelling, _): (&[u8], _)| {
            (1..spelling.len()).rev().find(|length| held.ends_with(&spelling[..*length]))
        };
        let undecided = self.hidden().filter_map(begun).max().unwrap_or(0);
        let end = held.len() - undecided;
        self.take_hidden(held, end)
    }

    /// Each spelling to hide, with its placeholder.
    fn hidden(&self) -> impl Iterator<Item = (&[u8], &str)> {
        let secrets = self.known.iter().filter(|secret| secret.certainty != Certainty::Harmless);
        secrets.flat_map(|secret| &secret.forms).flat_map(|form| {
            form.spellings.iter().map(|spelling| (spelling.as_bytes(), form.placeholder.as_str()))
        })
    }

    /// Takes `bytes` up to `end`, or to the end of a secret that begins before it. Of two at one place the longer wins.
    fn take_hidden(&self, bytes: &mut Vec<u8>, end: usize) -> Vec<u8> {
        let mut matches: Vec<(Range<usize>, &str)> = Vec::new();
        for (spelling, placeholder) in self.hidden() {
            let starts = memmem::find_iter(bytes, spelling).take_while(|start| *start < end);
            matches.extend(starts.map(|start| (start..start + spelling.len(), placeholder)));
        }
        matches.sort_by_key(|(place, _)| (place.start, Reverse(place.end)));
        let (mut clear, mut done) = (Vec::with_capacity(end), 0);
        for (place, placeholder) in matches {
            if place.end > done {
                clear.extend_from_slice(&bytes[done..place.start.max(done)]);
                clear.extend_from_slice(placeholder.as_bytes());
                done = place.end;
            }
        }
        clear.extend_from_slice(&bytes[done..end.max(done)]);
        bytes.drain(..end.max(done));
        clear
    }
}

pub fn has_a_password(command: &str, approval: Approval) -> bool {
    !typed::passwords_in("", command, approval).is_empty()
}

/// Hides the passwords of the connection strings in prose, such as an error message that was pasted into a request.
pub fn hide_pasted(text: &str) -> String {
    let hide_in_word = |word: &str| {
        if !word.contains("://") || word.contains("[redacted:") {
            return word.to_owned();
        }
        let found = recognise::in_setting("PASTED_URL", word).into_iter();
        let mut secrets = Secrets::default();
        secrets.add(found.filter(|found| found.certainty == Certainty::Certain));
        secrets.hide(word)
    };
    text.split_inclusive(char::is_whitespace).map(hide_in_word).collect()
}

/// Programs put passwords into URLs, and into the base64 of an `Authorization` header.
fn forms(value: &str, label: &str) -> Vec<Form> {
    let form = |suffix: &str, text: String| Form {
        placeholder: format!("[redacted:{label}{suffix}]"),
        spellings: spellings(&text),
        text,
    };
    let mut forms = vec![form("", value.into())];
    let in_url = utf8_percent_encode(value, RESERVED_IN_URLS).to_string();
    if in_url != value {
        forms.push(form(":url", in_url));
    }
    // Base64 takes three bytes at a time, so what stands before the value shifts it in one of three ways.
    for shift in 0..3 {
        let bytes = value.as_bytes().get(shift..).unwrap_or_default();
        let encoded = BASE64_STANDARD.encode(&bytes[..bytes.len() / 3 * 3]);
        if encoded.len() >= SHORTEST_BASE64 {
            forms.push(form(&format!(":base64-{shift}"), encoded));
        }
    }
    forms
}

/// Agent CLIs print JSON, with a JSON reply inside it.
fn spellings(value: &str) -> BTreeSet<String> {
    let in_json = |text: &str| {
        let quoted = serde_json::Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let as_ascii = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    };
    let json = in_json(value);
    let ascii_json: String = json.encode_utf16().map(as_ascii).collect();
    [value.into(), in_json(&json), in_json(&ascii_json), json, ascii_json].into()
}

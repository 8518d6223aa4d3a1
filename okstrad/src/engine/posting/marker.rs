//! The hidden first line of a comment, which says what the comment is and holds JSON. Model text never comes first.

use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub const SUMMARY: &str = "<!-- okstra:summary ";
pub const FINDING: &str = "<!-- okstra:finding ";
const END: &str = " -->";

pub fn line(kind: &str, content: &impl Serialize) -> String {
    let mut json = serde_json::to_string(content).unwrap_or_default();
    // These could end the comment, or mean something once it is shown. JSON's own escapes will not do, since `gh`
    // rewrites what looks like one.
    for special in ['%', '\\', '<', '>', '@', '#', '!'] {
        json = json.replace(special, &format!("%{:02X}", u32::from(special)));
    }
    format!("{kind}{json}{END}\n")
}

pub fn has(kind: &str, comment: &str) -> bool {
    comment.starts_with(kind)
}

pub fn read<T: DeserializeOwned>(kind: &str, comment: &str) -> Option<T> {
    let (encoded, _) = comment.strip_prefix(kind)?.split_once(END)?;
    serde_json::from_str(&percent_decode_str(encoded).decode_utf8().ok()?).ok()
}

/// What a reader sees of a comment.
pub fn visible(comment: &str) -> &str {
    let is_marked = has(SUMMARY, comment) || has(FINDING, comment);
    comment.split_once('\n').filter(|_| is_marked).map_or(comment, |(_, rest)| rest)
}

//! The places that a finding or a vote cites in JSON: in `evidence`, in a nested location, or among its own fields.

use serde_json::Value;

use super::citation;
use super::json::{field, fields, list, text, text_of};
use crate::engine::evidence::{Citation, Evidence, citations};

const PIECES: &[&str] =
    &["evidence", "counterEvidence", "citations", "citation", "locations", "codeLocations"];
const PATH: &[&str] =
    &["path", "file", "filePath", "filename", "absoluteFilePath", "relativePath", "relevantFile", "uri"];
/// Keys under which a part of one place is nested.
const PARTS: &[&str] = &[
    "location",
    "codeLocation",
    "physicalLocation",
    "artifactLocation",
    "region",
    "position",
    "place",
    "where",
];
const LINES: &[&str] = &[
    "startLine",
    "lineStart",
    "line",
    "lines",
    "lineNumber",
    "lineNumbers",
    "lineNo",
    "lineRange",
    "range",
    "start",
];
const END_LINE: &[&str] = &["endLine", "lineEnd", "end"];
const QUOTE: &[&str] = &["quote", "snippet", "codeSnippet"];
/// In a piece of evidence these are quotes too. Among a finding's own fields they are other things.
const QUOTE_IN_A_PIECE: &[&str] = &["code", "excerpt", "text", "content"];

pub fn path_of(object: &Value) -> Option<&str> {
    fields(object, PATH).find_map(Value::as_str).map(str::trim)
}

/// `usual_path` is that of the group that the item stands in.
pub fn of(item: &Value, usual_path: Option<&str>) -> Vec<Evidence> {
    if !item.is_object() {
        return Vec::new();
    }
    let mut own = place(item);
    if own.path.is_empty() {
        own.path = usual_path.unwrap_or("").into();
    }
    let listed_places = fields(item, PARTS).filter(|part| part.is_array());
    let pieces = fields(item, PIECES).chain(listed_places).flat_map(list);
    let mut evidence: Vec<_> = pieces.flat_map(|each| piece(each, &own.path)).collect();
    let repeats_own = |cited: &Citation| {
        cited.path == own.path && own.quote.is_none() && (own.line.is_none() || own.line == cited.line)
    };
    if !own.path.is_empty() && !citations(&evidence).any(repeats_own) {
        evidence.push(Evidence::File(own));
    }
    evidence
}

fn piece(piece: &Value, usual_path: &str) -> Vec<Evidence> {
    let Some(entries) = piece.as_object() else { return citation::read_all_or_note(&text(piece)) };
    let mut cited = place(piece);
    if cited.path.is_empty() && (cited.line.is_some() || cited.quote.is_some()) {
        cited.path = usual_path.into();
    }
    if !cited.path.is_empty() {
        cited.quote = cited.quote.or_else(|| quote(piece, QUOTE_IN_A_PIECE));
        return vec![Evidence::File(cited)];
    }
    match text_of(piece, &["note"]) {
        _ if entries.values().all(|value| text(value).is_empty()) => Vec::new(),
        note if note.is_empty() => vec![Evidence::Note { note: text(piece) }],
        note => vec![Evidence::Note { note }],
    }
}

fn quote(object: &Value, names: &[&str]) -> Option<String> {
    Some(text_of(object, names)).filter(|quote| !quote.is_empty())
}

/// The path is empty where none is given.
fn place(object: &Value) -> Citation {
    let mut cited = path_of(object).map(citation::from_location).unwrap_or_default();
    if let Some(stated) = fields(object, LINES).map(lines).find(|(first, _)| first.is_some()) {
        (cited.line, cited.end_line) = stated;
    }
    cited.end_line = lines(field(object, END_LINE)).0.or(cited.end_line);
    cited.quote = quote(object, QUOTE);
    for part in fields(object, PARTS) {
        let nested = match part {
            Value::String(words) => place_in_words(words, !cited.path.is_empty()),
            _ => place(part),
        };
        if cited.path.is_empty() {
            cited.path = nested.path;
        }
        if cited.line.is_none() {
            (cited.line, cited.end_line) = (nested.line, nested.end_line);
        }
        cited.quote = cited.quote.or(nested.quote);
    }
    cited
}

/// `pay.py:41`, or `line 41` beside a path.
fn place_in_words(words: &str, has_path: bool) -> Citation {
    let named = citations(&citation::read_all_or_note(words)).next().cloned();
    named.unwrap_or_else(|| {
        let is_a_line = has_path && words.starts_with(|c: char| c.is_ascii_digit() || "Ll".contains(c));
        let (line, end_line) = if is_a_line { citation::lines(words) } else { (None, None) };
        Citation { line, end_line, ..Default::default() }
    })
}

/// `41`, `"41-43"`, `[41, 43]`, `{"start": 41, "end": 43}` or `{"start": {"line": 41}}`.
fn lines(value: &Value) -> (Option<usize>, Option<usize>) {
    if value.is_object() {
        let nested = place(value);
        (nested.line, nested.end_line)
    } else {
        citation::lines(&text(value))
    }
}

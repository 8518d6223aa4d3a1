//! Checks a citation against the text that it cites.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keyword::keywords;

const EXCERPT_LINES: usize = 20;
const EXCERPT_LINE_CHARS: usize = 240;

keywords! {
    #[derive(Default)]
    pub enum Status {
        Verified = "verified",
        Moved = "moved",
        Located = "located",
        /// Also the status of a citation that has not been checked: nothing is sound until it is shown to be.
        #[default]
        Broken = "broken",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Evidence {
    File(Citation),
    Note { note: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Citation {
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_line: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
    /// Set by okstra, as are the fields below. A worker's own values are ignored.
    #[serde(default)]
    pub status: Status,
    /// The snapshot's text, from `line` on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<String>,
    /// `base` when the quote stands only in the code before the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub side: Option<String>,
    /// Why it is broken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl Citation {
    pub fn location(&self) -> String {
        match (self.line, self.end_line) {
            (Some(line), Some(end)) if end != line => format!("{}:{line}-{end}", self.path),
            (Some(line), _) => format!("{}:{line}", self.path),
            (None, _) => self.path.clone(),
        }
    }

    pub fn is_sound(&self) -> bool {
        self.status != Status::Broken
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let span = |citation: &Self| citation.line.map(|line| (line, citation.end_line.unwrap_or(line)));
        self.path == other.path
            && match (span(self), span(other)) {
                (Some(a), Some(b)) => a.0 <= b.1 && b.0 <= a.1,
                (a, b) => a == b,
            }
    }
}

pub fn citations(evidence: &[Evidence]) -> impl Iterator<Item = &Citation> {
    evidence.iter().filter_map(|evidence| match evidence {
        Evidence::File(citation) => Some(citation),
        Evidence::Note { .. } => None,
    })
}

pub fn has_sound_citation(evidence: &[Evidence]) -> bool {
    citations(evidence).any(Citation::is_sound)
}

pub fn is_ungrounded(evidence: &[Evidence]) -> bool {
    citations(evidence).next().is_some() && !has_sound_citation(evidence)
}

/// The cited path relative to the repository, or `None` if it leaves it. `roots` are the absolute
/// folders that a worker may know the repository by.
pub fn repository_path(cited: &str, roots: &[String]) -> Option<String> {
    let cited = cited.trim().trim_start_matches("file://");
    let inside = |root: &String| cited.strip_prefix(root.as_str())?.strip_prefix('/');
    let relative =
        if cited.starts_with('/') { roots.iter().filter_map(inside).min_by_key(|p| p.len())? } else { cited };
    let mut parts = Vec::new();
    for part in relative.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    (!relative.contains(['\n', '\r', '\0'])).then(|| parts.join("/"))
}

/// What the snapshot holds at a cited path.
pub enum Source {
    Text(IndexedText),
    Folder,
    Missing,
    Outside,
}

/// A file's lines, and its text without whitespace so that a quote is found however it was wrapped.
pub struct IndexedText {
    text: String,
    lines: Vec<Range<usize>>,
    squeezed: String,
    /// Where each line ends in `squeezed`.
    line_ends: Vec<usize>,
}

impl IndexedText {
    pub fn new(text: String) -> Self {
        let (mut lines, mut squeezed, mut line_ends) =
            (Vec::new(), String::with_capacity(text.len()), Vec::new());
        let mut start = 0;
        for whole in text.split_inclusive('\n') {
            let line = whole.lines().next().unwrap_or_default();
            lines.push(start..start + line.len());
            squeezed.extend(line.split_whitespace());
            line_ends.push(squeezed.len());
            start += whole.len();
        }
        Self { text, lines, squeezed, line_ends }
    }

    fn line_at(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|end| *end <= offset) + 1
    }

    /// The first and last line of the occurrence that starts nearest to `line`.
    fn find_near(&self, quote: &str, line: usize, end_line: usize) -> Option<(usize, usize)> {
        let before = line.saturating_sub(1).min(self.lines.len());
        let from = before.checked_sub(1).map_or(0, |index| self.line_ends[index]);
        let span = |start: usize| (self.line_at(start), self.line_at(start + quote.len() - 1));
        let onward = self.squeezed[from..].find(quote).map(|offset| span(from + offset));
        if onward.is_some_and(|(_, last)| last <= end_line) {
            return onward;
        }
        let reach = self.squeezed.floor_char_boundary(from + quote.len() - 1);
        let earlier = self.squeezed[..reach].rfind(quote).map(span);
        onward.into_iter().chain(earlier).min_by_key(|(first, _)| first.abs_diff(line))
    }

    fn excerpt(&self, first: usize, last: usize) -> String {
        let clip = |line: &str| match line.char_indices().nth(EXCERPT_LINE_CHARS) {
            Some((cut, _)) => format!("{}…", &line[..cut]),
            None => line.into(),
        };
        let lines = self.lines[first - 1..last].iter().map(|line| &self.text[line.clone()]);
        lines.take(EXCERPT_LINES).map(clip).collect::<Vec<_>>().join("\n")
    }
}

pub fn check(citation: &mut Citation, source: &Source) {
    (citation.excerpt, citation.side, citation.problem) = (None, None, None);
    citation.status = locate(citation, source).unwrap_or_else(|problem| {
        citation.problem = Some(problem);
        Status::Broken
    });
}

fn locate(citation: &mut Citation, source: &Source) -> Result<Status, String> {
    let quote: String = citation.quote.as_deref().unwrap_or("").split_whitespace().collect();
    let path_only = quote.is_empty() && citation.line.is_none();
    let text = match source {
        Source::Outside => return Err("the path leaves the repository".into()),
        Source::Missing => return Err("no such file in the snapshot".into()),
        Source::Text(_) | Source::Folder if path_only => return Ok(Status::Located),
        Source::Folder => return Err("the path is a folder".into()),
        Source::Text(text) => text,
    };
    let first = citation.line.unwrap_or(0);
    let last = citation.end_line.unwrap_or(first);
    let lines_exist = 1 <= first && first <= last && last <= text.lines.len();
    if quote.is_empty() {
        if !lines_exist {
            return Err(format!("no such lines: the file has {}", text.lines.len()));
        }
        citation.excerpt = Some(text.excerpt(first, last));
        return Ok(Status::Located);
    }
    let found = text.find_near(&quote, first, last).ok_or("the quote is not in the file")?;
    let stands_there = match citation.end_line {
        Some(_) => first <= found.0 && found.1 <= last,
        None => found.0 == first,
    };
    let verified = lines_exist && stands_there;
    let (first, last) = if verified { (first, last.max(found.1)) } else { found };
    (citation.line, citation.end_line) = (Some(first), (last > first).then_some(last));
    citation.excerpt = Some(text.excerpt(first, last));
    Ok(if verified { Status::Verified } else { Status::Moved })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str =
        "def total(cart):\n    total += fee\n\n    if retry:\n        total += fee  # 수수료\n";

    fn checked(line: Option<usize>, end_line: Option<usize>, quote: Option<&str>) -> (Status, String) {
        let quote = quote.map(String::from);
        let mut citation = Citation { path: "a".into(), line, end_line, quote, ..Default::default() };
        check(&mut citation, &Source::Text(IndexedText::new(FILE.into())));
        (citation.status, citation.location())
    }

    #[test]
    fn each_status_of_the_table() {
        assert_eq!(checked(Some(5), None, Some("total+=  fee")), (Status::Verified, "a:5".into()));
        assert_eq!(
            checked(Some(4), None, Some("if retry: total += fee")),
            (Status::Verified, "a:4-5".into())
        );
        assert_eq!(checked(Some(3), Some(5), Some("total += fee")), (Status::Verified, "a:3-5".into()));
        assert_eq!(checked(Some(1), None, Some("if retry:")), (Status::Moved, "a:4".into()));
        assert_eq!(checked(Some(900), None, Some("total += fee")), (Status::Moved, "a:5".into()));
        assert_eq!(checked(None, None, Some("수수료")), (Status::Moved, "a:5".into()));
        assert_eq!(checked(Some(2), Some(4), None), (Status::Located, "a:2-4".into()));
    }

    #[test]
    fn invented_lines_and_quotes_are_broken() {
        for (line, end, quote) in
            [(6, None, None), (0, None, None), (4, Some(2), None), (2, None, Some("total -= fee"))]
        {
            assert_eq!(checked(Some(line), end, quote).0, Status::Broken, "{line} {end:?} {quote:?}");
        }
    }

    #[test]
    fn paths_are_made_relative_and_cannot_leave() {
        let path = |cited| repository_path(cited, &["/w/tree".into()]);
        assert_eq!(path("/w/tree/src/../a.py").as_deref(), Some("a.py"));
        assert_eq!(path("./src//a.py").as_deref(), Some("src/a.py"));
        for outside in ["../a.py", "/etc/passwd", "/w/tree2/a.py", "/w/tree/../x", "a\nb"] {
            assert_eq!(path(outside), None, "{outside}");
        }
    }
}

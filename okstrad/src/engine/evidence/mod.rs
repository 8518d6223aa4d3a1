//! Checks a citation against the text that it cites.

mod paths;
mod problem;
mod quote;
#[cfg(test)]
mod tests;
mod text;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use paths::{FileIndex, repository_path};
pub use problem::Problem;
pub use text::{COMMON_WORDS, IndexedText};

use super::keyword::keywords;

/// The `side` of a citation of the code before the change.
pub const BASE_SIDE: &str = "base";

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
    #[schemars(with = "Option<String>")]
    pub problem: Option<Problem>,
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

    pub fn cites_the_base(&self) -> bool {
        self.side.as_deref() == Some(BASE_SIDE)
    }

    pub fn cites_a_missing_file(&self) -> bool {
        self.problem == Some(Problem::NoSuchFile)
    }

    /// Whether the place exists, even if the citation shows nothing of it.
    pub fn cites_a_real_place(&self) -> bool {
        self.is_sound() || matches!(self.problem, Some(Problem::BarePath | Problem::SlightQuote))
    }

    /// Whether it quotes code that the change leaves in place. A line number can be given without opening the file,
    /// and a deleted guard guards nothing.
    pub fn shows_current_code(&self) -> bool {
        matches!(self.status, Status::Verified | Status::Moved) && self.side.is_none()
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

/// What the snapshot holds at a cited path.
pub enum Source {
    Text(IndexedText),
    Folder,
    Missing,
    Outside,
}

pub fn check(citation: &mut Citation, source: &Source) {
    (citation.excerpt, citation.side, citation.problem) = (None, None, None);
    citation.status = locate(citation, source).unwrap_or_else(|problem| {
        citation.problem = Some(problem);
        Status::Broken
    });
}

fn locate(citation: &mut Citation, source: &Source) -> Result<Status, Problem> {
    let quote = citation.quote.as_deref().unwrap_or("").trim();
    let text = match source {
        Source::Outside => return Err(Problem::Other("the path leaves the repository".into())),
        Source::Missing => return Err(Problem::NoSuchFile),
        Source::Text(_) | Source::Folder if quote.is_empty() && citation.line.is_none() => {
            return Err(Problem::BarePath);
        }
        Source::Folder => return Err(Problem::Other("the path is a folder".into())),
        Source::Text(text) => text,
    };
    let first = citation.line.unwrap_or(0);
    let last = citation.end_line.unwrap_or(first);
    let lines_exist = 1 <= first && first <= last && last <= text.line_count();
    if quote.is_empty() {
        if !lines_exist {
            return Err(Problem::Other(format!("no such lines: the file has {}", text.line_count())));
        }
        citation.excerpt = Some(text.excerpt((first, last)));
        return Ok(Status::Located);
    }
    let found = find(text, quote, (first, last))?;
    let stands_there = match citation.end_line {
        Some(_) => first <= found.0 && found.1 <= last,
        None => found.0 == first,
    };
    let verified = lines_exist && stands_there;
    let (first, last) = if verified { (first, last.max(found.1)) } else { found };
    (citation.line, citation.end_line) = (Some(first), (last > first).then_some(last));
    citation.excerpt = Some(text.excerpt((first, last)));
    Ok(if verified { Status::Verified } else { Status::Moved })
}

/// Where the first reading of the quote that shows something stands.
fn find(text: &IndexedText, quote: &str, cited: text::Lines) -> Result<text::Lines, Problem> {
    let others = std::iter::once_with(|| quote::other_readings(quote)).flatten();
    let mut problem = Problem::Other("the quote is not in the file".into());
    for reading in std::iter::once(quote::as_written(quote)).chain(others) {
        match text.find(&reading, cited) {
            Some(found) if found.is_specific => return Ok(found.lines),
            Some(_) => problem = Problem::SlightQuote,
            None => {}
        }
    }
    Err(problem)
}

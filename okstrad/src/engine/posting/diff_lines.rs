//! Which lines GitHub takes a comment on, and a fix as the replacement of some of them.

use std::collections::BTreeMap;
use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;

use crate::engine::evidence::Citation;
use crate::engine::keyword::keywords;

keywords! {
    pub enum DiffSide {
        Before = "LEFT",
        After = "RIGHT",
    }
}

/// As GitHub's API takes it.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct InlineComment {
    pub path: String,
    pub line: usize,
    pub side: DiffSide,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_side: Option<DiffSide>,
    pub body: String,
}

/// The lines that each hunk of each file shows, before the change and after it.
#[derive(Default)]
pub struct DiffLines(BTreeMap<String, Vec<[Range<usize>; 2]>>);

impl DiffLines {
    pub fn add(&mut self, path: String, patch: &str) {
        let lines = |range: &str| {
            let (start, count) = range.split_once(',').unwrap_or((range, "1"));
            let start: usize = start.parse().ok()?;
            Some(start..start.checked_add(count.parse().ok()?)?)
        };
        let hunk = |line: &str| {
            let (before, after) = line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
            Some([lines(before)?, lines(after)?])
        };
        self.0.insert(path, patch.lines().filter_map(hunk).collect());
    }

    /// An empty comment on as many of the lines as the first hunk to have any shows.
    fn within(&self, path: &str, side: DiffSide, wanted: &Range<usize>) -> Option<InlineComment> {
        let hunks = self.0.get(path)?.iter().map(|hunk| &hunk[usize::from(side == DiffSide::After)]);
        let mut shared = hunks.map(|shown| shown.start.max(wanted.start)..shown.end.min(wanted.end));
        let lines = shared.find(|lines| !lines.is_empty())?;
        let start_line = (lines.len() > 1).then_some(lines.start);
        let start_side = start_line.map(|_| side);
        Some(InlineComment {
            path: path.into(),
            line: lines.end - 1,
            side,
            start_line,
            start_side,
            body: String::new(),
        })
    }

    /// `None` for a place outside the diff.
    pub fn at(&self, cited: &Citation) -> Option<InlineComment> {
        let line = cited.line.filter(|_| cited.is_sound())?;
        let side = if cited.side.is_some() { DiffSide::Before } else { DiffSide::After };
        self.within(&cited.path, side, &(line..cited.end_line.unwrap_or(line).max(line).saturating_add(1)))
    }

    /// `None` unless one hunk shows all the lines that are replaced.
    pub fn for_suggestion(&self, path: &str, suggestion: &Suggestion) -> Option<InlineComment> {
        let Suggestion { lines, .. } = suggestion;
        let comment = self.within(path, DiffSide::After, lines)?;
        (*lines == (comment.start_line.unwrap_or(comment.line)..comment.line + 1)).then_some(comment)
    }
}

#[derive(Debug, PartialEq)]
pub struct Suggestion {
    /// Numbered from 1, and never empty.
    pub lines: Range<usize>,
    /// Whole lines, each with its line feed.
    pub replacement: String,
}

impl Suggestion {
    /// What turns one text of a file into the other. `None` where GitHub might not give exactly that.
    pub fn between(before: &str, after: &str) -> Option<Self> {
        let [old, new] = [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let mut start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
        let same_ending = old[start..].iter().rev().zip(new[start..].iter().rev());
        let mut end = same_ending.take_while(|(a, b)| a == b).count();
        // An insertion needs a line to replace.
        if start + end == old.len() {
            match start.checked_sub(1) {
                Some(earlier) => start = earlier,
                None => end = end.checked_sub(1)?,
            }
        }
        let [replaced, replacement] = [&old, &new].map(|lines| lines[start..lines.len() - end].concat());
        let is_plain =
            |text: &str| !text.contains(['\r', '\u{feff}']) && (text.is_empty() || text.ends_with('\n'));
        // GitHub takes a suggestion of one blank line for a deletion.
        let is_exact = is_plain(&replaced) && is_plain(&replacement) && replacement != "\n";
        (is_exact && before != after).then(|| Self { lines: start + 1..old.len() - end + 1, replacement })
    }
}

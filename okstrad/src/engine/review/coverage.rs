//! What is known of whether anyone looked at each changed file.

use std::collections::BTreeSet;
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::unread;
use crate::engine::evidence::citations;
use crate::engine::keyword::keywords;
use crate::engine::results::Analysis;

keywords! {
    /// From the most certain to the least.
    pub enum Seen {
        /// Its diff was in a prompt.
        Shown = "shown",
        /// A worker was seen to read the file or its diff, or quoted it.
        Opened = "opened",
        /// A worker whose reads cannot be seen had its diff, and did not say that it left it unread.
        HandedOver = "handed-over",
        /// An earlier review covered it, and any edits since were in a prompt.
        Earlier = "earlier-review",
        Unseen = "unseen",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileCoverage {
    pub path: String,
    pub seen: Seen,
}

/// What okstra itself saw of one worker's reading.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    pub shown: BTreeSet<String>,
    /// `None` if the provider's reads cannot be seen.
    pub opened: Option<BTreeSet<String>>,
    /// The worker was asked only about the edits since a complete review.
    #[serde(default)]
    pub follows_a_review: bool,
}

/// A read that a worker's tool completed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileRead {
    /// As the worker gave it: absolute, or from its working directory.
    pub path: String,
    pub lines: Range<usize>,
}

/// For each file, the most that any of the analyses saw of it. A worker that says it left a file unread is believed.
pub fn of(files: &[String], analyses: &[&Analysis]) -> Vec<FileCoverage> {
    let mut coverage: Vec<_> =
        files.iter().map(|path| FileCoverage { path: path.clone(), seen: Seen::Unseen }).collect();
    for analysis in analyses {
        let unread = unread::by_worker(files, analysis);
        let cited = analysis.findings.iter().flat_map(|claim| citations(&claim.evidence));
        let quoted: BTreeSet<_> = cited
            .filter(|cited| cited.is_sound() && cited.quote.is_some())
            .map(|cited| &cited.path)
            .collect();
        let Observed { shown, opened, follows_a_review } = analysis.observed.clone().unwrap_or_default();
        for file in coverage.iter_mut().filter(|file| !unread.contains(file.path.as_str())) {
            let seen = match &opened {
                _ if shown.contains(&file.path) => Seen::Shown,
                _ if quoted.contains(&file.path) => Seen::Opened,
                Some(opened) if opened.contains(&file.path) => Seen::Opened,
                _ if follows_a_review => Seen::Earlier,
                Some(_) => Seen::Unseen,
                None => Seen::HandedOver,
            };
            file.seen = file.seen.min(seen);
        }
    }
    coverage
}

/// One worker's reads, by their paths from the repository's root.
pub struct Reads<'a> {
    paths: BTreeSet<&'a str>,
    /// In order, and apart from each other.
    lines_of_diff: Vec<Range<usize>>,
}

impl<'a> Reads<'a> {
    /// `roots` are the spellings of the worker's worktree, and `diff_file` is the path that it was given.
    pub fn new(reads: &'a [FileRead], roots: &[String], diff_file: &str) -> Self {
        let from_root = |read: &'a FileRead| {
            let inside =
                roots.iter().find_map(|root| read.path.strip_prefix(root.as_str())?.strip_prefix('/'));
            inside.unwrap_or(&read.path).trim_start_matches("./")
        };
        let of_diff = reads.iter().filter(|read| read.path == diff_file && !read.lines.is_empty());
        let mut ranges: Vec<_> = of_diff.map(|read| &read.lines).collect();
        ranges.sort_by_key(|range| range.start);
        let mut lines_of_diff: Vec<Range<usize>> = Vec::new();
        for range in ranges {
            match lines_of_diff.last_mut().filter(|last| range.start <= last.end) {
                Some(last) => last.end = last.end.max(range.end),
                None => lines_of_diff.push(range.clone()),
            }
        }
        Self { paths: reads.iter().map(from_root).collect(), lines_of_diff }
    }

    /// Whether the file itself was read, or most of its `patch`: a read that only runs into a patch does not count.
    pub fn opened(&self, path: &str, patch: &Range<usize>) -> bool {
        let first = self.lines_of_diff.partition_point(|read| read.end <= patch.start);
        let overlapping = self.lines_of_diff[first..].iter().take_while(|read| read.start < patch.end);
        let lines_read: usize =
            overlapping.map(|read| (read.start.max(patch.start)..read.end.min(patch.end)).len()).sum();
        self.paths.contains(path) || 2 * lines_read > patch.len()
    }
}

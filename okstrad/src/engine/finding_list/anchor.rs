//! Finds a finding's lines again after the code has changed. It goes by their text, so it needs no commit to survive.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::engine::digest::sha256;

const CONTEXT_LINES: usize = 3;
const MAX_ANCHORED_LINES: usize = 20;
const MAX_COMPARED_LINES: usize = 200;

/// A digest of a line without its whitespace. The text itself is not stored, since it may hold a secret.
type LineDigest = u32;

/// A file's lines, apart from the blank ones.
pub struct FileLines {
    pub digest: String,
    lines: Vec<LineDigest>,
    /// The number in the file of each of `lines`.
    numbers: Vec<usize>,
    positions: BTreeMap<LineDigest, Vec<usize>>,
    /// The indentation of each of `lines`.
    indents: Vec<usize>,
}

/// The files of one commit that may hold a finding's lines, by path.
pub type Files = BTreeMap<String, FileLines>;

impl FileLines {
    pub fn of(text: &str) -> Self {
        let mut file = Self {
            digest: sha256(text),
            lines: Vec::new(),
            numbers: Vec::new(),
            positions: BTreeMap::new(),
            indents: Vec::new(),
        };
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            let digest = Sha256::digest(line.split_whitespace().collect::<String>());
            let digest = LineDigest::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]);
            file.positions.entry(digest).or_default().push(file.lines.len());
            file.lines.push(digest);
            file.numbers.push(number);
            file.indents.push(line.len() - line.trim_start().len());
        }
        file
    }

    /// Those of these lines that are new since `earlier`. If a few lines are only in a new order, all of them.
    pub fn changed_lines(&self, line: usize, end_line: usize, earlier: Option<&Self>) -> Vec<usize> {
        if !self.has_changed_at(line, end_line, earlier) {
            return Vec::new();
        }
        let compared = (line..=end_line).take(MAX_COMPARED_LINES);
        let new: Vec<_> = compared.filter(|at| self.has_changed_at(*at, *at, earlier)).collect();
        if new.is_empty() && end_line < line + MAX_ANCHORED_LINES { (line..=end_line).collect() } else { new }
    }

    /// Whether `line` is a few lines from a spot, and in the same definition as far as the indentation shows.
    pub fn is_beside(&self, line: usize, spot: &Spot) -> bool {
        let position = |line: usize| self.numbers.partition_point(|number| *number < line);
        let (cited, own) = (position(line), position(line.max(spot.line).min(spot.end_line)));
        let Some(between) = self.indents.get(cited.min(own) + 1..cited.max(own) + 1) else { return false };
        let is_at_top_level = self.indents.get(own) == Some(&0);
        (is_at_top_level && between.len() <= CONTEXT_LINES)
            || (!between.contains(&0) && between.len() <= MAX_ANCHORED_LINES)
    }

    /// Whether `earlier` lacks these lines, or has fewer copies of them.
    fn has_changed_at(&self, line: usize, end_line: usize, earlier: Option<&Self>) -> bool {
        let start = self.numbers.partition_point(|number| *number < line);
        let end = self.numbers.partition_point(|number| *number <= end_line).max(start);
        let (lines, indents) = (&self.lines[start..end], &self.indents[start..end]);
        let copies = |file: &Self| {
            let starts = file.positions_of(lines.first());
            starts
                .filter(|at| file.lines[*at..].starts_with(lines) && file.indents[*at..].starts_with(indents))
                .count()
        };
        copies(self) > earlier.map_or(0, copies)
    }

    fn positions_of(&self, line: Option<&LineDigest>) -> impl Iterator<Item = usize> {
        line.and_then(|line| self.positions.get(line)).into_iter().flatten().copied()
    }

    /// The number of the line at `position`, or of the last line if that is past the end.
    fn number(&self, position: usize) -> usize {
        self.numbers.get(position).or(self.numbers.last()).copied().unwrap_or(1)
    }
}

/// Some cited lines, and those around them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Anchor {
    /// Which piece of the finding's evidence it is for.
    pub evidence: usize,
    /// Where the lines were last seen.
    pub path: String,
    pub line: usize,
    code: Vec<LineDigest>,
    /// The nearest first.
    before: Vec<LineDigest>,
    after: Vec<LineDigest>,
    /// How much of the context must match, so that another copy of the same lines is not taken for these.
    context_needed: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fit {
    Intact,
    /// Other lines stand between the same neighbours.
    Edited,
    Gone,
}

/// Where an anchor's lines are, or where they were last seen if they are gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spot {
    pub path: String,
    pub line: usize,
    pub end_line: usize,
    pub fit: Fit,
}

/// A position in a file at which an anchor's lines may start.
#[derive(Clone, Copy)]
pub struct Match {
    start: usize,
    /// How many of the lines around it are the anchor's.
    pub context: usize,
}

impl Anchor {
    /// `None` if there is no such file, or the lines are blank.
    pub fn at(evidence: usize, path: &str, line: usize, end_line: usize, files: &Files) -> Option<Self> {
        let file = files.get(path)?;
        let start = file.numbers.partition_point(|number| *number < line);
        let end = file.numbers.partition_point(|number| *number <= end_line).min(start + MAX_ANCHORED_LINES);
        if start >= end {
            return None;
        }
        let mut anchor = Self {
            evidence,
            path: path.into(),
            line: file.numbers[start],
            code: file.lines[start..end].to_vec(),
            before: file.lines[..start].iter().rev().take(CONTEXT_LINES).copied().collect(),
            after: file.lines[end..].iter().take(CONTEXT_LINES).copied().collect(),
            context_needed: 0,
        };
        let copies = anchor.copies_in(file).filter(|copy| copy.start != start);
        let best_copy = copies.map(|copy| copy.context).max();
        let all_context = anchor.before.len() + anchor.after.len();
        anchor.context_needed = best_copy.map_or(0, |context| all_context.min(context + 1));
        Some(anchor)
    }

    fn match_at(&self, file: &FileLines, start: usize) -> Match {
        let above = file.lines[..start].iter().rev().zip(&self.before);
        let below = file.lines.iter().skip(start + self.code.len()).zip(&self.after);
        Match { start, context: above.chain(below).filter(|(found, wanted)| found == wanted).count() }
    }

    fn copies_in(&self, file: &FileLines) -> impl Iterator<Item = Match> {
        let starts = file.positions_of(self.code.first());
        starts
            .filter(|start| file.lines[*start..].starts_with(&self.code))
            .map(|start| self.match_at(file, start))
    }

    fn best(&self, file: &FileLines, matches: impl Iterator<Item = Match>) -> Option<Match> {
        let distance = |found: &Match| file.number(found.start).abs_diff(self.line);
        matches.min_by_key(|found| (std::cmp::Reverse(found.context), distance(found)))
    }

    pub fn intact_in(&self, file: &FileLines) -> Option<Match> {
        self.best(file, self.copies_in(file).filter(|copy| copy.context >= self.context_needed))
    }

    fn edited_in(&self, file: &FileLines) -> Option<Match> {
        let below_the_line_before = file.positions_of(self.before.first()).map(|position| position + 1);
        let above_the_line_after = file
            .positions_of(self.after.first())
            .filter_map(|position| position.checked_sub(self.code.len()));
        let starts = below_the_line_before.chain(above_the_line_after);
        self.best(file, starts.map(|start| self.match_at(file, start)))
    }

    /// Looks in the anchor's own file, and then in the others for a renamed file or moved code.
    pub fn follow(&self, files: &Files) -> Spot {
        let spot = |path: &str, found: Match, fit| {
            let file = &files[path];
            let end_line = file.number(found.start + self.code.len().saturating_sub(1));
            Spot { path: path.into(), line: file.number(found.start), end_line, fit }
        };
        let own_file = files.get(&self.path);
        if let Some(found) = own_file.and_then(|file| self.intact_in(file)) {
            return spot(&self.path, found, Fit::Intact);
        }
        let mut best =
            own_file.and_then(|file| self.edited_in(file)).map(|found| (&self.path, found, Fit::Edited));
        let mut best_score = best.map_or(0, |(_, found, _)| found.context);
        for (path, file) in files.iter().filter(|(path, _)| **path != self.path) {
            // The same line with other neighbours is a coincidence, unless its own file has gone.
            let moved = self.intact_in(file).filter(|found| found.context > 0 || own_file.is_none());
            let renamed_and_edited =
                || self.edited_in(file).filter(|found| found.context >= CONTEXT_LINES && own_file.is_none());
            let (found, fit, score) = if let Some(found) = moved {
                (found, Fit::Intact, found.context + 1)
            } else if let Some(found) = renamed_and_edited() {
                (found, Fit::Edited, found.context)
            } else {
                continue;
            };
            if score > best_score {
                (best, best_score) = (Some((path, found, fit)), score);
            }
        }
        match best {
            Some((path, found, fit)) => spot(path, found, fit),
            None => Spot { path: self.path.clone(), line: self.line, end_line: self.line, fit: Fit::Gone },
        }
    }

    /// Lines that are intact get their present neighbours. Edited ones stay as they were, in case the edit is undone.
    pub fn move_to(&mut self, spot: &Spot, files: &Files) {
        let renewed = Self::at(self.evidence, &spot.path, spot.line, spot.end_line, files);
        match renewed.filter(|_| spot.fit == Fit::Intact) {
            Some(renewed) => *self = renewed,
            None => (self.path, self.line) = (spot.path.clone(), spot.line),
        }
    }
}

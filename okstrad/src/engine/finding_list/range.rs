//! Which of a list's findings lie within what a review covers.

use std::collections::{BTreeMap, BTreeSet};

use super::anchor::{Anchor, Files, Spot};
use super::{Listed, RaisedOn, main_citation};
use crate::engine::convergence::Finding;
use crate::engine::evidence::{Citation, Evidence, citations};
use crate::engine::review::Part;

const MAX_ANCHORS: usize = 8;
const MAX_BLAMED_FILES: usize = 100;

/// What a review covers, with the code on both sides of the change.
pub struct Range {
    pub base: String,
    pub part: Part,
    /// The digest of all the reviewed files.
    pub content: String,
    pub changed_files: BTreeSet<String>,
    pub before: Files,
    pub after: Files,
    /// The files that workers cite as fixes, as they were when a finding was raised, by [`RaisedOn::content`].
    pub earlier: BTreeMap<String, Files>,
}

impl Range {
    pub(super) fn anchors(&self, evidence: &[Evidence]) -> Vec<Anchor> {
        let anchor = |(index, piece): (usize, &Evidence)| match piece {
            Evidence::File(cited) if cited.is_sound() && cited.side.is_none() => {
                let line = cited.line?;
                Anchor::at(index, &cited.path, line, cited.end_line.unwrap_or(line), &self.after)
            }
            Evidence::File(_) | Evidence::Note { .. } => None,
        };
        evidence.iter().enumerate().filter_map(anchor).take(MAX_ANCHORS).collect()
    }

    pub(super) fn raised_on(&self, finding: &Finding, anchors: &[Anchor]) -> RaisedOn {
        let cited: BTreeSet<_> = citations(&finding.evidence).map(|cited| &cited.path).collect();
        let mut blamed_files: Vec<_> =
            cited.into_iter().filter(|path| self.changed_files.contains(*path)).cloned().collect();
        if blamed_files.is_empty() {
            blamed_files.extend(self.changed_files.iter().take(MAX_BLAMED_FILES).cloned());
        }
        let first = anchors.first();
        RaisedOn {
            base: self.base.clone(),
            content: self.content.clone(),
            file: first.and_then(|anchor| self.file_digest(anchor)),
            is_on_new_lines: first.is_some_and(|anchor| context_in(&self.before, anchor).is_none()),
            blamed_files,
        }
    }

    pub(super) fn file_digest(&self, anchor: &Anchor) -> Option<String> {
        self.after.get(&anchor.path).map(|file| file.digest.clone())
    }

    /// Moves a finding's anchors and citations to where its lines are. Returns one spot for each anchor.
    pub(super) fn follow(&self, listed: &mut Listed) -> Vec<Spot> {
        let mut spots = Vec::new();
        for anchor in &mut listed.anchors {
            let spot = anchor.follow(&self.after);
            if let Some(Evidence::File(cited)) = listed.finding.evidence.get_mut(anchor.evidence) {
                let shift = |line: usize| (line + spot.line).saturating_sub(anchor.line).max(1);
                (cited.line, cited.end_line) = (cited.line.map(shift), cited.end_line.map(shift));
                cited.path = spot.path.clone();
            }
            for blamed in listed.raised_on.blamed_files.iter_mut().filter(|path| **path == anchor.path) {
                *blamed = spot.path.clone();
            }
            anchor.move_to(&spot, &self.after);
            spots.push(spot);
        }
        spots
    }

    /// The first run of lines that a finding cites and the change wrote.
    pub(super) fn written_lines(&self, finding: &Finding) -> Option<Citation> {
        let written = |cited: &Citation| {
            let line = cited.line.filter(|_| cited.is_sound() && cited.side.is_none())?;
            let file = self.after.get(&cited.path).filter(|_| self.changed_files.contains(&cited.path))?;
            let lines =
                file.changed_lines(line, cited.end_line.unwrap_or(line), self.before.get(&cited.path));
            let first = *lines.first()?;
            let length = lines.iter().zip(first..).take_while(|(at, next)| **at == *next).count();
            let end_line = (length > 1).then_some(first + length - 1);
            Some(Citation { line: Some(first), end_line, quote: None, excerpt: None, ..cited.clone() })
        };
        citations(&finding.evidence).find_map(written)
    }

    /// Whether every file that a finding was blamed on is as the base has it again.
    pub(super) fn has_left_the_change(&self, listed: &Listed) -> bool {
        let blamed = &listed.raised_on.blamed_files;
        let mut files = blamed.iter().chain(listed.anchors.iter().map(|anchor| &anchor.path));
        !blamed.is_empty() && !files.any(|path| self.changed_files.contains(path))
    }

    /// Whether this review answers for a finding that has been [followed](Self::follow) to its code.
    pub(super) fn covers(&self, listed: &Listed) -> bool {
        if main_citation(&listed.finding).is_some_and(|cited| !self.part.includes(&cited.path)) {
            return false;
        }
        if let Some(anchor) = listed.anchors.first() {
            match (context_in(&self.before, anchor), context_in(&self.after, anchor)) {
                // Its lines were written and then rewritten, which a single commit says nothing about.
                (None, None) => return !self.part.is_one_commit(),
                (before, after) if before != after => return true,
                // Its lines have reached the base, or belong to an earlier commit.
                _ if listed.raised_on.is_on_new_lines => return false,
                _ => {}
            }
        }
        let mut blamed = listed.raised_on.blamed_files.iter();
        if self.part.is_whole() {
            listed.raised_on.base == self.base || blamed.any(|path| self.changed_files.contains(path))
        } else {
            blamed.all(|path| self.changed_files.contains(path))
        }
    }
}

/// How many of its neighbours an anchor has in these files. `None` if its own lines are not there.
fn context_in(files: &Files, anchor: &Anchor) -> Option<usize> {
    Some(anchor.intact_in(files.get(&anchor.path)?)?.context)
}

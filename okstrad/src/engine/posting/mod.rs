//! What okstra has posted on a pull request, and what follows from it.

pub mod diff_lines;
pub mod marker;
pub mod memory;
#[cfg(test)]
mod tests;

use jiff::Timestamp;

use super::finding_list::{FindingList, FindingState, Happening};
use super::shorten::at_sentence;
use memory::{Mark, Memory};

const MAX_REASON_BYTES: usize = 400;

/// Only what the account in use has posted.
#[derive(Default)]
pub struct Posted {
    pub summary: Option<Summary>,
    pub memory: Option<Memory>,
    pub threads: Vec<Thread>,
    /// By people with write access.
    pub dismissals: Vec<Dismissal>,
    pub warnings: Vec<String>,
}

/// The text of okstra's first review.
#[derive(Clone)]
pub struct Summary {
    pub id: String,
    pub body: String,
}

/// The inline comment of one entry, which may have several findings.
pub struct Thread {
    pub id: String,
    pub is_resolved: bool,
    pub marks: Vec<Mark>,
}

pub struct Dismissal {
    pub marks: Vec<Mark>,
    pub by: String,
    pub reason: String,
    pub at: Timestamp,
}

/// Reads `okstra dismiss: why` or `okstra dismiss 3: why` at the start of a comment, after anything that it quotes.
pub fn read_dismissal(comment: &str) -> Option<(Option<u32>, String)> {
    let own_lines =
        comment.lines().map(str::trim).skip_while(|line| line.is_empty() || line.starts_with('>'));
    let text = own_lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    let (command, reason) = text.split_once(':')?;
    let command = command.trim_start_matches(['`', '@', '/']).to_lowercase();
    let number = match command.strip_prefix("okstra dismiss")?.trim().trim_start_matches('#') {
        "" => None,
        digits => Some(digits.parse().ok()?),
    };
    let reason = if text.starts_with('`') { reason.trim_matches('`') } else { reason }.trim();
    (!reason.is_empty()).then(|| (number, at_sentence(reason, MAX_REASON_BYTES)))
}

impl Posted {
    pub fn has_thread_for(&self, mark: Mark) -> bool {
        self.threads.iter().any(|thread| thread.marks.contains(&mark))
    }

    /// Brings `list` up to date with the states that were posted from elsewhere, and with the replies.
    pub fn update(&self, list: &mut FindingList) {
        for theirs in self.memory.iter().flat_map(|memory| &memory.findings) {
            let Some((ours, latest)) = Mark::of(theirs).in_mut(list).zip(theirs.history.last()) else {
                continue;
            };
            if ours.state != theirs.state && ours.history.iter().all(|entry| entry.at < latest.at) {
                ours.state = theirs.state;
                ours.history.push(latest.clone());
            }
        }
        for Dismissal { marks, by, reason, at } in &self.dismissals {
            for mark in marks {
                let Some(listed) = mark.in_mut(list) else { continue };
                let mut by_the_user = listed.history.iter().filter(|entry| entry.run.is_none());
                let was_undone =
                    by_the_user.any(|entry| entry.what == Happening::Reopened && entry.at >= *at);
                if listed.state == FindingState::Open && !was_undone {
                    // Never before the entry above it, since the later of two histories wins.
                    let at = listed.history.last().map_or(*at, |entry| entry.at.max(*at));
                    listed.set_state(FindingState::Dismissed, &format!("{reason} ({by})"), None, at);
                }
            }
        }
    }

    /// The threads that are to be resolved, with `true`, or opened again. One that a person resolved stays so, unless
    /// its finding has come back since the last post.
    pub fn threads_to_change(&self, list: &FindingList) -> Vec<(&Thread, bool)> {
        let was_settled = |mark: &Mark| {
            let mut remembered = self.memory.iter().flat_map(|memory| &memory.findings);
            remembered.any(|listed| Mark::of(listed) == *mark && listed.state != FindingState::Open)
        };
        let change = |thread: &Thread| {
            let states: Vec<_> =
                thread.marks.iter().map(|mark| Some(mark.in_list(list)?.state)).collect::<Option<_>>()?;
            let is_open = states.contains(&FindingState::Open);
            match (thread.is_resolved, is_open) {
                (false, false) => Some(true),
                (true, true) if thread.marks.iter().all(was_settled) => Some(false),
                _ => None,
            }
        };
        self.threads.iter().filter_map(|thread| Some((thread, change(thread)?))).collect()
    }
}

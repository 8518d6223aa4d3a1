//! Works out what a post adds to a pull request and changes on it.

use std::collections::BTreeSet;

use super::review::Review;
use crate::engine::edits;
use crate::engine::evidence::citations;
use crate::engine::finding_list::{FindingState, Listed};
use crate::engine::markdown::code_block;
use crate::engine::posting::diff_lines::{DiffLines, InlineComment, Suggestion};
use crate::engine::posting::memory::{Mark, Memory};
use crate::engine::posting::{Posted, Summary, marker};
use crate::git::{Git, blobs};
use crate::operation::call::Call;
use crate::report::comment::Comment;
use crate::report::short_list::Entry;
use crate::runtime::reports::local_folders;
use crate::support::blocking;
use crate::support::error::{Error, Result};
use crate::support::secrets::Secrets;

/// GitHub takes 65,536 characters.
const MAX_BODY_BYTES: usize = 65_000;
const MAX_VISIBLE_BYTES: usize = 30_000;
const MAX_SUGGESTION_BYTES: usize = 8 * 1024;

pub struct Draft {
    pub commit: String,
    pub earlier_summary: Option<Summary>,
    pub summary: String,
    /// With the new entries in full, in case GitHub refuses their comments.
    pub summary_without_comments: String,
    pub comments: Vec<InlineComment>,
    /// The text of the review that carries the comments, where the summary is in an earlier one.
    pub introduction: String,
    /// A finding that the comments are about, by which to tell that they have arrived.
    pub a_new_mark: Option<Mark>,
    pub to_resolve: Vec<String>,
    pub to_reopen: Vec<String>,
    pub warnings: Vec<String>,
}

struct Drafter<'a> {
    review: &'a Review,
    posted: &'a Posted,
    lines: &'a DiffLines,
    comment: Comment<'a>,
    git: Git,
    secrets: Secrets,
}

impl Draft {
    pub async fn of(call: &Call, review: Review, posted: Posted, lines: DiffLines) -> Result<Self> {
        let call = call.clone();
        blocking(move || {
            let comment = Comment::of(&review.report, local_folders(&call.app, &review.run, &call.env));
            let drafter = Drafter {
                review: &review,
                posted: &posted,
                lines: &lines,
                comment: comment.ok_or_else(|| Error::internal("the report is not a review's"))?,
                git: Git::with_snapshots(&review.run.root, &call.env, &call.app.home),
                secrets: Secrets::of(&call.env),
            };
            drafter.draft()
        })
        .await
    }

    pub fn changed_summary(&self) -> Option<&str> {
        let is_as_before =
            self.earlier_summary.as_ref().is_some_and(|old| old.body.trim() == self.summary.trim());
        (!is_as_before).then_some(self.summary.as_str())
    }

    pub fn is_empty(&self) -> bool {
        self.changed_summary().is_none()
            && self.comments.is_empty()
            && self.to_resolve.is_empty()
            && self.to_reopen.is_empty()
    }
}

impl Drafter<'_> {
    fn draft(&self) -> Result<Draft> {
        let has_a_thread =
            |entry: &Entry| self.marks(entry).iter().any(|mark| self.posted.has_thread_for(*mark));
        let (mut comments, mut commented, mut a_new_mark) = (Vec::new(), BTreeSet::new(), None);
        for entry in self.comment.list.entries.iter().filter(|entry| !has_a_thread(entry)) {
            if let Some(comment) = self.inline_comment(entry)? {
                comments.push(comment);
                commented.insert(entry.id.to_owned());
                a_new_mark = self.marks(entry).pop();
            }
        }
        let changes = self.posted.threads_to_change(&self.review.list);
        let threads = |resolve: bool| -> Vec<String> {
            changes
                .iter()
                .filter(|(_, wanted)| *wanted == resolve)
                .map(|(thread, _)| thread.id.clone())
                .collect()
        };
        let commit = self.review.listed.head_commit.clone();
        let summary = self.summary(|entry| has_a_thread(entry) || commented.contains(entry.id));
        let warnings = self.posted.warnings.iter().cloned().chain(self.overflow(&summary)).collect();
        Ok(Draft {
            earlier_summary: self.posted.summary.clone(),
            summary,
            summary_without_comments: self.summary(has_a_thread),
            introduction: self.comment.introduction(comments.len(), &commit),
            to_resolve: threads(true),
            to_reopen: threads(false),
            warnings,
            commit,
            comments,
            a_new_mark,
        })
    }

    fn marks(&self, entry: &Entry) -> Vec<Mark> {
        entry
            .findings
            .iter()
            .filter_map(|finding| self.review.list.get(finding.number?))
            .map(Mark::of)
            .collect()
    }

    fn scrub(&self, text: &str) -> String {
        self.comment.public(&self.secrets.hide(text))
    }

    fn summary(&self, is_inline: impl Fn(&Entry) -> bool) -> String {
        let mut visible = self.comment.summary(is_inline);
        if visible.len() > MAX_VISIBLE_BYTES {
            visible = self.comment.summary(|_| true);
        }
        let visible = self.secrets.hide(&visible) + &self.comment.how_to_dismiss();
        self.memory().marker(MAX_BODY_BYTES.saturating_sub(visible.len())) + &visible
    }

    /// A warning, if the hidden line of `summary` lacks findings.
    fn overflow(&self, summary: &str) -> Option<String> {
        let (kept, all) = (Memory::read(summary)?.findings.len(), self.memory().findings.len());
        (kept < all).then(|| {
            format!(
                "The summary's hidden record has room for only {kept} of {all} findings. \
                 Another machine may raise the others again, under new numbers."
            )
        })
    }

    /// The branch's list may also hold findings on code that was never pushed. Those stay here.
    fn memory(&self) -> Memory {
        let Review { report, list, listed, .. } = self.review;
        let mut shared: BTreeSet<u32> = BTreeSet::new();
        shared.extend(self.posted.memory.iter().flat_map(|memory| &memory.findings).map(|each| each.number));
        if let Some(summary) = &report.list {
            shared.extend([&summary.new, &summary.still_open, &summary.dismissed].into_iter().flatten());
        }
        let mut findings: Vec<&Listed> = shared.into_iter().filter_map(|number| list.get(number)).collect();
        findings.sort_by_key(|each| {
            let is_over = matches!(each.state, FindingState::Fixed | FindingState::Refuted);
            (is_over, each.finding.gate_severity(), each.number)
        });
        Memory::new(list.last_number, listed.clone(), &findings, |text| self.scrub(text))
    }

    /// `None` for an entry outside the diff.
    fn inline_comment(&self, entry: &Entry) -> Result<Option<InlineComment>> {
        let others = entry.findings.iter().flat_map(|finding| citations(&finding.evidence));
        let cited = entry.cited.into_iter().chain(others);
        let mut usable = cited.filter(|cited| cited.side.is_none() || self.review.has_the_same_base);
        let Some(place) = usable.find_map(|cited| self.lines.at(cited)) else { return Ok(None) };

        let fix = self.suggestion(entry, &place.path)?;
        let fix = fix.and_then(|fix| Some((self.lines.for_suggestion(&place.path, &fix)?, fix.replacement)));
        let mut body = self.comment.inline(entry, fix.is_some());
        let place = match fix {
            Some((place, replacement)) => {
                body += &suggestion_block(&replacement);
                place
            }
            None => place,
        };
        body += &self.comment.folded_test(entry);
        let body = marker::line(marker::FINDING, &self.marks(entry)) + &self.secrets.hide(&body);
        Ok(Some(InlineComment { body, ..place }))
    }

    /// The verified fix, if all of it is in this file and can be posted exactly as it was tested.
    fn suggestion(&self, entry: &Entry, path: &str) -> Result<Option<Suggestion>> {
        let proof = entry.findings[0].reproduction.as_ref().filter(|_| entry.is_proven);
        let Some(proof) = proof.filter(|proof| !proof.edits.is_empty() && !path.contains('\n')) else {
            return Ok(None);
        };
        let mut before = None;
        blobs::read_each(&self.git, &self.review.listed.head_commit, &[path.to_owned()], |_, found| {
            if let blobs::Entry::File(bytes) = found {
                before = String::from_utf8(bytes).ok();
            }
        })?;
        let suggestion = before.and_then(|before| {
            let read = |edited: &std::path::Path| {
                if edited.to_str() == Some(path) {
                    Ok(Some(before.clone().into_bytes()))
                } else {
                    Err(String::new())
                }
            };
            let (_, after) = edits::apply(&proof.edits, read).ok()?.pop_first()?;
            Suggestion::between(&before, &String::from_utf8(after).ok()?)
        });
        Ok(suggestion.filter(|Suggestion { replacement, .. }| {
            let is_fenced_as_it_is = code_block(replacement).contains(&format!("`\n{replacement}"));
            replacement.len() <= MAX_SUGGESTION_BYTES
                && self.scrub(replacement) == *replacement
                && is_fenced_as_it_is
        }))
    }
}

/// An empty one deletes the lines.
fn suggestion_block(replacement: &str) -> String {
    match replacement.strip_suffix('\n') {
        Some(lines) => code_block(lines).replacen('\n', "suggestion\n", 1) + "\n",
        None => "```suggestion\n```\n".into(),
    }
}

//! Text helpers for drafts, revisions, briefs and the history.

use super::{Claim, Requirement};
use crate::engine::evidence::Evidence;
use crate::engine::ids::WorkerId;
use crate::engine::markdown;

/// A list item. Its later lines are indented, so that no text can pass for a heading or another item.
pub fn item(text: impl AsRef<str>) -> String {
    let indented = |line: &str| if line.trim().is_empty() { String::new() } else { format!("  {line}") };
    let mut lines = text.as_ref().trim().lines();
    let first = format!("- {}", lines.next().unwrap_or_default());
    [first].into_iter().chain(lines.map(indented)).collect::<Vec<_>>().join("\n") + "\n"
}

/// A heading with a list under it, or an empty string if there are no items.
pub fn section(title: &str, items: impl IntoIterator<Item = String>) -> String {
    let list: String = items.into_iter().map(item).collect();
    if list.is_empty() { list } else { format!("\n## {title}\n\n{list}") }
}

/// Escapes a document of headings and `section`s for Markdown, so that only its headings and list markers are markup.
pub fn as_markdown(document: &str) -> String {
    let escaped = |line: &str| {
        let marker = ["# ", "## ", "- "].into_iter().find(|marker| line.starts_with(marker)).unwrap_or("");
        format!("{marker}{}\n", markdown::lines(&line[marker.len()..]))
    };
    document.lines().map(escaped).collect()
}

pub fn single_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn abridged(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    format!("{}… (the rest is in the record)", &text[..text.floor_char_boundary(bytes)])
}

pub fn names(workers: &[WorkerId]) -> String {
    workers.iter().map(WorkerId::as_str).collect::<Vec<_>>().join(", ")
}

pub fn evidence(piece: &Evidence) -> String {
    match piece {
        Evidence::Note { note } => format!("note: {}", single_line(note)),
        Evidence::File(cited) => {
            let quote = cited.quote.as_deref().map(single_line).unwrap_or_default();
            format!("{} ({}) {quote}", cited.location(), cited.status).trim_end().into()
        }
    }
}

pub fn requirement(requirement: &Requirement) -> String {
    let mut text = requirement.text.clone();
    if !requirement.applies_to.is_empty() {
        text += &format!("\nApplies to: {}", requirement.applies_to.join(", "));
    }
    text.extend(requirement.observe.iter().map(|how| format!("\nObserve: {how}")));
    text
}

/// A claim with its evidence and what each voter said. No part of it is longer than `bytes`.
pub fn claim(claim: &Claim, bytes: usize) -> String {
    let head = format!("[{}; raised by {}] {}", claim.class_label(), names(&claim.raised_by), claim.summary);
    let votes = claim.votes.iter().map(|vote| {
        let cited: String = vote.evidence.iter().map(|piece| format!(" [{}]", evidence(piece))).collect();
        format!("{} votes {}: {}{cited}", vote.worker, vote.verdict, vote.reason)
    });
    let lines = [head, claim.detail.clone()]
        .into_iter()
        .chain((!claim.suggestion.is_empty()).then(|| format!("Suggestion: {}", claim.suggestion)))
        .chain(claim.evidence.iter().map(|piece| format!("Evidence: {}", evidence(piece))))
        .chain(votes);
    lines.filter(|line| !line.is_empty()).map(|line| abridged(&line, bytes)).collect::<Vec<_>>().join("\n")
}

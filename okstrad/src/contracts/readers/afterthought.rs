//! Notices when the prose after a JSON answer goes back on it, so that the JSON was only a draft.
//!
//! Prose is never read as findings here. The reply is sent back, so a false alarm costs one more call.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::final_answer::ANNOUNCES_A_REVISION;
use super::outline::{Block, Outline};
use super::{citation, in_any_case, says_nothing, severity};
use crate::engine::results::Severity;

/// Fewer words than this after "final answer" only point back at the JSON.
const WORDS_OF_A_CLAIM: usize = 4;

/// `Severity: high` as Markdown or YAML has it, or `is a critical bug`.
static RATING: LazyLock<Regex> = LazyLock::new(|| {
    in_any_case(
        r"(?m)(?:^|[^\x22'\w])(?:severity|priority)[*_]*:[ *_`]*(\w+)|\b(?:is|has|found) (?:a|one) (\w+)(?:[ -]severity| bug| defect| flaw| issue)\b",
    )
});
static CHANGES_ITS_MIND: LazyLock<Regex> = LazyLock::new(|| {
    in_any_case(r"\b(wait|actually|correction)[,:]|\bi (missed|overlooked|was wrong)\b|\bscratch that\b")
});
static REASSURES: LazyLock<Regex> = LazyLock::new(|| {
    in_any_case(
        r"\b(no (\w+ ){0,4}(issue|problem|defect|bug|finding)s?|nothing|fine|correct|correctly|safe|harmless|checked|verified|reviewed|read|looks good|only adds)\b",
    )
});

/// `worst` is the highest severity among the JSON's findings.
pub fn goes_back_on_the_answer(after: &str, worst: Option<Severity>) -> bool {
    let is_more_severe = |rating: Severity| rating < worst.unwrap_or(Severity::Low);
    let mut ratings = RATING
        .captures_iter(after)
        .filter_map(|found| severity::alone(found.get(1).or(found.get(2))?.as_str()));
    if ratings.any(is_more_severe) {
        return true;
    }
    let lines = prose_lines(after);
    let prose = lines.join("\n");
    let revision = ANNOUNCES_A_REVISION.find(&prose).or_else(|| CHANGES_ITS_MIND.find(&prose));
    let revised = revision.map_or("", |words| &prose[words.end()..]);
    // With a severe finding in the JSON, the text after it is usually a summary.
    let says_more = worst.is_none_or(|own| own > Severity::High)
        && revised.split_whitespace().count() >= WORDS_OF_A_CLAIM
        && !says_nothing(revised);
    let faults_a_line = |line: &String| !citation::read_all(line).is_empty() && !REASSURES.is_match(line);
    says_more || (worst.is_none() && lines.iter().any(faults_a_line))
}

fn prose_lines(text: &str) -> Vec<String> {
    let words = |block| match block {
        Block::Heading { text, .. } | Block::Line { text, .. } => text,
        Block::Row(cells) => cells.into_iter().map(|(_, cell)| cell).collect::<Vec<_>>().join(" "),
    };
    Outline::of(text).0.into_iter().map(words).collect()
}

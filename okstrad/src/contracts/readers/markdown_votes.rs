//! Votes in Markdown: a heading or list item per finding with a `Verdict:` line, or a table.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::outline::{Block, Outline, labelled};
use super::{citation, in_any_case};
use crate::engine::ids::FindingId;
use crate::engine::results::{Basis, CastVote, Verdict};

/// Of a line, or of a table's column.
const LABELS: &[&str] =
    &["verdict", "finalverdict", "vote", "basis", "evidence", "counterevidence", "reason", "explanation"];
const VERDICTS: &str = r"survives[ _,(—–-]+(?:but )?with[ _-](?:an? |one |minor )*caveats?\)?|survives|refuted|unverifiable|disagree|agree|supplement";

static OPENS_WITH_ID: LazyLock<Regex> = LazyLock::new(|| {
    in_any_case(r"^(?:\d+[.)] )?(?:(?:finding|gap|vote on|id):? )?[`\[]?([GC]-?\d+)\b[`\]]?(.*)")
});
/// The verdict must stand alone or before punctuation: `Refuted by nobody` is prose.
static VERDICT: LazyLock<Regex> = LazyLock::new(|| {
    in_any_case(&format!(r"^[^\w]*({VERDICTS})`?(?:\s*$|\s*[.,:;!(—–]|\s+-\s|\s+because\b)(.*)"))
});
static EITHER: LazyLock<Regex> = LazyLock::new(|| in_any_case(&format!(r"^[^\w]*(or )?({VERDICTS})\W*$")));
static LABEL_INSIDE: LazyLock<Regex> = LazyLock::new(|| in_any_case(r"(?:^|[^`\w])verdict:(.*)"));
static AT_THE_END: LazyLock<Regex> = LazyLock::new(|| in_any_case(&format!(r"[—–:-] ({VERDICTS})$")));

#[derive(Default)]
struct Draft {
    verdicts: Vec<Verdict>,
    basis: Option<Basis>,
    reason: Vec<String>,
    evidence: Vec<String>,
    /// The label whose value may follow on the next lines.
    open_label: String,
}

impl Draft {
    fn take_verdict(&mut self, text: &str) -> bool {
        let Some(found) = VERDICT.captures(text).filter(|found| !EITHER.is_match(&found[2])) else {
            return false;
        };
        let has_caveat = found[1].to_lowercase().contains("caveat");
        self.verdicts.extend(if has_caveat { Ok(Verdict::SurvivesWithCaveat) } else { found[1].parse() });
        let rest = found[2].trim().trim_start_matches(['—', '–', '-', ' ']);
        self.basis = self.basis.or(rest.split(')').next().and_then(|basis| basis.parse().ok()));
        self.reason.extend((!rest.is_empty()).then(|| rest.to_owned()));
        true
    }

    fn take_field(&mut self, label: &str, value: &str) {
        match label {
            _ if value.is_empty() => {}
            "verdict" | "finalverdict" | "vote" => {
                self.take_verdict(value);
                self.open_label.clear();
            }
            "basis" => self.basis = value.trim_matches(['`', '.']).parse().ok(),
            "evidence" | "counterevidence" => self.evidence.push(value.into()),
            _ => self.reason.push(value.into()),
        }
    }

    fn take_line(&mut self, line: &str) {
        match labelled(line) {
            (label, value) if LABELS.contains(&label.as_str()) => {
                self.open_label = label.clone();
                self.take_field(&label, value);
            }
            _ if self.open_label.is_empty() && !line.contains('`') && EITHER.is_match(line) => {
                _ = self.take_verdict(line)
            }
            _ => self.take_field(&self.open_label.clone(), line),
        }
    }

    /// What follows the id: `: REFUTED — why`, `summary. Verdict: REFUTED` or `summary — REFUTED`.
    fn take_title(&mut self, rest: &str) {
        let unquoted = |found: &regex_lite::Captures| {
            found.get(1).is_some_and(|value| rest[..value.start()].matches('`').count().is_multiple_of(2))
        };
        if !self.take_verdict(rest)
            && let Some(found) =
                LABEL_INSIDE.captures(rest).filter(unquoted).or_else(|| AT_THE_END.captures(rest))
        {
            self.take_verdict(&found[1]);
        }
    }

    /// One vote for each verdict, so that the engine sees a contradiction and drops both.
    fn votes(self, finding: &FindingId) -> Vec<CastVote> {
        let reason = self.reason.join(" ");
        let mut evidence: Vec<_> =
            self.evidence.iter().flat_map(|line| citation::read_all_or_note(line)).collect();
        evidence.extend(citation::read_all(&reason));
        let vote = |verdict| CastVote {
            finding: finding.clone(),
            verdict,
            basis: self.basis,
            reason: reason.clone(),
            evidence: evidence.clone(),
            severity: None,
            intended: false,
        };
        Verdict::ALL.iter().copied().filter(|verdict| self.verdicts.contains(verdict)).map(vote).collect()
    }
}

pub fn read(outline: &Outline) -> Vec<CastVote> {
    let mut drafts: Vec<(FindingId, Draft)> = Vec::new();
    // The heading level of the item being read, or `usize::MAX` for an item that a line opened.
    let mut open: Option<usize> = None;
    for block in &outline.0 {
        let (level, text) = match block {
            Block::Heading { level, text } => (*level, text),
            Block::Line { text, .. } => (usize::MAX, text),
            Block::Row(cells) => {
                drafts.extend(from_row(cells));
                open = None;
                continue;
            }
        };
        let is_label = ["verdict", "reason", "basis", "evidence"].contains(&labelled(text).0.as_str());
        // Under a heading, a sentence that starts with another finding's id is only a sentence.
        let opens = |found: &regex_lite::Captures| {
            let is_a_title = found[2].trim_start().chars().next().is_none_or(|next| ":—–-".contains(next));
            open.is_none_or(|own| level <= own) || is_a_title || VERDICT.is_match(&found[2])
        };
        match (OPENS_WITH_ID.captures(text).filter(opens), drafts.last_mut().zip(open)) {
            (Some(found), _) => {
                let mut draft = Draft::default();
                draft.take_title(&found[2]);
                drafts.push((FindingId::parse_lenient(&found[1]), draft));
                open = Some(level);
            }
            (None, Some(((_, draft), own)))
                if level == usize::MAX || level > own || is_label || EITHER.is_match(text) =>
            {
                draft.take_line(text)
            }
            (None, _) => open = None,
        }
    }
    drafts.into_iter().flat_map(|(finding, draft)| draft.votes(&finding)).collect()
}

fn from_row(cells: &[(String, String)]) -> Option<(FindingId, Draft)> {
    let id = cells.iter().find_map(|(_, cell)| OPENS_WITH_ID.captures(cell))?;
    let mut draft = Draft::default();
    cells
        .iter()
        .filter(|(column, _)| LABELS.contains(&column.as_str()))
        .for_each(|(column, cell)| draft.take_field(column, cell));
    Some((FindingId::parse_lenient(&id[1]), draft))
}

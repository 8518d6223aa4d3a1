//! Tells which claims repeat a listed finding. When in doubt a claim is new, since a wrong match would hide a defect.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::FindingState;
use super::anchor::{Fit, Spot};
use crate::engine::convergence::Finding;
use crate::engine::evidence::{Citation, Evidence, citations};
use crate::engine::results::{Claim, Severity};

/// Workers who describe one defect often cite neighbouring lines.
const NEARBY_LINES: usize = 3;
const MAX_WORDS: usize = 100;
const FILLER_WORDS: &str = "a an and are as at be been being but by can could do does for from get gets has have if in \
    instead into is it its may of on or s so than that the their then there this to was when which will with would";
/// Chinese, Japanese and Korean begin here. They attach their particles to words, or have no spaces at all.
const FIRST_EAST_ASIAN: char = '\u{2e80}';

/// A listed finding, as it stands in the code under review.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Known {
    pub number: u32,
    pub state: FindingState,
    pub severity: Severity,
    pub summary: String,
    /// The file of its main citation.
    pub path: Option<String>,
    pub spots: Vec<Spot>,
    pub is_in_range: bool,
    /// Its test passes on this code, so a claim in other words is about something that the test misses.
    #[serde(default)]
    pub test_passes: bool,
}

/// What is compared of a claim, or of a finding made from several.
pub struct Raised<'a> {
    summary: &'a str,
    evidence: &'a [Evidence],
    repeats: Option<u32>,
}

impl<'a> From<&'a Claim> for Raised<'a> {
    fn from(claim: &'a Claim) -> Self {
        Self { summary: &claim.summary, evidence: &claim.evidence, repeats: claim.repeats }
    }
}

impl<'a> From<&'a Finding> for Raised<'a> {
    fn from(finding: &'a Finding) -> Self {
        let repeats = finding.sources.iter().filter_map(|item| item.claim.repeats).max();
        Self { summary: &finding.summary, evidence: &finding.evidence, repeats }
    }
}

impl Raised<'_> {
    fn cited_lines(&self) -> impl Iterator<Item = (&str, usize, usize)> {
        let is_current_code = |cited: &&Citation| cited.is_sound() && cited.side.is_none();
        citations(self.evidence).filter(is_current_code).filter_map(|cited| {
            let line = cited.line?;
            Some((cited.path.as_str(), line, cited.end_line.unwrap_or(line).max(line)))
        })
    }

    fn closeness_to(&self, known: &Known) -> Closeness {
        let mut closest = Closeness::Elsewhere;
        for (path, line, end_line) in self.cited_lines() {
            for spot in known.spots.iter().filter(|spot| spot.path == path && spot.fit != Fit::Gone) {
                closest =
                    closest.max(match line.max(spot.line).saturating_sub(end_line.min(spot.end_line)) {
                        0 => Closeness::SameLines,
                        1..=NEARBY_LINES => Closeness::Nearby,
                        _ => Closeness::SameFile,
                    });
            }
        }
        let shares_a_file = citations(self.evidence).any(|cited| known.path.as_ref() == Some(&cited.path));
        let lacks_lines = self.cited_lines().next().is_none() || known.has_no_located_lines();
        let has_lost_its_code = !known.spots.is_empty() && known.has_no_located_lines();
        let lacks_a_file = known.path.is_none() || citations(self.evidence).next().is_none();
        closest.max(match (shares_a_file, lacks_lines) {
            (true, true) => Closeness::Nearby,
            (true, false) => Closeness::SameFile,
            (false, _) if has_lost_its_code || lacks_a_file => Closeness::Unknown,
            (false, _) => Closeness::Elsewhere,
        })
    }
}

impl Known {
    /// Whether none of its lines are where they can be compared.
    fn has_no_located_lines(&self) -> bool {
        self.spots.iter().all(|spot| spot.fit != Fit::Intact)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Closeness {
    Elsewhere,
    Unknown,
    SameFile,
    Nearby,
    SameLines,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Unrelated,
    SharesAWord,
    Loose,
    Close,
    Same,
}

type Words = BTreeSet<String>;

pub(super) fn words(summary: &str) -> Words {
    let lower = summary.to_lowercase();
    let mut words = Words::new();
    for word in lower.split(|c: char| !c.is_alphanumeric() && c != '_').take(MAX_WORDS) {
        let letters: Vec<_> = word.chars().collect();
        if letters.len() > 2 && letters.iter().any(|letter| *letter >= FIRST_EAST_ASIAN) {
            words.extend(letters.windows(2).map(String::from_iter));
        } else if !word.is_empty() && !FILLER_WORDS.split(' ').any(|filler| filler == word) {
            let stems =
                ["ing", "ies", "ied", "ed", "es", "s", "e", "y"].map(|ending| word.strip_suffix(ending));
            words.insert(stems.into_iter().flatten().find(|stem| stem.len() >= 3).unwrap_or(word).into());
        }
    }
    words
}

fn likeness(a: &Words, b: &Words) -> Likeness {
    let shared = a.intersection(b).count();
    let percent_of_shorter = shared * 100 / a.len().min(b.len()).max(1);
    match (shared, percent_of_shorter) {
        _ if a == b => Likeness::Same,
        (2.., 70..) | (3.., 60..) => Likeness::Close,
        (2.., 40..) => Likeness::Loose,
        (1.., _) => Likeness::SharesAWord,
        _ => Likeness::Unrelated,
    }
}

/// The worker's own word that a claim repeats a finding counts only if the two have a file or a word in common.
fn is_named_as(raised: &Raised, known: &Known, closeness: Closeness, likeness: Likeness) -> bool {
    let is_plausible = closeness >= Closeness::SameFile || likeness >= Likeness::SharesAWord;
    raised.repeats == Some(known.number) && is_plausible && !known.test_passes
}

fn is_alike(raised: &Raised, known: &Known, closeness: Closeness, likeness: Likeness) -> bool {
    let is_called_new = raised.repeats == Some(0);
    let is_open = known.state == FindingState::Open;
    let needed = match closeness {
        Closeness::Elsewhere => return false,
        // The same mistake can be made twice in one file.
        Closeness::SameFile if is_called_new || !is_open => return false,
        Closeness::SameFile | Closeness::Unknown => Likeness::Same,
        _ if is_called_new || known.test_passes => Likeness::Same,
        Closeness::Nearby if known.has_no_located_lines() && is_open => Likeness::Close,
        Closeness::Nearby => Likeness::Same,
        Closeness::SameLines if is_open => Likeness::Loose,
        Closeness::SameLines => Likeness::Close,
    };
    likeness >= needed
}

/// The listed findings that a claim is worth comparing with, so that the work does not grow with the square of both.
#[derive(Default)]
struct Index<'a> {
    by_number: BTreeMap<u32, usize>,
    by_words: BTreeMap<&'a Words, Vec<usize>>,
    by_line: BTreeSet<(&'a str, usize, usize)>,
    adrift_by_file: BTreeMap<&'a str, Vec<usize>>,
}

impl<'a> Index<'a> {
    fn of(known: &'a [Known], wordings: &'a [Words]) -> Self {
        let mut index = Self::default();
        for (position, (each, words)) in known.iter().zip(wordings).enumerate() {
            index.by_number.insert(each.number, position);
            index.by_words.entry(words).or_default().push(position);
            for spot in &each.spots {
                index
                    .by_line
                    .extend((spot.line..=spot.end_line).map(|line| (spot.path.as_str(), line, position)));
            }
            if let Some(path) = each.path.as_deref().filter(|_| each.has_no_located_lines()) {
                index.adrift_by_file.entry(path).or_default().push(position);
            }
        }
        index
    }

    fn candidates(&self, raised: &'a Raised, words: &Words) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        found.extend(raised.repeats.and_then(|number| self.by_number.get(&number)));
        found.extend(self.by_words.get(words).into_iter().flatten());
        for cited in citations(raised.evidence) {
            found.extend(self.adrift_by_file.get(cited.path.as_str()).into_iter().flatten());
        }
        for (path, line, end_line) in raised.cited_lines() {
            let on_those_lines = self.by_line.range((path, line, 0)..=(path, end_line, usize::MAX));
            found.extend(on_those_lines.map(|(_, _, position)| position));
        }
        found
    }
}

/// Whether a claim is at an open or dismissed finding's lines, and neither its words nor its author say if the two are
/// the same.
pub fn is_any_in_doubt(claims: &[Claim], known: &[Known]) -> bool {
    let told_of = known.iter().filter(|each| {
        matches!(each.state, FindingState::Open | FindingState::Dismissed)
            && each.is_in_range
            && !each.test_passes
    });
    let mut listed_lines = BTreeSet::new();
    for spot in told_of.flat_map(|each| &each.spots).filter(|spot| spot.fit != Fit::Gone) {
        let nearby = spot.line.saturating_sub(NEARBY_LINES)..=spot.end_line + NEARBY_LINES;
        listed_lines.extend(nearby.map(|line| (spot.path.as_str(), line)));
    }
    if listed_lines.is_empty() {
        return false;
    }
    let raised: Vec<_> = claims.iter().map(Raised::from).collect();
    for (each, number) in raised.iter().zip(pair(&raised, known)) {
        for (path, line, end_line) in each.cited_lines().filter(|_| number.or(each.repeats).is_none()) {
            if listed_lines.range((path, line)..=(path, end_line)).next().is_some() {
                return true;
            }
        }
    }
    false
}

/// For each claim, the number of the finding that it repeats. Two claims share one only if a worker says so.
pub fn pair(raised: &[Raised], known: &[Known]) -> Vec<Option<u32>> {
    let wordings: Vec<_> = known.iter().map(|each| words(&each.summary)).collect();
    let index = Index::of(known, &wordings);
    let mut matches = Vec::new();
    for (claim, each) in raised.iter().enumerate() {
        let claim_words = words(each.summary);
        for position in index.candidates(each, &claim_words) {
            let other = &known[position];
            let (closeness, likeness) =
                (each.closeness_to(other), likeness(&claim_words, &wordings[position]));
            let is_named = is_named_as(each, other, closeness, likeness);
            if is_named || is_alike(each, other, closeness, likeness) {
                let shared_words = claim_words.intersection(&wordings[position]).count();
                matches.push((Reverse((is_named, likeness, closeness, shared_words)), other.number, claim));
            }
        }
    }
    matches.sort();
    let (mut numbers, mut taken) = (vec![None; raised.len()], BTreeSet::new());
    for (Reverse((is_named, ..)), number, claim) in matches {
        if numbers[claim].is_none() && (taken.insert(number) || is_named) {
            numbers[claim] = Some(number);
        }
    }
    numbers
}

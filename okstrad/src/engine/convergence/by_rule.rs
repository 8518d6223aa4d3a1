//! Groups items without a model: those of different workers with overlapping evidence and near-equal wording.
//!
//! An item is compared only with the groups that share a rare word and a place with it, which keeps the work linear.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::finding::SourceItem;
use super::grouping::tickets;
use crate::engine::evidence::Evidence;

/// The share of their words that two summaries must have in common.
const MIN_WORD_OVERLAP: f64 = 0.8;
const STOP_WORDS: &[&str] =
    &["a", "an", "the", "is", "are", "be", "of", "to", "in", "on", "at", "it", "its", "that", "this"];
/// One of these turns a claim into its opposite while changing almost none of its words. `t` is what is left of `n't`.
const MEANING_CHANGERS: &[&str] =
    &["no", "not", "never", "t", "cannot", "without", "before", "after", "only", "always"];
const WORDS_COMPARED: usize = 200;
const PLACES_COMPARED: usize = 16;
/// A file is indexed in blocks of this many lines.
const LINES_PER_BLOCK: usize = 32;
/// An item that matches none of this many similar groups stays apart.
const MAX_COMPARISONS: usize = 128;

struct Candidate<'a> {
    item: &'a SourceItem,
    words: BTreeSet<String>,
}

/// A word, a file or a note, and a block of that file.
type Key<'a> = (&'a str, &'a str, usize);

pub fn by_rule(items: &[SourceItem]) -> Vec<Vec<SourceItem>> {
    let candidates: Vec<_> =
        items.iter().map(|item| Candidate { item, words: words(&item.claim.summary) }).collect();
    let mut uses_of_word: BTreeMap<&str, usize> = BTreeMap::new();
    let mut by_worker: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for candidate in &candidates {
        candidate.words.iter().for_each(|word| *uses_of_word.entry(word).or_default() += 1);
        by_worker.entry(&candidate.item.worker).or_default().push(candidate);
    }
    let mut groups: Vec<Vec<&Candidate>> = Vec::new();
    for own in by_worker.into_values() {
        let mut index: BTreeMap<Key, VecDeque<usize>> = BTreeMap::new();
        for (at, group) in groups.iter().enumerate() {
            keys(group[0], &uses_of_word)
                .into_iter()
                .for_each(|key| index.entry(key).or_default().push_back(at));
        }
        for candidate in own {
            match take_match(candidate, &keys(candidate, &uses_of_word), &mut index, &groups) {
                Some(at) => groups[at].push(candidate),
                None => groups.push(vec![candidate]),
            }
        }
    }
    groups.into_iter().map(|group| group.into_iter().map(|member| member.item.clone()).collect()).collect()
}

/// The group that the candidate belongs to. Groups that its worker has joined leave the index as they are met.
fn take_match<'a>(
    candidate: &Candidate,
    keys: &[Key<'a>],
    index: &mut BTreeMap<Key<'a>, VecDeque<usize>>,
    groups: &[Vec<&Candidate>],
) -> Option<usize> {
    let mut comparisons = 0;
    for key in keys {
        let Some(listed) = index.get_mut(key) else { continue };
        let mut position = 0;
        while let Some(&at) = listed.get(position).filter(|_| comparisons < MAX_COMPARISONS) {
            if groups[at].iter().any(|member| member.item.worker == candidate.item.worker) {
                listed.remove(position);
            } else if groups[at].iter().all(|member| same_claim(member, candidate)) {
                return Some(at);
            } else {
                position += 1;
                comparisons += 1;
            }
        }
    }
    None
}

/// Two items that make the same claim share a key. A near-equal summary lacks only a few of this one's words, so it has
/// one of any more than that. The rarest are taken, since they lead to the fewest other items.
fn keys<'a>(candidate: &'a Candidate, uses_of_word: &BTreeMap<&str, usize>) -> Vec<Key<'a>> {
    let mut words: Vec<_> = candidate.words.iter().map(String::as_str).collect();
    words.sort_by_key(|word| uses_of_word[word]);
    words.truncate(words.len() - fewest_shared(words.len()) + 1);
    let places: BTreeSet<_> = evidence(candidate).iter().flat_map(blocks).collect();
    words
        .into_iter()
        .flat_map(|word| places.iter().map(move |&(place, block)| (word, place, block)))
        .collect()
}

fn blocks(evidence: &Evidence) -> Vec<(&str, usize)> {
    match evidence {
        Evidence::Note { note } => vec![(note, 0)],
        Evidence::File(cited) => {
            let first = cited.line.unwrap_or(0);
            let last = cited.end_line.unwrap_or(first).max(first);
            let blocks = first / LINES_PER_BLOCK..=last / LINES_PER_BLOCK;
            blocks.take(PLACES_COMPARED).map(|block| (cited.path.as_str(), block)).collect()
        }
    }
}

fn evidence<'a>(candidate: &Candidate<'a>) -> &'a [Evidence] {
    let all = &candidate.item.claim.evidence;
    &all[..all.len().min(PLACES_COMPARED)]
}

fn words(summary: &str) -> BTreeSet<String> {
    let lower = summary.to_lowercase();
    let words = lower.split(|c: char| !c.is_alphanumeric() && c != '_');
    let telling = words.filter(|word| !word.is_empty() && !STOP_WORDS.contains(word));
    telling.take(WORDS_COMPARED).map(String::from).collect()
}

fn fewest_shared(words: usize) -> usize {
    (MIN_WORD_OVERLAP * words as f64).ceil() as usize
}

fn same_claim(a: &Candidate, b: &Candidate) -> bool {
    let overlap = |x: &Evidence, y: &Evidence| match (x, y) {
        (Evidence::File(x), Evidence::File(y)) => x.overlaps(y) && x.is_sound() == y.is_sound(),
        _ => x == y,
    };
    evidence(a).iter().any(|x| evidence(b).iter().any(|y| overlap(x, y)))
        && near_equal(&a.words, &b.words)
        && tickets(a.item) == tickets(b.item)
}

/// One summary may add a few words to the other. A swapped word (`too high`, `too low`) is a different claim.
fn near_equal(a: &BTreeSet<String>, b: &BTreeSet<String>) -> bool {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let changes_meaning =
        |word: &str| MEANING_CHANGERS.contains(&word) || word.chars().any(|c| c.is_ascii_digit());
    !short.is_empty()
        && short.len() >= fewest_shared(long.len())
        && short.is_subset(long)
        && !long.difference(short).any(|word| changes_meaning(word))
}

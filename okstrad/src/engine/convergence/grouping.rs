//! Groups the items that make the same claim. When in doubt they stay apart, since a wrong merge looks like agreement.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

use super::finding::SourceItem;
use crate::engine::evidence::Evidence;
use crate::engine::ids::WorkerId;
use crate::engine::results::Analysis;

/// The share of their words that two summaries must have in common.
const MIN_WORD_OVERLAP: f64 = 0.8;
const STOP_WORDS: &[&str] =
    &["a", "an", "the", "is", "are", "be", "of", "to", "in", "on", "at", "it", "its", "that", "this"];
/// One of these turns a claim into its opposite while changing almost none of its words. `t` is what is left of `n't`.
const MEANING_CHANGERS: &[&str] =
    &["no", "not", "never", "t", "cannot", "without", "before", "after", "only", "always"];

/// Every claim of every analysis, shuffled so that the order does not reveal the authors.
pub fn source_items(analyses: &[(WorkerId, Analysis)]) -> Vec<SourceItem> {
    let mut items = Vec::new();
    for (worker, analysis) in analyses {
        let claims = analysis.findings.iter().cloned().enumerate();
        items.extend(claims.map(|(position, claim)| SourceItem { worker: worker.clone(), position, claim }));
    }
    items.sort_by_cached_key(|item| {
        Sha256::digest(format!("{}/{}/{}", item.claim.summary, item.worker, item.position))
    });
    items
}

/// The anonymous id of the item at `index` of [`source_items`].
pub fn anonymous_id(index: usize) -> String {
    format!("S-{}", index + 1)
}

fn tickets(item: &SourceItem) -> BTreeSet<&str> {
    item.claim.ticket_ids.iter().map(String::as_str).collect()
}

/// Corrects a model's proposed groups, so that each item is in exactly one group and a group's items have the same
/// tickets. An item that was left out, or put in two groups, gets its own group.
pub fn enforce(items: &[SourceItem], proposal: &[Vec<String>]) -> Vec<Vec<SourceItem>> {
    let index: BTreeMap<_, _> = (0..items.len()).map(|at| (anonymous_id(at), at)).collect();
    let mut memberships = vec![BTreeSet::new(); items.len()];
    for (group, ids) in proposal.iter().enumerate() {
        for at in ids.iter().filter_map(|id| index.get(&id.trim().to_uppercase())) {
            memberships[*at].insert(group);
        }
    }
    let mut groups: BTreeMap<_, Vec<SourceItem>> = BTreeMap::new();
    for (at, (item, memberships)) in items.iter().zip(&memberships).enumerate() {
        let group_index =
            memberships.first().filter(|_| memberships.len() == 1).copied().unwrap_or(proposal.len() + at);
        groups.entry((group_index, tickets(item))).or_default().push(item.clone());
    }
    groups.into_values().flat_map(split_if_one_author).collect()
}

/// Voters see one wording of a group, and can refute a group that has one author. Its other claims would then be
/// dropped unseen, so such a group is split.
fn split_if_one_author(group: Vec<SourceItem>) -> Vec<Vec<SourceItem>> {
    if group.iter().all(|item| item.worker == group[0].worker) {
        group.into_iter().map(|item| vec![item]).collect()
    } else {
        vec![group]
    }
}

/// Checks the groups that a lead wrote. Unlike a model's proposal they are not corrected: the error lists every fault.
pub fn from_references(
    items: &[SourceItem],
    groups: &[Vec<String>],
) -> Result<Vec<Vec<SourceItem>>, Vec<String>> {
    let known: BTreeMap<_, _> = items.iter().map(|item| (item.reference(), item)).collect();
    let (mut placed, mut faults, mut checked) = (BTreeSet::new(), Vec::new(), Vec::new());
    for (references, number) in groups.iter().zip(1..) {
        let mut group = Vec::new();
        for reference in references {
            match known
                .get_key_value(reference)
                .or_else(|| known.get_key_value(&reference.replacen("-worker:", ":", 1)))
            {
                None => faults.push(format!("{reference} is invented: no result has it")),
                Some((reference, _)) if !placed.insert(reference) => {
                    faults.push(format!("{reference} is repeated"))
                }
                Some((_, item)) => group.push((*item).clone()),
            }
        }
        if group.iter().any(|item| tickets(item) != tickets(&group[0])) {
            faults.push(format!("group {number} joins items with different tickets"));
        }
        checked.push(group);
    }
    faults.extend(
        known
            .keys()
            .filter(|reference| !placed.contains(reference))
            .map(|reference| format!("{reference} is missing")),
    );
    if faults.is_empty() { Ok(checked) } else { Err(faults) }
}

struct Candidate<'a> {
    item: &'a SourceItem,
    words: Vec<String>,
}

/// Groups items of different workers with overlapping evidence and near-equal wording.
pub fn by_rule(items: &[SourceItem]) -> Vec<Vec<SourceItem>> {
    let mut groups: Vec<Vec<Candidate>> = Vec::new();
    let mut groups_citing: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for item in items {
        let candidate = Candidate { item, words: words(&item.claim.summary) };
        let places: BTreeSet<&str> = item.claim.evidence.iter().map(place).collect();
        let mut nearby = places.iter().filter_map(|place| groups_citing.get(place)).flatten().copied();
        match nearby.find(|at| groups[*at].iter().all(|member| same_claim(member, &candidate))) {
            Some(at) => groups[at].push(candidate),
            None => {
                places
                    .into_iter()
                    .for_each(|place| groups_citing.entry(place).or_default().push(groups.len()));
                groups.push(vec![candidate]);
            }
        }
    }
    groups.into_iter().map(|group| group.into_iter().map(|member| member.item.clone()).collect()).collect()
}

fn place(evidence: &Evidence) -> &str {
    match evidence {
        Evidence::File(citation) => &citation.path,
        Evidence::Note { note } => note,
    }
}

fn words(summary: &str) -> Vec<String> {
    let lower = summary.to_lowercase();
    let words = lower.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty() && !STOP_WORDS.contains(word)).take(200).map(String::from).collect()
}

fn same_claim(a: &Candidate, b: &Candidate) -> bool {
    let overlap = |x: &Evidence, y: &Evidence| match (x, y) {
        (Evidence::File(x), Evidence::File(y)) => x.overlaps(y) && x.is_sound() == y.is_sound(),
        _ => x == y,
    };
    a.item.worker != b.item.worker
        && a.item.claim.evidence.iter().any(|x| b.item.claim.evidence.iter().any(|y| overlap(x, y)))
        && tickets(a.item) == tickets(b.item)
        && near_equal(&a.words, &b.words)
}

/// One summary may add a few words to the other. A swapped word (`too high`, `too low`) is a different claim.
fn near_equal(a: &[String], b: &[String]) -> bool {
    let (a, b): (BTreeSet<_>, BTreeSet<_>) = (a.iter().collect(), b.iter().collect());
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let changes_meaning =
        |word: &str| MEANING_CHANGERS.contains(&word) || word.chars().any(|c| c.is_ascii_digit());
    !short.is_empty()
        && short.is_subset(&long)
        && short.len() as f64 >= MIN_WORD_OVERLAP * long.len() as f64
        && !long.difference(&short).any(|word| changes_meaning(word))
}

//! Groups the items that make the same claim. When in doubt they stay apart, since a wrong merge looks like agreement.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

pub use super::by_rule::by_rule;
use super::finding::SourceItem;
use crate::engine::ids::WorkerId;
use crate::engine::results::Analysis;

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

pub(super) fn tickets(item: &SourceItem) -> BTreeSet<&str> {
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

/// Marks the items that the grouper put with a listed finding, `#2`, unless their author has said what they repeat.
pub fn mark_repeats(items: &mut [SourceItem], proposal: &[Vec<String>]) {
    let index: BTreeMap<_, _> = (0..items.len()).map(|at| (anonymous_id(at), at)).collect();
    for ids in proposal {
        let number: Option<u32> = ids.iter().find_map(|id| id.trim().strip_prefix('#')?.parse().ok());
        for at in ids.iter().filter_map(|id| index.get(&id.trim().to_uppercase())) {
            let claim = &mut items[*at].claim;
            claim.repeats = claim.repeats.or(number);
        }
    }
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

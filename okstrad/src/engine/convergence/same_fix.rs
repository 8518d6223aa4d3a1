//! Links the findings that one fix would resolve. A link changes how they are shown, and never a vote or a class.

use std::collections::BTreeMap;

use super::finding::SourceItem;
use super::{Convergence, grouping};
use crate::engine::results::ProposedGroups;

impl Convergence {
    /// `items` are those that the grouper was shown. Its groups are links too, since one that was split for having a
    /// single author still has a single cause.
    pub fn link_same_fixes(&mut self, items: &[SourceItem], proposal: &ProposedGroups) {
        let mut finding_of_item = BTreeMap::new();
        let mut finding_named = BTreeMap::new();
        for (at, finding) in self.findings.iter().enumerate() {
            for item in &finding.sources {
                finding_of_item.insert(item.sort_key(), at);
                // The grouper names its own findings by the ids that it gave them.
                if finding.found_by.is_some() {
                    finding_named.insert(item.claim.id.to_uppercase(), at);
                }
            }
        }
        for (index, item) in items.iter().enumerate() {
            finding_named.insert(grouping::anonymous_id(index), finding_of_item[&item.sort_key()]);
        }

        // Each finding points to an earlier one with the same fix, or to itself.
        let mut earlier: Vec<_> = (0..self.findings.len()).collect();
        for ids in proposal.groups.iter().chain(&proposal.same_fix) {
            let named = ids.iter().filter_map(|id| finding_named.get(&id.trim().to_uppercase()));
            let firsts: Vec<_> = named.map(|at| first_of(&earlier, *at)).collect();
            let Some(&first) = firsts.iter().min() else { continue };
            firsts.into_iter().for_each(|at| earlier[at] = first);
        }
        for at in (0..earlier.len()).filter(|at| earlier[*at] != *at) {
            let first = first_of(&earlier, at);
            let id = self.findings[first].id.clone();
            self.findings[first].same_fix = Some(id.clone());
            self.findings[at].same_fix = Some(id);
        }
    }
}

fn first_of(earlier: &[usize], mut at: usize) -> usize {
    while earlier[at] != at {
        at = earlier[at];
    }
    at
}

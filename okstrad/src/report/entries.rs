//! A review's open findings as the user deals with them: one entry for each fix.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::model::{Entry, Place, ReportedFinding};
use crate::engine::results::{Severity, Verdict};

/// The entries, ordered by proof, then severity, then support. The findings of each are in that order too.
pub fn of(findings: &[ReportedFinding]) -> Vec<Entry> {
    let mut open: Vec<_> = findings.iter().filter(|finding| finding.is_open()).collect();
    open.sort_by_cached_key(|finding| (!finding.is_proven(), finding.severity, weakness_of_support(finding)));

    let mut groups: Vec<Vec<&ReportedFinding>> = Vec::new();
    let mut group_with_fix = HashMap::new();
    for finding in open {
        let fix = finding.same_fix.as_ref().unwrap_or(&finding.id);
        let at = *group_with_fix.entry(fix).or_insert(groups.len());
        match groups.get_mut(at) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    // Sorted again, since an entry's most severe finding need not be its proven one.
    groups.sort_by_cached_key(|group| (!group[0].is_proven(), highest_severity(group)));
    groups.iter().map(|group| entry(group)).collect()
}

fn weakness_of_support(finding: &ReportedFinding) -> impl Ord + use<> {
    let upheld = finding.votes.iter().filter(|vote| vote.counted && vote.vote.verdict != Verdict::Refuted);
    let supporters = finding.authors.len() + upheld.count();
    (finding.intended, finding.classification, Reverse(supporters), Reverse(finding.authors.len()))
}

fn highest_severity(group: &[&ReportedFinding]) -> Severity {
    group.iter().map(|finding| finding.severity).min().unwrap_or_default()
}

fn entry(group: &[&ReportedFinding]) -> Entry {
    let mut listed = HashSet::new();
    let cited = group.iter().filter_map(|finding| finding.supporting_citations().first().copied());
    let places = cited
        .filter(|cited| listed.insert((&cited.path, cited.line)))
        .map(|cited| Place { path: cited.path.clone(), line: cited.line });
    Entry {
        findings: group.iter().map(|finding| finding.id.clone()).collect(),
        severity: highest_severity(group),
        places: places.collect(),
    }
}

//! Names for findings that outlast new wording, other votes and moved lines.

use std::collections::{BTreeMap, BTreeSet};

use super::digest::sha256;
use super::evidence::Citation;

/// For each finding, given as its main citation and its summary: a digest of the file and of the first cited line's
/// text. As in GitHub's own fingerprints, those with the same digest are counted off in the order of their lines.
pub fn of_each(findings: &[(Option<&Citation>, &str)], taken: &BTreeSet<&str>) -> Vec<String> {
    let mut in_line_order: Vec<_> = (0..findings.len()).collect();
    in_line_order.sort_by_key(|at| findings[*at].0.map(|cited| cited.line));
    let mut fingerprints = vec![String::new(); findings.len()];
    let mut last_count = BTreeMap::new();
    for at in in_line_order {
        let digest = digest(findings[at].0, findings[at].1);
        let count = last_count.entry(digest.clone()).or_insert(0);
        fingerprints[at] = loop {
            *count += 1;
            let fingerprint = format!("{digest}:{count}");
            if !taken.contains(fingerprint.as_str()) {
                break fingerprint;
            }
        };
    }
    fingerprints
}

fn digest(cited: Option<&Citation>, summary: &str) -> String {
    let line = cited.and_then(|cited| cited.excerpt.as_ref()?.lines().find(|line| !line.trim().is_empty()));
    let words: Vec<_> = line.unwrap_or(summary).split_whitespace().collect();
    format!("{:.16}", sha256(format!("{}\n{}", cited.map_or("", |cited| &cited.path), words.join(" "))))
}

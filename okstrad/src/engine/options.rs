//! How the workers rate the directions of an option selection, and which one that recommends.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::convergence::{Class, Finding, SourceItem};
use super::ids::WorkerId;

/// What its author says of one direction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(rename = "OptionRating")]
pub struct Rating {
    /// The files that it would change or add.
    pub files: Vec<String>,
    /// What else could break.
    pub blast_radius: String,
    pub cost: String,
    pub risk: String,
    pub reversibility: String,
    /// Whether it is the one that its author would pick.
    pub recommended: bool,
    /// Why they would pick it, or why not.
    pub why: String,
}

/// The workers that would pick the direction with these sources.
pub fn backers(sources: &[SourceItem]) -> BTreeSet<&WorkerId> {
    let picks = |item: &&SourceItem| item.claim.option.as_ref().is_some_and(|rating| rating.recommended);
    sources.iter().filter(picks).map(|item| &item.worker).collect()
}

/// How well a direction is supported. The fields are compared in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Support {
    is_feasible: bool,
    backers: usize,
    authors: usize,
    is_unanimous: bool,
}

impl Support {
    pub fn of(class: Class, sources: &[SourceItem]) -> Self {
        Self {
            is_feasible: class.is_consensus(),
            backers: backers(sources).len(),
            authors: sources.iter().map(|item| &item.worker).collect::<BTreeSet<_>>().len(),
            is_unanimous: class == Class::FullConsensus,
        }
    }
}

/// The best supported direction. One that was refuted or disputed is never recommended, and an unproven one only if a
/// worker would pick it.
pub fn recommended(findings: &[Finding]) -> Option<&Finding> {
    let class = |finding: &Finding| finding.class.unwrap_or(Class::Unverified);
    let is_eligible = |finding: &&Finding| match class(finding) {
        Class::FullConsensus | Class::PartialConsensus => true,
        Class::Unverified => !backers(&finding.sources).is_empty(),
        Class::Contested | Class::WorkerUnique => false,
    };
    let eligible = findings.iter().filter(is_eligible);
    eligible.min_by_key(|finding| Reverse(Support::of(class(finding), &finding.sources)))
}

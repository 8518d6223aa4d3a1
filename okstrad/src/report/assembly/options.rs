//! The options of an option selection side by side, with the recommendation and why each of the others lost.

use std::collections::BTreeSet;

use super::Sources;
use crate::engine::convergence::Class;
use crate::engine::options::{self, Rating, Support, backers};
use crate::engine::results::Verdict;
use crate::report::Labels;
use crate::report::model::*;

pub fn rows(sources: &Sources, findings: &[ReportedFinding]) -> Vec<OptionRow> {
    let best = options::recommended(&sources.convergence.findings);
    let best = findings.iter().find(|finding| best.is_some_and(|best| best.id == finding.id));
    let row = |(finding, number): (&ReportedFinding, usize)| {
        let recommended = best.is_some_and(|best| best.id == finding.id);
        let why = if recommended {
            why_it_won(finding, sources.labels())
        } else {
            why_it_lost(finding, best, sources.labels())
        };
        OptionRow {
            id: format!("O-{number}"),
            finding: finding.id.clone(),
            title: finding.summary.clone(),
            trade_offs: finding.detail.clone(),
            feasibility: feasibility(finding.classification).into(),
            rating: Rating { recommended, why, ..merged_rating(finding) },
        }
    };
    findings.iter().zip(1..).map(row).collect()
}

fn feasibility(class: Class) -> &'static str {
    match class {
        Class::FullConsensus | Class::PartialConsensus => "feasible",
        Class::Contested => "disputed",
        Class::WorkerUnique => "not feasible",
        Class::Unverified => "unproven",
    }
}

fn ratings(finding: &ReportedFinding) -> impl Iterator<Item = &Rating> {
    finding.sources.iter().filter_map(|item| item.claim.option.as_ref())
}

/// Keeps every author's rating where they differ. If none of them names a file, the cited ones stand in.
fn merged_rating(finding: &ReportedFinding) -> Rating {
    let joined = |field: fn(&Rating) -> &str| {
        let mut seen = BTreeSet::new();
        let given = ratings(finding).map(field).filter(|text| !text.is_empty());
        given.filter(|text| seen.insert(text.to_lowercase())).collect::<Vec<_>>().join(" / ")
    };
    let mut files: BTreeSet<_> = ratings(finding).flat_map(|rating| &rating.files).collect();
    if files.is_empty() {
        files = finding.supporting_citations().into_iter().map(|cited| &cited.path).collect();
    }
    Rating {
        files: files.into_iter().cloned().collect(),
        blast_radius: joined(|rating| &rating.blast_radius),
        cost: joined(|rating| &rating.cost),
        risk: joined(|rating| &rating.risk),
        reversibility: joined(|rating| &rating.reversibility),
        ..Rating::default()
    }
}

/// The reason of the first author who would pick it, or of the first who would not.
fn authors_reason(finding: &ReportedFinding, picks_it: bool) -> &str {
    let reasoned = ratings(finding).find(|rating| rating.recommended == picks_it && !rating.why.is_empty());
    reasoned.map_or("", |rating| &rating.why)
}

fn backers_of(finding: &ReportedFinding) -> String {
    backers(&finding.sources).into_iter().map(|worker| worker.as_str()).collect::<Vec<_>>().join(", ")
}

fn why_it_won(finding: &ReportedFinding, labels: Labels) -> String {
    match backers_of(finding) {
        none if none.is_empty() => {
            labels.say("No worker picks it, but no other option has more support.").into()
        }
        names => {
            labels.fill("The pick of {0}. {1}", &[&names, &authors_reason(finding, true)]).trim_end().into()
        }
    }
}

fn why_it_lost(finding: &ReportedFinding, best: Option<&ReportedFinding>, labels: Labels) -> String {
    let support = |finding: &ReportedFinding| Support::of(finding.classification, &finding.sources);
    let vote_with =
        |verdict| finding.votes.iter().rev().map(|cast| &cast.vote).find(|vote| vote.verdict == verdict);
    let reason_of = |verdict| vote_with(verdict).map_or("", |vote| vote.reason.as_str());
    let backers = backers_of(finding);
    let why = match finding.classification {
        Class::WorkerUnique | Class::Contested => {
            labels.fill("A voter says that it cannot work. {0}", &[&reason_of(Verdict::Refuted)])
        }
        Class::Unverified => {
            labels.fill("Nobody could show that it works. {0}", &[&reason_of(Verdict::Unverifiable)])
        }
        _ if best.is_some_and(|best| support(best) == support(finding)) => labels.fill(
            "It is a tie: this one has as much support. {0}",
            &[&authors_reason(finding, !backers.is_empty())],
        ),
        _ if backers.is_empty() => labels.fill("No worker picks it. {0}", &[&authors_reason(finding, false)]),
        _ => labels.fill(
            "It has less support, though it is the pick of {0}. {1}",
            &[&backers, &authors_reason(finding, true)],
        ),
    };
    why.trim_end().into()
}

//! Who votes on what, what they are shown, and how their replies are applied.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Convergence;
use super::classify::Classification;
use super::finding::{Class, Finding, Vote};
use crate::engine::evidence::Evidence;
use crate::engine::ids::{FindingId, WorkerId};
use crate::engine::reproduction::Reproduction;
use crate::engine::results::{Basis, CastVote, Severity, Verdict};
use crate::engine::shorten;

/// A queue is split above either limit, since a voter gives each item of a long list less care.
const FINDINGS_PER_INVOCATION: usize = 40;
const BYTES_PER_INVOCATION: usize = 96 * 1024;
const BYTES_PER_FINDING: usize = 16 * 1024;

/// A finding as a voter sees it: no authors, vendors or tallies.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BlindFinding {
    pub id: FindingId,
    pub summary: String,
    pub detail: String,
    pub severity: Severity,
    pub evidence: Vec<Evidence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reproduction: Option<Reproduction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments_for: Option<Arguments>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments_against: Option<Arguments>,
}

impl BlindFinding {
    /// What a prompt quotes of it.
    pub fn material(&self) -> Value {
        shorten::json(json!(self), BYTES_PER_FINDING)
    }
}

/// The reasons for or against a finding, joined into one text so that a voter cannot count the votes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Arguments {
    pub reasons: String,
    pub evidence: Vec<Evidence>,
}

/// One invocation's share of a round.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub worker: WorkerId,
    pub part: u32,
    pub findings: Vec<BlindFinding>,
}

/// An accepted reply, with the findings that its invocation was shown.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub worker: WorkerId,
    pub shown: Vec<FindingId>,
    pub votes: Vec<CastVote>,
}

impl Convergence {
    /// The next round's number, if a queued finding has a voter who can still be asked.
    pub fn next_round(&self, available: &[WorkerId]) -> Option<u32> {
        let has_voter =
            |finding: &Finding| finding.voters(&self.analysers).any(|voter| available.contains(voter));
        let open = !self.finalized && self.rounds_applied < self.rules.max_rounds;
        let is_worth_a_round = |finding: &&Finding| {
            self.rules.worth_a_round_from.is_none_or(|least| finding.gate_severity() <= least)
        };
        (open && self.queue().filter(is_worth_a_round).any(has_voter)).then_some(self.rounds_applied + 1)
    }

    fn queue(&self) -> impl Iterator<Item = &Finding> + Clone {
        let disputes_only = self.rules.worth_a_round_from.is_some() && self.rounds_applied > 0;
        let is_disputed = |finding| self.classify(finding).final_class() == Class::Contested;
        let unsettled = self.findings.iter().filter(|finding| finding.class.is_none());
        unsettled.filter(move |finding| !disputes_only || is_disputed(finding))
    }

    pub fn plan_round(&self, available: &[WorkerId]) -> Vec<Assignment> {
        match self.next_round(available) {
            Some(round) => self.assign(self.queue(), round, available),
            None => Vec::new(),
        }
    }

    pub(super) fn assign<'a>(
        &self,
        queue: impl Iterator<Item = &'a Finding> + Clone,
        round: u32,
        available: &[WorkerId],
    ) -> Vec<Assignment> {
        let mut assignments = Vec::new();
        for worker in self.analysers.iter().filter(|worker| available.contains(worker)) {
            let raised_by_others = queue.clone().filter(|finding| !finding.was_raised_by(worker));
            let mut shown: Vec<_> = raised_by_others.map(|finding| self.anonymize(finding)).collect();
            shown.sort_by_cached_key(|finding| {
                Sha256::digest(format!("{}/{round}/{worker}/{}", self.seed, finding.id))
            });
            let parts = split_into_parts(shown).into_iter().zip(1..);
            assignments.extend(parts.map(|(findings, part)| Assignment {
                worker: worker.clone(),
                part,
                findings,
            }));
        }
        assignments
    }

    fn anonymize(&self, finding: &Finding) -> BlindFinding {
        let side = |refuting: bool| {
            let counted = finding.voters(&self.analysers).filter_map(|voter| finding.counted_vote(voter));
            let mut votes: Vec<_> =
                counted.filter(|vote| (vote.verdict == Verdict::Refuted) == refuting).collect();
            votes.sort_by_key(|vote| &vote.reason);
            (!votes.is_empty()).then(|| Arguments {
                reasons: votes.iter().map(|vote| vote.reason.as_str()).collect::<Vec<_>>().join(" "),
                evidence: votes.iter().flat_map(|vote| vote.evidence.clone()).collect(),
            })
        };
        BlindFinding {
            id: finding.id.clone(),
            summary: finding.summary.clone(),
            detail: finding.detail.clone(),
            severity: finding.severity,
            evidence: finding.evidence.clone(),
            reproduction: finding.reproduction.clone(),
            arguments_for: side(false),
            arguments_against: side(true),
        }
    }

    /// Applies one round. Returns each vote that was dropped, and why.
    pub fn apply_round(&mut self, replies: &[Reply]) -> Vec<(WorkerId, String)> {
        self.rounds_applied += 1;
        let dropped = record_votes(&mut self.findings, replies, self.rounds_applied);
        self.classify_queue(Classification::settled);
        dropped
    }
}

fn split_into_parts(queue: Vec<BlindFinding>) -> Vec<Vec<BlindFinding>> {
    let (mut parts, mut bytes) = (Vec::<Vec<BlindFinding>>::new(), 0);
    for finding in queue {
        let size = finding.material().to_string().len();
        bytes += size;
        match parts.last_mut() {
            Some(part) if part.len() < FINDINGS_PER_INVOCATION && bytes <= BYTES_PER_INVOCATION => {
                part.push(finding)
            }
            _ => {
                parts.push(vec![finding]);
                bytes = size;
            }
        }
    }
    parts
}

pub(super) fn record_votes(
    findings: &mut [Finding],
    replies: &[Reply],
    round: u32,
) -> Vec<(WorkerId, String)> {
    let index: BTreeMap<_, _> =
        findings.iter().enumerate().map(|(at, finding)| (finding.id.clone(), at)).collect();
    let mut cast: BTreeMap<(&WorkerId, usize), Vec<&CastVote>> = BTreeMap::new();
    let mut dropped = Vec::new();
    let mut drop_vote = |worker: &WorkerId, id: &FindingId, why: &str| {
        dropped.push((worker.clone(), format!("the vote on {id} was dropped: {why}")));
    };
    for (reply, vote) in replies.iter().flat_map(|reply| reply.votes.iter().map(move |vote| (reply, vote))) {
        match index.get(&vote.finding) {
            None => drop_vote(&reply.worker, &vote.finding, "there is no such finding"),
            Some(&at) if findings[at].was_raised_by(&reply.worker) => {
                drop_vote(&reply.worker, &vote.finding, "the voter raised it");
            }
            Some(&at) if findings[at].class.is_some() || !reply.shown.contains(&vote.finding) => {
                drop_vote(&reply.worker, &vote.finding, "this invocation was not asked about it");
            }
            Some(&at) => cast.entry((&reply.worker, at)).or_default().push(vote),
        }
    }
    for ((worker, at), votes) in cast {
        let vote = votes[0];
        if votes.iter().any(|other| other.verdict != vote.verdict) {
            drop_vote(worker, &vote.finding, "the reply gives it two different verdicts");
            continue;
        }
        let default_basis =
            if vote.evidence.is_empty() { Basis::BurdenNotMet } else { Basis::CounterEvidence };
        findings[at].votes.push(Vote {
            worker: worker.clone(),
            round,
            verdict: vote.verdict,
            basis: (vote.verdict == Verdict::Refuted).then(|| vote.basis.unwrap_or(default_basis)),
            reason: vote.reason.clone(),
            evidence: vote.evidence.clone(),
            severity: vote.severity,
            intended: vote.intended,
        });
    }
    dropped.sort();
    dropped
}

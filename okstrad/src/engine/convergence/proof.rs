//! Which findings get a test, and what a test's result does to its finding.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Class, Convergence, Finding};
use crate::engine::ids::FindingId;
use crate::engine::reproduction::{Proof, ReproStatus, Reproduction};
use crate::engine::results::{OfferedProof, Severity};

const MAX_FINDINGS_PROVEN: usize = 10;
/// The first answer, and one repair.
const ROUNDS: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProofState {
    /// How many of the prover's answers have been taken.
    pub rounds: u32,
    /// The prover's tests that have yet to run.
    queue: Vec<(FindingId, Proof)>,
    /// The findings whose test from the prover was inconclusive.
    to_repair: Vec<FindingId>,
    /// The time that the run's tests have taken.
    pub seconds_spent: f64,
    /// Why the proof was skipped or cut short.
    pub skipped: Option<String>,
}

impl ProofState {
    pub fn next_round(&self) -> Option<u32> {
        (self.rounds < ROUNDS && self.skipped.is_none()).then_some(self.rounds + 1)
    }

    pub fn next_test(&self) -> Option<&(FindingId, Proof)> {
        self.queue.first()
    }

    /// Gives up the tests that have not run.
    pub fn skip(&mut self, why: String) {
        self.queue.clear();
        self.skipped = Some(why);
    }
}

impl Finding {
    /// The reproduction tests that its authors wrote.
    pub fn proofs(&self) -> impl Iterator<Item = Proof> {
        let claims = self.sources.iter().map(|item| &item.claim);
        claims.filter_map(|claim| Some(Proof { test: claim.repro.clone()?, edits: claim.edits.clone() }))
    }

    fn is_untested(&self) -> bool {
        self.reproduction.is_none() && self.sources.iter().any(|item| item.claim.repro.is_some())
    }

    pub fn is_worth_proving(&self) -> bool {
        self.class != Some(Class::WorkerUnique) && self.judged_severity() <= Severity::Medium
    }

    fn record(&mut self, reproduction: Reproduction) {
        self.reproduction = Some(reproduction);
        self.not_run = None;
        if self.class == Some(Class::FullConsensus) {
            self.class = Some(self.full_consensus());
        }
        self.mark_if_intended();
    }

    /// Any intended change fails a test of the old behaviour, so such a test proves no defect.
    pub(super) fn mark_if_intended(&mut self) {
        let is_intended = self.intended_because.is_some() || self.is_intended();
        if let Some(reproduction) =
            self.reproduction.as_mut().filter(|test| is_intended && test.fails_as_expected())
        {
            reproduction.status = ReproStatus::ChangedBehaviour;
        }
    }
}

impl Convergence {
    /// The first finding whose authors wrote a test that has not been run.
    pub fn untested(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.is_untested())
    }

    pub fn record_reproduction(&mut self, id: &FindingId, reproduction: Reproduction) {
        if let Some(finding) = self.findings.iter_mut().find(|finding| finding.id == *id) {
            finding.record(reproduction);
        }
    }

    /// Settles all the authors' tests that are left, without running them.
    pub fn leave_untested(&mut self, why: &str) {
        for finding in self.findings.iter_mut().filter(|finding| finding.is_untested()) {
            let first = finding.proofs().next();
            finding.reproduction = first.map(|proof| Reproduction::not_run(&proof.test, why));
        }
    }

    /// The findings that the prover is asked about in this round, the most severe and best supported first.
    pub fn to_prove(&self, round: u32) -> Vec<&Finding> {
        let is_wanted = |finding: &&Finding| {
            let is_undecided =
                finding.reproduction.is_none() || finding.has_repro_status(ReproStatus::Inconclusive);
            finding.is_worth_proving()
                && is_undecided
                && (round == 1 || self.proof.to_repair.contains(&finding.id))
        };
        let mut wanted: Vec<_> = self.findings.iter().filter(is_wanted).collect();
        wanted.sort_by_cached_key(|finding| (finding.judged_severity(), finding.class));
        // One cause with many findings must not crowd out the others.
        let mut fixes = BTreeSet::new();
        let (firsts, repeats): (Vec<_>, Vec<_>) = wanted
            .into_iter()
            .partition(|finding| fixes.insert(finding.same_fix.clone().unwrap_or(finding.id.clone())));
        let mut wanted = [firsts, repeats].concat();
        wanted.truncate(MAX_FINDINGS_PROVEN);
        wanted
    }

    /// Queues the tests in the prover's answer, and returns their number. What it was not asked about is ignored.
    pub fn take_proofs(&mut self, round: u32, offered: &[OfferedProof]) -> usize {
        let asked: Vec<_> = self.to_prove(round).iter().map(|finding| finding.id.clone()).collect();
        for id in asked {
            let Some(finding) = self.findings.iter_mut().find(|finding| finding.id == id) else { continue };
            let mut answers = offered.iter().filter(|answer| answer.finding == id);
            let answer = answers.clone().rfind(|answer| answer.repro.is_some()).or(answers.next_back());
            finding.intended_because =
                answer.and_then(|answer| answer.intended.clone()).or(finding.intended_because.take());
            match answer.and_then(|answer| answer.proof(finding.reproduction.as_ref())) {
                Some(proof) => self.proof.queue.push((id, proof)),
                None if finding.reproduction.is_some() => {}
                None => finding.not_run = Some(why_no_test(answer)),
            }
        }
        self.proof.rounds = round;
        self.proof.queue.len()
    }

    /// Records the result of the first test in the queue.
    pub fn record_proof(&mut self, id: &FindingId, reproduction: Reproduction) {
        self.proof.queue.retain(|(queued, _)| queued != id);
        if reproduction.status == ReproStatus::Inconclusive {
            self.proof.to_repair.push(id.clone());
        }
        self.record_reproduction(id, reproduction);
    }
}

impl OfferedProof {
    /// A repair may give only a new fix, for the `earlier` test.
    fn proof(&self, earlier: Option<&Reproduction>) -> Option<Proof> {
        let earlier_test = earlier.filter(|_| !self.edits.is_empty()).map(|earlier| earlier.test.clone());
        Some(Proof { test: self.repro.clone().or(earlier_test)?, edits: self.edits.clone() })
    }
}

fn why_no_test(answer: Option<&OfferedProof>) -> String {
    match answer {
        Some(answer) if !answer.cannot.is_empty() => answer.cannot.clone(),
        Some(answer) if answer.intended.is_some() => "the prover calls it intended".into(),
        _ => "the prover gave no test for it".into(),
    }
}

//! The settings that are fixed when a run starts.

use std::path::PathBuf;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::Seat;
use crate::engine::fix::FixSpec;
use crate::engine::ids::WorkerId;
use crate::engine::reproduction::{Recheck, ReproduceSpec};
use crate::engine::results::Severity;
use crate::engine::review::{Process, ReviewSpec};
use crate::engine::sandbox::SandboxSpec;
use crate::engine::work::Work;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub attempt_timeout: SignedDuration,
    pub stall_timeout: SignedDuration,
    pub quota_wait: SignedDuration,
    pub quota_backoff: SignedDuration,
    pub max_parallel: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            attempt_timeout: SignedDuration::from_mins(45),
            stall_timeout: SignedDuration::from_mins(15),
            quota_wait: SignedDuration::from_mins(15),
            quota_backoff: SignedDuration::from_secs(30),
            max_parallel: 8,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConvergenceRules {
    pub enabled: bool,
    pub max_rounds: u32,
    pub trust_agreement: bool,
    /// Only blocking findings are voted on. Set when the only voter is a new invocation of the executor's provider.
    #[serde(default)]
    pub blockers_only: bool,
    /// Set in a review: a finding at least this severe is refuted only by code that a voter cites.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs_disproof_from: Option<Severity>,
    /// Set in a review that is not deep: a round starts only for a finding at least this severe, and a later round only
    /// if that finding is disputed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worth_a_round_from: Option<Severity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckSpec {
    pub command: String,
    pub repeat: u32,
    /// Ignored files to copy from the user's checkout.
    pub sync: Vec<String>,
    pub setup: Vec<String>,
    pub setup_approved: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunSpec {
    /// The checkout that the user ran okstra in, which may be a linked worktree.
    pub checkout: PathBuf,
    /// The commit that `--base-ref` named when the run started.
    pub base_commit: Option<String>,
    pub roster: Vec<Seat>,
    /// Workers that the user chose to go on without.
    pub left_out: Vec<WorkerId>,
    pub limits: Limits,
    pub rules: ConvergenceRules,
    pub quick: bool,
    pub language: String,
    pub contracts_digest: String,
    pub tickets: Vec<String>,
    pub check: Option<CheckSpec>,
    pub lenses: Vec<String>,
    pub max_candidates: Option<u32>,
    /// The seed for shuffling each voter's queue.
    pub seed: u32,
    /// True in the demo, whose workers follow a script. Its reports say so.
    pub scripted: bool,
    pub work: Work,
    pub review: Option<ReviewSpec>,
    pub reproduce: Option<ReproduceSpec>,
    #[serde(default)]
    pub sandbox: SandboxSpec,
}

impl RunSpec {
    /// The project's own commands, if this run needs them and the user has yet to allow them. Empty if only its
    /// grants to the sandbox await approval.
    pub fn unapproved_setup(&self) -> Option<Vec<String>> {
        if let Some((fix, tests)) = self.fix().zip(self.requested_tests())
            && !(fix.check.is_empty() || tests.setup_approved)
        {
            return Some([&tests.setup[..], &fix.check[..]].concat());
        }
        let check_setup = self.check.iter().map(|check| (&check.setup, check.setup_approved));
        let test_setup = self.requested_tests().map(|tests| (&tests.setup, tests.setup_approved));
        let uses_grants = self.cannot_do_without_a_sandbox() || self.requested_tests().is_some();
        check_setup
            .chain(test_setup)
            .find(|(setup, approved)| !setup.is_empty() && !approved)
            .map(|(setup, _)| setup.clone())
            .or((uses_grants && !self.sandbox.unapproved().is_empty()).then(Vec::new))
    }

    /// Tests of findings do not count, since they are skipped if there is no sandbox.
    pub fn cannot_do_without_a_sandbox(&self) -> bool {
        let for_its_work = match &self.work {
            Work::Study => false,
            Work::Experiments { .. } | Work::Build(_) | Work::Fix(_) => true,
            Work::Handoff(handoff) => !handoff.setup.is_empty(),
        };
        let is_confined = |check: &CheckSpec| !check.setup.is_empty() || self.reviews_a_pull_request();
        for_its_work || self.check.as_ref().is_some_and(is_confined)
    }

    /// Its code is a stranger's, so even the user's own `--check` is confined.
    pub fn reviews_a_pull_request(&self) -> bool {
        self.review.as_ref().is_some_and(|review| review.pull_request.is_some())
    }

    /// Always `Deep` for a run that is not a review.
    pub fn process(&self) -> Process {
        self.review.as_ref().map_or(Process::Deep, |review| review.process)
    }

    pub fn is_deep(&self) -> bool {
        self.process() == Process::Deep
    }

    /// The settings for tests, if the user asked for them with `--reproduce` or `recheck`.
    pub fn requested_tests(&self) -> Option<&ReproduceSpec> {
        self.reproduce.as_ref().filter(|tests| !tests.is_implied)
    }

    pub fn proves(&self) -> bool {
        self.reproduce.as_ref().is_some_and(|tests| tests.proves)
    }

    pub fn fix(&self) -> Option<&FixSpec> {
        if let Work::Fix(fix) = &self.work { Some(fix) } else { None }
    }

    pub fn recheck(&self) -> Option<&Recheck> {
        self.reproduce.as_ref()?.recheck.as_ref()
    }

    /// The roster, without the workers that the user replaced or chose to continue without.
    pub fn seated(&self) -> impl Iterator<Item = &Seat> {
        self.roster.iter().filter(|seat| !self.left_out.contains(&seat.id))
    }

    pub fn seat(&self, worker: &WorkerId) -> Option<&Seat> {
        self.roster.iter().find(|seat| seat.id == *worker)
    }
}

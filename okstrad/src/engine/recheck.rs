//! The steps of a recheck, which runs an earlier run's tests again and calls no agent.

use super::reproduction::{Recheck, Reproduced, Reproduction};
use super::step::{RunStep, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecheckStep {
    RunTest,
}

#[derive(Clone, Debug)]
pub struct RecheckState {
    pub spec: Recheck,
    /// One for each of the spec's findings that has been tested so far.
    pub results: Vec<Reproduction>,
}

impl RecheckState {
    pub fn untested(&self) -> Option<&Reproduced> {
        self.spec.findings.get(self.results.len())
    }

    pub(super) fn step(&self) -> Step {
        if self.untested().is_some() { RecheckStep::RunTest.into() } else { RunStep::Assemble.into() }
    }
}

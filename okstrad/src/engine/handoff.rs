//! The steps of a release handoff.

use super::step::{RunStep, Step};
use super::work::{Action, HandoffLog, HandoffSpec};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandoffStep {
    Push,
    OpenPullRequest,
}

#[derive(Clone, Debug)]
pub struct HandoffState {
    pub spec: HandoffSpec,
    pub log: HandoffLog,
}

impl HandoffState {
    pub(super) fn step(&self) -> Step {
        match self.spec.action {
            Action::Push | Action::Pr if !self.log.pushed => HandoffStep::Push.into(),
            Action::Pr if self.log.pull_request.is_none() => HandoffStep::OpenPullRequest.into(),
            Action::Push | Action::Pr | Action::Skip => RunStep::Assemble.into(),
        }
    }
}

//! The steps of a technical verification, in which each worker tests the same facts.

use super::dispatch::DispatchKind;
use super::progress::Scoped;
use super::step::{RunStep, Step};

pub(super) fn steps(at: Scoped) -> Vec<Step> {
    let last = if at.has_accepted(DispatchKind::Experiment) { RunStep::Assemble } else { RunStep::Fail };
    at.batch_then(DispatchKind::Experiment, last)
}

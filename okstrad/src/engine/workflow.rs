//! The kinds of run, each with the state that only it has.

use super::discussion::Discussion;
use super::finding_list::recall::Recall;
use super::fix::FixState;
use super::handoff::HandoffState;
use super::planning::steps::PlanningState;
use super::progress::Progress;
use super::proof::ProofStep;
use super::recheck::RecheckState;
use super::scope::Scope;
use super::stages::steps::StagesState;
use super::step::{RunStep, Step};
use super::{analysis, experiments, work};

/// Built once, when a run is loaded.
#[derive(Clone, Debug)]
pub enum Workflow {
    /// The six analyses, and option selection.
    Analysis,
    Review,
    Recheck(RecheckState),
    Fix(FixState),
    Experiments(Vec<work::UnprovenFact>),
    Planning(PlanningState),
    Implementation(StagesState),
    FinalVerification(StagesState),
    Handoff(HandoffState),
    Discussion(Discussion),
}

impl Workflow {
    /// The steps that are due once the snapshot is taken and the user's check has run.
    pub(super) fn steps(&self, progress: &Progress) -> Vec<(Scope, Step)> {
        let whole_run = progress.whole_run();
        let steps = match self {
            Self::Review if progress.reuses().is_some() || progress.is_as_posted() => {
                vec![RunStep::Assemble.into()]
            }
            Self::Review if progress.recall.as_ref().and_then(Recall::next_retest).is_some() => {
                vec![ProofStep::Retest.into()]
            }
            Self::Analysis | Self::Review => analysis::steps(whole_run),
            Self::Recheck(state) => vec![state.step()],
            Self::Experiments(_) => experiments::steps(whole_run),
            Self::Planning(state) => state.steps(whole_run),
            Self::FinalVerification(state) => state.final_verification_steps(whole_run),
            Self::Handoff(state) => vec![state.step()],
            // These work in several scopes.
            Self::Fix(state) => return state.steps(progress),
            Self::Implementation(state) => return state.implementation_steps(progress),
            Self::Discussion(discussion) => return discussion.steps(progress),
        };
        steps.into_iter().map(|step| (Scope::RUN, step)).collect()
    }

    pub fn stages(&self) -> Option<&StagesState> {
        if let Self::Implementation(state) | Self::FinalVerification(state) = self {
            Some(state)
        } else {
            None
        }
    }

    pub fn planning(&self) -> Option<&PlanningState> {
        if let Self::Planning(state) = self { Some(state) } else { None }
    }
}

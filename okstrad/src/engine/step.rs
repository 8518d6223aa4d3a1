//! The steps that a run can take, and who takes them. Each workflow declares its own steps beside its rules.

use super::analysis::ConvergeStep;
use super::discussion::steps::DiscussStep;
use super::dispatch::DispatchKind;
use super::fix::FixStep;
use super::handoff::HandoffStep;
use super::planning::steps::PlanningStep;
use super::proof::ProofStep;
use super::recheck::RecheckStep;
use super::run::Hold;
use super::stages::steps::StageStep;

macro_rules! steps {
    ($($variant:ident($kind:ty),)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Step {
            $($variant($kind),)+
        }

        $(impl From<$kind> for Step {
            fn from(step: $kind) -> Self {
                Self::$variant(step)
            }
        })+
    };
}

steps! {
    Run(RunStep),
    Batch(BatchStep),
    Converge(ConvergeStep),
    Proof(ProofStep),
    Recheck(RecheckStep),
    Fix(FixStep),
    Plan(PlanningStep),
    Stage(StageStep),
    Handoff(HandoffStep),
    Discuss(DiscussStep),
}

/// The steps with which every run begins and ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStep {
    Snapshot,
    ApproveSetup,
    /// The run must run code, and no sandbox can be had.
    AwaitSandbox,
    Check,
    /// The run needs a result that no worker gave.
    Fail,
    Assemble,
    Close,
}

/// The steps with which every workflow sends prompts to its workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchStep {
    Publish(DispatchKind),
    Dispatch(DispatchKind),
    Await,
}

impl Step {
    pub const AWAIT: Self = Self::Batch(BatchStep::Await);
}

/// Who takes a step.
#[derive(Clone, Debug, PartialEq)]
pub enum Actor {
    /// The step leaves nothing to choose, so the daemon takes it even in a lead's run.
    Daemon,
    /// The step spends tokens or makes a decision. In a lead's run it waits for this command, and otherwise the daemon
    /// takes it.
    Lead(String),
    /// The run waits for the user.
    User(Hold),
}

impl Actor {
    pub fn is_lead(&self) -> bool {
        matches!(self, Self::Lead(_))
    }
}

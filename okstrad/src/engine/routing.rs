//! What a run's outcome means for its task.

use serde::{Deserialize, Serialize};

use super::keyword::keywords;
use super::task::TaskType;

keywords! {
    pub enum Direction {
        ContinueInvestigation = "continue-investigation",
        BeginImplementation = "begin-implementation",
        Approve = "approve",
        Reject = "reject",
        Hold = "hold",
        Incomplete = "incomplete",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub enum NextPhase {
    Phase(TaskType),
    PendingRoutingDecision,
    PendingReleaseHandoff,
    Done,
}

impl NextPhase {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Phase(phase) => phase.as_str(),
            Self::PendingRoutingDecision => "pending-routing-decision",
            Self::PendingReleaseHandoff => "pending-release-handoff",
            Self::Done => "done",
        }
    }

    pub fn phase(self) -> Option<TaskType> {
        if let Self::Phase(phase) = self { Some(phase) } else { None }
    }
}

impl From<NextPhase> for String {
    fn from(next: NextPhase) -> Self {
        next.as_str().into()
    }
}

impl TryFrom<String> for NextPhase {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let pending = [Self::PendingRoutingDecision, Self::PendingReleaseHandoff, Self::Done];
        pending
            .into_iter()
            .find(|next| next.as_str() == text)
            .map_or_else(|| text.parse().map(Self::Phase), Ok)
    }
}

/// The counts from which a run's direction and next phase are chosen.
#[derive(Clone, Copy, Debug)]
pub struct Findings {
    pub task_type: TaskType,
    pub cross_verified: bool,
    pub confirmed: usize,
    pub contested: usize,
    pub blocking_questions: usize,
    pub unproven_facts: usize,
}

/// The direction after a phase that produces findings. Later phases take theirs from the ledger.
pub fn direction(found: Findings) -> Direction {
    let leads_to_work = !matches!(
        found.task_type,
        TaskType::ProjectAnalysis | TaskType::FeatureAnalysis | TaskType::TechnicalVerification
    );
    if found.blocking_questions > 0 {
        Direction::Hold
    } else if leads_to_work && found.cross_verified && found.confirmed > found.contested {
        Direction::BeginImplementation
    } else {
        Direction::ContinueInvestigation
    }
}

/// An inconclusive phase is recommended again.
pub fn next_phase(found: Findings) -> NextPhase {
    use Direction::{BeginImplementation, ContinueInvestigation, Hold};
    NextPhase::Phase(match (found.task_type, direction(found)) {
        (same, Hold) => same,
        (TaskType::TechnicalVerification, _)
        | (TaskType::ErrorAnalysis | TaskType::RequirementsDiscovery, BeginImplementation) => {
            TaskType::OptionSelection
        }
        (TaskType::OptionSelection, _) if found.confirmed == 0 && found.unproven_facts > 0 => {
            TaskType::TechnicalVerification
        }
        (TaskType::OptionSelection, _) | (_, BeginImplementation) => {
            return NextPhase::PendingRoutingDecision;
        }
        (TaskType::ProjectAnalysis, ContinueInvestigation) if found.confirmed > 0 => {
            TaskType::RequirementsDiscovery
        }
        (TaskType::FeatureAnalysis, ContinueInvestigation) if found.confirmed > 0 => {
            TaskType::ChangeImpactAnalysis
        }
        (same, _) => same,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOLVED: Findings = Findings {
        task_type: TaskType::ErrorAnalysis,
        cross_verified: true,
        confirmed: 2,
        contested: 0,
        blocking_questions: 0,
        unproven_facts: 0,
    };

    #[test]
    fn only_a_cross_verified_unblocked_outcome_leads_on() {
        assert_eq!(next_phase(SOLVED).phase(), Some(TaskType::OptionSelection));
        for stuck in
            [Findings { blocking_questions: 1, ..SOLVED }, Findings { cross_verified: false, ..SOLVED }]
        {
            assert_eq!(next_phase(stuck).phase(), Some(TaskType::ErrorAnalysis));
        }
    }

    #[test]
    fn the_user_picks_an_option_unless_none_is_feasible_for_want_of_facts() {
        let options = Findings { task_type: TaskType::OptionSelection, unproven_facts: 1, ..SOLVED };
        assert_eq!(next_phase(options), NextPhase::PendingRoutingDecision);
        assert_eq!(
            next_phase(Findings { confirmed: 0, ..options }).phase(),
            Some(TaskType::TechnicalVerification)
        );
    }
}

//! What a run's outcome means for its task.

use super::keyword::keywords;
use super::task::TaskType;

keywords! {
    pub enum Direction {
        ContinueInvestigation = "continue-investigation",
        BeginImplementation = "begin-implementation",
        Hold = "hold",
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Findings {
    pub task_type: TaskType,
    pub cross_verified: bool,
    pub confirmed: usize,
    pub contested: usize,
    pub blocking_questions: usize,
}

pub fn direction(found: Findings) -> Direction {
    let leads_to_work = !matches!(found.task_type, TaskType::ProjectAnalysis | TaskType::FeatureAnalysis);
    if found.blocking_questions > 0 {
        Direction::Hold
    } else if leads_to_work && found.cross_verified && found.confirmed > found.contested {
        Direction::BeginImplementation
    } else {
        Direction::ContinueInvestigation
    }
}

/// An inconclusive phase is recommended again; `None` when analysis has nothing more to add.
pub fn next_phase(found: Findings) -> Option<TaskType> {
    match (direction(found), found.task_type) {
        (Direction::BeginImplementation, _) => None,
        (Direction::ContinueInvestigation, TaskType::ProjectAnalysis) if found.confirmed > 0 => {
            Some(TaskType::RequirementsDiscovery)
        }
        (Direction::ContinueInvestigation, TaskType::FeatureAnalysis) if found.confirmed > 0 => {
            Some(TaskType::ChangeImpactAnalysis)
        }
        (Direction::ContinueInvestigation | Direction::Hold, same) => Some(same),
    }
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
    };

    #[test]
    fn only_a_cross_verified_unblocked_outcome_leads_to_work() {
        assert_eq!((direction(SOLVED), next_phase(SOLVED)), (Direction::BeginImplementation, None));
        assert_eq!(direction(Findings { blocking_questions: 1, ..SOLVED }), Direction::Hold);
        let alone = Findings { cross_verified: false, ..SOLVED };
        assert_eq!(next_phase(alone), Some(TaskType::ErrorAnalysis));
    }
}

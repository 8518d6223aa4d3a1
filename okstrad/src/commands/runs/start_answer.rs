//! The result of a command that starts a run, or cannot yet.

use super::run_status::RunAnswer;
use crate::commands::action_required::ActionRequired;
use crate::commands::registry::Present;
use crate::commands::step_outcome::StepOutcome;
use crate::report::terminal::Style;
use crate::support::outputs::outputs;

outputs! {
    #[serde(untagged)]
    pub enum StartAnswer {
        Run(Box<RunAnswer>),
        ActionRequired(Box<ActionRequired>),
        Note(Box<StepOutcome>),
    }
}

impl StartAnswer {
    fn inner(&self) -> &dyn Present {
        match self {
            Self::Run(run) => &**run,
            Self::ActionRequired(pending) => &**pending,
            Self::Note(note) => &**note,
        }
    }
}

impl Present for StartAnswer {
    fn text(&self, style: Style) -> String {
        self.inner().text(style)
    }

    fn exit_code(&self) -> u8 {
        self.inner().exit_code()
    }
}

impl From<RunAnswer> for StartAnswer {
    fn from(run: RunAnswer) -> Self {
        Self::Run(Box::new(run))
    }
}

impl From<ActionRequired> for StartAnswer {
    fn from(pending: ActionRequired) -> Self {
        Self::ActionRequired(Box::new(pending))
    }
}

//! The result of a command that starts a run: the run, or what is needed before it can start.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::run_status::RunAnswer;
use crate::commands::action_required::ActionRequired;
use crate::commands::step_outcome::StepOutcome;
use crate::engine::work::HandoffSpec;
use crate::operation::registry::{Present, Question};
use crate::report::terminal::Style;
use crate::support::outputs::outputs;

outputs! {
    #[serde(untagged)]
    pub enum StartAnswer {
        Run(Box<RunAnswer>),
        ActionRequired(Box<ActionRequired>),
        DryRun(Box<StepOutcome<DryRun>>),
        /// Only a caller on a terminal is asked, so this is never a JSON result.
        #[serde(skip)]
        Question(Question),
    }

    /// What a handoff would do.
    pub struct DryRun {
        pub dry_run: bool,
        pub handoff: HandoffSpec,
        pub bases: Vec<String>,
        pub body_file: PathBuf,
        /// The commits that stop the push: those that are not the task's, and those that hold a secret.
        pub foreign_commits: Vec<String>,
        /// Each of the latter, with the secret's name.
        pub commits_with_secrets: BTreeMap<String, String>,
        /// As `git diff --stat` prints it.
        pub diff_summary: String,
    }
}

impl StartAnswer {
    fn inner(&self) -> &dyn Present {
        match self {
            Self::Run(run) => &**run,
            Self::ActionRequired(required) => &**required,
            Self::DryRun(dry_run) => &**dry_run,
            Self::Question(question) => question,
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

    fn question(&self) -> Option<&Question> {
        self.inner().question()
    }
}

impl From<RunAnswer> for StartAnswer {
    fn from(run: RunAnswer) -> Self {
        Self::Run(Box::new(run))
    }
}

impl From<ActionRequired> for StartAnswer {
    fn from(required: ActionRequired) -> Self {
        Self::ActionRequired(Box::new(required))
    }
}

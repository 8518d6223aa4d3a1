//! The result of a command that takes a step: a sentence, the step's own fields, and the next command.

use crate::driver::next_command::due_command;
use crate::engine::ids::RunId;
use crate::engine::progress::Progress;
use crate::operation::registry::Present;
use crate::report::terminal::Style;
use crate::support::outputs::outputs;
use crate::support::text;

outputs! {
    #[derive(serde::Deserialize)]
    #[schemars(rename = "{D}Outcome")]
    pub struct StepOutcome<D> {
        pub run: Option<RunId>,
        /// What was done, or had been done before.
        pub outcome: String,
        #[serde(flatten)]
        pub details: D,
        /// The next command to run.
        pub next: Option<String>,
        /// Printed instead of `outcome` and `next`, for a command whose output is a prompt or a document.
        #[serde(skip)]
        pub verbatim: Option<String>,
        #[serde(skip)]
        pub exit_code: u8,
    }
}

impl<D> StepOutcome<D> {
    pub fn new(outcome: impl Into<String>, details: D) -> Self {
        Self { run: None, outcome: outcome.into(), details, next: None, verbatim: None, exit_code: 0 }
    }

    pub fn of(progress: &Progress, outcome: impl Into<String>, details: D) -> Self {
        Self {
            run: Some(progress.run.id.clone()),
            next: due_command(progress),
            ..Self::new(outcome, details)
        }
    }

    pub fn then(self, command: String) -> Self {
        Self { next: Some(command), ..self }
    }

    pub fn map<E>(self, extend: impl FnOnce(D) -> E) -> StepOutcome<E> {
        let Self { run, outcome, details, next, verbatim, exit_code } = self;
        StepOutcome { run, outcome, details: extend(details), next, verbatim, exit_code }
    }

    /// For a check: the result is printed either way, and the exit code is 1 if it failed.
    pub fn failing_if(self, failed: bool) -> Self {
        Self { exit_code: u8::from(failed), ..self }
    }

    pub fn printing(self, text: String) -> Self {
        Self { verbatim: Some(text), ..self }
    }
}

impl<D: Send> Present for StepOutcome<D> {
    fn text(&self, _: Style) -> String {
        let next = self.next.as_ref().map(|command| format!("Next: {command}\n")).unwrap_or_default();
        text::strip_controls(
            &self.verbatim.clone().unwrap_or_else(|| format!("{}\n{next}", self.outcome.trim_end())),
        )
    }

    fn exit_code(&self) -> u8 {
        self.exit_code
    }
}

/// Declares an operation that answers with a [`StepOutcome`]: its params, name, access, result fields and handler.
macro_rules! step {
    ($params:ident, $name:literal, $access:ident, $details:ty, |$this:ident, $call:ident| $body:block) => {
        impl $crate::operation::registry::Operation for $params {
            const NAME: &'static str = $name;
            const ACCESS: $crate::operation::registry::Access = $crate::operation::registry::Access::$access;
            type Output = $crate::commands::step_outcome::StepOutcome<$details>;

            async fn run($this, $call: $crate::operation::call::Call) -> $crate::support::error::Result<Self::Output> $body
        }
    };
}
pub(crate) use step;

//! The answer of a command that has no result type of its own: a sentence, details, and the next command.

use serde_json::{Map, Value};

use super::registry::Present;
use crate::driver::next_command::due_command;
use crate::engine::ids::RunId;
use crate::engine::progress::Progress;
use crate::report::terminal::Style;
use crate::support::outputs::outputs;
use crate::support::text;

outputs! {
    pub struct StepOutcome {
        pub run: Option<RunId>,
        /// What was done, or had been done before.
        pub outcome: String,
        #[serde(flatten)]
        pub details: Map<String, Value>,
        /// The command that is due now.
        pub next: Option<String>,
        /// Printed alone, for a command whose output is a prompt.
        #[serde(skip)]
        pub verbatim: Option<String>,
        #[serde(skip)]
        pub exit_code: u8,
    }
}

impl StepOutcome {
    pub fn new(outcome: impl Into<String>, details: Value) -> Self {
        let details = if let Value::Object(details) = details { details } else { Map::new() };
        Self { run: None, outcome: outcome.into(), details, next: None, verbatim: None, exit_code: 0 }
    }

    pub fn of(progress: &Progress, outcome: impl Into<String>, details: Value) -> Self {
        Self {
            run: Some(progress.run.id.clone()),
            next: due_command(progress),
            ..Self::new(outcome, details)
        }
    }

    pub fn then(self, command: String) -> Self {
        Self { next: Some(command), ..self }
    }

    /// Adds the fields of an object to the details.
    pub fn with(mut self, details: Value) -> Self {
        self.details.extend(Self::new("", details).details);
        self
    }

    /// For a check, which answers in full and exits 1 if it does not hold.
    pub fn failing_if(self, failed: bool) -> Self {
        Self { exit_code: u8::from(failed), ..self }
    }

    pub fn printing(self, text: String) -> Self {
        Self { verbatim: Some(text), ..self }
    }
}

impl Present for StepOutcome {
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

/// Declares an operation that answers with a [`StepOutcome`]: its params, its name and its handler.
macro_rules! step {
    ($params:ident, $name:literal, $access:ident, |$this:ident, $call:ident| $body:block) => {
        impl $crate::commands::registry::Operation for $params {
            const NAME: &'static str = $name;
            const ACCESS: $crate::commands::registry::Access = $crate::commands::registry::Access::$access;
            type Output = $crate::commands::step_outcome::StepOutcome;

            async fn run($this, $call: $crate::commands::call::Call) -> $crate::support::error::Result<Self::Output> $body
        }
    };
}
pub(crate) use step;

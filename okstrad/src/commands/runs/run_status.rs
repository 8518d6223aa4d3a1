//! A run's status, as `run`, `wait` and `status` return it.

use std::path::PathBuf;

use super::task_status::{TaskProgress, TaskRow};
use crate::commands::task_state::TaskState;
use crate::engine::ids::RunId;
use crate::engine::routing::Direction;
use crate::engine::run::{Driver, Outcome, RunState, RunStatus};
use crate::engine::task::TaskType;
use crate::engine::work::Acceptance;
use crate::operation::call::Call;
use crate::operation::registry::Present;
use crate::report::assembly::{attempt_rows, token_usage};
use crate::report::terminal::{self, Length, Style};
use crate::report::{AttemptRow, Report, TokenUsage};
use crate::runtime::exports::{ReportFiles, RunFiles};
use crate::runtime::holds::{HoldText, explain_hold};
use crate::runtime::panes::summary::PaneSummary;
use crate::store::records;
use crate::support::clock;
use crate::support::error::Result;
use crate::support::outputs::outputs;
use crate::support::text::{self, count};

outputs! {
    #[derive(serde::Deserialize)]
    pub struct RunAnswer {
        pub run: RunId,
        pub task_key: String,
        pub task_type: TaskType,
        pub state: RunStatus,
        /// `budget`, `usage-limit`, `approval`, `conflict`, `signing` or `git-identity`, while the run is waiting.
        /// In a discussion also `subject`, `recovery`, `answer` or `decision`.
        pub waiting_for: Option<String>,
        /// Why the run is waiting or failed.
        pub message: Option<String>,
        pub hint: Option<String>,
        pub next_command: Option<String>,
        pub driver: Driver,
        pub run_manifest: PathBuf,
        pub report: Option<ReportFiles>,
        pub attempts: Vec<AttemptRow>,
        pub token_usage: TokenUsage,
        pub panes: PaneSummary,
        /// For a final verification: `accepted`, `conditional-accept` or `blocked`.
        pub verdict: Option<Acceptance>,
        #[serde(flatten)]
        pub task: TaskProgress,
        #[serde(skip)]
        pub findings: Option<Box<Report>>,
        #[serde(skip)]
        pub exit_code: u8,
    }
}

impl RunAnswer {
    pub async fn load(call: &Call, id: &RunId) -> Result<Self> {
        let mut tx = call.app.store.read().await?;
        let (run, attempts) = (tx.run(id).await?, attempt_rows(&tx.invocations(id).await?));
        let (state, task_state) =
            (call.app.shown_state(id, &run.state), TaskState::of_run(&mut tx, id).await?);
        let mut answer = Self {
            run: id.clone(),
            task_key: run.task.to_string(),
            task_type: run.task_type,
            state: state.status(),
            waiting_for: None,
            message: None,
            hint: None,
            next_command: None,
            driver: run.driver,
            run_manifest: RunFiles(&run).manifest(),
            report: None,
            token_usage: token_usage(attempts.iter()),
            attempts,
            panes: PaneSummary::read(&mut tx, id).await?,
            verdict: None,
            task: TaskProgress::of(&task_state.listed(), &task_state.ledger),
            findings: None,
            exit_code: 0,
        };
        match state {
            RunState::Running if run.driver == Driver::Lead => {
                answer.next_command = Some(format!("okstra next {id}"))
            }
            RunState::Running | RunState::Closing { .. } => {
                answer.next_command = Some(format!("okstra wait {id}"))
            }
            RunState::Waiting { hold } => {
                let HoldText { reason, message, command } = explain_hold(&hold, id);
                (answer.waiting_for, answer.message, answer.next_command, answer.exit_code) =
                    (Some(reason.into()), Some(message), Some(command), 3);
            }
            RunState::Closed { outcome: Outcome::Done } => {
                answer.findings = tx.get(id, records::REPORT).await?.map(Box::new);
                answer.next_command =
                    answer.findings.as_ref().map(|report| report.verdict.next_command.clone());
                answer.report = Some(ReportFiles::of(&run));
                answer.verdict = answer
                    .findings
                    .as_ref()
                    .and_then(|report| Some(report.phase.acceptance.as_ref()?.verdict));
                let has_fail_on = run.spec.review.as_ref().is_some_and(|review| review.fail_on.is_some());
                let direction = answer.findings.as_ref().map(|report| report.verdict.direction);
                let is_negative = direction == Some(Direction::Reject)
                    || (has_fail_on && direction == Some(Direction::Incomplete));
                answer.exit_code = if is_negative { 4 } else { 0 };
            }
            RunState::Closed { outcome: Outcome::Failed { message, hint, is_final, .. } } => {
                (answer.message, answer.hint, answer.exit_code) = (Some(message), Some(hint), 1);
                answer.next_command = (!is_final).then(|| format!("okstra resume {id}"));
            }
            RunState::Closed { outcome: Outcome::Cancelled } => answer.exit_code = 1,
        }
        Ok(answer)
    }

    /// Drops the findings and the exit code, for a command that succeeds whatever state the run is in.
    pub fn into_status(self) -> Self {
        Self { findings: None, exit_code: 0, ..self }
    }

    /// Sets exit code 5 if the wait timed out while the run was still running.
    pub fn timed_out(self) -> Self {
        Self { exit_code: if self.state == RunStatus::Running { 5 } else { self.exit_code }, ..self }
    }

    fn attempts_text(&self) -> String {
        let row = |attempt: &AttemptRow| {
            let waits = attempt
                .waiting_until
                .map(|until| format!("waits out a usage limit or an overload until {}", clock::clock(until)));
            let note =
                waits.or(attempt.error.as_ref().map(|error| text::clip(error, 110))).unwrap_or_default();
            vec![
                format!("  {}", attempt.worker),
                attempt.dispatch_kind.clone(),
                attempt.state.to_string(),
                note,
            ]
        };
        let usage = &self.token_usage;
        let spent = format!(
            "So far: {}; tokens {}; cost {}\n",
            count(usage.calls, "call"),
            usage.tokens(),
            usage.cost()
        );
        text::table(&self.attempts.iter().map(row).collect::<Vec<_>>())
            + if usage.calls > 0 { &spent } else { "" }
    }
}

/// Builds a task's row from its run's status, which lacks the title and the update time.
impl From<RunAnswer> for TaskRow {
    fn from(run: RunAnswer) -> Self {
        Self {
            task_key: run.task_key,
            title: String::new(),
            run: Some(run.run),
            task_type: Some(run.task_type),
            state: Some(run.state),
            updated_at: None,
            verdict: None,
            open_findings: None,
            todo: false,
            standing: run.task,
        }
    }
}

impl Present for RunAnswer {
    fn text(&self, style: Style) -> String {
        if let Some(screen) =
            self.findings.as_ref().and_then(|report| terminal::review::render(report, style))
        {
            return screen;
        }
        let mut text = match &self.findings {
            Some(report) => terminal::render(report, Length::Brief, style) + "\n",
            None => format!(
                "Run {} of {} ({}): {}\n{}",
                self.run,
                self.task_key,
                self.task_type,
                style.bold(self.state.as_str()),
                self.attempts_text()
            ),
        };
        if self.findings.is_none() && self.state == RunStatus::Done {
            text += &format!("Phases: {}\nThe task: {}\n", self.task.phases_line(), self.task.next_line());
        }
        let why = if self.waiting_for.is_some() { "Waiting" } else { "Failed" };
        let report = self
            .report
            .as_ref()
            .map(|files| format!("{}\n        {}", files.markdown.display(), files.html.display()));
        for (label, value) in
            [(why, &self.message), ("Hint", &self.hint), ("Report", &report), ("Next", &self.next_command)]
        {
            text.extend(
                value
                    .iter()
                    .filter(|value| !value.is_empty())
                    .map(|value| format!("{label}: {}\n", text::strip_controls(value))),
            );
        }
        text
    }

    fn exit_code(&self) -> u8 {
        self.exit_code
    }
}

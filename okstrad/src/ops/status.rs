//! Where a run stands.

use std::path::PathBuf;
use std::time::Duration;

use super::build::Dossier;
use super::exports::RunFiles;
use super::panes::PaneSummary;
use super::registry::{Access, Operation, Present, Registry, outputs, params};
use super::selector::Selector;
use super::task_status::TaskStanding;
use super::{Call, follow};
use crate::engine::build::ledger::Ledger;
use crate::engine::build::work::Acceptance;
use crate::engine::ids::RunId;
use crate::engine::routing::{Direction, NextPhase};
use crate::engine::run::{Driver, Hold, Outcome, Run, RunState, RunStatus};
use crate::engine::task::TaskType;
use crate::report::build::{attempt_rows, token_usage};
use crate::report::terminal::{self, Length, Style};
use crate::report::{AttemptRow, Report, TokenUsage};
use crate::store::listing::ListedTask;
use crate::store::records;
use crate::support::error::{Error, Kind, Result};
use crate::support::text::{self, count, one_line};

const RECENT_RUNS: u32 = 20;

pub fn register(registry: &mut Registry) {
    registry.add::<Status>().add::<Wait>();
}

outputs! {
    pub struct RunAnswer {
        pub run: RunId,
        pub task_key: String,
        pub task_type: TaskType,
        pub state: RunStatus,
        /// `budget`, `usage-limit`, `approval`, `conflict`, `signing` or `git-identity`, while the run is waiting.
        /// In a discussion also `subject`, `recovery`, `answer` or `decision`.
        pub waiting_for: Option<&'static str>,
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
        pub task: TaskStanding,
        #[serde(skip)]
        pub(super) findings: Option<Box<Report>>,
        #[serde(skip)]
        pub(super) exit_code: u8,
    }

    pub struct ReportFiles {
        pub json: PathBuf,
        pub markdown: PathBuf,
        pub html: PathBuf,
    }

    pub struct TaskList {
        pub project: PathBuf,
        pub tasks: Vec<TaskRow>,
    }

    pub struct TaskRow {
        pub task_key: String,
        pub title: String,
        /// These four are of its latest run, and null for a task that has none.
        pub run: Option<RunId>,
        pub task_type: Option<TaskType>,
        pub state: Option<RunStatus>,
        pub updated_at: Option<String>,
        /// A follow-up that nobody has begun.
        pub todo: bool,
        #[serde(flatten)]
        pub standing: TaskStanding,
    }
}

impl ReportFiles {
    pub fn of(run: &Run) -> Self {
        let own = RunFiles(run);
        Self { json: own.report("data.json"), markdown: own.report("md"), html: own.report("html") }
    }
}

/// What the run waits for, why, and the command that ends the wait.
pub fn explain_hold(hold: &Hold, run: &RunId) -> (&'static str, String, String) {
    let resume = |flags: String| format!("okstra resume {run} {flags}");
    let more = |spent: u64| spent.saturating_mul(2).max(spent.saturating_add(10));
    match hold {
        Hold::Calls { spent, limit } => (
            "budget",
            format!("the budget of {limit} calls is spent"),
            resume(format!("--max-calls {}", more(*spent))),
        ),
        Hold::Tokens { spent, limit } => (
            "budget",
            format!("the budget of {limit} tokens is spent: {spent} so far"),
            resume(format!("--max-tokens {}", more(*spent))),
        ),
        Hold::UsageLimit { worker } => (
            "usage-limit",
            format!("{worker} is at its usage limit. The run keeps trying, or can go on without it"),
            resume(format!("--without {worker}")),
        ),
        Hold::Repair { what, message } => (what.as_str(), message.clone(), format!("okstra resume {run}")),
        Hold::Discussion { what, message, command } => (what.as_str(), message.clone(), command.clone()),
        Hold::SetupApproval { commands } => {
            // Quoted as a string, so that nothing in a command can hide from the person who approves it.
            let listed: String = commands.iter().map(|command| format!("\n  {command:?}")).collect();
            (
                "approval",
                format!("to set a worktree up, .okstra/project.json wants to run:{listed}"),
                resume("--approve-setup".into()),
            )
        }
    }
}

/// The stored state, or a failure that could not be stored.
pub(super) fn shown_state(call: &Call, run: &RunId, stored: &RunState) -> RunState {
    let stuck = call.app.stuck_on(run).filter(|_| !matches!(stored, RunState::Closed { .. }));
    stuck.map_or(stored.clone(), |error| RunState::Closed {
        outcome: Outcome::Failed { message: error.message, hint: error.hint },
    })
}

impl RunAnswer {
    pub async fn load(call: &Call, id: &RunId) -> Result<Self> {
        let mut tx = call.app.store.read().await?;
        let (run, attempts) = (tx.run(id).await?, attempt_rows(&tx.invocations(id).await?));
        let (state, (number, task)) = (shown_state(call, id, &run.state), tx.task_of(id).await?);
        let dossier = Dossier::read(&mut tx, number, task).await?;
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
            task: TaskStanding::of(&dossier.listed(), &dossier.ledger),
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
                let (reason, message, command) = explain_hold(&hold, id);
                (answer.waiting_for, answer.message, answer.next_command, answer.exit_code) =
                    (Some(reason), Some(message), Some(command), 3);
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
                let is_negative = answer
                    .findings
                    .as_ref()
                    .is_some_and(|report| report.verdict.direction == Direction::Reject);
                answer.exit_code = if is_negative { 4 } else { 0 };
            }
            RunState::Closed { outcome: Outcome::Failed { message, hint } } => {
                (answer.message, answer.hint, answer.exit_code) = (Some(message), Some(hint), 1);
                answer.next_command = Some(format!("okstra resume {id}"));
            }
            RunState::Closed { outcome: Outcome::Cancelled } => answer.exit_code = 1,
        }
        Ok(answer)
    }

    /// For a command that succeeds by answering, whatever the answer.
    pub fn into_status(self) -> Self {
        Self { findings: None, exit_code: 0, ..self }
    }

    /// For a wait that ran out.
    pub fn timed_out(self) -> Self {
        Self { exit_code: if self.state == RunStatus::Running { 5 } else { self.exit_code }, ..self }
    }

    fn attempts_text(&self) -> String {
        let row = |attempt: &AttemptRow| {
            let waits = attempt
                .waiting_until
                .map(|until| format!("waits out a usage limit until {}", follow::clock(until)));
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

impl Present for RunAnswer {
    fn text(&self, style: Style) -> String {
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

#[derive(serde::Serialize, schemars::JsonSchema)]
#[serde(untagged)]
pub enum StatusAnswer {
    Run(Box<RunAnswer>),
    Task(Box<TaskRow>),
    Tasks(TaskList),
}

impl Present for StatusAnswer {
    fn text(&self, style: Style) -> String {
        let row = |task: &TaskRow| {
            let of_its_run = [
                task.run.as_ref().map(RunId::as_str),
                task.state.map(RunStatus::as_str).or(task.todo.then_some("todo")),
                task.task_type.map(TaskType::as_str),
            ];
            of_its_run
                .map(|cell| cell.unwrap_or("-").to_owned())
                .into_iter()
                .chain([one_line(&task.task_key), task.standing.next_line()])
                .collect()
        };
        match self {
            Self::Run(run) => run.text(style),
            Self::Task(task) if task.todo => format!(
                "Task {} is todo: {}\nNext: okstra run --task-key {}\n",
                task.task_key,
                one_line(&task.title),
                text::shell_word(&task.task_key)
            ),
            Self::Task(task) => {
                format!("Task {} has no runs yet.\nThe task: {}\n", task.task_key, task.standing.next_line())
            }
            Self::Tasks(list) if list.tasks.is_empty() => {
                format!("{} has no runs yet.\nNext: okstra run \"your question\"\n", list.project.display())
            }
            Self::Tasks(list) => {
                let head = ["Run", "State", "Type", "Task", "Next"].map(String::from).to_vec();
                text::table(&[head].into_iter().chain(list.tasks.iter().map(row)).collect::<Vec<_>>())
            }
        }
    }
}

params! {
    /// Show a run, or with none named the project's active and recent tasks
    pub struct Status {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
    }

    /// Wait until a run ends or needs you, then show its findings
    pub struct Wait {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// Give up after this long, with exit code 5. The run goes on
        #[arg(long, value_name = "SECONDS")]
        pub timeout: Option<f64>,
    }
}

impl Operation for Status {
    const NAME: &'static str = "status";
    const ACCESS: Access = Access::Read;
    type Output = StatusAnswer;

    async fn run(self, call: Call) -> Result<StatusAnswer> {
        if self.selector.is_given() {
            let run = match (self.selector.resolve(&call).await, &self.selector.run) {
                (Err(error), Some(key)) if error.kind == Kind::NotFound => {
                    let dossier = Dossier::of(&call, key).await.map_err(|_| error)?;
                    return Ok(StatusAnswer::Task(Box::new(TaskRow::of(
                        &call,
                        dossier.listed(),
                        &dossier.ledger,
                    ))));
                }
                (found, _) => found?,
            };
            return Ok(StatusAnswer::Run(Box::new(RunAnswer::load(&call, &run.id).await?.into_status())));
        }
        let root = call.repository()?.root;
        let mut rows = Vec::new();
        for task in call.app.store.tasks_of_project(&root, RECENT_RUNS).await? {
            // Most rows need nothing of it.
            let needs_ledger =
                task.runs.is_empty() || task.next_phase == Some(NextPhase::Phase(TaskType::Implementation));
            let ledger = if needs_ledger {
                call.app.store.read().await?.ledger(task.number).await?
            } else {
                Ledger::default()
            };
            rows.push(TaskRow::of(&call, task, &ledger));
        }
        Ok(StatusAnswer::Tasks(TaskList { project: root, tasks: rows }))
    }
}

impl TaskRow {
    fn of(call: &Call, task: ListedTask, ledger: &Ledger) -> Self {
        let last = task.runs.last();
        Self {
            task_key: task.key.to_string(),
            run: last.map(|run| run.id.clone()),
            task_type: last.map(|run| run.task_type),
            state: last.map(|run| shown_state(call, &run.id, &run.state).status()),
            updated_at: last.map(|run| run.updated_at.to_string()),
            todo: last.is_none() && ledger.plan().is_none(),
            standing: TaskStanding::of(&task, ledger),
            title: task.title,
        }
    }
}

pub fn timeout(seconds: Option<f64>) -> Result<Option<Duration>> {
    let usable =
        |seconds: f64| Duration::try_from_secs_f64(seconds.min(1e9)).ok().filter(|_| !seconds.is_nan());
    let wrong = || {
        Error::new(Kind::Usage, "--timeout must be a number of seconds, 0 or more")
            .hint("Leave it out to wait without limit.")
    };
    seconds.map(|seconds| usable(seconds).ok_or_else(wrong)).transpose()
}

impl Operation for Wait {
    const NAME: &'static str = "wait";
    const ACCESS: Access = Access::Read;
    type Output = RunAnswer;

    async fn run(self, call: Call) -> Result<RunAnswer> {
        let (timeout, run) = (timeout(self.timeout)?, self.selector.resolve(&call).await?);
        let after = call.app.store.read().await?.last_event(&run.id).await?;
        follow::to_the_end(&call, &run.id, after, timeout.map(|whole| whole.saturating_sub(call.waited)))
            .await
    }
}

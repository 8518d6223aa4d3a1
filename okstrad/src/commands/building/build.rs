//! `okstra build`: planning, implementation and final verification in sequence. It keeps no state of its own, so
//! running it again continues from the task's stored state.

use super::approval::{self, Proposal};
use super::decisions;
use super::handoff::{self, Release};
use crate::commands::action_required::ActionRequired;
use crate::commands::runs::options::{RunOptions, RunOverrides};
use crate::commands::runs::resume::Resume;
use crate::commands::runs::run_status::RunAnswer;
use crate::commands::runs::start_answer::StartAnswer;
use crate::commands::runs::{creation, progress_view};
use crate::commands::task_state::TaskState;
use crate::engine::ids::RunId;
use crate::engine::planning::reply::ApprovalReply;
use crate::engine::routing::NextPhase;
use crate::engine::run::{Driver, Outcome, Run, RunState, RunStatus};
use crate::engine::task::TaskType;
use crate::engine::work::{Acceptance, Action};
use crate::operation::call::{Call, ClientFile};
use crate::operation::registry::{Access, Operation, Present, Question, Registry, params};
use crate::report::Report;
use crate::runtime::roster;
use crate::support::error::{Error, Kind, Result};
use crate::support::text;

pub fn register(registry: &mut Registry) {
    registry.add::<Build>();
}

/// The options of `okstra run` that a build has no use for.
const NOT_FOR_A_BUILD: &[&str] = &[
    "task_type",
    "check",
    "reproduce",
    "repeat",
    "approve_setup",
    "lens",
    "max_candidates",
    "stage",
    "approved_plan",
];

params! {
    /// Plan a change, ask once, implement it stage by stage, verify it, and offer a pull request
    #[command(after_help = "It stops only for a blocking question, the approval and the push: on a terminal it asks, and \
otherwise it exits 3 and prints the command to run. `okstra build --task-key KEY` continues from there.")]
    #[command(mut_args = |arg| match arg.get_id().as_str() {
        "request" => arg.help("What to build, in your own words"),
        "base_ref" => arg.help("Build on this commit. Default: your last one"),
        "executor" => arg.help("The worker that writes. The others verify. Default: the first"),
        id if NOT_FOR_A_BUILD.contains(&id) => arg.hide(true),
        _ => arg,
    })]
    pub struct Build {
        #[command(flatten)]
        #[serde(flatten)]
        pub options: RunOptions,
        /// Follow the current run without retrying failures. Sent by a client that reconnects
        #[arg(long, hide = true)]
        pub reconnected: bool,
    }
}

impl Operation for Build {
    const NAME: &'static str = "build";
    const ACCESS: Access = Access::Write;
    type Output = StartAnswer;

    async fn run(self, call: Call) -> Result<StartAnswer> {
        let RunOptions { task_type, stage, check, reproduce, .. } = &self.options;
        if task_type.is_some() || stage.is_some() || check.is_some() || *reproduce {
            return Err(Error::new(
                Kind::Usage,
                "`build` runs every phase and stage, so it takes no --type, --stage, --check or --reproduce",
            )
            .hint("Use `okstra run` for a single phase or stage."));
        }
        BuildPipeline {
            call,
            options: self.options,
            overrides: RunOverrides::default(),
            may_retry: !self.reconnected,
        }
        .run()
        .await
    }
}

pub struct BuildPipeline {
    pub call: Call,
    pub options: RunOptions,
    /// Scripted workers mean that this is the demo, which answers its own questions.
    pub overrides: RunOverrides,
    /// Whether to retry a run that had already failed when the command started. Later failures are never retried.
    pub may_retry: bool,
}

enum Next {
    Continue,
    Stop(StartAnswer),
}

enum Reply {
    Typed(String),
    /// The command returns this question, and the client sends the command again with the user's answer.
    MustAsk(StartAnswer),
    NoTerminal,
}

impl BuildPipeline {
    pub async fn run(mut self) -> Result<StartAnswer> {
        if self.options.request.is_some() || self.options.brief.is_some() {
            let options =
                RunOptions { task_type: Some(TaskType::Planning), executor: None, ..self.options.clone() };
            let run = creation::create_for_daemon(&self.call, options, self.overrides.clone()).await?;
            self.options.task_key = Some(run.task.to_string());
            self.may_retry = false;
        }
        let no_task = || {
            Error::new(Kind::Usage, "there is no request")
                .hint("Say what to build, or continue a task with --task-key.")
        };
        let key = self.options.task_key.clone().ok_or_else(no_task)?;
        // A call id identifies one run. The later phases' runs are found through the task instead.
        self.call.id = None;
        loop {
            let task_state = TaskState::of(&self.call, &key).await?;
            let full_key = task_state.task.key.to_string();
            let root = task_state.task.root.to_string_lossy().into_owned();
            let executor = self.options.executor.iter().flat_map(|executor| ["--executor", executor]);
            let reconnect_args: Vec<_> =
                ["build", "--reconnected", "--task-key", &full_key, "--project-root", &root]
                    .into_iter()
                    .chain(executor)
                    .collect();
            let detach_message = format!(
                "\nDetached. The current run continues. To run the later phases: okstra build --task-key {}\n",
                task_state.key()
            );
            self.call.console.attach(&reconnect_args, &detach_message).await;
            if let Next::Stop(answer) = self.step(task_state).await? {
                return Ok(answer);
            }
            self.may_retry = false;
        }
    }

    async fn stop_at(&self, run: &RunId) -> Result<Next> {
        Ok(Next::Stop(RunAnswer::load(&self.call, run).await?.into()))
    }

    async fn step(&self, mut task_state: TaskState) -> Result<Next> {
        if task_state.open_run().is_some_and(|open| open.task_type == TaskType::Discussion) {
            return Err(Error::new(
                Kind::Refused,
                format!("task {} has an open discussion", task_state.task.key),
            )
            .hint(format!("Complete it first: okstra discuss {}", task_state.key())));
        }
        if let Some(last) = task_state.open_run().or(task_state.last_phase()) {
            let can_be_resumed = matches!(
                last.state,
                RunState::Waiting { .. }
                    | RunState::Closed { outcome: Outcome::Failed { is_freed: false, .. } }
            ) || (last.driver == Driver::Lead && last.state.is_active());
            let is_outdated =
                task_state.has_changed_since(&*self.call.app.store.progress(&last.id).await?, &self.call);
            if self.may_retry
                && can_be_resumed
                && !is_outdated
                && (last.state.is_active()
                    || task_state.ledger.next_phase().is_none_or(|next| next.phase() == Some(last.task_type)))
            {
                let resume = Resume {
                    max_calls: self.options.max_calls,
                    max_tokens: self.options.max_tokens,
                    no_sandbox: self.options.no_sandbox,
                    ..Default::default()
                };
                return resume.reactivate(&self.call, last, Driver::Daemon).await.map(|()| Next::Continue);
            }
            if last.state.status() == RunStatus::Running && self.call.app.stuck_on(&last.id).is_none() {
                return self.follow(last).await;
            }
            if !self.may_retry && RunAnswer::load(&self.call, &last.id).await?.exit_code() != 0 {
                return self.stop_at(&last.id).await;
            }
        }
        if let Some(next) = self.blocking_question(&mut task_state).await? {
            return Ok(next);
        }
        let ledger = &task_state.ledger;
        let must_plan_again = ledger.answered_since_plan && ledger.approval.is_none();
        match ledger.next_phase().filter(|_| !must_plan_again).unwrap_or(NextPhase::Phase(TaskType::Planning))
        {
            NextPhase::Phase(phase) => self.start(&task_state, phase).await,
            NextPhase::PendingReleaseHandoff => self.ship(&mut task_state).await,
            NextPhase::PendingRoutingDecision | NextPhase::Done => {
                let last = task_state
                    .last_phase()
                    .ok_or_else(|| Error::internal("a task was judged without a run"))?;
                let answer = RunAnswer::load(&self.call, &last.id).await?;
                let is_conditional = ledger
                    .judgement
                    .as_ref()
                    .is_some_and(|judgement| judgement.verdict == Acceptance::Conditional);
                Ok(Next::Stop(
                    RunAnswer { exit_code: if is_conditional { 3 } else { answer.exit_code }, ..answer }
                        .into(),
                ))
            }
        }
    }

    async fn follow(&self, run: &Run) -> Result<Next> {
        progress_view::watch(&self.call, &run.id, 0, None, |progress| {
            progress.run.state.status() != RunStatus::Running
        })
        .await?;
        Ok(Next::Continue)
    }

    /// `key` distinguishes this question from the others that the same command may ask.
    fn ask(&self, key: &str, prompt: &str) -> Reply {
        let key = format!("?{key}");
        match self.call.files.get(&key) {
            Some(ClientFile::Text(line)) => Reply::Typed(line.trim().into()),
            None if self.call.console.can_ask() => {
                Reply::MustAsk(StartAnswer::Question(Question { key, prompt: text::strip_controls(prompt) }))
            }
            Some(_) | None => Reply::NoTerminal,
        }
    }

    async fn blocking_question(&self, task_state: &mut TaskState) -> Result<Option<Next>> {
        let ledger = &task_state.ledger;
        if ledger.approval.is_some() {
            return Ok(None);
        }
        let reports = task_state.reports(&mut self.call.app.store.read().await?).await?;
        let leading_up = task_state.last_phase().filter(|run| run.task_type.leads_up_to_a_plan());
        let its_report =
            reports.iter().filter(|report| leading_up.is_some_and(|run| run.id == report.header.run));
        let before_the_plan = ledger.first_blocking(its_report.flat_map(Report::questions));
        let Some(question) = before_the_plan.or_else(|| approval::blocking_question(ledger, &reports)) else {
            return Ok(None);
        };
        let required = approval::answer_required(task_state, &question);
        let prompt = format!("\n{}\nYour answer: ", required.message);
        match self.ask(&text::sha256(&question.text), &prompt) {
            Reply::MustAsk(question) => Ok(Some(Next::Stop(question))),
            Reply::Typed(answer) if !answer.is_empty() => {
                decisions::answer(&self.call, task_state, question.text, &answer).await?;
                Ok(Some(Next::Continue))
            }
            Reply::Typed(_) | Reply::NoTerminal => Ok(Some(Next::Stop(required.into()))),
        }
    }

    async fn start(&self, task_state: &TaskState, phase: TaskType) -> Result<Next> {
        match self.create_run(task_state, phase).await? {
            Ok(_) => Ok(Next::Continue),
            Err(required) => self.ask_for_approval(*required).await,
        }
    }

    async fn create_run(
        &self,
        task_state: &TaskState,
        phase: TaskType,
    ) -> Result<Result<Run, Box<ActionRequired>>> {
        // Later phases inherit the workers and budgets of the previous one.
        let previous = task_state
            .phases()
            .rfind(|run| !run.spec.roster.is_empty() && !run.task_type.leads_up_to_a_plan());
        let seats = previous
            .filter(|run| self.options.workers.is_empty() && !run.spec.scripted)
            .into_iter()
            .flat_map(|run| &run.spec.roster);
        let inherited = seats.map(|seat| roster::entry(&seat.provider, seat.model_name()));
        let options = RunOptions {
            task_type: Some(phase),
            task_key: Some(task_state.task.key.to_string()),
            workers: self.options.workers.iter().cloned().chain(inherited).collect(),
            executor: self.options.executor.clone().filter(|_| phase == TaskType::Implementation),
            quick: self.options.quick || previous.is_some_and(|run| run.spec.quick),
            max_calls: self.options.max_calls.or(previous.and_then(|run| run.budget.max_calls)),
            max_tokens: self.options.max_tokens.or(previous.and_then(|run| run.budget.max_tokens)),
            request: None,
            brief: None,
            clarification_response: None,
            ..self.options.clone()
        };
        let overrides = previous.filter(|run| run.spec.scripted).map_or(self.overrides.clone(), |run| {
            RunOverrides { roster: Some(run.spec.roster.clone()), scripted: true, ..Default::default() }
        });
        creation::create(&self.call, options, Driver::Daemon, overrides).await
    }

    /// Stops at once if `required` is anything other than the plan's approval.
    async fn ask_for_approval(&self, required: ActionRequired) -> Result<Next> {
        let Some(digest) = required.digest.clone() else { return Ok(Next::Stop(required.into())) };
        // Read again, since showing the plan has added to the ledger.
        let task_state = &mut TaskState::of(&self.call, &required.task_key).await?;
        if self.overrides.scripted {
            let message = format!("\n{} The demo approves it for you.\n\n", required.message);
            self.call.console.print_progress(&message).await;
            return approval::approve(&self.call, task_state, Some(&digest), &[])
                .await
                .map(|_| Next::Continue);
        }
        let full_files = Proposal::load(&self.call, task_state).await?.forecast.full_files;
        let to_waive: Vec<_> = full_files.into_iter().map(|file| file.path).collect();
        let waive = if to_waive.is_empty() {
            ""
        } else {
            "`w` approves it and waives the size gate for those files. "
        };
        let prompt = format!(
            "\n{}\n{waive}To have it planned again, type what should change.\nApprove it? [y/N] ",
            required.message
        );
        // A planner may return the same plan, and the feedback that asked for it must not be taken again.
        let line = match self.ask(&format!("{digest}-{}", task_state.runs.len()), &prompt) {
            Reply::MustAsk(question) => return Ok(Next::Stop(question)),
            Reply::Typed(line) => line,
            Reply::NoTerminal => String::new(),
        };
        let waivers = match ApprovalReply::read(&line) {
            ApprovalReply::Approve => Vec::new(),
            ApprovalReply::Waive if !to_waive.is_empty() => to_waive,
            ApprovalReply::Feedback(words) => {
                decisions::give_feedback(&self.call, task_state, words).await?;
                return self.create_run(task_state, TaskType::Planning).await.map(|_| Next::Continue);
            }
            ApprovalReply::Waive | ApprovalReply::Stop => return Ok(Next::Stop(required.into())),
        };
        approval::approve(&self.call, task_state, Some(&digest), &waivers).await.map(|_| Next::Continue)
    }

    async fn ship(&self, task_state: &mut TaskState) -> Result<Next> {
        let commit = handoff::record_verified(&self.call, task_state).await?;
        let mut release = Release {
            action: Some(if self.overrides.scripted { Action::Push } else { Action::Pr }),
            ..Default::default()
        };
        let mut draft = match release.draft(&self.call, task_state).await {
            Ok(draft) => draft,
            Err(error) if matches!(error.kind, Kind::NotFound | Kind::Git) => {
                let message = format!(
                    "The work is accepted, on the branch {}. It cannot be shipped: {}.",
                    task_state.task.key.branch("task"),
                    error.message
                );
                return Ok(Next::Stop(
                    ActionRequired::new(
                        task_state,
                        Some(TaskType::ReleaseHandoff),
                        "handoff",
                        message,
                        format!("okstra handoff release {} --action skip", task_state.key()),
                    )
                    .into(),
                ));
            }
            Err(error) => return Err(error),
        };
        if let Some(stop) = draft.stopped(task_state) {
            return Ok(Next::Stop(stop.into()));
        }
        if !self.overrides.scripted {
            let question = format!(
                "\nThe work is accepted.\n\n{}\nEdit it now if you wish. Type the base branch to open the pull request, `push` to push only, or nothing to stop: ",
                draft.shown()
            );
            // The answer applies only to the commits that were shown with the question.
            let shown_commits = draft.spec.commits.clone();
            match self.ask(&text::sha256(commit + &shown_commits.concat()), &question) {
                Reply::MustAsk(question) => return Ok(Next::Stop(question)),
                Reply::Typed(line) if line == "push" => release.action = Some(Action::Push),
                Reply::Typed(base) if !base.is_empty() => {
                    release.base = Some(base);
                    release.body_file = Some(draft.body_file.clone());
                }
                Reply::Typed(_) | Reply::NoTerminal => {
                    return Ok(Next::Stop(draft.pending(task_state).into()));
                }
            }
            draft = release.draft(&self.call, task_state).await?;
            if draft.spec.commits != shown_commits || draft.stopped(task_state).is_some() {
                return Ok(Next::Stop(
                    draft.stopped(task_state).unwrap_or_else(|| draft.pending(task_state)).into(),
                ));
            }
        }
        release.ship(&self.call, task_state, draft.spec).await.map(|_| Next::Continue)
    }
}

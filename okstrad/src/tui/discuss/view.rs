//! Loads the discussion from the daemon, and sends it commands.

use serde::Deserialize;

use crate::client::Client;
use crate::commands::discussion::follow_ups::{Links, ListedLink};
use crate::commands::discussion::selector::DiscussionSelector;
use crate::commands::discussion::status::{ShowRecord, Status, Unregistered};
use crate::commands::runs::run_status::RunAnswer;
use crate::commands::runs::status::{self, StatusAnswer};
use crate::commands::selector::Selector;
use crate::engine::attempt::AttemptStatus;
use crate::engine::discussion::{Discussion, Phase};
use crate::engine::dispatch::DispatchKind;
use crate::engine::run::{Awaited, Driver, RunStatus};
use crate::report::AttemptRow;
use crate::support::error::{Error, Kind, Result};

#[derive(Clone)]
pub struct Daemon {
    pub client: Client,
    pub key: String,
}

pub struct View {
    pub key: String,
    pub title: String,
    /// Present until the subject is confirmed.
    pub request: Option<String>,
    pub seq: i64,
    pub workers: Vec<String>,
    pub discussion: Discussion,
    /// What `okstra status` says of its run.
    pub run: RunAnswer,
    /// The rows of `okstra discussion links`.
    pub links: Vec<ListedLink>,
    /// The revisions that the Memory Book lacks, each with why and what to do.
    pub unregistered: Vec<Unregistered>,
}

/// What a refusal, a step's outcome and a run's status have to say.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CommandResult {
    error: Option<Error>,
    outcome: String,
    message: Option<String>,
    hint: Option<String>,
}

/// The later paragraphs are meant for a lead, such as a cycle's full instruction.
fn first_paragraph(outcome: &str) -> String {
    outcome.split("\n\n").next().unwrap_or_default().into()
}

impl Daemon {
    fn selector(&self) -> DiscussionSelector {
        DiscussionSelector { key: Some(self.key.clone()), run_manifest: None }
    }

    pub fn view(&self) -> Result<View> {
        let status = self.client.call(Status { selector: self.selector(), after: None })?;
        let record = self.client.call(ShowRecord { selector: self.selector() })?.details;
        let links = self.client.call(Links { selector: self.selector() })?.details.links;
        let selector = Selector { run: Some(status.run.to_string()), run_manifest: None };
        let StatusAnswer::Run(run) = self.client.call(status::Status { selector })? else {
            return Err(Error::internal("a run's id named no run"));
        };
        Ok(View {
            key: status.task_key,
            title: status.title,
            request: status.request,
            seq: status.seq,
            workers: status.workers.iter().map(ToString::to_string).collect(),
            unregistered: status.memory_registration,
            discussion: Discussion::of(record.entries),
            links,
            run: *run,
        })
    }

    /// Waits for an event after `seq`, and returns the sequence number of the latest.
    pub fn change_after(&self, seq: i64) -> Result<i64> {
        Ok(self.client.call(Status { selector: self.selector(), after: Some(seq) })?.seq)
    }

    /// Runs `okstra` with these arguments, and returns the summary that it prints.
    pub fn command(&self, argv: Vec<String>) -> Result<String> {
        let argv = [vec!["--json".to_owned()], argv].concat();
        let printed = self.client.command(&argv)?;
        let answer: CommandResult = serde_json::from_str(&printed.stdout).unwrap_or_default();
        match (answer.error, printed.exit_code) {
            (Some(error), _) => Err(error),
            (None, 0 | 3) => Ok(first_paragraph(&answer.outcome)),
            (None, _) => Err(Error::new(Kind::Refused, answer.message.unwrap_or_default())
                .hint(answer.hint.unwrap_or_default())),
        }
    }
}

impl View {
    pub fn is_working(&self) -> bool {
        self.run.state == RunStatus::Running && self.run.driver == Driver::Daemon
    }

    /// What has stopped the run, other than the user's turn, and the command that starts it again.
    pub fn why_stopped(&self) -> Option<(String, Vec<String>)> {
        let run = &self.run;
        let restart = ["run", "--type", "discussion", "--task-key", &self.key].map(String::from).to_vec();
        let message = run.message.as_deref().unwrap_or_default();
        let is_users_turn = run.waiting_for.as_ref().is_some_and(|what| what.parse::<Awaited>().is_ok());
        let why = match run.state {
            _ if self.discussion.phase() == Phase::Completed => return None,
            RunStatus::Running if self.is_working() => return None,
            RunStatus::Running => {
                "A lead has been taking this discussion's steps. okstra can take them from here".into()
            }
            RunStatus::Waiting if is_users_turn => return None,
            RunStatus::Waiting => {
                let argv = shlex::split(run.next_command.as_deref().unwrap_or_default())?.into_iter().skip(1);
                return Some((format!("The run waits: {message}"), argv.collect()));
            }
            RunStatus::Failed => {
                format!("The run failed: {message}\n{}", run.hint.as_deref().unwrap_or_default())
            }
            RunStatus::Done | RunStatus::Cancelled => {
                "The discussion's run has ended. Its record is kept, and a new run can go on from it".into()
            }
        };
        Some((why, restart))
    }

    /// What each worker is doing.
    pub fn activity(&self) -> Vec<String> {
        let attempts = self.run.attempts.iter();
        let line = |attempt: &AttemptRow| {
            let doing = match (attempt.state, attempt.dispatch_kind.parse::<DispatchKind>()) {
                (AttemptStatus::Queued, _) if attempt.waiting_until.is_some() => {
                    "waits out a usage limit or an overload"
                }
                (AttemptStatus::Queued, _) => "is queued",
                (AttemptStatus::Running, Ok(DispatchKind::Initial)) => "is researching",
                (AttemptStatus::Running, Ok(DispatchKind::Grouping)) => "is grouping the findings",
                (AttemptStatus::Running, Ok(DispatchKind::Question)) => "is answering you",
                (AttemptStatus::Running, _) => "is checking the others' findings",
                _ => return None,
            };
            Some(format!("{} {doing}", attempt.worker))
        };
        attempts.filter_map(line).collect()
    }
}

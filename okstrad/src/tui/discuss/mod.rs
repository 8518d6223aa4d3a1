//! `okstra discuss`: a discussion on a terminal, for a user with no lead. It keeps no state of its own: each reply
//! becomes the command that a lead would give.

mod concluding;
mod conversation;
mod editor;
mod evidence;
mod prompt;
mod screen;
mod session;
mod topics;
mod view;

use std::io::{IsTerminal, stdin, stdout};

use crate::client::{Context, LocalCommand};
use crate::engine::task;
use crate::operation::registry::{Access, Answer, Present};
use crate::report::terminal::Style;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::text::shell_word;
use view::{Daemon, View};

/// Talk a question through with the agents, one step at a time, and decide it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  okstra discuss retries \"should failed payments be retried from a queue?\"
  okstra discuss retries")]
pub struct Discuss {
    /// The discussion's task: project:group:id, group/id or id
    key: String,
    /// To open a new discussion: a sentence or a link
    request: Option<String>,
    /// For a new one: the roster, such as claude:opus,codex
    #[arg(long, value_name = "PROVIDER[:MODEL],...", requires = "request")]
    workers: Option<String>,
}

outputs! {
    pub struct DiscussOutcome {
        task_key: String,
        research_goes_on: bool,
    }
}

impl Present for DiscussOutcome {
    fn text(&self, _: Style) -> String {
        let going = if self.research_goes_on { ", and the workers keep running" } else { "" };
        format!(
            "Everything is recorded{going}. To come back: okstra discuss {}\n",
            shell_word(&self.task_key)
        )
    }
}

impl Discuss {
    /// The arguments with which `okstra run` opens it.
    fn run_arguments(&self, request: &str) -> Vec<String> {
        let open = ["--type=discussion", &format!("--task-key={}", self.key)].map(String::from);
        let roster = self.workers.iter().map(|workers| format!("--workers={workers}"));
        open.into_iter().chain(roster).chain(["--".into(), request.into()]).collect()
    }

    fn without_a_terminal(&self) -> Error {
        let status = format!("okstra discussion status {}", shell_word(&self.key));
        let mut hint = format!("`{status}` gives the next question, and the command that answers it.");
        if let Some(request) = &self.request {
            let words: Vec<_> = self.run_arguments(request).iter().map(|word| shell_word(word)).collect();
            hint += &format!(" To open a new one first: okstra run {}", words.join(" "));
        }
        Error::new(Kind::Usage, "`okstra discuss` needs a terminal").hint(hint)
    }

    /// Repeating the command that opened a discussion resumes it, so rerunning it from shell history costs nothing.
    fn find_or_open(&self, daemon: &Daemon) -> Result<View> {
        let key = shell_word(&self.key);
        match (daemon.view(), &self.request) {
            (Err(error), Some(request)) if error.kind == Kind::NotFound => {
                daemon
                    .command([vec!["run".into(), "--detach".into()], self.run_arguments(request)].concat())?;
                daemon.view()
            }
            (Err(error), None) if error.kind == Kind::NotFound => {
                Err(error.hint(format!("To open one: okstra discuss {key} \"the question\"")))
            }
            (Ok(view), Some(request)) if view.title != task::title(request.trim()) => {
                Err(Error::new(Kind::Refused, format!("task {} already has a discussion", view.key))
                    .hint(format!("Continue it with `okstra discuss {key}`, or name another task.")))
            }
            (found, _) => found,
        }
    }
}

impl LocalCommand for Discuss {
    const NAME: &'static str = "discuss";
    const ACCESS: Access = Access::Write;

    fn run(self, context: &Context) -> Result<impl Answer + 'static> {
        if context.json || !stdin().is_terminal() || !stdout().is_terminal() {
            return Err(self.without_a_terminal());
        }
        let mut daemon = Daemon { client: context.client()?, key: self.key.clone() };
        let view = self.find_or_open(&daemon)?;
        daemon.key = view.key.clone();
        let view = session::run(daemon, view)?;
        Ok(DiscussOutcome { research_goes_on: view.is_working(), task_key: view.key })
    }
}

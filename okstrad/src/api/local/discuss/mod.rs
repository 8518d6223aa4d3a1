//! `okstra discuss`: a discussion on a terminal, for a user with no lead. It keeps no state of its own: each reply
//! becomes the command that a lead would give.

mod conversation;
mod editor;
mod evidence;
mod screen;
mod topics;
mod view;

use std::io::{IsTerminal, stdin, stdout};
use std::sync::mpsc::{self, Sender};

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::crossterm::execute;

use self::conversation::{Conversation, Moved, Reply};
use self::screen::{Notice, Screen, Tab};
use self::view::{Daemon, View};
use super::{Context, LocalCommand};
use crate::engine::task;
use crate::ops::registry::{Access, Answer, Present, outputs};
use crate::report::terminal::Style;
use crate::support::error::{Error, Kind, Result};
use crate::support::text::shell_word;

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
    pub struct Parting {
        task_key: String,
        research_goes_on: bool,
    }
}

impl Present for Parting {
    fn text(&self, _: Style) -> String {
        let going = if self.research_goes_on { ", and the workers go on" } else { "" };
        format!(
            "Everything is recorded{going}. To come back: okstra discuss {}\n",
            shell_word(&self.task_key)
        )
    }
}

enum Wake {
    Typed(Event),
    Changed,
    Lost(Error),
}

fn terminal_failed(error: std::io::Error) -> Error {
    Error::new(Kind::Io, format!("the terminal cannot be used: {error}"))
        .hint("`okstra discussion --help` lists the same steps as commands.")
}

impl Discuss {
    /// The words that opened a discussion only come back to it, so that a command from the shell's history spends nothing.
    fn find_or_open(&self, daemon: &Daemon) -> Result<View> {
        let key = shell_word(&self.key);
        match (daemon.view(), &self.request) {
            (Err(error), Some(request)) if error.kind == Kind::NotFound => {
                let open = ["run", "--type=discussion", "--detach", &format!("--task-key={}", self.key)]
                    .map(String::from);
                let roster = self.workers.iter().map(|workers| format!("--workers={workers}"));
                daemon.command(
                    open.into_iter().chain(roster).chain(["--".into(), request.clone()]).collect(),
                )?;
                daemon.view()
            }
            (Err(error), None) if error.kind == Kind::NotFound => {
                Err(error.hint(format!("To open one: okstra discuss {key} \"the question\"")))
            }
            (Ok(view), Some(request)) if view.title != task::title(request.trim()) => {
                Err(Error::new(Kind::Refused, format!("task {} already has a discussion", view.key))
                    .hint(format!("Go on with `okstra discuss {key}`, or name another task.")))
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
            let status = format!("okstra discussion status {}", shell_word(&self.key));
            return Err(Error::new(Kind::Usage, "`okstra discuss` needs a terminal")
                .hint(format!("`{status}` gives the next question, and the command that answers it.")));
        }
        let mut daemon = Daemon { env: context.env.clone(), cwd: context.folder()?, key: self.key.clone() };
        let view = self.find_or_open(&daemon)?;
        daemon.key = view.key.clone();

        let mut terminal = ratatui::try_init().map_err(terminal_failed)?;
        let _ = execute!(stdout(), event::EnableBracketedPaste);
        let mut session =
            Session { conversation: Conversation::new(&view), screen: Screen::default(), daemon, view };
        let ended = session.run(&mut terminal);
        let _ = execute!(stdout(), event::DisableBracketedPaste);
        ratatui::restore();
        ended.map(|()| Parting { research_goes_on: session.view.is_working(), task_key: session.view.key })
    }
}

struct Session {
    daemon: Daemon,
    view: View,
    conversation: Conversation,
    screen: Screen,
}

/// Forwards what `next` waits for, on a thread that ends with the process.
fn forward(wakes: &Sender<Wake>, mut next: impl FnMut() -> Result<Wake> + Send + 'static) {
    let wakes = wakes.clone();
    std::thread::spawn(move || {
        loop {
            let wake = next().unwrap_or_else(Wake::Lost);
            if matches!(wake, Wake::Lost(_)) | wakes.send(wake).is_err() {
                break;
            }
        }
    });
}

impl Session {
    fn run(&mut self, terminal: &mut DefaultTerminal) -> Result<()> {
        let (wakes, woken) = mpsc::channel();
        let (daemon, mut seq) = (self.daemon.clone(), self.view.seq);
        forward(&wakes, || event::read().map(Wake::Typed).map_err(terminal_failed));
        forward(&wakes, move || daemon.change_after(seq).map(|latest| seq = latest).map(|()| Wake::Changed));
        loop {
            self.draw(terminal)?;
            match woken.recv().map_err(Error::internal)? {
                Wake::Lost(error) => return Err(error),
                Wake::Changed => self.refresh()?,
                Wake::Typed(Event::Paste(text)) => self.screen.editor.insert(&text),
                Wake::Typed(Event::Key(key)) if key.kind == KeyEventKind::Release => {}
                Wake::Typed(Event::Key(key)) if self.is_leaving(key) => return Ok(()),
                Wake::Typed(Event::Key(KeyEvent { code: KeyCode::Enter, .. })) => self.reply(terminal)?,
                Wake::Typed(Event::Key(KeyEvent { code: KeyCode::Esc, .. })) => {
                    self.conversation.step_aside(&self.view);
                    self.screen.notice = None;
                }
                Wake::Typed(Event::Key(key)) => self.screen.press(key),
                Wake::Typed(_) => {}
            }
        }
    }

    fn is_leaving(&self, key: KeyEvent) -> bool {
        key.modifiers == KeyModifiers::CONTROL
            && (key.code == KeyCode::Char('c')
                || (key.code == KeyCode::Char('d') && self.screen.editor.is_empty()))
    }

    fn draw(&mut self, terminal: &mut DefaultTerminal) -> Result<()> {
        let prompt = self.conversation.prompt(&self.view);
        terminal.draw(|frame| self.screen.draw(frame, &self.view, &prompt)).map(drop).map_err(terminal_failed)
    }

    fn refresh(&mut self) -> Result<()> {
        let before = std::mem::replace(&mut self.view, self.daemon.view()?);
        if evidence::freshness(&before) != evidence::freshness(&self.view) {
            self.screen.show(Tab::Evidence);
            self.screen.notice = None;
        }
        let Some(moved) = self.conversation.catch_up(&self.view) else { return Ok(()) };
        let warning = match moved {
            Moved::Draft => Some("The draft moved. Read it again before you complete it."),
            Moved::Question if self.screen.editor.is_empty() => None,
            Moved::Question => Some("The question has changed. Read it before you send that."),
        };
        self.screen.notice = warning.map(|warning| Notice::Wrong(warning.into()));
        Ok(())
    }

    fn reply(&mut self, terminal: &mut DefaultTerminal) -> Result<()> {
        let argv = match self.conversation.reply(&self.view, &self.screen.editor.text()) {
            Reply::Unfit(why) => {
                if !self.conversation.prompt(&self.view).choices.is_empty() {
                    self.screen.editor.clear();
                }
                self.screen.notice = Some(Notice::Wrong(why));
                return Ok(());
            }
            Reply::Noted => {
                self.screen.editor.clear();
                self.screen.notice = None;
                if self.conversation.is_about_the_draft() {
                    self.screen.show(Tab::Draft);
                }
                return Ok(());
            }
            Reply::Command(argv) => argv,
        };
        self.screen.notice = Some(Notice::Done("One moment…".into()));
        self.draw(terminal)?;
        let outcome = self.daemon.command(argv);
        self.refresh()?;
        self.screen.notice = Some(match outcome {
            Ok(said) => {
                self.conversation = Conversation::new(&self.view);
                self.screen.editor.clear();
                Notice::Done(said)
            }
            // What was typed stays, to be mended or sent again.
            Err(error) => Notice::Wrong(format!("{}\n{}", error.message, error.hint)),
        });
        Ok(())
    }
}

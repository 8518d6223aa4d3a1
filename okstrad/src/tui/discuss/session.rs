//! The loop that shows a discussion, and takes what the user types and what the daemon reports.

use std::sync::mpsc::{self, Sender};

use ratatui::crossterm::event::{KeyCode, KeyModifiers};

use super::conversation::{Changed, Conversation, Reply};
use super::evidence;
use super::screen::{Notice, Screen, Tab};
use super::view::{Daemon, View};
use crate::support::error::{Error, Result};
use crate::tui::full_screen::{FullScreen, Input};

enum Wake {
    User(Input),
    Changed,
    Disconnected(Error),
}

struct Session {
    terminal: FullScreen,
    daemon: Daemon,
    view: View,
    conversation: Conversation,
    screen: Screen,
}

/// Returns the discussion as it stood when the user left.
pub fn run(daemon: Daemon, view: View) -> Result<View> {
    let (inbox, wakes) = mpsc::channel();
    let terminal = FullScreen::open(inbox.clone(), Wake::User)?;
    report_changes(daemon.clone(), view.seq, inbox);
    let conversation = Conversation::new(&view);
    let mut session = Session { terminal, daemon, view, conversation, screen: Screen::default() };
    session.show_the_topics_page();
    loop {
        session.draw()?;
        match wakes.recv().map_err(Error::internal)? {
            Wake::Disconnected(error) => return Err(error),
            Wake::Changed => session.refresh()?,
            Wake::User(Input::Interrupt | Input::End) => break,
            Wake::User(Input::Redraw) => {}
            Wake::User(Input::Paste(text)) => session.screen.editor.insert(&text),
            Wake::User(Input::Key(key)) => match (key.code, key.modifiers) {
                (KeyCode::Char('d'), KeyModifiers::CONTROL) if session.screen.editor.is_empty() => break,
                (KeyCode::Enter, _) => session.reply()?,
                (KeyCode::Esc, _) => session.toggle_menu(),
                _ => session.screen.press(key),
            },
        }
    }
    Ok(session.view)
}

/// On a thread that ends with the process.
fn report_changes(daemon: Daemon, mut seq: i64, inbox: Sender<Wake>) {
    std::thread::spawn(move || {
        loop {
            match daemon.change_after(seq) {
                Ok(latest) => seq = latest,
                Err(error) => return inbox.send(Wake::Disconnected(error)),
            }
            inbox.send(Wake::Changed)?;
        }
    });
}

impl Session {
    fn draw(&mut self) -> Result<()> {
        let prompt = self.conversation.prompt(&self.view);
        self.terminal.draw(&mut |frame| self.screen.draw(frame, &self.view, &prompt))
    }

    fn show_the_topics_page(&mut self) {
        if self.conversation.is_about_the_draft() {
            self.screen.show(Tab::Draft);
        } else if self.conversation.is_about_the_positions() {
            self.screen.show(Tab::Evidence);
        }
    }

    fn toggle_menu(&mut self) {
        self.conversation.toggle_menu(&self.view);
        self.screen.notice = None;
    }

    fn refresh(&mut self) -> Result<()> {
        let before = std::mem::replace(&mut self.view, self.daemon.view()?);
        if evidence::news_count(&before) != evidence::news_count(&self.view) {
            self.screen.show(Tab::Evidence);
            self.screen.notice = None;
        }
        let Some(changed) = self.conversation.catch_up(&self.view) else { return Ok(()) };
        let warning = match changed {
            Changed::Draft => Some("The draft changed. Read it again before you complete it."),
            Changed::Question if self.screen.editor.is_empty() => None,
            Changed::Question => Some("The question has changed. Read it before you send that."),
        };
        self.screen.notice = warning.map(|warning| Notice::Failed(warning.into()));
        Ok(())
    }

    fn reply(&mut self) -> Result<()> {
        let commands = match self.conversation.reply(&self.view, &self.screen.editor.text()) {
            Reply::Invalid(why) => {
                if !self.conversation.prompt(&self.view).choices.is_empty() {
                    self.screen.editor.clear();
                }
                self.screen.notice = Some(Notice::Failed(why));
                return Ok(());
            }
            Reply::Accepted => {
                self.screen.editor.clear();
                self.screen.notice = None;
                self.show_the_topics_page();
                return Ok(());
            }
            Reply::Commands(commands) => commands,
        };
        self.screen.notice = Some(Notice::Done("One moment…".into()));
        self.draw()?;
        let outcome = commands.into_iter().try_fold(String::new(), |_, argv| self.daemon.command(argv));
        self.refresh()?;
        self.screen.notice = Some(match outcome {
            Ok(message) => {
                self.conversation = Conversation::new(&self.view);
                self.screen.editor.clear();
                self.show_the_topics_page();
                Notice::Done(message)
            }
            // Keep what was typed, so that it can be corrected or sent again.
            Err(error) => Notice::Failed(format!("{}\n{}", error.message, error.hint)),
        });
        Ok(())
    }
}

//! The loop behind `okstra watch` and the pane viewer. It draws only when something has changed.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;

use super::full_screen::{FullScreen, Input};
use crate::client::link::{Incoming, Link, Update};
use crate::support::error::{Error, Result};

/// While a worker runs, its clock and its output are drawn again this often.
const REDRAW: Duration = Duration::from_millis(500);

enum Wake {
    User(Input),
    Daemon(Incoming),
}

pub trait Screen {
    fn update(&mut self, update: Update, link: &mut Link);
    fn press(&mut self, key: KeyCode, link: &mut Link);
    fn interrupt(&mut self, link: &mut Link);
    fn draw(&mut self, frame: &mut Frame, connected: bool);
    fn has_a_running_worker(&self) -> bool;
    fn is_finished(&self) -> bool;

    /// A key that the screen is not ready for is queued until it is, with all the keys after it.
    fn is_ready_for(&self, _key: KeyCode, _link: &Link) -> bool {
        true
    }
}

/// `on_crash` is called when the daemon is found to have crashed, and not when it was stopped.
pub fn run(screen: &mut dyn Screen, home: &Path, on_crash: impl Fn() + Send + 'static) -> Result<()> {
    let (inbox, wakes) = mpsc::channel();
    let mut terminal = FullScreen::open(inbox.clone(), Wake::User)?;
    let mut link =
        Link::open(home.into(), move |incoming| drop(inbox.send(Wake::Daemon(incoming))), on_crash);
    let mut keys = VecDeque::new();
    while !screen.is_finished() {
        terminal.draw(&mut |frame| screen.draw(frame, link.is_connected()))?;
        let first =
            if screen.has_a_running_worker() { wakes.recv_timeout(REDRAW).ok() } else { wakes.recv().ok() };
        for wake in first.into_iter().chain(wakes.try_iter()) {
            match wake {
                Wake::User(Input::End) | Wake::Daemon(Incoming::HomeDeleted) => return Ok(()),
                Wake::Daemon(incoming) => {
                    if let Some(update) = link.receive(incoming) {
                        screen.update(update, &mut link);
                    }
                }
                Wake::User(Input::Key(key)) => keys.push_back(key.code),
                Wake::User(Input::Interrupt) => screen.interrupt(&mut link),
                Wake::User(Input::Paste(_) | Input::Redraw) => {}
            }
            while let Some(key) = keys.pop_front_if(|key| screen.is_ready_for(*key, &link)) {
                screen.press(key, &mut link);
            }
        }
    }
    Ok(())
}

/// An error and its hint, as one notice on a screen.
pub fn notice_of(error: &Error) -> String {
    format!("{}. {}", error.message, error.hint)
}

//! The full-screen views. They use the public API, and draw only when something has changed.

mod board;
mod link;
mod pager;
mod transcript;
pub mod viewer;
pub mod watch;
mod words;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use link::{Heard, Link};
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use serde_json::Value;

use super::full_screen::{FullScreen, Input};
use crate::support::error::Result;

/// While a worker runs, its clock and its output are drawn again this often.
const REDRAW: Duration = Duration::from_millis(500);

enum Wake {
    User(Input),
    Daemon(Heard),
}

/// What a screen is told of the daemon.
enum News {
    Connected,
    Event(Value),
    /// A method, and its result or its error's message.
    Answer(String, Result<Value, String>),
}

trait Screen {
    fn hear(&mut self, news: News, link: &mut Link);
    fn press(&mut self, key: KeyCode, link: &mut Link);
    fn interrupt(&mut self, link: &mut Link);
    fn draw(&mut self, frame: &mut Frame, connected: bool);
    fn has_a_running_worker(&self) -> bool;
    fn is_finished(&self) -> bool;

    /// A key for which it is not ready is kept until it is, and so are those after it.
    fn is_ready_for(&self, _key: KeyCode, _link: &Link) -> bool {
        true
    }
}

/// `revive` is called when the daemon is found to have crashed, and not when it was stopped.
fn show(screen: &mut dyn Screen, home: &Path, revive: Box<dyn Fn() + Send>) -> Result<()> {
    let (inbox, wakes) = mpsc::channel();
    let mut terminal = FullScreen::open(inbox.clone(), Wake::User)?;
    let mut link = Link::open(home.into(), inbox, revive);
    let mut keys = VecDeque::new();
    while !screen.is_finished() {
        terminal.draw(&mut |frame| screen.draw(frame, link.is_connected()))?;
        let first =
            if screen.has_a_running_worker() { wakes.recv_timeout(REDRAW).ok() } else { wakes.recv().ok() };
        for wake in first.into_iter().chain(wakes.try_iter()) {
            match wake {
                Wake::Daemon(heard) => {
                    link.take(heard).into_iter().for_each(|news| screen.hear(news, &mut link))
                }
                Wake::User(Input::Key(key)) => keys.push_back(key.code),
                Wake::User(Input::Interrupt) => screen.interrupt(&mut link),
                Wake::User(Input::End) => return Ok(()),
                Wake::User(Input::Paste(_) | Input::Redraw) => {}
            }
            while let Some(key) = keys.pop_front_if(|key| screen.is_ready_for(*key, &link)) {
                screen.press(key, &mut link);
            }
        }
    }
    Ok(())
}

/// A daemon of another release may answer in a shape that this one cannot read.
fn read_answer<T: serde::de::DeserializeOwned>(answer: Result<Value, String>) -> Result<T, String> {
    serde_json::from_value(answer?).map_err(|why| format!("{why}. Try `okstra daemon restart`"))
}

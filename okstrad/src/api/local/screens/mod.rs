//! The full-screen views. They use the public API, and draw only when something has changed.

mod board;
mod link;
mod pager;
mod transcript;
pub mod viewer;
pub mod watch;
mod words;

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use link::{Heard, Link};
use ratatui::Frame;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};
use serde_json::Value;

use crate::support::error::{IoContext, Result};

/// While a worker runs, its clock and its output are drawn again this often.
const REDRAW: Duration = Duration::from_millis(500);

enum Input {
    Terminal(Event),
    Daemon(Heard),
    Stop,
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
    /// Ctrl-C arrives as `KeyCode::Null`.
    fn press(&mut self, key: KeyCode, link: &mut Link);
    fn draw(&mut self, frame: &mut Frame, connected: bool);
    fn has_a_running_worker(&self) -> bool;
    fn is_finished(&self) -> bool;
}

/// `revive` is called when the daemon is found to have crashed, and not when it was stopped.
fn show(screen: &mut impl Screen, home: &Path, revive: impl Fn() + Send + 'static) -> Result<()> {
    let (sender, inputs) = mpsc::channel();
    let mut terminal = ratatui::try_init().while_trying("use", Path::new("the terminal"))?;
    let mut link = Link::open(home.into(), sender.clone(), revive);
    let mut shown = || {
        listen_to_the_user(sender.clone())?;
        while !screen.is_finished() {
            terminal.draw(|frame| screen.draw(frame, link.is_connected()))?;
            let first = match screen.has_a_running_worker() {
                true => inputs.recv_timeout(REDRAW),
                false => inputs.recv().map_err(|_| RecvTimeoutError::Disconnected),
            };
            for input in first.into_iter().chain(inputs.try_iter()) {
                match input {
                    Input::Stop => return Ok(()),
                    Input::Daemon(heard) => {
                        link.take(heard).into_iter().for_each(|news| screen.hear(news, &mut link))
                    }
                    Input::Terminal(Event::Key(key)) if key.kind != KeyEventKind::Release => {
                        let interrupts =
                            key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL;
                        screen.press(if interrupts { KeyCode::Null } else { key.code }, &mut link);
                    }
                    Input::Terminal(_) => {}
                }
            }
        }
        Ok(())
    };
    let outcome: std::io::Result<()> = shown();
    drop(terminal);
    let _ = ratatui::try_restore();
    outcome.while_trying("draw on", Path::new("the terminal"))
}

fn listen_to_the_user(sender: Sender<Input>) -> std::io::Result<()> {
    // So that the terminal is put back after a `kill` too.
    let (mut signalled, signal) = UnixStream::pair()?;
    signal_hook::low_level::pipe::register(signal_hook::consts::SIGTERM, signal)?;
    let stopper = sender.clone();
    std::thread::spawn(move || signalled.read(&mut [0]).map(|_| stopper.send(Input::Stop).is_ok()));
    std::thread::spawn(move || {
        while event::read().is_ok_and(|event| sender.send(Input::Terminal(event)).is_ok()) {}
        let _ = sender.send(Input::Stop);
    });
    Ok(())
}

/// A daemon of another release may answer in a shape that this one cannot read.
fn read_answer<T: serde::de::DeserializeOwned>(answer: Result<Value, String>) -> Result<T, String> {
    serde_json::from_value(answer?).map_err(|why| format!("{why}. Try `okstra daemon restart`"))
}

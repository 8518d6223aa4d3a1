//! Puts the terminal in full-screen mode, reads its input, and restores it however the screen ends.

use std::io::{self, Read, stdout};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::Sender;

use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::crossterm::execute;
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::{DefaultTerminal, Frame};
use unicode_width::UnicodeWidthStr;

use crate::support::error::{Error, Kind, Result};
use crate::support::text;

pub enum Input {
    Key(KeyEvent),
    Paste(String),
    /// Ctrl-C.
    Interrupt,
    /// For example after a resize.
    Redraw,
    /// The terminal has gone, or this process was told to end.
    End,
}

impl From<Event> for Input {
    fn from(event: Event) -> Self {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => match (key.code, key.modifiers) {
                (KeyCode::Char('c'), KeyModifiers::CONTROL) => Self::Interrupt,
                // An Enter typed before the terminal was in raw mode arrives as a line feed.
                (KeyCode::Char('j'), KeyModifiers::CONTROL) => Self::Key(KeyCode::Enter.into()),
                _ => Self::Key(key),
            },
            Event::Paste(text) => Self::Paste(text),
            _ => Self::Redraw,
        }
    }
}

pub struct FullScreen(DefaultTerminal);

fn unusable(error: io::Error) -> Error {
    Error::new(Kind::Io, format!("the terminal cannot be used: {error}"))
        .hint("`okstra --help` lists the commands that need none.")
}

impl FullScreen {
    /// Each input is sent to `inbox` as `wrap` makes it, by threads that end with the process.
    pub fn open<T: Send + 'static>(inbox: Sender<T>, wrap: fn(Input) -> T) -> Result<Self> {
        let (mut signalled, signal) = UnixStream::pair().map_err(unusable)?;
        signal_hook::low_level::pipe::register(signal_hook::consts::SIGTERM, signal).map_err(unusable)?;
        let screen = Self(ratatui::try_init().map_err(unusable)?);
        execute!(stdout(), event::EnableBracketedPaste).map_err(unusable)?;
        let send = move |input| inbox.send(wrap(input)).is_ok();
        let on_signal = send.clone();
        std::thread::spawn(move || signalled.read(&mut [0]).map(|_| on_signal(Input::End)));
        std::thread::spawn(move || {
            while event::read().is_ok_and(|event| send(event.into())) {}
            send(Input::End)
        });
        Ok(screen)
    }

    pub fn draw(&mut self, draw: &mut dyn FnMut(&mut Frame)) -> Result<()> {
        self.0.draw(draw).map(drop).map_err(unusable)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        let _ = execute!(stdout(), event::DisableBracketedPaste);
        let _ = ratatui::try_restore();
    }
}

/// One line as rows of at most `columns`, without its control codes. It breaks at spaces, and within a word only
/// where that is longer than a row.
pub fn wrap(line: &str, columns: usize) -> Vec<String> {
    let (mut rows, mut row, mut used) = (Vec::new(), String::new(), 0);
    for word in text::strip_controls(line).replace('\t', "    ").split_inclusive(' ') {
        // Never break after the indent alone.
        let mut wanted = if row.trim_start().is_empty() { 0 } else { word.trim_end().width() };
        for letter in Span::raw(word).styled_graphemes(Style::new()).map(|grapheme| grapheme.symbol) {
            if used > 0 && letter != " " && used + wanted.max(letter.width()) > columns {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
            row += letter;
            (used, wanted) = (used + letter.width(), 0);
        }
    }
    rows.into_iter().chain([row]).map(|row| row.trim_end().into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_fit_and_lose_nothing_but_control_codes() {
        assert_eq!(wrap("수수료가 두 번 \x1b[2J붙는다 👩‍💻👩‍💻", 9), ["수수료가", "두 번", "붙는다", "👩‍💻👩‍💻"]);
        assert_eq!(wrap("수수료를 두 번 청구합니다", 10), ["수수료를", "두 번", "청구합니다"]);
        assert_eq!(wrap("a 가나다라마", 5), ["a", "가나", "다라", "마"]);
        assert_eq!(wrap("abcdefg", 3), ["abc", "def", "g"]);
        assert_eq!(wrap("  abcd", 4), ["  ab", "cd"]);
        assert_eq!(wrap("한", 0), ["한"]);
        assert_eq!(wrap("", 5), [""]);
    }
}

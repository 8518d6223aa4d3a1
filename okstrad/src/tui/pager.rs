//! Lines wrapped to the screen, and scrolled by key. Invariant: no control code in them reaches the terminal.

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::full_screen::wrap;

pub type Lines = Vec<(String, Style)>;

#[derive(Default)]
pub struct Pager {
    /// The first row in view. With `None` the end stays in view, however the lines grow.
    top: Option<usize>,
    /// As last drawn.
    height: usize,
    last_top: usize,
}

impl Pager {
    pub fn from_the_top() -> Self {
        Self { top: Some(0), ..Default::default() }
    }

    pub fn scroll(&mut self, key: KeyCode) {
        let top = self.top.unwrap_or(usize::MAX).min(self.last_top);
        let moved = match key {
            KeyCode::Up | KeyCode::Char('k') => top.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => top + 1,
            KeyCode::PageUp | KeyCode::Char('b') => top.saturating_sub(self.height),
            KeyCode::PageDown | KeyCode::Char(' ') => top + self.height,
            KeyCode::Home | KeyCode::Char('g') => 0,
            KeyCode::End | KeyCode::Char('G') => usize::MAX,
            _ => return,
        };
        self.top = (moved < self.last_top).then_some(moved);
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, lines: &Lines) {
        let wrapped = |(line, style): &(String, Style)| {
            wrap(line, area.width.into()).into_iter().map(|row| Line::styled(row, *style)).collect::<Vec<_>>()
        };
        let rows: Vec<_> = lines.iter().flat_map(wrapped).collect();
        self.height = area.height.into();
        self.last_top = rows.len().saturating_sub(self.height);
        let top = self.top.unwrap_or(usize::MAX).min(self.last_top);
        frame.render_widget(
            Paragraph::new(rows.into_iter().skip(top).take(self.height).collect::<Vec<_>>()),
            area,
        );
    }
}

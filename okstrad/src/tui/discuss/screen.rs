//! Draws the discussion: a page that scrolls, and under it the one question and the reply.

use ratatui::Frame;
use ratatui::crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph};
use unicode_width::UnicodeWidthStr;

use super::editor::Editor;
use super::evidence::{self, Page, TextBlock};
use super::prompt::Prompt;
use super::view::View;
use crate::support::text::{clip, count};
use crate::tui::full_screen::wrap;

const MAX_REPLY_ROWS: usize = 5;
const MAX_NOTICE_ROWS: usize = 5;
const KEYS: &str = "Enter send · Esc menu/back · Tab page · ↑↓ PgUp PgDn scroll · Ctrl-C leave";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tab {
    #[default]
    Evidence,
    Draft,
    Record,
}

const TABS: [Tab; 3] = [Tab::Evidence, Tab::Draft, Tab::Record];

pub enum Notice {
    Done(String),
    Failed(String),
}

#[derive(Default)]
pub struct Screen {
    pub editor: Editor,
    pub notice: Option<Notice>,
    tab: Tab,
    /// The page's first row in view.
    top: usize,
    page_rows: usize,
}

fn rows(page: &Page, columns: usize) -> Vec<Line<'static>> {
    let of = |block: &TextBlock| {
        let (indent, style) = (block.indent.min(columns / 2), block.style);
        let wrapped = wrap(&block.text, columns - indent).into_iter();
        wrapped.map(move |row| Line::styled(" ".repeat(indent) + &row, style))
    };
    page.0.iter().flat_map(of).collect()
}

fn plain_rows(text: &str, style: Style, columns: usize) -> Vec<Line<'static>> {
    let mut page = Page::default();
    page.add(0, style, text.trim_end());
    rows(&page, columns)
}

/// Numbered, in as many columns as fit.
fn choice_rows(prompt: &Prompt, columns: usize) -> Vec<Line<'static>> {
    let width =
        prompt.choices.iter().map(|(_, label)| label.width() + 5).max().unwrap_or(1).min(columns).max(1);
    let cell = |((_, label), number): (&(String, String), usize)| {
        let label = clip(label, columns.saturating_sub(4).max(1));
        let padding = " ".repeat(width.saturating_sub(label.width() + 3));
        [Span::from(format!("{number:>2} ")).bold().cyan(), Span::from(label + &padding)]
    };
    let cells: Vec<_> = prompt.choices.iter().zip(1..).map(cell).collect();
    cells.chunks((columns / width).max(1)).map(|row| Line::from(row.concat())).collect()
}

fn heading(view: &View, columns: usize) -> Vec<Line<'static>> {
    let discussion = &view.discussion;
    let title = discussion
        .subject()
        .map_or(view.title.clone(), |(_, own)| format!("{}: {}", own.subject, own.question));
    let usage = &view.run.token_usage;
    let cost = usage.usage.cost_usd.map(|usd| format!(", ${usd:.2}")).unwrap_or_default();
    let facts = [
        discussion.phase().to_string(),
        count(discussion.cycles() as usize, "cycle"),
        count(discussion.disagreements().len(), "disagreement"),
        count(usage.calls, "call") + &cost,
        view.workers.join(", "),
    ];
    vec![Line::from(clip(&title, columns)).bold(), Line::from(clip(&facts.join(" · "), columns)).dim()]
}

impl Screen {
    pub fn show(&mut self, tab: Tab) {
        // The record is read from its end.
        (self.tab, self.top) = (tab, if tab == Tab::Record { usize::MAX } else { 0 });
    }

    pub fn press(&mut self, key: KeyEvent) {
        let page_step = self.page_rows.saturating_sub(1).max(1);
        match key.code {
            KeyCode::Tab => self.show(TABS[(self.tab as usize + 1) % TABS.len()]),
            KeyCode::BackTab => self.show(TABS[(self.tab as usize + TABS.len() - 1) % TABS.len()]),
            KeyCode::Up => self.top = self.top.saturating_sub(1),
            KeyCode::Down => self.top = self.top.saturating_add(1),
            KeyCode::PageUp => self.top = self.top.saturating_sub(page_step),
            KeyCode::PageDown => self.top = self.top.saturating_add(page_step),
            _ => self.editor.press(key),
        }
    }

    pub fn draw(&mut self, frame: &mut Frame, view: &View, prompt: &Prompt) {
        let (columns, height) = (usize::from(frame.area().width).max(4), usize::from(frame.area().height));
        let mut notice = match &self.notice {
            Some(Notice::Done(message)) => plain_rows(message, Style::new().green(), columns),
            Some(Notice::Failed(why)) => plain_rows(why, Style::new().red(), columns),
            None => Vec::new(),
        };
        notice.truncate(MAX_NOTICE_ROWS);
        let mut asked = plain_rows(&prompt.text, Style::new(), columns);
        // A question too long for its place goes whole to the top of the page, which scrolls.
        let is_too_long = asked.len() > (height / 3).max(2);
        let overflow = if is_too_long { asked.split_off(0) } else { Vec::new() };
        asked.extend(
            is_too_long
                .then(|| Line::from("The question is long, so it is shown at the top of the page.").dim()),
        );
        asked.extend(choice_rows(prompt, columns));
        let (typed, (column, row)) = self.editor.rows(columns - 2);
        let hidden = (row + 1).saturating_sub(MAX_REPLY_ROWS);
        let typed = typed.into_iter().skip(hidden).take(MAX_REPLY_ROWS).zip(0..);
        let typed: Vec<_> = typed
            .map(|(text, at)| Line::from(format!("{}{text}", if at == 0 { "> " } else { "  " })))
            .collect();

        let tall = |rows: usize| Constraint::Length(rows.min(height) as u16);
        let places = [
            tall(2),
            Constraint::Fill(1),
            tall(notice.len()),
            tall(asked.len() + 1),
            tall(typed.len()),
            tall(1),
        ];
        let [head, page, message, question, reply, keys] = Layout::vertical(places).areas(frame.area());
        frame.render_widget(Paragraph::new(heading(view, columns)), head);
        self.draw_page(frame, page, view, overflow);
        frame.render_widget(Paragraph::new(notice), message);
        let title = Line::from(format!(" {} ", clip(&prompt.title, columns - 2))).bold();
        frame.render_widget(
            Paragraph::new(asked).block(Block::new().borders(Borders::TOP).title(title)),
            question,
        );
        frame.render_widget(Paragraph::new(typed), reply);
        frame.render_widget(Line::from(KEYS).dim(), keys);
        frame.set_cursor_position((reply.x + 2 + column as u16, reply.y + (row - hidden) as u16));
    }

    fn draw_page(&mut self, frame: &mut Frame, area: Rect, view: &View, mut lines: Vec<Line<'static>>) {
        let page = match self.tab {
            Tab::Evidence => evidence::page(view),
            Tab::Draft => Page::of_markdown(&view.discussion.draft().text),
            Tab::Record => Page::of_markdown(&view.discussion.history()),
        };
        lines.extend((!lines.is_empty()).then(Line::default));
        lines.extend(rows(&page, usize::from(area.width).max(4)));
        self.page_rows = usize::from(area.height.saturating_sub(1));
        self.top = self.top.min(lines.len().saturating_sub(self.page_rows));
        let name = |tab: Tab| {
            if tab == self.tab {
                Span::from(format!(" [{tab:?}] ")).bold()
            } else {
                Span::from(format!(" {tab:?} ")).dim()
            }
        };
        let below = lines.len().saturating_sub(self.top + self.page_rows);
        let more = [(self.top, '↑'), (below, '↓')].into_iter().filter(|(rows, _)| *rows > 0);
        let more: String = more.map(|(rows, arrow)| format!(" {arrow} {rows} more ")).collect();
        let block = Block::new().borders(Borders::TOP).title(Line::from_iter(TABS.map(name)));
        let shown: Vec<_> = lines.into_iter().skip(self.top).take(self.page_rows).collect();
        frame.render_widget(Paragraph::new(shown).block(block.title(Line::from(more).right_aligned())), area);
    }
}

//! Text laid out for a terminal's width.

use unicode_width::UnicodeWidthStr;

use super::style::{Style, USUAL_COLUMNS};
use crate::support::text::{self, one_line};

const MAX_CODE_INDENT: usize = 16;

/// A page of wrapped lines. Control codes are stripped from all text that is added.
pub struct Page {
    pub(super) lines: Vec<String>,
    pub(super) style: Style,
}

impl Page {
    pub fn new(style: Style) -> Self {
        Self { lines: Vec::new(), style }
    }

    pub(super) fn width(&self) -> usize {
        self.style.columns.unwrap_or(USUAL_COLUMNS)
    }

    fn wrap(&self, text: &str, indent: usize) -> Vec<String> {
        text::wrap(
            text,
            self.style.columns.map_or(usize::MAX, |columns| columns.saturating_sub(indent).max(20)),
        )
    }

    pub fn blank(&mut self) {
        self.lines.extend((!self.lines.is_empty()).then(String::new));
    }

    pub fn heading(&mut self, title: &str) {
        self.blank();
        let lines = self.wrap(title, 0);
        self.lines.extend(lines.iter().map(|line| self.style.bold(line)));
    }

    /// Adds text with a hanging indent, after a mark such as `- `.
    pub fn hang(&mut self, indent: usize, mark: &str, text: &str) {
        let depth = indent + mark.width();
        for (at, line) in self.wrap(text, depth).iter().enumerate() {
            let margin = if at == 0 { " ".repeat(indent) + mark } else { " ".repeat(depth) };
            self.lines.push(margin + line);
        }
    }

    /// Adds text whose continuation lines are indented by `extra_indent` more.
    pub(super) fn item(&mut self, indent: usize, text: &str, extra_indent: usize) {
        let first = self.wrap(text, indent).swap_remove(0);
        let rest = one_line(text).split_off(first.len());
        self.lines.push(" ".repeat(indent) + &first);
        if !rest.is_empty() {
            self.hang(indent + extra_indent, "", &rest);
        }
    }

    /// Adds a line of source after its number or sign, cut to `columns`.
    pub(super) fn code(&mut self, indent: usize, margin: &str, line: &str, columns: usize) {
        let surplus =
            (line.len() - line.trim_start_matches([' ', '\t']).len()).saturating_sub(MAX_CODE_INDENT);
        let code = text::clip_code(&line[surplus..], columns.saturating_sub(indent + margin.len()).max(8));
        self.lines.push(" ".repeat(indent) + &self.style.dim(format!("{margin}{code}").trim_end()));
    }

    /// Adds a command, unwrapped so that it can be copied.
    pub(super) fn command(&mut self, indent: usize, command: &str) {
        let clean = text::strip_controls(command);
        self.lines.extend(clean.lines().map(|line| " ".repeat(indent) + line));
    }

    /// Replaces the first occurrence of `plain` with `painted`, starting at line `from`.
    pub(super) fn highlight(&mut self, from: usize, plain: &str, painted: &str) {
        if let Some(line) = self.lines[from..].iter_mut().find(|line| line.contains(plain)) {
            *line = line.replacen(plain, painted, 1);
        }
    }

    pub fn finish(self) -> String {
        self.lines.join("\n") + "\n"
    }
}

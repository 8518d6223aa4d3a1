//! What the caller's terminal can show.

use crate::engine::results::Severity;
use crate::support::env::Env;

pub const USUAL_COLUMNS: usize = 80;

#[derive(Clone, Copy, Default)]
pub struct Style {
    pub color: bool,
    /// Where prose wraps. `None` in a pipe, where a sentence stays on one line for `grep`.
    pub columns: Option<usize>,
}

impl Style {
    pub fn of(is_terminal: bool, env: &Env) -> Self {
        let asked = env
            .get("COLUMNS")
            .and_then(|columns| columns.parse::<usize>().ok())
            .filter(|columns| *columns > 0);
        Self {
            color: is_terminal && env.get("NO_COLOR").is_none() && env.get("TERM") != Some("dumb"),
            columns: asked.map(|columns| columns.clamp(40, 1000)).or(is_terminal.then_some(USUAL_COLUMNS)),
        }
    }

    /// Uses the terminal's width if it is known, up to a limit beyond which lines are hard to read.
    pub fn within(self, columns: Option<usize>) -> Self {
        Self { columns: columns.map(|columns| columns.clamp(40, 110)).or(self.columns), ..self }
    }

    fn paint(self, code: &str, text: &str) -> String {
        if self.color { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into() }
    }

    pub fn bold(self, text: &str) -> String {
        self.paint("1", text)
    }

    pub fn dim(self, text: &str) -> String {
        self.paint("2", text)
    }

    pub(super) fn severity(self, severity: Severity, text: &str) -> String {
        let code = match severity {
            Severity::Critical | Severity::High => "31",
            Severity::Medium => "33",
            Severity::Low | Severity::Info => "36",
        };
        self.paint(code, text)
    }
}

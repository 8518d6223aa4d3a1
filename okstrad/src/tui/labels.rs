//! The labels and colours that the screens share.

use jiff::Timestamp;
use ratatui::style::{Color, Style};
use ratatui::text::Span;

use crate::commands::runs::overview::AttemptNow;
use crate::engine::attempt::AttemptStatus;
use crate::engine::run::RunStatus;
use crate::support::clock::clock;
use crate::support::text;

pub const NO_DAEMON: &str = "waiting for the daemon";

pub fn run_state(state: RunStatus) -> Span<'static> {
    let color = match state {
        RunStatus::Running => Color::Cyan,
        RunStatus::Done => Color::Green,
        RunStatus::Waiting => Color::Yellow,
        RunStatus::Cancelled => Color::Reset,
        RunStatus::Failed => Color::Red,
    };
    Span::styled(state.as_str(), Style::new().fg(color))
}

pub fn attempt_state(state: AttemptStatus) -> Span<'static> {
    let color = match state {
        AttemptStatus::Running => Color::Cyan,
        AttemptStatus::Ok => Color::Green,
        AttemptStatus::Queued => Color::Yellow,
        AttemptStatus::Cancelled | AttemptStatus::Abandoned => Color::Reset,
        AttemptStatus::Error | AttemptStatus::Timeout | AttemptStatus::Lost => Color::Red,
    };
    Span::styled(state.as_str(), Style::new().fg(color))
}

pub fn is_running(attempt: &AttemptNow) -> bool {
    attempt.row.state == AttemptStatus::Running
}

pub fn elapsed(attempt: &AttemptNow) -> String {
    let until = attempt.row.ended_at.unwrap_or_else(Timestamp::now);
    let since = attempt.row.started_at;
    since.map(|since| text::duration(since.duration_until(until).as_secs_f64())).unwrap_or_default()
}

/// An attempt's outcome, or what it is waiting for. Empty while it runs.
pub fn outcome(attempt: &AttemptNow) -> String {
    let row = &attempt.row;
    let waits =
        row.waiting_until.map(|until| format!("overloaded or at its usage limit until {}", clock(until)));
    let found =
        (attempt.findings > 0 && row.ended_at.is_some()).then(|| text::count(attempt.findings, "finding"));
    let spent = row.usage.map(|usage| format!("{} tokens", text::thousands(usage.total_tokens())));
    let parts: Vec<_> = [waits, row.error.clone(), found, spent].into_iter().flatten().collect();
    text::one_line(&parts.join(", "))
}

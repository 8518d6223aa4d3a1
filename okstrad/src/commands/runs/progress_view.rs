//! Waits for a run, showing its progress: plain lines, or on a terminal a few that are redrawn in place.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until};
use unicode_width::UnicodeWidthStr;

use super::run_status::RunAnswer;
use crate::commands::panes::requests;
use crate::engine::attempt::{AttemptState, Invocation};
use crate::engine::ids::RunId;
use crate::engine::progress::Progress;
use crate::engine::run::{RunState, RunStatus};
use crate::operation::call::Call;
use crate::runtime::console::ERASE_LIVE_ROWS;
use crate::runtime::progress_text::{describe, is_lasting};
use crate::support::clock::clock;
use crate::support::error::{Error, Kind, Result};
use crate::support::text;

/// The live lines show elapsed time, so they are drawn again this often while a terminal watches.
const REDRAW_INTERVAL: Duration = Duration::from_millis(500);
/// More lines might not fit a short terminal, where they could not be redrawn in place.
const MAX_LIVE_LINES: usize = 10;
const DEFAULT_COLUMNS: usize = 80;

fn caller_left() -> Error {
    Error::new(Kind::Refused, "the caller has gone")
}

/// Waits, printing nothing, until `reached` is true or the run is closed or stuck.
pub async fn wait_until(call: &Call, run: &RunId, reached: impl Fn(&Progress) -> bool) -> Result<()> {
    let mut changes = call.app.store.changes();
    loop {
        let progress = call.app.store.progress(run).await?;
        if reached(&progress)
            || matches!(progress.run.state, RunState::Closed { .. })
            || call.app.stuck_on(run).is_some()
        {
            return Ok(());
        }
        tokio::select! {
            () = changes.of(run) => {}
            () = call.console.gone() => return Err(caller_left()),
        }
    }
}

/// Waits until the snapshot is taken, after which the user can safely edit their files.
pub async fn wait_for_snapshot(call: &Call, run: &RunId) -> Result<RunAnswer> {
    wait_until(call, run, |progress| {
        progress.run.state.is_active()
            && (progress.snapshot.is_some() || progress.run.state != RunState::Running)
    })
    .await?;
    requests::wait_for_panes(call, run).await;
    RunAnswer::load(call, run).await
}

/// Shows the events after `after` until the run ends or waits for the user.
pub async fn follow_to_end(
    call: &Call,
    run: &RunId,
    after: i64,
    timeout: Option<Duration>,
) -> Result<RunAnswer> {
    let seconds = timeout.map(|timeout| format!("--timeout={}", timeout.as_secs_f64()));
    let reconnect_args: Vec<_> = ["wait", run.as_str()].into_iter().chain(seconds.as_deref()).collect();
    let detach_message =
        format!("\nDetached. The run goes on.\n  okstra wait {run}\n  okstra cancel {run}\n");
    call.console.attach(&reconnect_args, &detach_message).await;
    let reached =
        watch(call, run, after, timeout, |progress| progress.run.state.status() != RunStatus::Running)
            .await?;
    let answer = RunAnswer::load(call, run).await?;
    Ok(if reached { answer } else { answer.timed_out() })
}

/// Shows progress until `reached` is true or the run is stuck. Returns false on timeout.
pub async fn watch(
    call: &Call,
    run: &RunId,
    mut after: i64,
    timeout: Option<Duration>,
    reached: impl Fn(&Progress) -> bool,
) -> Result<bool> {
    let deadline = timeout.map(|timeout| Instant::now() + timeout);
    let live = call.console.live;
    let mut changes = call.app.store.changes();
    let (mut latest_step, mut has_printed) = (String::new(), false);
    requests::offer_relay(call, run);
    loop {
        // Read the events first, so that the state includes everything they refer to.
        let mut events = call.app.store.events_after(run, after).await?;
        let progress = call.app.store.progress(run).await?;
        after = events.last().map_or(after, |event| event.seq);
        let done = reached(&progress) || call.app.stuck_on(run).is_some();
        if done {
            events.extend(call.app.store.events_after(run, after).await?);
        }
        let should_return = done || deadline.is_some_and(|deadline| deadline <= Instant::now());

        let mut screen = String::from(if live { ERASE_LIVE_ROWS } else { "" });
        for stored in &events {
            let Some(line) = describe(stored, &progress, live) else { continue };
            if live && !is_lasting(&stored.event) {
                latest_step = line;
            } else {
                screen += &(text::one_line(&line) + "\n");
                has_printed = true;
            }
        }
        let mut lines = Vec::new();
        if live && !should_return {
            lines = worker_lines(call, &progress);
            lines.insert(0, status_line(call, &progress, &latest_step));
        }
        let drawn = lines.len();
        // With wrapping off a long line takes one row, whatever the terminal's width.
        screen.extend(lines.iter().map(|line| format!("\x1b[?7l{line}\x1b[?7h\n")));
        // Move the cursor above the live lines now: if the terminal is narrowed, they may wrap onto more rows.
        screen.extend((drawn > 0).then(|| format!("\x1b[{drawn}F")));
        if should_return && live && has_printed {
            screen.push('\n');
        }
        call.console.print_progress(&screen).await;
        if should_return {
            // Wait for the panes to close, so that the findings are printed at the full width.
            requests::wait_for_panes(call, run).await;
            return Ok(done);
        }
        tokio::select! {
            () = changes.of(run) => {}
            () = sleep(REDRAW_INTERVAL), if drawn > 0 => {}
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
            () = call.console.gone() => return Err(caller_left()),
        }
    }
}

/// The last column is left free, since some terminals wrap on reaching it.
fn usable_columns(call: &Call) -> usize {
    call.console.session.columns().unwrap_or(DEFAULT_COLUMNS) - 1
}

fn status_line(call: &Call, progress: &Progress, latest_step: &str) -> String {
    let elapsed = text::duration(progress.run.created_at.duration_until(Timestamp::now()).as_secs_f64());
    let calls = progress.invocations.iter().map(|invocation| invocation.attempts.len()).sum();
    let line = format!("{elapsed} · {} · {latest_step}", text::count(calls, "call"));
    text::clip(line.trim_end_matches([' ', '·']), usable_columns(call))
}

fn worker_lines(call: &Call, progress: &Progress) -> Vec<String> {
    let row = |invocation: &Invocation| {
        let attempt = invocation.open_attempt()?;
        let (time, doing) = match attempt.state {
            AttemptState::Queued { not_before: Some(until) } => {
                (String::new(), format!("overloaded or at its usage limit; tries again at {}", clock(until)))
            }
            AttemptState::Queued { not_before: None } | AttemptState::Ended(_) => {
                (String::new(), "queued".into())
            }
            AttemptState::Running { since } => {
                let activity = std::fs::read_to_string(
                    call.app.job_dir(&progress.run.id, attempt.id.as_str()).activity(),
                );
                (
                    text::duration(since.duration_until(Timestamp::now()).as_secs_f64()),
                    text::clip(&activity.unwrap_or_default(), 120),
                )
            }
        };
        Some((vec![format!("  {}", invocation.worker), invocation.dispatch_kind(), time, "|".into()], doing))
    };
    let (heads, activities): (Vec<_>, Vec<_>) =
        progress.invocations.iter().filter_map(row).take(MAX_LIVE_LINES).unzip();
    let columns = usable_columns(call);
    let fit = |(head, doing): (&str, String)| {
        // The `|` is a placeholder that stops the table from trimming the trailing padding.
        let head = head.trim_end_matches('|');
        match columns.saturating_sub(head.width()) {
            0..8 => format!("  {}", text::clip(head, columns.saturating_sub(2))),
            room => format!("{head}{}", call.style(true).dim(&text::clip(&doing, room))),
        }
    };
    text::table(&heads).lines().zip(activities).map(fit).collect()
}

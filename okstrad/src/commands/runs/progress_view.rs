//! Waits for a run, showing its progress: plain lines, and on a terminal a live line for each worker.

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
use crate::runtime::progress_text::describe;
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
        screen.extend(
            events
                .iter()
                .filter_map(|event| describe(event, &progress, live))
                .map(|line| text::one_line(&line) + "\n"),
        );
        let lines = if live && !should_return { live_lines(call, &progress) } else { Vec::new() };
        let drawn = lines.len();
        // With wrapping off a long line takes one row, whatever the terminal's width.
        screen.extend(lines.iter().map(|line| format!("\x1b[?7l{line}\x1b[?7h\n")));
        // Move the cursor above the live lines now: if the terminal is narrowed, they may wrap onto more rows.
        screen.extend((drawn > 0).then(|| format!("\x1b[{drawn}F")));
        if should_return && live && !events.is_empty() {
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

fn live_lines(call: &Call, progress: &Progress) -> Vec<String> {
    let row = |invocation: &Invocation| {
        let attempt = invocation.open_attempt()?;
        let (time, doing) = match attempt.state {
            AttemptState::Queued { not_before: Some(until) } => {
                (String::new(), format!("at its usage limit; tries again at {}", clock(until)))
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
    // The last column is left free, since some terminals wrap on reaching it.
    let columns = call.console.session.columns().unwrap_or(DEFAULT_COLUMNS) - 1;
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

//! `doctor --panes`: opens, resizes and closes one real pane, with the same code that a run uses.

use std::time::Duration;

use super::requests::{self, NO_TERMINAL};
use crate::operation::call::Call;
use crate::panes::layout::Window;
use crate::panes::{self, Lead, OwnedPane};
use crate::runtime::panes::connection::{self, TerminalConnection};
use crate::runtime::panes::keeper::{NO_RELAY, column_of};
use crate::support::error::{Error, Kind, Result};

const VIEWER_START_TIMEOUT: Duration = Duration::from_secs(20);
/// The lead's pane is narrowed by this many columns, to check that the terminal uses the size unit that okstra expects.
const RESIZE_COLUMNS: f64 = 4.0;

/// Each step's name, and what it found or why it failed.
pub type Steps = Vec<(&'static str, Result<String>)>;

fn failed(why: impl std::fmt::Display) -> Error {
    Error::new(Kind::Refused, why)
}

pub async fn run(call: &Call) -> Steps {
    let mut steps = Vec::new();
    if let Err((step, error)) = run_steps(call, &mut steps).await {
        steps.push((step, Err(error)));
    }
    steps
}

fn columns(window: &Window) -> f64 {
    (window.lead.width / window.cell_width).floor()
}

async fn expect_width(connection: &TerminalConnection, width: f64) -> Result<String> {
    let window = connection.with(|terminal| terminal.survey()).await?;
    let (actual, wanted) = (columns(&window), (width / window.cell_width).floor());
    match window.resize_lead(width) {
        None => Ok(format!("this pane has {actual} columns")),
        Some(_) => Err(failed(format!("this pane has {actual} columns, and should have {wanted}"))),
    }
}

/// Returns early if a required step fails.
async fn run_steps(call: &Call, steps: &mut Steps) -> Result<(), (&'static str, Error)> {
    let app = &call.app;
    let in_step = |step| move |error| (step, error);
    let lead = Lead::of_caller(&call.env).unwrap_or(Err(failed(NO_TERMINAL))).map_err(in_step("terminal"))?;
    steps.push(("terminal", Ok(lead.terminal().into())));
    let viewer = connection::viewer(app, "okstra doctor", &[]).map_err(in_step("open"))?;
    let ticket = viewer.ticket.clone();
    if requests::can_relay(call) {
        app.relays.add(&ticket, &call.console, None);
    }
    let _turn = app.columns.take(&lead).await;
    let connection = TerminalConnection::to(app, &lead, &ticket, &[]).await;
    app.relays.forget(&ticket);
    let connection = connection.ok_or(("list", failed(NO_RELAY)))?;
    let before = connection.with(|terminal| terminal.survey()).await.map_err(in_step("list"))?;
    let unit = if matches!(lead, Lead::Cmux { .. }) {
        format!(" of {} points each", before.cell_width)
    } else {
        String::new()
    };
    steps.push(("list", Ok(format!("this pane has {} columns{unit}", columns(&before)))));

    let mut okstra_panes = column_of(app, &lead).await.map_err(in_step("open"))?;
    let column = okstra_panes.clone();
    let id = connection
        .with(move |terminal| panes::open(terminal, &column, &viewer))
        .await
        .map_err(in_step("open"))?;
    okstra_panes.push(id.clone());
    steps.push(("open", Ok(id.clone())));
    let started = tokio::time::timeout(VIEWER_START_TIMEOUT, app.relays.wait_for_viewer(&ticket)).await;
    let timed_out =
        |_| failed("the pane's program did not connect. A hidden workspace may not start programs");
    steps.push(("viewer", started.map(|()| "the pane's program connected".into()).map_err(timed_out)));
    steps.push(("size", check_resize(&connection).await));
    if let Lead::Cmux { .. } = lead {
        let shown =
            connection.with_cmux(|cmux| cmux.show_progress("okstra-doctor", "okstra: doctor", 0.5)).await;
        let cleared = connection.with_cmux(|cmux| cmux.clear_progress("okstra-doctor")).await;
        steps.push(("sidebar", shown.and(cleared).map(|()| "set and cleared".into())));
        let notified = connection.with_cmux(|cmux| cmux.notify("okstra doctor", "Notifications work.")).await;
        steps.push(("notification", notified.map(|()| "sent".into())));
    }
    let closed = connection.with(move |terminal| {
        panes::close(terminal, &okstra_panes, &[OwnedPane { id: id.clone(), ticket }])?;
        let is_listed = terminal.survey()?.others.iter().any(|pane| pane.id == id);
        if is_listed { Err(failed(format!("{id} is still listed"))) } else { Ok(id) }
    });
    steps.push(("close", closed.await));
    steps.push(("restore", expect_width(&connection, before.lead.width).await));
    Ok(())
}

async fn check_resize(connection: &TerminalConnection) -> Result<String> {
    let window = connection.with(|terminal| terminal.survey()).await?;
    let set = async |width| {
        let resized = move |terminal: &dyn panes::Multiplexer| {
            terminal.survey()?.resize_lead(width).map_or(Ok(()), |resize| terminal.resize(&resize))
        };
        connection.with(resized).await?;
        expect_width(connection, width).await
    };
    let narrowed = set(window.lead.width - RESIZE_COLUMNS * window.cell_width).await;
    narrowed.and(set(window.lead.width).await)
}

//! `doctor --panes`: opens, sizes and closes one real pane, by the code that a run uses.

use std::time::Duration;

use super::requests::{self, NO_TERMINAL};
use crate::operation::call::Call;
use crate::panes::layout::Window;
use crate::panes::{self, Lead, Owned};
use crate::runtime::panes::keeper::{NO_RELAY, column_of};
use crate::runtime::panes::reach::{self, Reach};
use crate::support::error::{Error, Kind, Result};

const TIME_TO_START: Duration = Duration::from_secs(20);
/// By this many columns the lead is narrowed, to see that sizes are in the unit that okstra takes them for.
const NUDGE: f64 = 4.0;

/// Each step's name, and what it found or why it failed.
pub type Steps = Vec<(&'static str, Result<String>)>;

fn failed(why: impl std::fmt::Display) -> Error {
    Error::new(Kind::Refused, why)
}

pub async fn run(call: &Call) -> Steps {
    let mut steps = Vec::new();
    if let Err((step, error)) = try_each(call, &mut steps).await {
        steps.push((step, Err(error)));
    }
    steps
}

fn columns(window: &Window) -> f64 {
    (window.lead.width / window.cell_width).floor()
}

async fn expect_width(reach: &Reach, width: f64) -> Result<String> {
    let window = reach.with(|terminal| terminal.survey()).await?;
    let (has, wanted) = (columns(&window), (width / window.cell_width).floor());
    match window.resize_lead(width) {
        None => Ok(format!("this pane has {has} columns")),
        Some(_) => Err(failed(format!("this pane has {has} columns, and should have {wanted}"))),
    }
}

/// An error is of a step that the later ones cannot do without.
async fn try_each(call: &Call, steps: &mut Steps) -> Result<(), (&'static str, Error)> {
    let (app, at) = (&call.app, |step| move |error| (step, error));
    let lead = Lead::of_caller(&call.env).unwrap_or(Err(failed(NO_TERMINAL))).map_err(at("terminal"))?;
    steps.push(("terminal", Ok(lead.terminal().into())));
    let viewer = reach::viewer(app, "okstra doctor", &[]).map_err(at("open"))?;
    let ticket = viewer.ticket.clone();
    if requests::can_relay(call) {
        app.relays.add(&ticket, &call.console, None);
    }
    let _turn = app.columns.take(&lead).await;
    let reach = Reach::to(app, &lead, &ticket, &[]).await;
    app.relays.forget(&ticket);
    let reach = reach.ok_or(("list", failed(NO_RELAY)))?;
    let before = reach.with(|terminal| terminal.survey()).await.map_err(at("list"))?;
    let unit = if matches!(lead, Lead::Cmux { .. }) {
        format!(" of {} points each", before.cell_width)
    } else {
        String::new()
    };
    steps.push(("list", Ok(format!("this pane has {} columns{unit}", columns(&before)))));

    let mut ours = column_of(app, &lead).await.map_err(at("open"))?;
    let column = ours.clone();
    let id = reach.with(move |terminal| panes::open(terminal, &column, &viewer)).await.map_err(at("open"))?;
    ours.push(id.clone());
    steps.push(("open", Ok(id.clone())));
    let started = tokio::time::timeout(TIME_TO_START, app.relays.arrival(&ticket)).await;
    let silent = |_| failed("the pane's program did not call in. A hidden workspace may start none");
    steps.push(("viewer", started.map(|()| "the pane's program called in".into()).map_err(silent)));
    steps.push(("size", nudge(&reach).await));
    if let Lead::Cmux { .. } = lead {
        let shown = reach.with_cmux(|cmux| cmux.show_progress("okstra-doctor", "okstra: doctor", 0.5)).await;
        let cleared = reach.with_cmux(|cmux| cmux.clear_progress("okstra-doctor")).await;
        steps.push(("sidebar", shown.and(cleared).map(|()| "set and cleared".into())));
        let notified = reach.with_cmux(|cmux| cmux.notify("okstra doctor", "Notifications work.")).await;
        steps.push(("notification", notified.map(|()| "sent".into())));
    }
    let closed = reach.with(move |terminal| {
        panes::close(terminal, &ours, &[Owned { id: id.clone(), ticket }])?;
        let is_listed = terminal.survey()?.others.iter().any(|pane| pane.id == id);
        if is_listed { Err(failed(format!("{id} is still listed"))) } else { Ok(id) }
    });
    steps.push(("close", closed.await));
    steps.push(("restore", expect_width(&reach, before.lead.width).await));
    Ok(())
}

async fn nudge(reach: &Reach) -> Result<String> {
    let window = reach.with(|terminal| terminal.survey()).await?;
    let set = async |width| {
        let resized = move |terminal: &dyn panes::Multiplexer| {
            terminal.survey()?.resize_lead(width).map_or(Ok(()), |resize| terminal.resize(&resize))
        };
        reach.with(resized).await?;
        expect_width(reach, width).await
    };
    let narrowed = set(window.lead.width - NUDGE * window.cell_width).await;
    narrowed.and(set(window.lead.width).await)
}

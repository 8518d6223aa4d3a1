//! Stores the panes that a caller wants. The keeper opens and closes them, so no worker ever waits for a terminal.

use std::time::Duration;

use crate::commands::runs::options::Panes;
use crate::config::user::UserConfig;
use crate::engine::ids::RunId;
use crate::engine::run::Driver;
use crate::operation::call::Call;
use crate::panes::Lead;
use crate::panes::record::{PaneRecord, WorkerPane};
use crate::runtime::panes::keeper;
use crate::store::events::Event;
use crate::store::{Tx, records};
use crate::support::error::Result;

/// How long a command waits for an unresponsive terminal.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(30);

pub const NO_TERMINAL: &str = "the caller is not inside tmux or cmux";

/// Stores a new run's pane settings, in the transaction that creates it. A lead-driven run gets its panes only when a
/// batch is dispatched.
pub async fn store_for_new_run(
    tx: &mut Tx,
    call: &Call,
    run: &RunId,
    requested: Option<Panes>,
    driver: Driver,
) -> Result<()> {
    let off_in_config = || UserConfig::load(&call.app.home).is_ok_and(|config| config.panes == Some(false));
    if requested.map_or_else(off_in_config, |requested| requested == Panes::Off) {
        let off = PaneRecord {
            off: true,
            fallback_reason: Some("panes are turned off".into()),
            ..Default::default()
        };
        return tx.put(run, records::PANES, &off).await;
    }
    follow_caller(tx, call, run, driver == Driver::Daemon).await.map(drop)
}

/// Moves the run's panes to the caller's terminal. Returns whether that changed anything.
pub async fn follow_caller(tx: &mut Tx, call: &Call, run: &RunId, opening: bool) -> Result<bool> {
    let stored = tx.get(run, records::PANES).await?.unwrap_or_default();
    if stored.off {
        return Ok(false);
    }
    let mut record = PaneRecord { opening, announced: None, ..stored.clone() };
    match Lead::of_caller(&call.env) {
        Some(Ok(lead)) if record.lead.as_ref() == Some(&lead) => {}
        Some(Ok(lead)) => (record.lead, record.fallback_reason) = (Some(lead), None),
        _ if record.panes.iter().any(WorkerPane::may_be_on_screen) => {}
        None => {
            (record.lead, record.fallback_reason, record.opening) = (None, Some(NO_TERMINAL.into()), false)
        }
        Some(Err(why)) => (record.lead, record.fallback_reason) = (None, Some(why.message.clone())),
    }
    let is_new_reason =
        |reason: &String| reason != NO_TERMINAL && stored.fallback_reason.as_ref() != Some(reason);
    if let Some(reason) = record.fallback_reason.clone().filter(is_new_reason) {
        tx.append(run, &Event::PanesFellBack { reason }).await?;
    }
    // Do not announce the run here: a new one does not exist until the commit, which wakes the keeper anyway.
    add_relay(call, run);
    tx.put(run, records::PANES, &record).await?;
    Ok(record != stored)
}

pub async fn before_dispatch(call: &Call, run: &RunId, with_panes: bool) -> Result<()> {
    let mut tx = call.app.store.write().await?;
    if follow_caller(&mut tx, call, run, with_panes).await? {
        tx.commit(run, Event::PanesRequested { wanted: with_panes }).await?;
    }
    Ok(())
}

/// Lets this call's client relay the run's cmux commands, if it can, until the call ends.
pub fn offer_relay(call: &Call, run: &RunId) {
    if add_relay(call, run) {
        call.app.store.announce(run);
    }
}

fn add_relay(call: &Call, run: &RunId) -> bool {
    can_relay(call) && call.app.relays.add(run.as_str(), &call.console, None)
}

/// Waits until the run's panes match their stored state. In cmux, only this caller may be able to update them.
pub async fn wait_for_panes(call: &Call, run: &RunId) {
    offer_relay(call, run);
    let update = tokio::spawn(keeper::reconcile_or_log(call.app.clone(), run.clone()));
    let _ = tokio::time::timeout(UPDATE_TIMEOUT, update).await;
}

pub fn can_relay(call: &Call) -> bool {
    call.console.streams && matches!(Lead::of_caller(&call.env), Some(Ok(Lead::Cmux { .. })))
}

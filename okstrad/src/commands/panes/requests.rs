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

/// How long a command stays for a terminal that does not answer.
const TIME_TO_SETTLE: Duration = Duration::from_secs(30);

pub const NO_TERMINAL: &str = "the caller is not inside tmux or cmux";

/// For a new run, in the transaction that makes it. A lead's run gets its panes as its batches are dispatched.
pub async fn begin(
    tx: &mut Tx,
    call: &Call,
    run: &RunId,
    asked: Option<Panes>,
    driver: Driver,
) -> Result<()> {
    let configured = || UserConfig::load(&call.app.home).is_ok_and(|config| config.panes == Some(false));
    if asked.map_or_else(configured, |asked| asked == Panes::Off) {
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
        Some(Err(why)) => (record.lead, record.fallback_reason) = (None, Some(why.message)),
    }
    let is_news = |reason: &String| reason != NO_TERMINAL && stored.fallback_reason.as_ref() != Some(reason);
    if let Some(reason) = record.fallback_reason.clone().filter(is_news) {
        tx.append(run, &Event::PanesFellBack { reason }).await?;
    }
    // The commit wakes the keeper. Before it, a new run must not be announced.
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

/// For as long as this call lasts, its client makes the run's calls to cmux, if it can.
pub fn lend(call: &Call, run: &RunId) {
    if add_relay(call, run) {
        call.app.store.announce(run);
    }
}

fn add_relay(call: &Call, run: &RunId) -> bool {
    can_relay(call) && call.app.relays.add(run.as_str(), &call.console, None)
}

/// Waits until the run's panes are as they should be. In cmux the caller may be the only one who can make them so.
pub async fn settle(call: &Call, run: &RunId) {
    lend(call, run);
    let tended = tokio::spawn(keeper::tend_or_log(call.app.clone(), run.clone()));
    let _ = tokio::time::timeout(TIME_TO_SETTLE, tended).await;
}

pub fn can_relay(call: &Call) -> bool {
    call.console.streams && matches!(Lead::of_caller(&call.env), Some(Ok(Lead::Cmux { .. })))
}

//! Changes the stored record of a run's panes.

use crate::engine::ids::RunId;
use crate::panes::record::{PaneRecord, WorkerPane};
use crate::runtime::app::App;
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::Result;

/// Changes the stored record, unless `change` returns no event.
pub async fn update_record(
    app: &App,
    run: &RunId,
    change: impl FnOnce(&mut PaneRecord) -> Option<Event>,
) -> Result<()> {
    let mut tx = app.store.write().await?;
    let mut record = tx.get(run, records::PANES).await?.unwrap_or_default();
    let Some(event) = change(&mut record) else { return Ok(()) };
    tx.put(run, records::PANES, &record).await?;
    tx.commit(run, event).await
}

pub fn pane_changed_event(pane: &WorkerPane) -> Event {
    Event::PaneChanged { worker: pane.worker.clone(), state: pane.state, pane: pane.id.clone() }
}

pub async fn amend_pane(
    app: &App,
    run: &RunId,
    ticket: &str,
    change: impl FnOnce(&mut WorkerPane),
) -> Result<()> {
    update_record(app, run, |record| {
        let pane = record.pane(ticket)?;
        let before = pane.clone();
        change(pane);
        (*pane != before).then(|| pane_changed_event(pane))
    })
    .await
}

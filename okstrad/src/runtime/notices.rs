//! Records what the reader of a run's report should know.

use super::app::App;
use super::turn::Turn;
use crate::engine::run::{Notice, NoticeKind, Run};
use crate::store::Tx;
use crate::store::events::Event;
use crate::support::error::Result;

/// Records a notice, unless the run already has an identical one.
pub async fn note_once(turn: &Turn, kind: NoticeKind, message: String) -> Result<()> {
    note(turn.write().await?, turn.run(), Notice { kind, worker: None, message }).await
}

async fn note(mut tx: Tx, run: &Run, notice: Notice) -> Result<()> {
    if tx.notices(&run.id).await?.iter().any(|(_, noted)| *noted == notice) {
        return Ok(());
    }
    tx.commit(&run.id, Event::Noted(notice)).await
}

/// Records a notice that `what` was saved under `reference`. Does nothing for `None`.
pub async fn note_saved_ref(app: &App, run: &Run, what: &str, reference: Option<String>) -> Result<()> {
    let Some(reference) = reference else { return Ok(()) };
    let notice = Notice {
        kind: NoticeKind::WorktreeWritten,
        worker: None,
        message: format!("{what} was saved under {reference}."),
    };
    note(app.store.write().await?, run, notice).await
}

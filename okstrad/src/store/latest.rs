//! Every change wakes a run's driver, attempts, followers and pane keeper, and they share one load of its state.
//! Invariant: nothing here is older than the last commit.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{Mutex, OnceCell};

use super::Store;
use crate::engine::ids::RunId;
use crate::engine::progress::Progress;
use crate::panes::record::PaneRecord;
use crate::support::error::Result;

#[derive(Clone)]
pub(super) struct Loaded {
    pub progress: Arc<Progress>,
    pub panes: PaneRecord,
}

#[derive(Default)]
pub(super) struct Latest(Mutex<HashMap<RunId, Arc<OnceCell<Loaded>>>>);

impl Latest {
    /// Clears the cache for a commit. Nothing is loaded until the guard is dropped.
    pub async fn invalidate(&self) -> impl Send {
        let mut loads = self.0.lock().await;
        loads.clear();
        loads
    }
}

impl Store {
    /// The run's last committed state. A caller that holds the write transaction does not see its own changes.
    /// It may take a reader's connection, so never call it, or wait for the writer, while holding a read transaction.
    pub async fn progress(&self, run: &RunId) -> Result<Arc<Progress>> {
        Ok(self.latest(run).await?.progress)
    }

    pub async fn panes(&self, run: &RunId) -> Result<PaneRecord> {
        Ok(self.latest(run).await?.panes)
    }

    async fn latest(&self, run: &RunId) -> Result<Loaded> {
        let loads = &self.shared.latest.0;
        let load = loads.lock().await.entry(run.clone()).or_default().clone();
        let loaded = load.get_or_try_init(|| async { self.read().await?.load(run).await }).await.cloned();
        // A closed run gets no more commits, so nothing else would evict it.
        if !loaded.as_ref().is_ok_and(|loaded| loaded.progress.run.state.is_active()) {
            loads.lock().await.remove(run);
        }
        loaded
    }
}

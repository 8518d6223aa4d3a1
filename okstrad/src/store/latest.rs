//! Every change wakes a run's driver, attempts, followers and pane keeper, and they share one load of its state.
//! Invariant: nothing here is older than the last commit.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tokio::sync::{Mutex, OnceCell};

use super::Store;
use super::tasks::TaskNumber;
use crate::engine::ids::{InvocationId, RunId};
use crate::engine::progress::Progress;
use crate::panes::record::PaneRecord;
use crate::support::error::Result;

#[derive(Clone)]
pub(super) struct Loaded {
    pub progress: Arc<Progress>,
    pub panes: PaneRecord,
    /// Set for an implementation. Its state grows with its stages, so a load reads only what is new since the last.
    pub read_up_to: Option<ReadUpTo>,
}

/// The last rows that a load has read. Both tables only ever gain rows with higher numbers.
#[derive(Clone, Copy)]
pub(super) struct ReadUpTo {
    pub record: i64,
    pub task: TaskNumber,
    pub fact: i64,
}

/// What a transaction changed in place.
#[derive(Default)]
pub(super) struct Written {
    /// With those whose attempts changed.
    pub invocations: BTreeSet<InvocationId>,
    /// Anything else, such as a run's row.
    pub more: bool,
}

#[derive(Clone, Default)]
struct Slot {
    load: Arc<OnceCell<Loaded>>,
    /// An outdated load, and the invocations that have changed since.
    earlier: Option<(Loaded, BTreeSet<InvocationId>)>,
}

#[derive(Default)]
pub(super) struct Latest(Mutex<HashMap<RunId, Slot>>);

impl Latest {
    /// Outdates every load for a commit. Nothing is loaded until the guard is dropped.
    pub async fn invalidate(&self, written: Written) -> impl Send {
        let mut slots = self.0.lock().await;
        slots.retain(|_, slot| {
            let loaded = std::mem::take(&mut slot.load).get().cloned();
            let earlier = loaded.map(|loaded| (loaded, BTreeSet::new())).or(slot.earlier.take());
            slot.earlier = earlier.filter(|(loaded, _)| loaded.read_up_to.is_some() && !written.more);
            slot.earlier
                .iter_mut()
                .for_each(|(_, changed)| changed.extend(written.invocations.iter().cloned()));
            slot.earlier.is_some()
        });
        slots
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
        let Slot { load, earlier } = loads.lock().await.entry(run.clone()).or_default().clone();
        let read = || async {
            let mut tx = self.read().await?;
            let updated = match &earlier {
                Some((loaded, changed)) => tx.load_changes(loaded, changed).await?,
                None => None,
            };
            match updated {
                Some(loaded) => Ok(loaded),
                None => tx.load(run).await,
            }
        };
        let loaded: Result<Loaded> = load.get_or_try_init(read).await.cloned();
        // A closed run gets no more commits, so nothing else would evict it.
        if !loaded.as_ref().is_ok_and(|loaded| loaded.progress.run.state.is_active()) {
            loads.lock().await.remove(run);
        }
        loaded
    }
}

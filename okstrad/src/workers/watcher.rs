//! Wakes whoever awaits a file when it may have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::Notify;

/// File events can be lost, so an awaited file is also looked at this often.
const RESCAN_INTERVAL: Duration = Duration::from_secs(5);
/// A file that is being written in place gives a burst of events, which is read once.
const DEBOUNCE: Duration = Duration::from_millis(20);

type Waiters = BTreeMap<u64, (PathBuf, Arc<Wake>)>;

#[derive(Default)]
struct Wake {
    event: Notify,
    /// A folder above the file was made or removed, so another may need watching.
    folder_changed: AtomicBool,
}

#[derive(Default)]
struct Folders {
    watcher: Option<RecommendedWatcher>,
    watched: BTreeSet<PathBuf>,
    last_number: u64,
}

/// The waiters have their own lock: notify's thread takes it, and `watch` waits for that thread.
#[derive(Clone)]
pub struct FileWatcher {
    kinds: EventKindMask,
    waiters: Arc<Mutex<Waiters>>,
    folders: Arc<Mutex<Folders>>,
}

pub struct Watch {
    watcher: FileWatcher,
    number: u64,
    path: PathBuf,
    wake: Arc<Wake>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The nearest folder above `path` that exists, since its own may be made later.
fn folder_to_watch(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).find(|folder| folder.is_dir())
}

impl Default for FileWatcher {
    fn default() -> Self {
        Self { kinds: EventKindMask::CORE, waiters: Arc::default(), folders: Arc::default() }
    }
}

impl FileWatcher {
    /// Sees only files that come, go or move, so that it costs nothing in a folder whose files are often written.
    pub fn of_names() -> Self {
        Self {
            kinds: EventKindMask::CREATE | EventKindMask::REMOVE | EventKindMask::MODIFY_NAME,
            ..Self::default()
        }
    }

    pub fn watch(&self, path: &Path) -> Watch {
        let wake = Arc::new(Wake::default());
        let number = {
            let mut folders = locked(&self.folders);
            folders.last_number += 1;
            folders.last_number
        };
        locked(&self.waiters).insert(number, (path.into(), wake.clone()));
        self.refresh(Some(path));
        Watch { watcher: self.clone(), number, path: path.into(), wake }
    }

    /// Watches only the folders that are needed now. The folder of `renewed` is watched afresh, since it may have
    /// been deleted and recreated.
    fn refresh(&self, renewed: Option<&Path>) {
        let mut folders = locked(&self.folders);
        let needed: BTreeSet<PathBuf> = locked(&self.waiters)
            .values()
            .filter_map(|(path, _)| folder_to_watch(path).map(Into::into))
            .collect();
        if folders.watcher.is_none() && !needed.is_empty() {
            let waiters = self.waiters.clone();
            let started = RecommendedWatcher::new(
                move |event| wake_affected_waiters(&waiters, event),
                Config::default().with_event_kinds(self.kinds),
            );
            folders.watcher = started
                .inspect_err(|error| tracing::warn!(%error, "no file events; rescanning instead"))
                .ok();
        }
        let Folders { watcher: Some(watcher), watched, .. } = &mut *folders else { return };
        for folder in watched.difference(&needed) {
            let _ = watcher.unwatch(folder);
        }
        let renewed = renewed.and_then(folder_to_watch);
        for folder in needed.iter().filter(|folder| !watched.contains(*folder) || renewed == Some(folder)) {
            let _ = watcher.watch(folder, RecursiveMode::NonRecursive);
        }
        *watched = needed;
    }
}

fn wake_affected_waiters(waiters: &Mutex<Waiters>, event: notify::Result<Event>) {
    for (path, wake) in locked(waiters).values() {
        let changed = match &event {
            Ok(event) if !event.need_rescan() => {
                event.paths.iter().find(|changed| path.starts_with(changed)).map(PathBuf::as_path)
            }
            Ok(_) | Err(_) => path.parent(),
        };
        if let Some(changed) = changed {
            wake.folder_changed.fetch_or(changed != path, Ordering::Relaxed);
            wake.event.notify_one();
        }
    }
}

impl Watch {
    /// Like `changed`, with no rescan to wake an idle daemon. So it can miss a change.
    pub async fn event(&self) {
        self.wake.event.notified().await
    }

    /// Returns when the file may have changed.
    pub async fn changed(&self) {
        let timed_out = tokio::time::timeout(RESCAN_INTERVAL, self.wake.event.notified()).await.is_err();
        tokio::time::sleep(DEBOUNCE).await;
        // Refresh only when needed: it waits for notify's thread, which heavy output keeps busy.
        if self.wake.folder_changed.swap(false, Ordering::Relaxed) || timed_out {
            self.watcher.refresh(Some(&self.path));
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        locked(&self.watcher.waiters).remove(&self.number);
        self.watcher.refresh(None);
    }
}

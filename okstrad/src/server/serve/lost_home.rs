//! Notices that the home was deleted. The daemon must then leave, since the next client starts another.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use super::locks::DAEMON_LOCK;
use crate::runtime::app::App;
use crate::support::error::{Error, Kind};

/// For the deletion to reach the database, and then for waiting clients to be answered.
const PAUSE: Duration = Duration::from_millis(500);

/// Returns when `held` is no longer the home's daemon lock.
pub async fn lock_is_deleted(app: &App, held: &File) {
    let watch = app.watcher.watch(&app.home.lock(DAEMON_LOCK));
    while held.metadata().is_ok_and(|lock| lock.nlink() > 0) {
        watch.event().await;
    }
}

/// Tells whoever waits for a run why it will not end. If only the lock is gone, the next daemon carries on.
pub async fn tell_clients(app: &App) {
    let open = async { app.store.read().await?.open_runs().await }.await.unwrap_or_default();
    tokio::time::sleep(PAUSE).await;
    if open.is_empty() || app.home.database().exists() {
        return;
    }
    let message = format!("okstra's home, {}, was deleted, and the run with it", app.home.root().display());
    let error =
        Error::new(Kind::Storage, message).hint("Start another run, or first `okstra restore BACKUP`.");
    open.iter().for_each(|run| app.set_stuck(&run.id, Some(error.clone())));
    tokio::time::sleep(PAUSE).await;
}

//! Notices that the home or its database was deleted or moved. The daemon must then leave, since the next client
//! starts another.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use super::locks::DAEMON_LOCK;
use crate::runtime::app::App;
use crate::runtime::lifecycle;
use crate::support::error::{Error, Kind};
use crate::support::files;
use crate::support::home::Home;
use crate::workers::supervisor;
use crate::workers::watcher::FileWatcher;

/// For the deletion to reach the database, and then for waiting clients to be answered.
const PAUSE: Duration = Duration::from_millis(500);

/// Returns when `held` is no longer the home's daemon lock, or the database is gone.
pub async fn until_lost(app: &App, held: &File) {
    let watcher = FileWatcher::of_names();
    let lock = watcher.watch(&app.home.lock(DAEMON_LOCK));
    // A move of the home is reported only for what lies directly in it.
    let database = watcher.watch(&app.home.database());
    while !is_lost(&app.home, held) {
        tokio::select! {
            () = lock.event() => {}
            () = database.event() => {}
        }
    }
}

/// A file that cannot be looked at for another reason, such as its folder's mode, is not lost.
fn is_lost(home: &Home, held: &File) -> bool {
    let own = held.metadata().ok().map(|lock| lock.ino());
    let lock = files::if_present(home.lock(DAEMON_LOCK).metadata());
    lock.is_ok_and(|found| found.map(|lock| lock.ino()) != own)
        || home.database().try_exists().is_ok_and(|exists| !exists)
}

/// Stops the workers of the open runs, and tells whoever waits for one why. If only the lock is gone, the next daemon
/// carries on instead.
pub async fn abandon_runs(app: &App) {
    let open = async { app.store.read().await?.open_runs().await }.await.unwrap_or_default();
    tokio::time::sleep(PAUSE).await;
    if open.is_empty() || app.home.database().exists() {
        return;
    }
    let message = format!(
        "okstra's home, {}, or its database was deleted or moved, and the run with it",
        app.home.root().display()
    );
    let error = Error::new(Kind::Storage, message)
        .hint("Start another run, or first `okstra restore BACKUP`.")
        .without_resuming();
    open.iter().for_each(|run| app.set_stuck(&run.id, Some(error.clone())));
    tokio::time::sleep(PAUSE).await;
    // Last, so that the daemon is gone before it could retry them.
    open.iter().flat_map(|run| lifecycle::job_dirs(app, &run.id)).for_each(|job| supervisor::interrupt(&job));
}

//! Gives memory back once the daemon has nothing to do. That is one wake-up after the last work, and then none.

use std::time::Duration;

use tokio::sync::watch;

use crate::support::resident;

/// Longer than tokio keeps a spare thread, so that those have gone.
const QUIET_TIME: Duration = Duration::from_secs(12);

pub async fn shrink_when_quiet(mut commits: watch::Receiver<()>, mut connections: watch::Receiver<()>) {
    let mut has_worked = true;
    loop {
        has_worked = tokio::select! {
            Ok(()) = commits.changed() => true,
            Ok(()) = connections.changed() => true,
            () = tokio::time::sleep(QUIET_TIME), if has_worked => false,
            else => return,
        };
        if !has_worked {
            resident::shrink();
        }
    }
}

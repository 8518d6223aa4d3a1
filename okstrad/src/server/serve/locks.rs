//! The two locks that keep a home to one daemon.

use std::fs::File;
use std::io::Write;
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::files;
use crate::support::home::Home;
use crate::workers::processes::Identity;

/// Held from before the daemon lock is taken until the socket is bound, so that a second daemon can wait.
pub const STARTING_LOCK: &str = "starting";
/// Holds the daemon's identity.
pub const DAEMON_LOCK: &str = "daemon";
const TIME_TO_STOP: Duration = Duration::from_secs(10);

pub fn holder(home: &Home) -> Option<Identity> {
    let recorded = files::read_json::<Option<Identity>>(&home.lock(DAEMON_LOCK));
    recorded.ok().flatten().flatten().filter(|daemon| daemon.is_alive())
}

pub(super) fn record_holder(held: &mut File, home: &Home) -> Result<()> {
    let identity = serde_json::to_string(&Identity::of(std::process::id()))?;
    // Padded and written in place, which needs no new space on a full disk.
    held.write_all(format!("{identity:<100}").as_bytes()).while_trying("write", &home.lock(DAEMON_LOCK))
}

/// Takes the daemon's lock, stopping any daemon that has it. While `_starting` is held no other can start,
/// so the daemon that gets the signal is the one whose exit releases the lock.
pub fn take_over(home: &Home, _starting: &File) -> Result<File> {
    let lock = home.lock(DAEMON_LOCK);
    // After a reboot the recorded pid may belong to another process, so signal it only if the lock is held.
    if let Some(held) = files::try_lock(&lock)? {
        return Ok(held);
    }
    let (released, on_release) = mpsc::channel();
    std::thread::spawn(move || released.send(files::lock(&lock)));
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        if let Some(daemon) = holder(home) {
            daemon.signal(signal);
            daemon.signal(Signal::SIGCONT);
        }
        if let Ok(outcome) = on_release.recv_timeout(TIME_TO_STOP) {
            return outcome;
        }
    }
    Err(Error::new(Kind::Daemon, "the daemon did not stop")
        .hint(format!("Find the process that holds {}.", home.lock(DAEMON_LOCK).display())))
}

//! Finds and ends processes. Each is identified by boot id, pid and start time, never by name or pid alone.
//!
//! Signals go to one process at a time and never to a group. Agent CLIs start commands in new sessions, which a
//! group signal misses, and macOS answers `killpg` with EPERM for a group of zombies.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod portable;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

#[cfg(target_os = "linux")]
use linux as system;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
#[cfg(not(target_os = "linux"))]
use portable as system;
use serde::{Deserialize, Serialize};
pub use system::boot_id;

/// Gemini CLI takes up to 3.5 s to exit after SIGTERM.
const SIGTERM_GRACE: Duration = Duration::from_secs(4);
/// A process that outlasts SIGKILL this long is another user's, or stuck in the kernel.
const SIGKILL_GRACE: Duration = Duration::from_secs(5);
/// Only direct children signal their exit, so the rest of the tree is polled at this interval.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Identity {
    pub pid: i32,
    pub started: u64,
}

/// A live process. A zombie counts as gone, since init in a container may reap it late.
#[derive(Clone, Copy, Debug)]
struct Process {
    identity: Identity,
    parent: i32,
    session: i32,
}

impl Identity {
    pub fn of(pid: u32) -> Option<Self> {
        system::process(pid as i32).map(|process| process.identity)
    }

    pub fn is_alive(self) -> bool {
        Self::of(self.pid as u32) == Some(self)
    }

    pub fn signal(self, signal: Signal) {
        if self.is_alive() {
            let _ = kill(Pid::from_raw(self.pid), signal);
        }
    }
}

/// All the processes that one monitor started, including those that were reparented or changed session.
pub struct Tree {
    monitor: Identity,
    /// `OKSTRA_ATTEMPT=<id>`, which finds orphans that no subreaper caught.
    env_marker: String,
    known: BTreeSet<Identity>,
}

impl Tree {
    pub fn new(monitor: Identity, worker: Option<Identity>, env_marker: String) -> Self {
        Self { monitor, env_marker, known: worker.into_iter().collect() }
    }

    fn members(&mut self) -> BTreeSet<Identity> {
        // Nothing that is older than the monitor can descend from it.
        let mut table = system::all();
        table.retain(|process| process.identity.started >= self.monitor.started);
        let is_root = |process: &&Process| {
            self.known.contains(&process.identity)
                || process.identity == self.monitor
                || system::has_env_entry(process.identity.pid, &self.env_marker)
        };
        let mut members: BTreeSet<_> = table.iter().filter(is_root).map(|process| process.identity).collect();
        loop {
            // The monitor has a session of its own, so whatever shares one with a member was started under it too.
            let found = table.iter().filter(|process| members.contains(&process.identity));
            let (pids, sessions): (BTreeSet<_>, BTreeSet<_>) =
                found.map(|member| (member.identity.pid, member.session)).unzip();
            let is_descendant = |process: &&Process| {
                let session_began_in_tree =
                    process.session == self.monitor.pid || pids.contains(&process.session);
                pids.contains(&process.parent)
                    || (session_began_in_tree && sessions.contains(&process.session))
            };
            members.extend(table.iter().filter(is_descendant).map(|process| process.identity));
            if members.len() == pids.len() {
                break;
            }
        }
        members.remove(&self.monitor);
        self.known.extend(&members);
        members
    }

    /// Sends SIGTERM, then SIGKILL. `pause` is called to wait between polls. Returns how many processes survived.
    pub fn end(mut self, mut pause: impl FnMut(Duration)) -> usize {
        let started_at = Instant::now();
        let mut terminated = BTreeSet::new();
        loop {
            let members = self.members();
            if members.is_empty() || started_at.elapsed() > SIGTERM_GRACE + SIGKILL_GRACE {
                return members.len();
            }
            for member in members {
                if started_at.elapsed() > SIGTERM_GRACE {
                    member.signal(Signal::SIGKILL);
                } else if terminated.insert(member) {
                    member.signal(Signal::SIGTERM);
                    member.signal(Signal::SIGCONT);
                }
            }
            pause(POLL_INTERVAL);
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use nix::sys::wait::{Id, WaitPidFlag, waitid};

    use super::*;

    #[test]
    fn the_table_that_macos_uses_agrees_with_procfs() {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "echo up; read _"]).env("MARK", "1").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = shell.spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let pid = child.id() as i32;

        let (exact, seen) = (linux::process(pid).unwrap(), portable::process(pid).unwrap());
        assert_eq!((seen.parent, seen.session), (exact.parent, exact.session));
        assert!(portable::all().iter().any(|process| process.identity == seen.identity));
        assert!(portable::has_env_entry(pid, "MARK=1") && linux::has_env_entry(pid, "MARK=1"));
        assert!(!portable::has_env_entry(pid, "MARK=") && !linux::has_env_entry(pid, "MARK="));

        Identity { started: exact.identity.started + 1, ..exact.identity }.signal(Signal::SIGKILL);
        exact.identity.signal(Signal::SIGTERM);
        waitid(Id::Pid(Pid::from_raw(pid)), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT).unwrap();
        assert!(linux::process(pid).is_none() && portable::process(pid).is_none(), "a zombie counts as gone");
        let ended_by = std::os::unix::process::ExitStatusExt::signal(&child.wait().unwrap());
        assert_eq!(ended_by, Some(Signal::SIGTERM as i32), "a reused pid must not be signalled");
    }
}

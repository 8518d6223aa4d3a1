//! Waiting for something to happen.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::stat::Mode;

/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(240);

/// Waits for a state that nothing announces, such as another process's file or its end.
#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let begun = Instant::now();
    loop {
        match look() {
            Some(found) => return found,
            None if begun.elapsed() > PATIENCE => panic!("gave up waiting for {what}"),
            // Looking can be costly, so a long wait looks less often.
            None => std::thread::sleep(
                (begun.elapsed() / 5).clamp(Duration::from_millis(10), Duration::from_millis(100)),
            ),
        }
    }
}

/// Holds every worker that runs `gate NAME` until it is opened.
pub struct Gate {
    fifo: File,
    arrivals: PathBuf,
}

impl Gate {
    pub(super) fn new(folder: &Path, name: &str) -> Self {
        let path = folder.join(format!("{name}.gate"));
        nix::unistd::mkfifo(&path, Mode::S_IRWXU).unwrap();
        Self {
            fifo: File::options().read(true).write(true).open(path).unwrap(),
            arrivals: folder.join(format!("{name}.arrived")),
        }
    }

    /// Waits until this many have come to it, and returns their pids.
    #[track_caller]
    pub fn reached_by(&self, workers: usize) -> Vec<i32> {
        wait_for(&format!("{workers} at {}", self.arrivals.display()), || {
            let pids: Vec<_> = std::fs::read_to_string(&self.arrivals)
                .ok()?
                .lines()
                .map(|pid| pid.parse().unwrap())
                .collect();
            (pids.len() >= workers).then_some(pids)
        })
    }

    pub fn open(&self) {
        (&self.fifo).write_all(&[b'\n'; 500]).unwrap();
    }
}

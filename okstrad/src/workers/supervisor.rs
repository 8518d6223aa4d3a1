//! The daemon's side of a job: start its monitor once, or adopt the one that is there, and wait for the outcome.

use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStderr, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::job::{End, ExitRecord, Job, JobDir, Started};
use super::monitor::{self, SAVE_RETRY_INTERVAL};
use super::processes::{self, Identity, Tree};
use crate::support::env::{self, Env};
use crate::support::error::{Error, FREE_SPACE, IoContext, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::{blocking, fault_points, files, text};

/// The pauses between checks on an exiting monitor. It is nearly always gone after the first.
const FIRST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(5);

pub enum Outcome {
    Recorded(Box<ExitRecord>),
    /// The monitor died. Its processes have since been ended.
    MonitorKilled,
    Rebooted,
}

/// The program to run as a monitor, which must still work after an upgrade has replaced the file.
fn monitor_program() -> Result<PathBuf> {
    if cfg!(target_os = "linux") {
        Ok("/proc/self/exe".into())
    } else {
        std::env::current_exe().map_err(Error::internal)
    }
}

/// Waits for any monitor that holds `dir`. `None` if the job has never been started.
pub async fn outcome(dir: &JobDir) -> Result<Option<Outcome>> {
    if !dir.lock().exists() && !dir.started().exists() {
        return Ok(None);
    }
    let dir = dir.clone();
    blocking(move || collect_outcome(&dir, &files::lock(&dir.lock())?)).await
}

/// Runs the job unless it has been run, and waits for its outcome.
pub async fn run(dir: &JobDir, job: Job, mut env: Env) -> Result<Outcome> {
    let dir = dir.clone();
    blocking(move || {
        let lock = files::lock(&dir.lock())?;
        if let Some(outcome) = collect_outcome(&dir, &lock)? {
            return Ok(outcome);
        }
        files::write_json(&dir.job(), &job)?;
        env.set(env::ATTEMPT, dir.id());
        let secrets = monitor::secrets_file(&dir, &Secrets::of(&env)).while_trying("write in", dir.path())?;
        fault_points::reach("before-spawn");
        // The lock is passed as the monitor's stdin, so the monitor holds it from its first instant.
        let mut monitor = (env.command(monitor_program()?).arg0("okstrad").arg("monitor").arg(dir.path()))
            .current_dir("/")
            .stdin(lock)
            .stdout(secrets)
            .stderr(Stdio::piped())
            .spawn()
            .while_trying("start a monitor for", dir.path())?;
        fault_points::reach("after-spawn");
        let collected = files::lock(&dir.lock()).and_then(|lock| collect_outcome(&dir, &lock));
        if let Err(error) = collected {
            std::thread::spawn(move || monitor.wait());
            return Err(error);
        }
        let status = monitor.wait().while_trying("wait for the monitor of", dir.path())?;
        fault_points::reach("job-ended");
        match collected? {
            Some(outcome) => Ok(outcome),
            None if status.code().is_none() => Ok(Outcome::MonitorKilled),
            None => Err(could_not_start(dir.path(), monitor.stderr.take())),
        }
    })
    .await
}

fn could_not_start(dir: &Path, stderr: Option<ChildStderr>) -> Error {
    // One read, and not to the end: on macOS a process that was started at the same moment may hold the pipe too.
    let mut buffer = [0; 1024];
    let length = stderr.and_then(|mut stderr| stderr.read(&mut buffer).ok()).unwrap_or(0);
    let output = text::one_line(&String::from_utf8_lossy(&buffer[..length]));
    Error::new(Kind::Io, format!("a monitor could not start in {}. {output}", dir.display()))
        .hint("Check that okstra's home is writable and has free disk space.")
}

/// Waits for a monitor that has released its lock. It is either exiting, or unable to write its outcome.
fn wait_for_exit(dir: &JobDir, monitor: Identity) -> Result<()> {
    let (started_at, mut pause) = (Instant::now(), FIRST_PAUSE);
    while started_at.elapsed() < 8 * SAVE_RETRY_INTERVAL {
        if !monitor.is_alive() {
            return Ok(());
        }
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
    }
    if dir.exit().exists() {
        return Ok(());
    }
    let folder = dir.path().display();
    Err(Error::new(
        Kind::Io,
        format!("a worker's reply cannot be written to {folder}, and is held until it can"),
    )
    .hint(FREE_SPACE))
}

/// The outcome of a job whose monitor has released its lock. Cleans up after a monitor that died.
fn collect_outcome(dir: &JobDir, _lock: &File) -> Result<Option<Outcome>> {
    let Some(started) = files::read_json::<Started>(&dir.started())? else { return Ok(None) };
    let rebooted = started.boot_id != processes::boot_id();
    if !rebooted {
        wait_for_exit(dir, started.monitor)?;
    }
    let outcome = match files::read_json::<ExitRecord>(&dir.exit())? {
        // A shutdown signals every process, and the worker may die before its monitor gets the signal.
        Some(record)
            if rebooted
                && matches!(
                    record.end,
                    End::Interrupted | End::Signalled { .. } | End::Exited { code: 143 }
                ) =>
        {
            Outcome::Rebooted
        }
        Some(record) => Outcome::Recorded(Box::new(record)),
        None if rebooted => Outcome::Rebooted,
        None => {
            let worker = files::read_json::<Option<Identity>>(&dir.worker()).ok().flatten().flatten();
            Tree::new(started.monitor, worker, dir.env_marker()).end(std::thread::sleep);
            Outcome::MonitorKilled
        }
    };
    // A monitor that died leaves these behind, and the result file may contain unredacted secrets.
    [dir.result(), dir.reserve()].iter().try_for_each(|leftover| files::remove(leftover))?;
    Ok(Some(outcome))
}

/// Asks the monitor to end the job. A monitor that has yet to start will not start it.
pub fn cancel(dir: &JobDir) -> Result<()> {
    request(dir, &dir.cancel_request())
}

/// Ends the job if it is running. Unlike `cancel` it writes no file, which could make a deleted home again.
pub fn interrupt(dir: &JobDir) {
    live_monitor(dir).inspect(|monitor| monitor.signal(Signal::SIGTERM));
}

/// Tells the monitor that the result is complete, which starts the worker's grace period.
pub fn finish(dir: &JobDir) -> Result<()> {
    request(dir, &dir.finish_request())
}

fn request(dir: &JobDir, marker: &Path) -> Result<()> {
    files::write(marker, "")?;
    live_monitor(dir).inspect(|monitor| monitor.signal(Signal::SIGUSR1));
    Ok(())
}

pub fn is_running(dir: &JobDir) -> bool {
    live_monitor(dir).is_some()
}

fn live_monitor(dir: &JobDir) -> Option<Identity> {
    let started = files::read_json::<Started>(&dir.started()).ok()??;
    (started.boot_id == processes::boot_id() && started.monitor.is_alive()).then_some(started.monitor)
}

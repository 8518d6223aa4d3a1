//! `okstrad monitor`: the parent of one job. It owns the job's processes, logs and deadlines, needs no daemon and
//! no async runtime, and leaves an exit record.

mod capped_log;
mod capture;

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use capture::Capture;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1};

use super::job::{End, ExitRecord, Job, JobDir, Started};
use super::processes::{self, Identity, Tree};
use crate::support::env::Env;
use crate::support::error::{Error, IoContext, Result};
use crate::support::files;
use crate::support::limits::RESULT_BYTES;
use crate::support::secrets::Secrets;

/// How long a worker may keep running after it has given its result.
const GRACE_AFTER_RESULT: Duration = Duration::from_secs(2);
/// How long its children may hold its output open after it has exited.
const GRACE_AFTER_EXIT: Duration = Duration::from_secs(1);
/// How often to retry saving the outcome while the disk is full.
pub const SAVE_RETRY_INTERVAL: Duration = Duration::from_millis(250);
const FOLDER_CHECK_INTERVAL: Duration = Duration::from_secs(3);
const RESERVE_BYTES: usize = 64 * 1024;

pub fn run(dir: &JobDir) -> Result<()> {
    // Leave the daemon's session, so that signals sent to the daemon do not reach a worker.
    let _ = nix::unistd::setsid();
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_child_subreaper(true);
    let job: Job =
        files::read_json(&dir.job())?.ok_or_else(|| Error::internal("the monitor was given no job"))?;
    let identity =
        Identity::of(std::process::id()).ok_or_else(|| Error::internal("cannot read the process table"))?;
    let secrets = take_secrets().while_trying("read the secrets to hide in", dir.path())?;
    let argv: Vec<_> = job.argv.iter().map(|word| secrets.reveal(word)).collect();
    let mut monitor =
        Monitor::new(dir, Capture::new(dir, &job.output, secrets)?).while_trying("watch", dir.path())?;
    if dir.started().exists() {
        return Ok(());
    }
    files::write_privately(&dir.reserve(), vec![0; RESERVE_BYTES])?;
    files::write_durably(
        &dir.started(),
        serde_json::to_vec(&Started { boot_id: processes::boot_id(), monitor: identity })?,
    )?;

    let end = if dir.cancel_request().exists() {
        End::Cancelled
    } else {
        monitor
            .spawn(&argv, &job)
            .map_or_else(|error| End::NotStarted { why: error.to_string() }, |()| monitor.watch(&job))
    };
    // A subreaper with no child has no descendants, so the process table need not be scanned.
    if monitor.reap() || cfg!(not(target_os = "linux")) {
        Tree::new(identity, monitor.worker, dir.env_marker()).end(|pause| monitor.poll_once(pause));
        monitor.reap();
    }
    monitor.drain();
    // Deleting can take a second, which a cancel or a shutdown should not wait for.
    if !matches!(end, End::Cancelled | End::Interrupted)
        && let Some((session, program)) = monitor.capture.saved_session().zip(argv.first())
    {
        session.delete(program);
    }
    // Writing the record would make a deleted home again.
    if !dir.started().exists() {
        return Ok(());
    }
    monitor.record(end)
}

/// The file that passes the secrets to a monitor, as its stdout. It is unnamed, so a crash cannot leave it behind.
pub fn secrets_file(dir: &JobDir, secrets: &Secrets) -> io::Result<File> {
    let mut file = tempfile::tempfile_in(dir.path())?;
    file.write_all(&serde_json::to_vec(secrets)?)?;
    file.rewind()?;
    Ok(file)
}

/// Reads and closes the file from [`secrets_file`], so that the job cannot reach it through `/proc`.
fn take_secrets() -> io::Result<Secrets> {
    let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // On macOS, after an upgrade, an old daemon starts the new monitor, and may not send the file.
    if !file.metadata()?.is_file() {
        return Ok(Secrets::of(&Env::of_this_process()));
    }
    nix::unistd::dup2_stdout(File::create("/dev/null")?)?;
    Ok(serde_json::from_str(&io::read_to_string(file)?)?)
}

struct Monitor<'a> {
    dir: &'a JobDir,
    capture: Capture,
    /// Becomes readable at every signal.
    wake: UnixStream,
    interrupted: Arc<AtomicBool>,
    pid: u32,
    worker: Option<Identity>,
    exit: Option<End>,
    /// `Instant` stands still while the machine sleeps, on Linux and on macOS.
    last_output: Instant,
}

impl<'a> Monitor<'a> {
    fn new(dir: &'a JobDir, capture: Capture) -> io::Result<Self> {
        let (wake, waker) = UnixStream::pair()?;
        wake.set_nonblocking(true)?;
        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            signal_hook::flag::register(signal, interrupted.clone())?;
        }
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGCHLD, SIGUSR1] {
            signal_hook::low_level::pipe::register(signal, waker.try_clone()?)?;
        }
        Ok(Self {
            dir,
            capture,
            wake,
            interrupted,
            pid: 0,
            worker: None,
            exit: None,
            last_output: Instant::now(),
        })
    }

    fn spawn(&mut self, argv: &[String], job: &Job) -> io::Result<()> {
        let (program, args) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let stdin = files::if_present(File::open(self.dir.prompt()))?.map_or(Stdio::null(), Stdio::from);
        let mut command = Command::new(program);
        command.args(args).current_dir(&job.cwd).env("PWD", &job.cwd).process_group(0);
        let mut child = command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        self.capture.attach(child.stdout.take().map(Into::into), child.stderr.take().map(Into::into));
        (self.pid, self.worker) = (child.id(), Identity::of(child.id()));
        // Best effort: it is read only if this monitor is killed, and the daemon can then also use the environment
        // marker.
        let _ = files::write_json(&self.dir.worker(), &self.worker);
        Ok(())
    }

    fn watch(&mut self, job: &Job) -> End {
        let started_at = Instant::now();
        let (mut exited_at, mut finished_at) = (None, None);
        loop {
            let now = Instant::now();
            // Once the job's folder is deleted, nobody can collect the result or cancel the job.
            if self.dir.cancel_request().exists() || !self.dir.started().exists() {
                return End::Cancelled;
            }
            let finished = self.capture.has_final_event() || self.dir.finish_request().exists();
            finished_at = finished.then(|| finished_at.unwrap_or(now));
            let (deadline, end) = match (&self.exit, finished_at) {
                (Some(exit), _) if self.capture.pipes().is_empty() => return exit.clone(),
                (Some(exit), _) => (*exited_at.get_or_insert(now) + GRACE_AFTER_EXIT, exit.clone()),
                (None, Some(at)) => (at + GRACE_AFTER_RESULT, End::Lingered),
                (None, None) if self.interrupted.load(Ordering::Relaxed) => return End::Interrupted,
                (None, None) if self.capture.has_unrecoverable_fault() => return End::Unrecoverable,
                (None, None) if self.last_output + job.stall_timeout < started_at + job.timeout => {
                    (self.last_output + job.stall_timeout, End::Stalled)
                }
                (None, None) => (started_at + job.timeout, End::TimedOut),
            };
            if deadline <= now {
                return end;
            }
            self.poll_once(FOLDER_CHECK_INTERVAL.min(deadline - now));
        }
    }

    /// Waits up to `timeout` for output or a signal, then reads the output and reaps children.
    fn poll_once(&mut self, timeout: Duration) {
        if self.read_output(timeout + Duration::from_millis(1)) {
            self.last_output = Instant::now();
        }
        while self.wake.read(&mut [0; 64]).is_ok_and(|count| count > 0) {}
        self.reap();
    }

    fn read_output(&mut self, timeout: Duration) -> bool {
        let pipes = self.capture.pipes();
        let watched = pipes.iter().map(|(_, pipe)| *pipe).chain([self.wake.as_fd()]);
        let mut watched: Vec<_> =
            watched.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)).collect();
        let _ = poll(&mut watched, PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX));
        let ready = pipes.iter().zip(&watched).filter(|(_, watched)| watched.any().unwrap_or(false));
        let ready: Vec<_> = ready.map(|((stream, _), _)| *stream).collect();
        ready.iter().for_each(|stream| self.capture.read(*stream));
        !ready.is_empty()
    }

    /// Reads what is left in the pipes. It is bounded, in case a process that could not be ended still writes.
    fn drain(&mut self) {
        let _ = (0..64).all(|_| self.read_output(Duration::ZERO));
    }

    /// Collects every child that has ended, adopted ones too. True while a child is left.
    fn reap(&mut self) -> bool {
        loop {
            let (pid, end) = match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(pid, code)) => (pid, End::Exited { code }),
                Ok(WaitStatus::Signaled(pid, signal, _)) => (pid, End::Signalled { signal: signal as i32 }),
                Err(Errno::ECHILD) => return false,
                Ok(_) | Err(_) => return true,
            };
            if pid.as_raw() as u32 == self.pid {
                self.exit = Some(end);
            }
        }
    }

    fn record(self, end: End) -> Result<()> {
        let (record, reply): (ExitRecord, Vec<u8>) = self.capture.finish(end);
        let record = serde_json::to_vec(&record)?;
        let (reserve, exit) = (self.dir.reserve(), self.dir.exit());
        // The reserve becomes the record, and what is left of its space is freed for the reply.
        let is_in_reserve =
            files::overwrite(&reserve, &record).inspect_err(|_| drop(files::remove(&reserve))).is_ok();
        let publish = |()| {
            if is_in_reserve && reserve.exists() {
                files::move_durably(&reserve, &exit)
            } else {
                files::write_durably(&exit, &record)
            }
        };
        // The reply cost tokens and exists only in memory, so keep retrying while the disk is full.
        loop {
            let saved = match reply.len() {
                0 => Ok(()),
                1..=RESULT_BYTES => files::write_ahead(&self.dir.reply(), &reply),
                // An oversized reply is rejected anyway, so do not wait for it to be synced to disk.
                _ => files::write(&self.dir.reply(), &reply),
            };
            match saved.and_then(publish) {
                Ok(()) => return files::remove(&self.dir.result()),
                Err(error)
                    if self.interrupted.load(Ordering::Relaxed) || self.dir.cancel_request().exists() =>
                {
                    return Err(error);
                }
                Err(error) if !self.dir.started().exists() => return Err(error),
                Err(_) => {
                    // Releasing the lock (stdin) wakes the daemon, which finds this monitor alive and tells the user.
                    let _ = File::open("/dev/null").map(nix::unistd::dup2_stdin);
                    std::thread::sleep(SAVE_RETRY_INTERVAL);
                }
            }
        }
    }
}

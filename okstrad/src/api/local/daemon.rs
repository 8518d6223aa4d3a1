//! Starts and stops the daemon. These work whatever its version, and even when it does not answer.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::{Context, LocalCommand, rpc};
use crate::api::serve::locks::{self, DAEMON_LOCK, STARTING_LOCK};
use crate::api::serve::{ALREADY_RUNNING, LOG_PREFIX, READY};
use crate::ops::maintenance::DaemonState;
use crate::ops::registry::{Access, Answer, Present, outputs};
use crate::report::terminal::Style;
use crate::support::env::{self, Env};
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::home::Home;
use crate::support::{files, text};

const TIME_TO_START: Duration = Duration::from_secs(10);
const LOG_BYTES_READ: u64 = 1024 * 1024;

/// Racing clients may each start a daemon. The losers find the lock held, and leave.
pub fn ensure_running(env: &Env) -> Result<()> {
    let begun = Instant::now();
    while okstra::connect(Home::locate()?.root()).is_err() {
        if env.get(env::ATTEMPT).is_some() {
            // It would be one of the attempt's processes, and be ended with it, and its monitors too.
            return Err(Error::new(
                Kind::WorkerMayOnlyRead,
                "the daemon is not running, and a worker may not start it",
            )
            .hint("Go on without it."));
        }
        if begun.elapsed() > TIME_TO_START {
            return Err(Error::new(Kind::Daemon, "the daemon does not answer on its socket")
                .hint("See `okstra daemon logs`, then run `okstra daemon restart`."));
        }
        match spawn(env)?.as_str() {
            READY => return Ok(()),
            ALREADY_RUNNING if is_reachable(&Home::locate()?)? => return Ok(()),
            // It is on its way out, was killed as it started, or has lost its socket and will bind it again.
            ALREADY_RUNNING | "" => {
                locks::holder(&Home::locate()?).inspect(|daemon| daemon.signal(Signal::SIGHUP));
                std::thread::sleep(Duration::from_millis(20));
            }
            refusal => return Err(serde_json::from_str(refusal)?),
        }
    }
    Ok(())
}

/// An error is one that no daemon can mend.
fn is_reachable(home: &Home) -> Result<bool> {
    match okstra::connect(home.root()) {
        Err(error) if error.kind() == std::io::ErrorKind::Other => Err(Error::new(Kind::Daemon, error)
            .hint("okstra's socket is there. Make the folder yours alone, with `chmod 700`.")),
        connected => Ok(connected.is_ok()),
    }
}

/// Starts a detached daemon, and returns the line with which it reports.
fn spawn(env: &Env) -> Result<String> {
    let program = std::env::current_exe().map_err(Error::internal)?;
    let mut command = env.for_workers().command(&program);
    command.args(["serve", "--detach"]).env("OKSTRA_HOME", Home::locate()?.root());
    let mut daemon = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .while_trying("run", &program)?;
    let report = daemon.stdout.take().and_then(|stdout| BufReader::new(stdout).lines().next()?.ok());
    std::thread::spawn(move || daemon.wait());
    Ok(report.unwrap_or_default())
}

/// False if none was running.
pub fn stop() -> Result<bool> {
    let home = Home::locate()?;
    if !home.lock(DAEMON_LOCK).exists() {
        return Ok(false);
    }
    let starting = files::lock(&home.lock(STARTING_LOCK))?;
    let was_running = files::try_lock(&home.lock(DAEMON_LOCK))?.is_none();
    locks::seize(&home, &starting).map(|_| was_running)
}

fn started(env: &Env) -> Result<DaemonState> {
    Ok(serde_json::from_value(rpc::call(env, "daemon.status", serde_json::json!({}))?)?)
}

/// Start the daemon, unless it is running
#[derive(clap::Args)]
pub struct Start {}

impl LocalCommand for Start {
    const NAME: &'static str = "daemon.start";
    const ACCESS: Access = Access::Write;

    fn run(self, context: &Context) -> Result<impl Answer + 'static> {
        started(&context.env)
    }
}

/// Stop the daemon. Workers go on, and the next daemon collects their results
#[derive(clap::Args)]
pub struct Stop {}

impl LocalCommand for Stop {
    const NAME: &'static str = "daemon.stop";
    const ACCESS: Access = Access::Write;

    fn run(self, _: &Context) -> Result<impl Answer + 'static> {
        Ok(Stopped { was_running: stop()?, state: DaemonState::down() })
    }
}

outputs! {
    struct Stopped {
        #[serde(flatten)]
        state: DaemonState,
        was_running: bool,
    }
}

impl Present for Stopped {
    fn text(&self, _: Style) -> String {
        let done =
            if self.was_running { "Stopped okstrad. Its workers go on" } else { "okstrad was not running" };
        format!("{done}. The next okstra command starts it.\n")
    }
}

/// Stop the daemon and start it again, as after an upgrade. No run is disturbed
#[derive(clap::Args)]
pub struct Restart {}

impl LocalCommand for Restart {
    const NAME: &'static str = "daemon.restart";
    const ACCESS: Access = Access::Write;

    fn run(self, context: &Context) -> Result<impl Answer + 'static> {
        stop()?;
        started(&context.env)
    }
}

/// Print the end of the daemon's own log
#[derive(clap::Args)]
pub struct Logs {
    /// How many lines
    #[arg(long, short = 'n', default_value_t = 100)]
    lines: usize,
}

outputs! {
    pub struct DaemonLog {
        files: Vec<PathBuf>,
        lines: Vec<String>,
    }
}

impl LocalCommand for Logs {
    const NAME: &'static str = "daemon.logs";
    const ACCESS: Access = Access::Read;

    fn run(self, _: &Context) -> Result<impl Answer + 'static> {
        let entries = std::fs::read_dir(Home::locate()?.logs()).into_iter().flatten().flatten();
        let mut logs: Vec<_> = entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(LOG_PREFIX))
            .map(|entry| entry.path())
            .collect();
        logs.sort_by_key(|path| path.metadata().and_then(|found| found.modified()).ok());
        let bytes: Vec<u8> =
            logs.iter().flat_map(|path| files::read_end(path, LOG_BYTES_READ).unwrap_or_default()).collect();
        let mut lines: Vec<_> =
            text::strip_controls(&String::from_utf8_lossy(&bytes)).lines().map(String::from).collect();
        lines.drain(..lines.len().saturating_sub(self.lines));
        Ok(DaemonLog { files: logs, lines })
    }
}

impl Present for DaemonLog {
    fn text(&self, _: Style) -> String {
        match self.lines.join("\n") {
            none if none.is_empty() => {
                "The daemon has logged nothing here. Under systemd, see `journalctl --user -u okstrad`.\n"
                    .into()
            }
            lines => lines + "\n",
        }
    }
}

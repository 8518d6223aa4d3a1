//! Starts and stops the daemon. Both work whatever its version, and even when it does not answer.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::server::serve::locks::{self, DAEMON_LOCK, STARTING_LOCK};
use crate::server::serve::{ALREADY_RUNNING, READY};
use crate::support::env::{self, Env};
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::files;
use crate::support::home::Home;

const TIME_TO_START: Duration = Duration::from_secs(10);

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

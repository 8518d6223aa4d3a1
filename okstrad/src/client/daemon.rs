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

/// Concurrent clients may each start a daemon. All but one find the lock held, and exit.
pub fn ensure_running(env: &Env) -> Result<()> {
    let begun = Instant::now();
    while okstra::connect(Home::locate()?.root()).is_err() {
        if env.get(env::ATTEMPT).is_some() {
            // The daemon would be in the attempt's process tree, and be killed with it, along with its monitors.
            return Err(Error::new(
                Kind::WorkerMayOnlyRead,
                "the daemon is not running, and a worker may not start it",
            )
            .hint("Continue without running okstra commands."));
        }
        if begun.elapsed() > TIME_TO_START {
            return Err(Error::new(Kind::Daemon, "the daemon does not answer on its socket")
                .hint("See `okstra daemon logs`, then run `okstra daemon restart`."));
        }
        match spawn(env)?.as_str() {
            READY => return Ok(()),
            ALREADY_RUNNING if is_reachable(&Home::locate()?)? => return Ok(()),
            // It is shutting down, was killed during startup, or lost its socket and will rebind on SIGHUP.
            ALREADY_RUNNING | "" => {
                locks::holder(&Home::locate()?).inspect(|daemon| daemon.signal(Signal::SIGHUP));
                std::thread::sleep(Duration::from_millis(20));
            }
            refusal => return Err(serde_json::from_str(refusal)?),
        }
    }
    Ok(())
}

/// Fails if the socket's folder is not private, which starting another daemon would not fix.
fn is_reachable(home: &Home) -> Result<bool> {
    match okstra::connect(home.root()) {
        Err(error) if error.kind() == std::io::ErrorKind::Other => Err(Error::new(Kind::Daemon, error)
            .hint("That folder holds okstra's socket. Make it private with `chmod 700`.")),
        connected => Ok(connected.is_ok()),
    }
}

/// Starts a detached daemon, and returns the line in which it reports how its startup went.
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
    locks::take_over(&home, &starting).map(|_| was_running)
}

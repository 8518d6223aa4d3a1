//! `okstra daemon start`, `stop`, `restart` and `logs`.

use std::path::PathBuf;

use crate::client::daemon::stop;
use crate::client::{Client, Context, LocalCommand};
use crate::commands::maintenance::{DaemonState, DaemonStatus};
use crate::operation::registry::{Access, Answer, Present};
use crate::report::terminal::Style;
use crate::server::serve::LOG_PREFIX;
use crate::support::env::Env;
use crate::support::error::Result;
use crate::support::home::Home;
use crate::support::outputs::outputs;
use crate::support::{files, text};

const LOG_BYTES_READ: u64 = 1024 * 1024;

fn start_and_describe(env: &Env) -> Result<DaemonState> {
    Client { env: env.clone(), cwd: "/".into() }.call(DaemonStatus {})
}

/// Start the daemon, unless it is running
#[derive(clap::Args)]
pub struct Start {}

impl LocalCommand for Start {
    const NAME: &'static str = "daemon.start";
    const ACCESS: Access = Access::Write;

    fn run(self, context: &Context) -> Result<impl Answer + 'static> {
        start_and_describe(&context.env)
    }
}

/// Stop the daemon. Workers keep running, and the next daemon collects their results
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
        let done = if self.was_running {
            "Stopped okstrad. Its workers keep running"
        } else {
            "okstrad was not running"
        };
        format!("{done}. The next okstra command starts it.\n")
    }
}

/// Restart the daemon, for example after an upgrade. Runs are not interrupted
#[derive(clap::Args)]
pub struct Restart {}

impl LocalCommand for Restart {
    const NAME: &'static str = "daemon.restart";
    const ACCESS: Access = Access::Write;

    fn run(self, context: &Context) -> Result<impl Answer + 'static> {
        stop()?;
        start_and_describe(&context.env)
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

//! Sends commands to a lead's terminal multiplexer: directly, or relayed through a client that runs inside cmux.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use super::relay::{Relay, Relays};
use crate::panes::cmux::Cmux;
use crate::panes::tmux::Tmux;
use crate::panes::{Lead, Multiplexer, Program, Viewer};
use crate::runtime::app::App;
use crate::support::env::Env;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::own_program;
use crate::support::{blocking, new_id, text};

const CALL_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
enum Route {
    Direct { program: PathBuf, env: Env },
    Relayed(Relays, Relay),
}

/// A connection to the tmux or cmux that a lead runs in.
#[derive(Clone)]
pub struct TerminalConnection {
    lead: Lead,
    route: Route,
}

async fn run_directly(program: &Path, env: &Env, words: Vec<String>) -> Result<Result<String, String>> {
    let mut command = tokio::process::Command::from(env.command(program));
    command.args(words).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(CALL_TIMEOUT, command.output()).await;
    let output =
        output.map_err(|_| Error::new(Kind::Refused, format!("{} did not answer", program.display())))?;
    let output = output.while_trying("run", program)?;
    let decode = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ok(if output.status.success() { Ok(decode(&output.stdout)) } else { Err(decode(&output.stderr)) })
}

impl TerminalConnection {
    /// `None` if cmux refuses the daemon and no client can relay. `serves` and `closing` go to [`Relays::choose`].
    pub async fn to(app: &App, lead: &Lead, serves: &str, closing: &[String]) -> Option<Self> {
        let mut env = Env::of_this_process().for_workers();
        let connection = |route| Some(Self { lead: lead.clone(), route });
        let (program, socket) = match lead {
            Lead::Tmux { program, .. } => return connection(Route::Direct { program: program.clone(), env }),
            Lead::Cmux { program, socket, .. } => (program, socket),
        };
        if let Some(relay) = app.relays.choose(serves, closing) {
            return connection(Route::Relayed(app.relays.clone(), relay));
        }
        // The user may have opened cmux's socket to all of their programs.
        let program = program.clone()?;
        env.set("CMUX_SOCKET_PATH", socket.as_ref()?);
        let admitted = match app.relays.with_cache(serves, |cache| cache.accepts_daemon) {
            Some(cached) => cached,
            None => matches!(run_directly(&program, &env, vec!["ping".into()]).await, Ok(Ok(_))),
        };
        app.relays.with_cache(serves, |cache| cache.accepts_daemon = Some(admitted));
        connection(Route::Direct { program, env }).filter(|_| admitted)
    }

    async fn with_program<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Lead, Program) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (Self { lead, route }, runtime) = (self.clone(), tokio::runtime::Handle::current());
        blocking(move || {
            work(&lead, &|words| {
                let answer = match &route {
                    Route::Direct { program, env } => runtime.block_on(run_directly(program, env, words)),
                    Route::Relayed(relays, relay) => runtime.block_on(relays.call(relay, words)),
                };
                let summarise = |stderr: String| text::clip(stderr.trim_start_matches("Error: "), 200);
                answer?.map_err(|stderr| {
                    Error::new(Kind::Refused, format!("{}: {}", lead.terminal(), summarise(stderr)))
                })
            })
        })
        .await
    }

    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Multiplexer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with_program(|lead, program| match lead {
            Lead::Tmux { socket, server, pane, .. } => {
                work(&Tmux { program, socket, server: *server, lead: pane })
            }
            Lead::Cmux { workspace, surface, .. } => work(&Cmux::new(program, workspace, surface)),
        })
        .await
    }

    /// Runs `work` if the lead is in cmux. Does nothing in tmux.
    pub async fn with_cmux(&self, work: impl FnOnce(&Cmux) -> Result<()> + Send + 'static) -> Result<()> {
        self.with_program(|lead, program| match lead {
            Lead::Cmux { workspace, surface, .. } => work(&Cmux::new(program, workspace, surface)),
            Lead::Tmux { .. } => Ok(()),
        })
        .await
    }
}

/// The command to run in a new pane. `run_and_worker` is empty for the test pane of `okstra doctor`.
pub fn viewer(app: &App, title: &str, run_and_worker: &[&str]) -> Result<Viewer> {
    let program = own_program()?;
    let (home, ticket) = (app.home.root().to_string_lossy(), new_id());
    let argv = [&program, "pane", "--", &home, &ticket]
        .iter()
        .chain(run_and_worker)
        .map(|word| (*word).to_owned())
        .collect();
    Ok(Viewer { title: title.into(), argv, ticket })
}

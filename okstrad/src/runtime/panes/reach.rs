//! Gets calls to a lead's terminal: by running its program here, or through a client inside cmux.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use super::relay::{Relay, Relays};
use crate::panes::cmux::Cmux;
use crate::panes::tmux::Tmux;
use crate::panes::{Lead, Multiplexer, Program, Viewer};
use crate::runtime::app::App;
use crate::runtime::jobs::own_program;
use crate::support::env::Env;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::{blocking, new_id, text};

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone)]
enum Way {
    Own { program: PathBuf, env: Env },
    Through(Relays, Relay),
}

#[derive(Clone)]
pub struct Reach {
    lead: Lead,
    way: Way,
}

async fn run_here(program: &Path, env: &Env, words: Vec<String>) -> Result<Result<String, String>> {
    let mut command = tokio::process::Command::from(env.command(program));
    command.args(words).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(PATIENCE, command.output()).await;
    let output =
        output.map_err(|_| Error::new(Kind::Refused, format!("{} did not answer", program.display())))?;
    let output = output.while_trying("run", program)?;
    let said = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ok(if output.status.success() { Ok(said(&output.stdout)) } else { Err(said(&output.stderr)) })
}

impl Reach {
    /// `None` if cmux refuses the daemon and no client is there to call it. `serves` and `closing` choose the client.
    pub async fn to(app: &App, lead: &Lead, serves: &str, closing: &[String]) -> Option<Self> {
        let mut env = Env::of_this_process().for_workers();
        let reach = |way| Some(Self { lead: lead.clone(), way });
        let (program, socket) = match lead {
            Lead::Tmux { program, .. } => return reach(Way::Own { program: program.clone(), env }),
            Lead::Cmux { program, socket, .. } => (program, socket),
        };
        if let Some(relay) = app.relays.choose(serves, closing) {
            return reach(Way::Through(app.relays.clone(), relay));
        }
        // The user may have opened cmux's socket to all of their programs.
        let program = program.clone()?;
        env.set("CMUX_SOCKET_PATH", socket.as_ref()?);
        let admitted = match app.relays.memory(serves, |memory| memory.admits_the_daemon) {
            Some(known) => known,
            None => matches!(run_here(&program, &env, vec!["ping".into()]).await, Ok(Ok(_))),
        };
        app.relays.memory(serves, |memory| memory.admits_the_daemon = Some(admitted));
        reach(Way::Own { program, env }).filter(|_| admitted)
    }

    async fn with_program<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Lead, Program) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (Self { lead, way }, runtime) = (self.clone(), tokio::runtime::Handle::current());
        blocking(move || {
            work(&lead, &|words| {
                let answer = match &way {
                    Way::Own { program, env } => runtime.block_on(run_here(program, env, words)),
                    Way::Through(relays, relay) => runtime.block_on(relays.call(relay, words)),
                };
                let complaint = |said: String| text::clip(said.trim_start_matches("Error: "), 200);
                answer?.map_err(|said| {
                    Error::new(Kind::Refused, format!("{}: {}", lead.terminal(), complaint(said)))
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

    /// In tmux it does nothing.
    pub async fn with_cmux(&self, work: impl FnOnce(&Cmux) -> Result<()> + Send + 'static) -> Result<()> {
        self.with_program(|lead, program| match lead {
            Lead::Cmux { workspace, surface, .. } => work(&Cmux::new(program, workspace, surface)),
            Lead::Tmux { .. } => Ok(()),
        })
        .await
    }
}

/// The command of a new pane. `of` is the run and the worker, which a trial has not.
pub fn viewer(app: &App, title: &str, of: &[&str]) -> Result<Viewer> {
    let program = own_program()?;
    let (home, ticket) = (app.home.root().to_string_lossy(), new_id());
    let argv =
        [&program, "pane", "--", &home, &ticket].iter().chain(of).map(|word| (*word).to_owned()).collect();
    Ok(Viewer { title: title.into(), argv, ticket })
}

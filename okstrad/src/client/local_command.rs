//! A command that runs in the caller's process, because it needs the terminal or must work without a daemon.

use std::path::{Path, PathBuf};

use super::blocking::Client;
use crate::operation::registry::{Access, Answer, Present};
use crate::report::terminal::Style;
use crate::server::cli::CommandLine;
use crate::support::env::Env;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::outputs::outputs;

/// What every command takes beside its own arguments.
pub struct Context {
    pub env: Env,
    pub json: bool,
    pub project_root: Option<PathBuf>,
    pub command_line: &'static CommandLine,
}

impl Context {
    /// Where to look for the project.
    pub fn folder(&self) -> Result<PathBuf> {
        let given = self.project_root.as_deref().unwrap_or(Path::new("."));
        std::path::absolute(given).while_trying("find", given)
    }

    /// A client that calls the daemon on behalf of this command's caller.
    pub fn client(&self) -> Result<Client> {
        Ok(Client { env: self.env.clone(), cwd: self.folder()? })
    }

    /// This installation's `okstra`. Its path on `PATH` is preferred, since that path survives an upgrade.
    pub fn client_program(&self) -> Result<PathBuf> {
        let beside =
            std::env::current_exe().map_err(Error::internal)?.with_file_name("okstra").canonicalize().ok();
        let on_path = self.env.find_program("okstra");
        on_path.filter(|found| beside.is_none() || found.canonicalize().ok() == beside).or(beside).ok_or_else(
            || {
                Error::new(Kind::NotFound, "the okstra program was not found")
                    .hint("Install it beside okstrad, or on PATH.")
            },
        )
    }
}

pub trait LocalCommand: clap::Args {
    /// The command's words, joined by dots.
    const NAME: &'static str;
    const ACCESS: Access;

    fn run(self, context: &Context) -> Result<impl Answer + 'static>;
}

outputs! {
    /// The result of a command that prints its own output.
    pub struct Nothing {}
}

impl Present for Nothing {
    fn text(&self, _: Style) -> String {
        String::new()
    }
}

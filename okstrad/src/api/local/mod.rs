//! `okstrad local`: what the client hands over. These commands run in the caller's process, and need no daemon.

mod completions;
mod daemon;
mod discuss;
mod full_screen;
mod manual;
mod mcp;
mod restore;
mod rpc;
pub mod screens;
mod service;
mod setup;
mod wizard;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::{ArgMatches, Command};

use super::cli::{self, Parsed, Printed, Target};
use crate::ops::registry::{Access, Answer, Present, outputs};
use crate::report::terminal::Style;
use crate::support::env::Env;
use crate::support::error::{Error, IoContext, Kind, Result};

pub const GROUPS: &[(&str, &str)] = &[("service", "Run the daemon under systemd or launchd")];

/// What every command takes beside its own arguments.
pub struct Context {
    pub env: Env,
    pub json: bool,
    pub project_root: Option<PathBuf>,
}

impl Context {
    /// Where to look for the project.
    fn folder(&self) -> Result<PathBuf> {
        let given = self.project_root.as_deref().unwrap_or(Path::new("."));
        std::path::absolute(given).while_trying("find", given)
    }

    /// The `okstra` of this installation, by its name on `PATH` if it has one: that one outlives an upgrade.
    fn client_program(&self) -> Result<PathBuf> {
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
    /// The answer of a command that has done its own printing.
    struct Nothing {}
}

impl Present for Nothing {
    fn text(&self, _: Style) -> String {
        String::new()
    }
}

pub struct LocalEntry {
    pub name: &'static str,
    pub add_arguments: fn(Command) -> Command,
    run: fn(&ArgMatches, &Context) -> Result<Box<dyn Answer>>,
}

const fn entry<C: LocalCommand>() -> LocalEntry {
    LocalEntry {
        name: C::NAME,
        add_arguments: C::augment_args,
        run: |matches, context| {
            C::ACCESS.permit(C::NAME, &context.env)?;
            let command = C::from_arg_matches(matches).map_err(|error| Error::new(Kind::Usage, error))?;
            Ok(Box::new(command.run(context)?))
        },
    }
}

pub fn commands() -> &'static [LocalEntry] {
    const COMMANDS: &[LocalEntry] = &[
        entry::<screens::watch::Watch>(),
        entry::<wizard::Wizard>(),
        entry::<discuss::Discuss>(),
        entry::<setup::Setup>(),
        entry::<mcp::Mcp>(),
        entry::<completions::Completions>(),
        entry::<manual::Manual>(),
        entry::<restore::Restore>(),
        entry::<daemon::Start>(),
        entry::<daemon::Stop>(),
        entry::<daemon::Restart>(),
        entry::<daemon::Logs>(),
        entry::<service::Install>(),
        entry::<service::Uninstall>(),
        entry::<service::Status>(),
    ];
    COMMANDS
}

#[derive(clap::Args)]
pub struct Options {
    /// Leave the daemon's commands alone, and start no daemon
    #[arg(long)]
    no_start: bool,
    #[arg(last = true)]
    argv: Vec<String>,
}

/// Returns the exit code.
pub fn run(options: &Options) -> u8 {
    let printed = cli::parse(&options.argv).map_or_else(|printed| printed, |parsed| answer(parsed, options));
    let _ = std::io::stderr().write_all(printed.stderr.as_bytes());
    let _ = std::io::stdout().write_all(printed.stdout.as_bytes());
    printed.exit_code
}

fn answer(parsed: Parsed, options: &Options) -> Printed {
    let context =
        Context { env: Env::of_this_process(), json: parsed.json, project_root: parsed.project_root };
    let ask_the_daemon = Printed { exit_code: okstra::ASK_THE_DAEMON, ..Default::default() };
    let outcome = match parsed.target {
        Target::Local(entry) => (entry.run)(&parsed.matches, &context),
        Target::Served(_) if options.no_start => return ask_the_daemon,
        Target::Served(entry) => match (entry.while_down)() {
            Some(answer) => Ok(answer),
            None => match entry
                .access
                .permit(entry.name, &context.env)
                .and_then(|()| daemon::ensure_running(&context.env))
            {
                Ok(()) => return ask_the_daemon,
                Err(error) => Err(error),
            },
        },
    };
    cli::present(outcome, context.json, Style::of(std::io::stdout().is_terminal(), &context.env))
}

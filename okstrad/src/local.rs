//! `okstrad local`: lists and runs the commands that run in the caller's process, and starts the daemon for the others.

use std::io::{IsTerminal, Write};
use std::sync::OnceLock;

use clap::ArgMatches;

use crate::admin::{completions, daemon, manual, restore, service, setup};
use crate::client::{self, Context, LocalCommand};
use crate::mcp;
use crate::operation::registry::Answer;
use crate::report::terminal::Style;
use crate::server::cli::{self, CommandLine, Parsed, Printed, Syntax, Target};
use crate::support::env::{self, Env};
use crate::support::error::{Error, Kind, Result};
use crate::tui::{discuss, watch, wizard};

const GROUPS: &[(&str, &str)] = &[("service", "Run the daemon under systemd or launchd")];

struct LocalEntry {
    syntax: Syntax,
    run: fn(&ArgMatches, &Context) -> Result<Box<dyn Answer>>,
}

const fn entry<C: LocalCommand>() -> LocalEntry {
    LocalEntry {
        syntax: Syntax { name: C::NAME, add_arguments: C::augment_args },
        run: |matches, context| {
            C::ACCESS.permit(C::NAME, &context.env)?;
            let command = C::from_arg_matches(matches).map_err(|error| Error::new(Kind::Usage, error))?;
            Ok(Box::new(command.run(context)?))
        },
    }
}

/// In the order in which help lists them.
const COMMANDS: &[LocalEntry] = &[
    entry::<watch::Watch>(),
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

pub fn command_line() -> &'static CommandLine {
    // Not a `LazyLock`, for the same reason as the registry.
    static COMMAND_LINE: OnceLock<CommandLine> = OnceLock::new();
    COMMAND_LINE.get_or_init(|| CommandLine {
        local_commands: COMMANDS.iter().map(|entry| entry.syntax).collect(),
        local_groups: GROUPS,
    })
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
    let style = Style::of(std::io::stdout().is_terminal(), &Env::of_this_process());
    let parsed = command_line().parse(&options.argv, style);
    let printed = parsed.map_or_else(|printed| printed, |parsed| answer(parsed, options, style));
    let _ = std::io::stderr().write_all(printed.stderr.as_bytes());
    let _ = std::io::stdout().write_all(printed.stdout.as_bytes());
    printed.exit_code
}

fn run_command(name: &str, matches: &ArgMatches, context: &Context) -> Result<Box<dyn Answer>> {
    let entry = COMMANDS.iter().find(|entry| entry.syntax.name == name);
    let entry = entry.ok_or_else(|| Error::internal(format!("`{name}` is not a local command")))?;
    (entry.run)(matches, context)
}

fn answer(parsed: Parsed, options: &Options, style: Style) -> Printed {
    let context = Context {
        env: Env::of_this_process(),
        json: parsed.json,
        project_root: parsed.project_root,
        command_line: command_line(),
    };
    let ask_the_daemon = Printed { exit_code: okstra::ASK_THE_DAEMON, ..Default::default() };
    let outcome = match parsed.target {
        Target::Local(name) => run_command(name, &parsed.matches, &context),
        Target::Served(entry) if context.env.get(env::SANDBOX).is_some() => entry
            .access
            .permit(entry.name, &context.env)
            .and_then(|()| (entry.in_the_sandbox)(&parsed.matches, &context.folder()?, &context.env)),
        Target::Served(_) if options.no_start => return ask_the_daemon,
        Target::Served(entry) => match (entry.while_down)() {
            Some(answer) => Ok(answer),
            None => match entry
                .access
                .permit(entry.name, &context.env)
                .and_then(|()| client::daemon::ensure_running(&context.env))
            {
                Ok(()) => return ask_the_daemon,
                Err(error) => Err(error),
            },
        },
    };
    cli::present(outcome, context.json, style)
}

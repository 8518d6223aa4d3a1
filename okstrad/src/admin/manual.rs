//! The command reference and the man pages, from the command tree.

use std::path::PathBuf;

use clap::{Arg, Command};

use crate::client::{Context, LocalCommand};
use crate::operation::registry::{Access, Answer, Present};
use crate::report::terminal::Style;
use crate::support::error::{IoContext, Result};
use crate::support::outputs::outputs;
use crate::support::text::one_line;

/// Print the reference of every command, as Markdown
#[derive(clap::Args)]
pub struct Manual {
    /// Write man pages into this folder instead
    #[arg(long, value_name = "DIR")]
    man: Option<PathBuf>,
}

outputs! {
    pub struct Pages {
        text: String,
    }
}

impl Present for Pages {
    fn text(&self, _: Style) -> String {
        self.text.clone()
    }
}

impl LocalCommand for Manual {
    const NAME: &'static str = "manual";
    const ACCESS: Access = Access::Read;

    fn run(self, context: &Context) -> Result<impl Answer + 'static> {
        let top = context.command_line.command();
        let Some(folder) = self.man else { return Ok(Pages { text: reference(&top) }) };
        let written = std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(top, &folder));
        written.while_trying("write in", &folder)?;
        Ok(Pages { text: format!("The man pages are in {}.\n", folder.display()) })
    }
}

fn reference(top: &Command) -> String {
    let intro =
        "# Commands\n\n`okstra manual` writes this page from the commands' own help. Every command takes:\n";
    format!(
        "{intro}{}{}",
        arguments(top),
        top.get_subcommands().map(|each| section("okstra", each)).collect::<String>()
    )
}

fn section(before: &str, command: &Command) -> String {
    let words = format!("{before} {}", command.get_name());
    if command.is_hide_set() {
        return String::new();
    }
    let inner: String = command.get_subcommands().map(|each| section(&words, each)).collect();
    // A group that is not itself a command, as `report` is, gets no section.
    if command.is_subcommand_required_set() {
        return inner;
    }
    format!("\n## {words}\n\n{}.\n{}{inner}", prose(command.get_about()), arguments(command))
}

fn prose(help: Option<&impl ToString>) -> String {
    one_line(&help.map(ToString::to_string).unwrap_or_default()).replace('|', "\\|").replace('<', "&lt;")
}

fn arguments(command: &Command) -> String {
    let row = |arg: &Arg| {
        let value =
            arg.get_value_names().and_then(|names| names.first()).filter(|_| arg.get_action().takes_values());
        let flag = arg.get_long().map(|long| format!("--{long}"));
        let usage = flag.into_iter().chain(value.map(ToString::to_string)).collect::<Vec<_>>().join(" ");
        let required = if arg.is_required_set() { " (required)" } else { "" };
        format!("| `{}`{required} | {} |\n", usage.replace('|', "\\|"), prose(arg.get_help()))
    };
    let rows: String = command.get_arguments().filter(|arg| !arg.is_hide_set()).map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") }
}

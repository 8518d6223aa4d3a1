//! The command line, as a view of the registry.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command};
use serde::{Deserialize, Serialize};

use super::help;
use crate::commands::registry;
use crate::operation::registry::{Answer, Entry};
use crate::report::terminal::Style;
use crate::support::error::{Error, Kind, Result};
use crate::support::text;

const ABOUT: &str = "Makes AI coding agents check each other, and shows you what survived";

/// The operations' commands, and those that run in the caller's process. The daemon never runs the latter, but it
/// parses every command line and prints all help, so it is told their syntax.
pub struct CommandLine {
    pub local_commands: Vec<Syntax>,
    /// The first word of the local commands that have two, with its help.
    pub local_groups: &'static [(&'static str, &'static str)],
}

#[derive(Clone, Copy)]
pub struct Syntax {
    pub name: &'static str,
    pub add_arguments: fn(Command) -> Command,
}

impl CommandLine {
    pub fn command(&self) -> Command {
        self.command_with(|_| true)
    }

    /// The parser is built for each call, so it is built with only the command that the call names.
    fn command_for(&self, argv: &[String]) -> Command {
        let named = self.command_with(|name| name.split('.').next() == argv.first().map(String::as_str));
        if named.has_subcommands() {
            return named;
        }
        let all = self.command();
        let first_page = help::first_page(&all);
        all.override_help(first_page)
    }

    fn command_with(&self, is_wanted: impl Fn(&str) -> bool) -> Command {
        let json = Arg::new("json").long("json").action(ArgAction::SetTrue).help("Print the result as JSON");
        let root = Arg::new("project_root")
            .long("project-root")
            .value_name("DIR")
            .value_parser(clap::value_parser!(PathBuf));
        let globals = [json, root.help("The project. Default: the git repository around the current folder")];
        let globals = globals.map(|arg| arg.global(true).display_order(900));
        let mut top = Command::new("okstra").version(okstra::VERSION).about(ABOUT);
        top = top.subcommand_required(true).arg_required_else_help(true).args(&globals);
        let served = registry().entries.iter().map(|entry| (entry.name, entry.add_arguments));
        let local = self.local_commands.iter().map(|entry| (entry.name, entry.add_arguments));
        for (name, add_arguments) in served.chain(local).filter(|(name, _)| is_wanted(name)) {
            let Some((group, word)) = name.split_once('.') else {
                top = top.subcommand(add_arguments(Command::new(name)));
                continue;
            };
            if top.find_subcommand(group).is_none() {
                let about = registry()
                    .groups
                    .iter()
                    .chain(self.local_groups)
                    .find(|(word, _)| *word == group)
                    .map(|(_, about)| *about);
                top = top.subcommand(
                    Command::new(group)
                        .about(about.unwrap_or_default())
                        .subcommand_required(true)
                        .arg_required_else_help(true),
                );
            }
            // `mut_subcommand` would move the group to the end of the help.
            top = top.mut_subcommands(|each| {
                if each.get_name() == group {
                    each.subcommand(add_arguments(Command::new(word)))
                } else {
                    each
                }
            });
        }
        // A command's own copy of a global flag takes the place of the inherited one, and is still accepted.
        top.mut_subcommands(|command| {
            let name = command.get_name().to_owned();
            let idle = globals.iter().filter(|arg| !help::global_flag_applies(arg.get_id().as_str(), &name));
            command.args(idle.map(|arg| arg.clone().hide(true)))
        })
    }

    /// For `--help`, `--version` and usage errors, the `Err` is the text to print. Help is wrapped as `style` says.
    pub fn parse(&self, argv: &[String], style: Style) -> Result<Parsed, Printed> {
        if let [first, topic] = argv
            && first == "help"
            && let Some(page) = help::topic_page(topic, || self.command())
        {
            return Err(help_page(page, style));
        }
        let parsed = self
            .command_for(argv)
            .try_get_matches_from(["okstra"].into_iter().chain(argv.iter().map(String::as_str)));
        let mut matches = parsed.map_err(|error| usage(&error, argv, style))?;
        let mut words = Vec::new();
        while let Some((word, inner)) = matches.remove_subcommand() {
            words.push(word);
            matches = inner;
        }
        let name = words.join(".");
        let local = || {
            self.local_commands.iter().find(|local| local.name == name).map(|local| Target::Local(local.name))
        };
        let target = registry().named(&name).map(Target::Served).or_else(local);
        let target =
            target.ok_or_else(|| failure(&Error::internal(format!("`{name}` has no handler")), false))?;
        Ok(Parsed {
            target,
            json: matches.get_flag("json"),
            project_root: matches.get_one("project_root").cloned(),
            matches,
        })
    }
}

pub enum Target {
    Served(&'static Entry),
    /// It runs in the caller's own process.
    Local(&'static str),
}

pub struct Parsed {
    pub target: Target,
    pub matches: ArgMatches,
    pub json: bool,
    pub project_root: Option<PathBuf>,
}

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
    pub exit_code: u8,
}

fn help_page(page: String, style: Style) -> Printed {
    let wrapped = style.columns.map(|columns| help::wrapped(&page, columns));
    Printed { stdout: wrapped.unwrap_or(page), ..Default::default() }
}

fn usage(error: &clap::Error, argv: &[String], style: Style) -> Printed {
    let said = text::strip_controls(&error.render().to_string());
    if !error.use_stderr() {
        return help_page(said, style);
    }
    let fact = said.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let as_error = Error::new(Kind::Usage, text::one_line(fact)).hint("See `okstra --help`.");
    Printed { stderr: said.clone(), ..failure(&as_error, argv.iter().any(|word| word == "--json")) }
}

pub fn failure(error: &Error, json: bool) -> Printed {
    let stdout = if json { format!("{:#}\n", serde_json::json!({"error": error})) } else { String::new() };
    Printed { stdout, stderr: text::strip_controls(&format!("{error}\n")), exit_code: error.exit_code() }
}

pub fn present(outcome: Result<Box<dyn Answer>>, json: bool, style: Style) -> Printed {
    let printed = outcome.and_then(|answer| {
        let stdout = if json { format!("{:#}\n", answer.json()?) } else { answer.text(style) };
        Ok(Printed { stdout, stderr: String::new(), exit_code: answer.exit_code() })
    });
    printed.unwrap_or_else(|error| failure(&error, json))
}

//! Adapters for the agent CLIs. Each is one file, which builds the command line and reads the event stream.

pub mod acp;
mod antigravity;
mod claude;
mod codex;
pub mod failures;
mod gemini;
pub mod history;
mod mentions;
pub mod needs;
mod opencode;
mod reader;
mod reads;
pub mod reset;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use reader::{EventReader, StreamState, command_fault};
use serde_json::Value;

use crate::engine::run::{Launch, McpServer};

/// The CLIs that have an adapter of their own.
pub const NATIVE: &[&Provider] =
    &[&claude::PROVIDER, &codex::PROVIDER, &antigravity::PROVIDER, &gemini::PROVIDER, &opencode::PROVIDER];

/// The adapter of a provider that the user defines: any program, whose stdout is its reply.
pub const COMMAND: &str = "command";

/// How a `command` provider is started. Such a program is often a wrapper around Claude Code.
pub fn custom_command_line(request: &Request) -> CommandLine {
    let mut line = CommandLine { args: request.extra_args.into(), ..Default::default() };
    mentions::disable_in_claude(&mut line, request);
    line
}

/// Those that a user can name, in the order in which the default roster is filled.
pub fn built_in() -> impl Iterator<Item = &'static Provider> {
    NATIVE.iter().copied().chain(acp::PRESETS.iter().map(|preset| &preset.provider))
}

/// The adapter of this name. `None` for that of a `command`.
pub fn named(name: &str) -> Option<&'static Provider> {
    built_in().chain([&acp::GENERIC]).find(|provider| provider.name == name)
}

/// What this provider needs inside okstra's sandbox. `None` if that does not confine it.
pub fn needs_of(launch: &Launch) -> Option<&'static needs::Needs> {
    // Some of the CLIs that have an adapter speak the protocol too.
    let native = NATIVE.iter().find(|native| Path::new(&launch.program).ends_with(native.program));
    let of_native = native.and_then(|native| native.needs).filter(|_| launch.adapter == acp::GENERIC.name);
    of_native.or(named(&launch.adapter)?.needs)
}

pub struct Provider {
    pub name: &'static str,
    pub program: &'static str,
    /// The maker of its default model. `None` for a CLI that serves any vendor's.
    pub vendor: Option<&'static str>,
    pub how_to_install: &'static str,
    pub how_to_log_in: &'static str,
    /// What keeps a read-only worker from writing. `None` where the CLI itself does not.
    pub read_only_by: Option<&'static str>,
    pub login: LoginCheck,
    /// The environment variables that it needs to reach its vendor, in addition to the login's.
    pub other_variables: &'static [&'static str],
    /// Arguments that succeed when the CLI's sandbox can start.
    pub sandbox_check: Option<&'static [&'static str]>,
    /// Whether its events say which files the worker read.
    pub shows_reads: bool,
    /// What it needs inside okstra's sandbox when it writes. `None` if its own sandbox confines it.
    pub needs: Option<&'static needs::Needs>,
    pub command_line: fn(&Request) -> CommandLine,
    read_event: fn(&mut StreamState, &Value),
}

/// Ways to detect a login without spending tokens.
pub struct LoginCheck {
    pub variables: &'static [&'static str],
    /// Relative to `HOME`.
    pub files: &'static [&'static str],
    pub command: Option<&'static [&'static str]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    ReadOnly,
    Writing,
}

pub struct Request<'a> {
    pub mode: Mode,
    pub prompt: &'a str,
    /// The JSON Schema of the reply, for a CLI that can hold the model to it.
    pub reply_schema: Option<&'a Value>,
    pub model: Option<&'a str>,
    pub worktree: &'a Path,
    /// The folder of large inputs, which the CLI must be allowed to read.
    pub inputs: &'a Path,
    /// Folders outside the worktree that a writing worker may write to. They must exist.
    pub writable: &'a [PathBuf],
    /// Where the adapter may put files of its own.
    pub scratch: &'a Path,
    pub timeout: Duration,
    pub mcp_servers: &'a [McpServer],
    /// The user's own arguments for this provider.
    pub extra_args: &'a [String],
}

impl Request<'_> {
    /// The schema to give with `flag`, unless the user's own arguments give one.
    fn schema_for(&self, flag: &str) -> Option<&Value> {
        self.reply_schema.filter(|_| !self.extra_args.iter().any(|arg| arg.starts_with(flag)))
    }
}

#[derive(Debug, Default)]
pub struct CommandLine {
    /// What goes to stdin, if not the request's prompt as it is.
    pub prompt: Option<String>,
    pub args: Vec<String>,
    pub env: Vec<(&'static str, String)>,
    /// Written before the CLI starts.
    pub files: Vec<(PathBuf, String)>,
    /// Where to start it, if not in the worktree.
    pub cwd: Option<PathBuf>,
    /// If there are any, okstrad is started with these arguments, and starts the CLI.
    pub client: Vec<String>,
}

impl CommandLine {
    fn push(&mut self, args: &[&str]) {
        self.args.extend(args.iter().map(|arg| (*arg).into()));
    }

    fn push_path(&mut self, flag: &str, path: &Path) {
        self.push(&[flag, &path.to_string_lossy()]);
    }

    fn push_writable(&mut self, flag: &str, request: &Request) {
        if request.mode == Mode::Writing {
            request.writable.iter().for_each(|folder| self.push_path(flag, folder));
        }
    }

    /// For a CLI that always loads the `loaded` files from its working directory. If the repository has any, the CLI
    /// is started in a folder that holds only `note`, which says where the repository is. Returns the note's path.
    fn start_outside_worktree(&mut self, loaded: &[&str], note: &str, request: &Request) -> Option<PathBuf> {
        loaded.iter().find(|name| request.worktree.join(name).exists())?;
        let note = self.cwd.insert(request.scratch.join("start")).join(note);
        let content = format!(
            "The repository is {}, not your working directory. Give tools absolute paths, and cite paths relative to it.\n",
            request.worktree.display()
        );
        self.files.push((note.clone(), content));
        Some(note)
    }

    /// A command line of `args`, then the model if one was named, then the user's extra arguments.
    fn with_args(args: &[&str], request: &Request) -> Self {
        let mut line = Self::default();
        line.push(args);
        line.args.extend(request.model.into_iter().flat_map(|model| ["--model".into(), model.into()]));
        line.args.extend_from_slice(request.extra_args);
        line
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

//! The adapter for any agent that speaks version 1 of the Agent Client Protocol.
//!
//! The protocol needs a partner that answers, so the monitor starts `okstrad acp`, which starts the agent in the
//! sandbox. It copies the agent's messages to its own output, where they are read like any CLI's events.

pub mod client;
mod events;
mod models;
mod permissions;
mod pipes;
mod presets;

use std::path::Path;

pub use presets::{GENERIC, PRESETS, Preset};

use super::{CommandLine, Mode, Request};

/// The preset that has this name, or else that runs this program.
pub fn preset_for(name: &str, program: &str) -> Option<&'static Preset> {
    let by_program = || PRESETS.iter().find(|preset| Path::new(program).ends_with(preset.provider.program));
    preset(name).or_else(by_program)
}

pub fn preset(name: &str) -> Option<&'static Preset> {
    PRESETS.iter().find(|preset| preset.provider.name == name)
}

pub fn is_adapter(name: &str) -> bool {
    name == GENERIC.name || preset(name).is_some()
}

/// For an agent that is told its model through the protocol.
fn command_line(request: &Request) -> CommandLine {
    let mut client = vec!["acp".to_owned()];
    client.extend(request.model.map(|model| format!("--model={model}")));
    client.extend((request.mode == Mode::Writing).then(|| "--writes".into()));
    let writable = request.writable.iter().filter(|_| request.mode == Mode::Writing);
    let folders = [request.inputs].into_iter().chain(writable.map(|folder| folder.as_path()));
    client.extend(folders.map(|folder| format!("--folder={}", folder.display())));
    CommandLine { args: request.extra_args.into(), client, ..Default::default() }
}

/// For an agent that takes its model as `--model`, and so also one that it does not list.
fn command_line_with_model(request: &Request) -> CommandLine {
    let mut line = command_line(&Request { model: None, ..*request });
    request.model.iter().for_each(|model| line.push(&["--model", model]));
    line
}

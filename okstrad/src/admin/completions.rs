//! Shell completions, from the command tree.

use clap::Command;
use clap::builder::PossibleValuesParser;
use clap_complete::Shell;

use crate::client::{Context, LocalCommand};
use crate::engine::task::TaskType;
use crate::operation::registry::{Access, Answer, Present};
use crate::report::terminal::Style;
use crate::support::error::Result;
use crate::support::outputs::outputs;

/// Print a completion script for your shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  okstra completions bash > ~/.local/share/bash-completion/completions/okstra
  okstra completions zsh > \"${fpath[1]}/_okstra\"
  okstra completions fish > ~/.config/fish/completions/okstra.fish")]
pub struct Completions {
    shell: Shell,
}

outputs! {
    pub struct Script {
        script: String,
    }
}

/// `--type` accepts any spelling, so clap has no list of its values to complete from.
fn with_task_types(command: Command) -> Command {
    let types = || PossibleValuesParser::new(TaskType::ALL.iter().map(|each| each.as_str()));
    command
        .mut_args(|arg| if arg.get_id() == "task_type" { arg.value_parser(types()) } else { arg })
        .mut_subcommands(with_task_types)
}

impl LocalCommand for Completions {
    const NAME: &'static str = "completions";
    const ACCESS: Access = Access::Read;

    fn run(self, context: &Context) -> Result<impl Answer + 'static> {
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut with_task_types(context.command_line.command()),
            "okstra",
            &mut script,
        );
        Ok(Script { script: String::from_utf8_lossy(&script).into() })
    }
}

impl Present for Script {
    fn text(&self, _: Style) -> String {
        self.script.clone()
    }
}

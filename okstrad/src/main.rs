use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use okstrad::server::serve;
use okstrad::tui::pane_viewer;
use okstrad::workers::job::JobDir;
use okstrad::workers::providers::acp;
use okstrad::workers::{monitor, scripted};
use okstrad::{local, sandbox};

/// The daemon behind `okstra`, which starts it when it is needed
#[derive(Parser)]
#[command(version)]
enum Role {
    /// Serve OKSTRA_HOME in the foreground
    Serve(serve::Options),
    /// Run one job and record how it ended
    #[command(hide = true)]
    Monitor { job_dir: PathBuf },
    /// Run a command in the sandbox
    #[command(hide = true)]
    Confine(sandbox::Options),
    /// Put a prompt to an agent that speaks the Agent Client Protocol
    #[command(hide = true)]
    Acp(acp::client::Options),
    /// Do for the client what needs no daemon, or else start one
    #[command(hide = true)]
    Local(local::Options),
    /// Show one worker's activity in a terminal pane
    #[command(hide = true)]
    Pane(pane_viewer::Options),
    /// Answer a prompt from a script
    #[command(hide = true)]
    ScriptedWorker { script: PathBuf },
}

fn main() -> ExitCode {
    let outcome = match Role::parse() {
        Role::Serve(options) => serve::run(&options, local::command_line()).map(|()| 0),
        Role::Monitor { job_dir } => monitor::run(&JobDir::new(job_dir)).map(|()| 0),
        Role::Confine(options) => Ok(sandbox::confine(&options)),
        Role::Acp(options) => acp::client::run(&options),
        Role::Local(options) => Ok(local::run(&options)),
        Role::Pane(options) => pane_viewer::run(&options).map(|()| 0),
        Role::ScriptedWorker { script } => scripted::run(&script).map(|()| 0),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        eprintln!("{error}");
        error.exit_code()
    }))
}

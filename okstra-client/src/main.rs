//! The `okstra` command. It parses nothing: it sends its arguments to the daemon and prints the response.

mod call;
mod interrupt;

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use call::{Call, Outcome};

/// Give up after this many connections in a row close without a message.
const MAX_SILENT_DISCONNECTS: u32 = 20;

struct Failure {
    message: String,
    hint: String,
}

fn failure(message: impl ToString, hint: &str) -> Failure {
    Failure { message: message.to_string(), hint: hint.into() }
}

fn main() -> ExitCode {
    run().map(ExitCode::from).unwrap_or_else(|failure| {
        eprintln!("error: {}\nhint: {}", failure.message, failure.hint);
        ExitCode::FAILURE
    })
}

fn run() -> Result<u8, Failure> {
    let home = okstra::home_dir()
        .map_err(|error| failure(error, "Set OKSTRA_HOME to a folder for okstra's state."))?;
    let mut call = Call::from_process()?;
    let mut silent_disconnects = 0;
    while silent_disconnects < MAX_SILENT_DISCONNECTS {
        let stream = match okstra::connect(&home) {
            Ok(stream) => stream,
            Err(error) if error.kind() == ErrorKind::PermissionDenied && is_sandboxed(&error) => {
                let answered =
                    run_locally(&call, &["--no-start"]).ok().filter(|code| *code != okstra::ASK_THE_DAEMON);
                return answered.ok_or_else(sandboxed);
            }
            Err(_) => match run_locally(&call, &[])? {
                okstra::ASK_THE_DAEMON => {
                    silent_disconnects += 1;
                    continue;
                }
                code => return Ok(code),
            },
        };
        // `okstra daemon restart` fixes a frozen or incompatible daemon, so it must work without one.
        let without_the_daemon = |call: &Call| {
            run_locally(call, &["--no-start"]).ok().filter(|code| *code != okstra::ASK_THE_DAEMON)
        };
        match call.exchange(stream, &home, without_the_daemon)? {
            Outcome::Exit(code) => return Ok(code),
            Outcome::SendAgain => {}
            Outcome::Disconnected { got_a_message: true } => silent_disconnects = 0,
            Outcome::Disconnected { got_a_message: false } => silent_disconnects += 1,
            Outcome::HandOver => return Err(missing_daemon(&local_command(&call, &[]).exec())),
            Outcome::Unserved(refusal) => return without_the_daemon(&call).ok_or(refusal),
        }
    }
    Err(failure("the daemon keeps closing the connection", "See `okstra daemon logs`."))
}

/// A seccomp filter answers EPERM, where file permissions would answer EACCES.
fn is_sandboxed(error: &io::Error) -> bool {
    error.raw_os_error() == Some(1)
}

fn sandboxed() -> Failure {
    failure(
        "this shell's sandbox blocks Unix sockets, so okstra cannot reach its daemon",
        "Use okstra's MCP tools, which run outside the sandbox (`okstra setup` registers them), \
         or run this command outside the sandbox.",
    )
}

/// Lets `okstrad` answer what needs no daemon, or start one.
fn run_locally(call: &Call, options: &[&str]) -> Result<u8, Failure> {
    // Where sockets are blocked outright, a daemon started from here would be of no use to anyone.
    let blocked = UnixStream::connect("/").is_err_and(|error| is_sandboxed(&error));
    let options = if blocked { &["--no-start"] } else { options };
    let status = local_command(call, options).status().map_err(|error| missing_daemon(&error))?;
    match status.code().map_or(1, |code| code as u8) {
        okstra::ASK_THE_DAEMON if blocked => Err(sandboxed()),
        code => Ok(code),
    }
}

fn local_command(call: &Call, options: &[&str]) -> Command {
    let beside =
        std::env::current_exe().and_then(|exe| exe.canonicalize()).map(|exe| exe.with_file_name("okstrad"));
    let mut command =
        Command::new(beside.ok().filter(|path| path.exists()).unwrap_or(PathBuf::from("okstrad")));
    command.arg("local").args(options).arg("--").args(call.argv());
    command
}

fn missing_daemon(error: &io::Error) -> Failure {
    failure(format!("cannot run okstrad: {error}"), "Install okstrad beside okstra, or on PATH.")
}

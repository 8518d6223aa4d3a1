//! Linux. With namespaces, bubblewrap's or okstra's own, a command sees a file system that holds only what it was
//! granted. Without them, Landlock refuses it the rest.

mod attributes;
mod bubblewrap;
mod kernel;
mod landlock;
mod mounts;
mod namespaces;
mod seccomp;

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::path::Path;
use std::process::Command;

use nix::sys::prctl;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;

use super::{Options, Policy, Sandbox};
use crate::engine::sandbox::Mechanism;

pub const MECHANISMS: &[Mechanism] = &[Mechanism::Bubblewrap, Mechanism::Namespaces, Mechanism::Landlock];
pub const REMEDY: &str =
    "Allow unprivileged user namespaces, or use Linux 5.13 or later with Landlock enabled";

/// What the mechanism enforces on this machine.
pub fn describe(mechanism: Mechanism) -> String {
    if mechanism.has_namespaces() {
        return format!(
            "{mechanism}: files, sockets and processes are confined, and tests get a private loopback"
        );
    }
    let confined =
        if landlock::confines_signals() { "files, sockets and signals" } else { "files and sockets" };
    format!(
        "{mechanism}: {confined} are confined. Tests get no loopback and no /tmp, which need user namespaces or a \
         bubblewrap that works"
    )
}

pub fn run(sandbox: &Sandbox, options: &Options) -> io::Result<u8> {
    let (policy, argv) = (&sandbox.policy, &options.argv);
    match (sandbox.mechanism, options.inside) {
        (_, Some(descriptor)) => run_as_init(policy, argv, kernel::inherited(descriptor)?.into()),
        (Mechanism::Bubblewrap, None) => bubblewrap::run(sandbox, argv),
        (Mechanism::Namespaces, None) => namespaces::run(policy, argv),
        (Mechanism::Landlock, None) => run_under_landlock(policy, argv),
        (Mechanism::Seatbelt, None) => Err(io::Error::other("Seatbelt exists only on macOS")),
    }
}

fn run_under_landlock(policy: &Policy, argv: &[OsString]) -> io::Result<u8> {
    kernel::drop_capabilities()?;
    let layout = policy.layout();
    let listener = attributes::start_guard(policy.layout());
    landlock::confine(&layout)?;
    seccomp::without_namespaces(policy.network)?;
    listener.send(seccomp::report_attribute_changes()?).map_err(io::Error::other)?;
    end_as(wait_for(start(Command::new(&argv[0]).args(&argv[1..]))?)?)
}

/// The first process of a PID namespace. No signal can end it from inside, so it reports on `fatal_signal` the one that
/// ended the command.
fn run_as_init(policy: &Policy, argv: &[OsString], mut fatal_signal: PipeWriter) -> io::Result<u8> {
    kernel::drop_capabilities()?;
    let temporary = temporary_folder()?;
    landlock::keep_from_sockets(policy, temporary)?;
    seccomp::within_namespaces()?;
    match wait_for(start(Command::new(&argv[0]).args(&argv[1..]).env("TMPDIR", temporary))?)? {
        Ending::Exited(code) => Ok(code),
        Ending::Signalled(signal) => {
            // After a timeout the reader has been killed too.
            _ = fatal_signal.write_all(&[signal]);
            Ok(128 + signal)
        }
    }
}

/// A short path, since that of a socket is limited to about 100 bytes. Nothing of the user's is mounted in it.
fn temporary_folder() -> io::Result<&'static Path> {
    let is_empty = std::fs::read_dir("/tmp")?.next().is_none();
    let folder = Path::new(if is_empty { "/tmp" } else { "/tmp/sandbox-tmp" });
    std::fs::create_dir_all(folder).map(|()| folder)
}

fn start(command: &mut Command) -> io::Result<Pid> {
    // Keeps the command from this process's memory and descriptors.
    prctl::set_dumpable(false)?;
    let child = command.spawn().map_err(doing(&command.get_program().to_string_lossy()))?;
    Ok(Pid::from_raw(child.id() as i32))
}

enum Ending {
    Exited(u8),
    Signalled(u8),
}

/// It reaps any other child too, as the first process of a namespace must.
fn wait_for(child: Pid) -> io::Result<Ending> {
    loop {
        match waitpid(None, None)? {
            WaitStatus::Exited(pid, code) if pid == child => return Ok(Ending::Exited(code as u8)),
            WaitStatus::Signaled(pid, signal, _) if pid == child => {
                return Ok(Ending::Signalled(signal as u8));
            }
            _ => {}
        }
    }
}

/// Waits for [`run_as_init`] in `child`, and ends as its command did.
fn follow_init(child: Pid, mut fatal_signal: PipeReader) -> io::Result<u8> {
    let (ending, mut signal) = (wait_for(child)?, [0]);
    end_as(if fatal_signal.read(&mut signal)? == 1 { Ending::Signalled(signal[0]) } else { ending })
}

fn end_as(ending: Ending) -> io::Result<u8> {
    match ending {
        Ending::Exited(code) => Ok(code),
        Ending::Signalled(signal) => {
            // Or it would leave a core file of its own.
            prctl::set_dumpable(false)?;
            signal_hook::low_level::emulate_default_handler(signal.into()).map(|()| 128 + signal)
        }
    }
}

/// Says what failed, since a bare "Operation not permitted" could come from any of a dozen calls.
fn doing<E: Into<io::Error>>(what: &str) -> impl FnOnce(E) -> io::Error + use<E> {
    let what = what.to_owned();
    move |error| io::Error::other(format!("{what}: {}", error.into()))
}

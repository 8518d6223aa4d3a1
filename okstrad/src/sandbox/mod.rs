//! Confines the code that okstra runs for a model. A [`Policy`] says what a command may reach, [`probe`] finds a
//! mechanism that works here, and [`Sandbox::wrap`] starts the command through `okstrad confine`, which applies it.

mod dependencies;
mod environment;
mod hints;
#[cfg(target_os = "linux")]
mod linux;
mod policy;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;
mod toolchains;
mod workspace;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};

#[cfg(target_os = "linux")]
use linux as system;
pub use policy::Policy;
#[cfg(not(target_os = "linux"))]
use seatbelt as system;
use serde::{Deserialize, Serialize};
pub use system::describe;
pub use workspace::{Purpose, Workspace};

use crate::engine::sandbox::{Enforcement, Mechanism};
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};
use crate::support::{files, same_program, text};

/// What a shell gives for a command that cannot be run, so that it is never taken for a failing test.
const CANNOT_RUN: u8 = 126;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sandbox {
    pub mechanism: Mechanism,
    pub policy: Policy,
    /// Found on the caller's `PATH`, since the command's own has folders that confined code can write to.
    bubblewrap: Option<PathBuf>,
}

impl Sandbox {
    pub fn new(mechanism: Mechanism, policy: Policy, caller: &Env) -> Self {
        Self { mechanism, policy, bubblewrap: caller.find_program("bwrap") }
    }

    /// The command line that runs `argv` confined. The policy is saved in `folder`, which the command must not reach.
    pub fn wrap(&self, folder: &Path, argv: Vec<String>) -> Result<Vec<String>> {
        let file = folder.join("sandbox.json");
        files::write_json(&file, self)?;
        confine_line(file.to_string_lossy().into(), argv)
    }

    /// Runs an empty command, and returns what it printed if that failed.
    fn try_out(&self) -> Result<(), String> {
        let content = serde_json::to_string(self).map_err(|error| error.to_string())?;
        let nothing = ["/bin/sh", "-c", ":"].map(String::from).into();
        let argv = confine_line(content, nothing).map_err(|error| error.message.clone())?;
        let mut command = Env::default().command(&argv[0]);
        let output = command.args(&argv[1..]).current_dir("/usr").stdin(Stdio::null()).output();
        let output = output.map_err(|error| error.to_string())?;
        let printed = String::from_utf8_lossy(&output.stderr);
        if output.status.success() {
            Ok(())
        } else {
            Err(text::clip(printed.trim_start_matches(FAILED), 120))
        }
    }
}

fn confine_line(sandbox: String, argv: Vec<String>) -> Result<Vec<String>> {
    Ok([vec![same_program()?, "confine".into(), sandbox, "--".into()], argv].concat())
}

/// The best mechanism that works here, or else the causes and the remedy.
pub fn probe(caller: &Env) -> Result<Mechanism, String> {
    /// The last success, with the `bwrap` that was on `PATH` for it.
    static FOUND: Mutex<Option<(Option<PathBuf>, Mechanism)>> = Mutex::new(None);
    let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    let bubblewrap = caller.find_program("bwrap");
    if let Some((_, mechanism)) = found.as_ref().filter(|(earlier, _)| *earlier == bubblewrap) {
        return Ok(*mechanism);
    }
    let mut causes = Vec::new();
    for &mechanism in system::MECHANISMS {
        match Sandbox::new(mechanism, toolchains::system_policy(), caller).try_out() {
            Ok(()) => return Ok(found.insert((bubblewrap, mechanism)).1),
            Err(cause) => causes.push(format!("{mechanism}: {cause}")),
        }
    }
    Err(format!(
        "no sandbox can be had here ({}). {}, or pass --no-sandbox to run a model's code unconfined",
        causes.join("; "),
        system::REMEDY
    ))
}

/// What a run that starts or resumes now is confined by.
pub fn enforcement(caller: &Env, no_sandbox: bool) -> Enforcement {
    if no_sandbox {
        return Enforcement::Off;
    }
    probe(caller).map_or_else(|why| Enforcement::Unavailable { why }, |by| Enforcement::Confined { by })
}

#[derive(clap::Args)]
pub struct Options {
    /// Set inside bubblewrap: the descriptor on which to report a fatal signal
    #[cfg(target_os = "linux")]
    #[arg(long)]
    inside: Option<i32>,
    /// The sandbox as JSON, or the file that holds that
    sandbox: String,
    #[arg(last = true, required = true)]
    argv: Vec<OsString>,
}

const FAILED: &str = "okstra's sandbox could not start the command: ";

/// `okstrad confine`. It ends as the command does.
pub fn confine(options: &Options) -> u8 {
    let run = || -> Result<u8> {
        let sandbox = if options.sandbox.starts_with('{') {
            Some(serde_json::from_str(&options.sandbox)?)
        } else {
            files::read_json(Path::new(&options.sandbox))?
        };
        let sandbox: Sandbox = sandbox.ok_or_else(|| Error::internal("its policy is missing"))?;
        system::run(&sandbox, options).map_err(|error| Error::new(Kind::Io, error))
    };
    run().unwrap_or_else(|error| failed(&error.message))
}

fn failed(why: &dyn std::fmt::Display) -> u8 {
    eprintln!("{FAILED}{why}");
    CANNOT_RUN
}

//! The folder through which the daemon and a monitor talk. It works when either of them is dead.
//!
//! A newer daemon adopts an older one's monitors, so fields here may be added but never changed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::processes::Identity;
use crate::engine::attempt::Fault;
use crate::engine::usage::Usage;
use crate::support::env;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    /// Secrets in it are placeholders, which the monitor fills in from its environment.
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub output: Output,
    pub timeout: Duration,
    pub stall_timeout: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Output {
    /// The event stream of this built-in provider.
    Events(String),
    Reply,
    LogOnly,
}

/// Its existence is what keeps a job from running twice.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Started {
    pub boot_id: String,
    pub monitor: Identity,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case")]
pub enum End {
    Exited {
        code: i32,
    },
    Signalled {
        signal: i32,
    },
    /// It gave its result and stayed.
    Lingered,
    /// Its stream showed a fault that the CLI would have gone on retrying.
    Hopeless,
    TimedOut,
    Stalled,
    Cancelled,
    /// Something other than okstra told the monitor to stop, as at a shutdown.
    Interrupted,
    NotStarted {
        why: String,
    },
}

impl std::fmt::Display for End {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited { code } => write!(f, "exit code {code}"),
            Self::Signalled { signal } => write!(f, "killed by signal {signal}"),
            Self::Lingered => write!(f, "stopped after its result"),
            Self::Hopeless => write!(f, "stopped at a fault that retries cannot mend"),
            Self::TimedOut => write!(f, "timed out"),
            Self::Stalled => write!(f, "stalled"),
            Self::Cancelled => write!(f, "cancelled"),
            Self::Interrupted => write!(f, "interrupted"),
            Self::NotStarted { why } => write!(f, "could not start: {why}"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExitRecord {
    pub end: End,
    pub ended_at: Timestamp,
    /// Why the provider's adapter takes the run for a failure.
    pub fault: Option<Fault>,
    pub served_models: Vec<String>,
    pub usage: Option<Usage>,
    /// The end of stderr.
    pub last_words: String,
}

#[derive(Clone, Debug)]
pub struct JobDir(PathBuf);

macro_rules! job_files {
    ($($(#[$doc:meta])* $name:ident = $file:literal),+ $(,)?) => {
        impl JobDir {$(
            $(#[$doc])*
            pub fn $name(&self) -> PathBuf {
                self.0.join($file)
            }
        )+}
    };
}

job_files! {
    job = "job.json",
    prompt = "prompt.md",
    input = "input.json",
    /// Held by the monitor for as long as it lives.
    lock = "monitor.lock",
    started = "started.json",
    worker = "worker.json",
    /// The daemon's requests. It sends SIGUSR1 after writing one.
    cancel_request = "cancel",
    finish_request = "finish",
    stdout = "stdout.log",
    stderr = "stderr.log",
    activity = "activity",
    /// `OKSTRA_RESULT`.
    result = "result",
    /// The result file or the final message, without secrets.
    reply = "reply.txt",
    /// Disk space kept back for the exit record.
    reserve = "reserve",
    exit = "exit.json",
}

impl JobDir {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The folder's name, which is unique on this machine.
    pub fn id(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into()
    }

    pub fn mark(&self) -> String {
        format!("{}={}", env::ATTEMPT, self.id())
    }
}

//! The folder through which the daemon and a monitor communicate. Files outlive a crash of either.
//!
//! A newer daemon adopts an older one's monitors, so fields here may be added but never changed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::processes::Identity;
use crate::engine::attempt::Fault;
use crate::engine::review::coverage::FileRead;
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

/// How the monitor interprets a job's stdout.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Output {
    /// The event stream of this built-in provider.
    Events(String),
    Reply,
    LogOnly,
}

/// The record that a monitor writes at start. Its existence keeps a job from running twice.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Started {
    pub boot_id: String,
    pub monitor: Identity,
}

/// How a job ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case")]
pub enum End {
    Exited {
        code: i32,
    },
    Signalled {
        signal: i32,
    },
    /// It gave its result but did not exit, so it was stopped.
    Lingered,
    /// It was stopped at an error that the CLI would have kept retrying in vain.
    #[serde(rename = "hopeless")]
    Unrecoverable,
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
            Self::Unrecoverable => write!(f, "stopped at a fault that retries cannot fix"),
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
    /// Set if the provider's adapter considers the job failed.
    pub fault: Option<Fault>,
    pub served_models: Vec<String>,
    pub usage: Option<Usage>,
    /// `None` if the provider does not show what its worker reads.
    #[serde(default)]
    pub reads: Option<Vec<FileRead>>,
    /// The end of stderr.
    #[serde(rename = "lastWords")]
    pub stderr_tail: String,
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
    /// Disk space reserved for the exit record.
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

    /// The environment entry that all of the job's processes inherit, by which orphans are found.
    pub fn env_marker(&self) -> String {
        format!("{}={}", env::ATTEMPT, self.id())
    }
}

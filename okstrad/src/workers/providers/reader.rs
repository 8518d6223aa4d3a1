//! Splits a CLI's output into events for its adapter, and judges how the run ended.

use serde_json::Value;

use super::{Provider, signs, text};
use crate::engine::attempt::{Fault, FaultKind};
use crate::engine::usage::Usage;
use crate::support::limits::{MIB, RESULT_BYTES};
use crate::workers::job::End;

/// Room for the largest result, escaped. A longer line is logged and not read.
const MAX_EVENT_BYTES: usize = 2 * RESULT_BYTES + MIB;

/// What a stream has shown so far.
#[derive(Debug, Default)]
pub struct Seen {
    pub message: String,
    /// Set by the final event.
    pub outcome: Option<Result<(), Fault>>,
    /// A fault that the CLI would go on retrying for minutes.
    pub hopeless: Option<Fault>,
    pub served_models: Vec<String>,
    pub usage: Option<Usage>,
    pub activity: String,
    pub(super) message_id: String,
    /// The latest complaint that was not itself the end.
    pub(super) warning: String,
    pub(super) resets_at: Option<jiff::Timestamp>,
    pub(super) refusals: u32,
    pub(super) tool_succeeded: bool,
    oversized: bool,
}

impl Seen {
    pub(super) fn serve(&mut self, model: &str) {
        if !model.is_empty()
            && self.served_models.len() < 16
            && !self.served_models.iter().any(|seen| seen == model)
        {
            self.served_models.push(model.into());
        }
    }

    pub(super) fn say(&mut self, more: &str) {
        if self.message.len() <= RESULT_BYTES {
            self.message.push_str(more);
        }
        self.activity = "writing".into();
    }

    pub(super) fn use_tool(&mut self, tool: &str, input: &Value) {
        let keys = ["command", "pattern", "file_path", "filePath", "path", "dir_path"];
        let subject = keys.iter().find_map(|key| input[key].as_str()).unwrap_or(text(input));
        // The worktree's own path is long, and the same in every line.
        let subject = subject
            .split_once("/worktrees/")
            .and_then(|(_, rest)| rest.split_once('/'))
            .map_or(subject, |(_, rest)| rest);
        self.activity = format!("{tool} {}", &subject[..subject.floor_char_boundary(400)]);
    }

    pub(super) fn add_usage(&mut self, usage: Usage) {
        self.usage = Usage::sum(self.usage.into_iter().chain([usage]));
    }

    pub(super) fn fail(&mut self, message: &str, status: Option<u64>) {
        self.outcome = Some(Err(Fault { resets_at: self.resets_at, ..signs::fault(message, status) }));
    }

    /// The first refusal may only be a token that the CLI is about to refresh.
    pub(super) fn refused_login(&mut self, message: &str) {
        self.refusals += 1;
        if self.refusals >= 2 {
            self.hopeless = Some(Fault::new(FaultKind::NoLogin, message));
        }
    }

    /// Why a run that ended this way failed, if it did.
    pub fn fault(&self, end: &End, stderr: &str) -> Option<Fault> {
        let clean_end = matches!(end, End::Exited { code: 0 } | End::Lingered);
        match (&self.outcome, &self.hopeless) {
            (Some(Ok(())), _) if clean_end => None,
            // Gemini CLI exits with the HTTP status modulo 256, and its message may not hold it.
            (Some(Err(fault)), _) if fault.kind == FaultKind::Crash => Some(match end {
                End::Exited { code: 145 } => Fault::new(FaultKind::NoLogin, &fault.message),
                End::Exited { code: 173 } => Fault::new(FaultKind::UsageLimit, &fault.message),
                End::Exited { code: 247 } => Fault::new(FaultKind::Overloaded, &fault.message),
                _ => fault.clone(),
            }),
            (Some(Err(fault)), _) | (None, Some(fault)) => Some(fault.clone()),
            (None, None) if self.oversized => {
                Some(Fault::new(FaultKind::UnreadableResult, signs::result_too_large()))
            }
            (Some(Ok(())), _) | (None, None) => {
                let said = if stderr.trim().is_empty() { &self.warning } else { stderr };
                let fault = signs::from_last_words(end, said);
                Some(if clean_end && fault.kind == FaultKind::Crash {
                    Fault::new(FaultKind::EmptyResult, "it ended without an answer")
                } else {
                    fault
                })
            }
        }
    }
}

pub fn command_fault(end: &End, stderr: &str, stdout: &[u8]) -> Option<Fault> {
    let stdout = String::from_utf8_lossy(if stdout.len() <= signs::NOTICE_BYTES { stdout } else { b"" });
    let failed = !matches!(end, End::Exited { code: 0 } | End::Lingered);
    failed.then(|| signs::from_last_words(end, &format!("{stdout}\n{stderr}")))
}

pub struct EventReader {
    provider: &'static Provider,
    line: Vec<u8>,
    skipping: bool,
    seen: Seen,
}

impl EventReader {
    pub fn new(provider: &'static Provider) -> Self {
        Self { provider, line: Vec::new(), skipping: false, seen: Seen::default() }
    }

    pub fn seen(&self) -> &Seen {
        &self.seen
    }

    pub fn feed(&mut self, mut bytes: &[u8]) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.gather(&bytes[..end]);
            self.end_line();
            bytes = &bytes[end + 1..];
        }
        self.gather(bytes);
    }

    fn gather(&mut self, part: &[u8]) {
        if self.line.len() + part.len() > MAX_EVENT_BYTES {
            (self.skipping, self.seen.oversized, self.line) = (true, true, Vec::new());
        } else if !self.skipping {
            self.line.extend_from_slice(part);
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        self.skipping = false;
        match serde_json::from_slice::<Value>(&line) {
            Ok(event) => (self.provider.read_event)(&mut self.seen, &event),
            Err(_) if (1..signs::NOTICE_BYTES).contains(&line.len()) => {
                self.seen.warning = String::from_utf8_lossy(&line).into()
            }
            Err(_) => {}
        }
    }

    pub fn finish(mut self) -> Seen {
        self.end_line();
        self.seen
    }
}

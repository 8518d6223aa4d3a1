//! Splits a CLI's output into events for its adapter, and judges how the run ended.

use serde_json::Value;

use super::history::SavedSession;
use super::reads::ReadLog;
use super::{Provider, failures, text};
use crate::engine::attempt::{Fault, FaultKind};
use crate::engine::usage::Usage;
use crate::support::limits::{MIB, RESULT_BYTES};
use crate::workers::job::End;

/// Room for the largest result, escaped. A longer line is logged and not read.
pub(super) const MAX_EVENT_BYTES: usize = 2 * RESULT_BYTES + MIB;

pub(super) const NO_MODEL_CALL: &str =
    "it ended without calling its model, as it does when a hook refuses the prompt";

/// What has been read from a CLI's event stream so far.
#[derive(Debug, Default)]
pub struct StreamState {
    pub message: String,
    /// Set by the final event.
    pub outcome: Option<Result<(), Fault>>,
    /// A fault that retries cannot fix, but that the CLI would keep retrying for minutes.
    pub unrecoverable: Option<Fault>,
    pub served_models: Vec<String>,
    pub usage: Option<Usage>,
    pub activity: String,
    pub reads: ReadLog,
    pub saved_session: Option<SavedSession>,
    pub(super) message_id: String,
    /// The messages between the last tool call and `message`.
    pub(super) earlier_messages: String,
    /// The latest error message that did not end the stream.
    pub(super) warning: String,
    pub(super) resets_at: Option<jiff::Timestamp>,
    pub(super) login_failures: u32,
    pub(super) tool_succeeded: bool,
    /// Nothing has been said since the last tool call.
    pub(super) tool_came_last: bool,
    /// The last words, if they are the agent's own report of an error.
    pub(super) error_in_words: Option<String>,
    /// For a stream that gives the cost apart from the tokens.
    pub(super) cost_usd: Option<f64>,
    oversized: bool,
}

impl StreamState {
    pub(super) fn note_served_model(&mut self, model: &str) {
        if !model.is_empty()
            && self.served_models.len() < 16
            && !self.served_models.iter().any(|served| served == model)
        {
            self.served_models.push(model.into());
        }
    }

    pub(super) fn append_text(&mut self, more: &str) {
        if self.message.len() <= RESULT_BYTES {
            self.message.push_str(more);
        }
        self.activity = "writing".into();
    }

    pub(super) fn note_tool_use(&mut self, tool: &str, input: &Value) {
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
        let mut fault = Fault { resets_at: self.resets_at, ..failures::stated_fault(message, status) };
        // The stream has said that a limit lifts then, whatever words the CLI has for it.
        if self.resets_at.is_some() && matches!(fault.kind, FaultKind::Crash | FaultKind::Billing) {
            fault.kind = FaultKind::UsageLimit;
        }
        self.outcome = Some(Err(fault));
    }

    /// For a CLI that reports success when a hook has stopped it. Its last warning may hold the hook's reason.
    pub(super) fn fail_at_hook(&mut self, without_a_reason: &str) {
        let fault = failures::hook_stop(&self.warning);
        self.outcome = Some(Err(fault.unwrap_or_else(|| Fault::new(FaultKind::Hook, without_a_reason))));
    }

    /// Only the second failure in a row counts, since the first may be an expired token that the CLI will refresh.
    pub(super) fn note_login_failure(&mut self, message: &str) {
        self.login_failures += 1;
        if self.login_failures >= 2 {
            self.unrecoverable = Some(Fault::new(FaultKind::NoLogin, message));
        }
    }

    /// Why the job failed, given how its process ended. `None` if it succeeded.
    pub fn fault(&self, end: &End, stderr: &str) -> Option<Fault> {
        let clean_end = matches!(end, End::Exited { code: 0 } | End::Lingered);
        match (&self.outcome, &self.unrecoverable) {
            (Some(Ok(())), _) if clean_end => None,
            // Gemini CLI exits with the HTTP status modulo 256, and its message may not hold it.
            (Some(Err(fault)), _) if fault.kind == FaultKind::Crash => Some(match end {
                End::Exited { code: 145 } => Fault::new(FaultKind::NoLogin, &fault.message),
                End::Exited { code: 173 } => Fault::new(FaultKind::UsageLimit, &fault.message),
                End::Exited { code: 244 | 247 } => Fault::new(FaultKind::Overloaded, &fault.message),
                _ => fault.clone(),
            }),
            (Some(Err(fault)), _) | (None, Some(fault)) => Some(fault.clone()),
            (None, None) if self.oversized => {
                Some(Fault::new(FaultKind::UnreadableResult, failures::result_too_large()))
            }
            (Some(Ok(())), _) | (None, None) => {
                let output = if stderr.trim().is_empty() { &self.warning } else { stderr };
                let fault = failures::from_final_output(end, output);
                Some(if clean_end && fault.kind == FaultKind::Crash {
                    Fault::new(FaultKind::EmptyResult, "it ended without an answer")
                } else {
                    fault
                })
            }
        }
    }
}

/// Why a `command` provider's job failed. `None` if it succeeded.
pub fn command_fault(end: &End, stderr: &str, stdout: &[u8]) -> Option<Fault> {
    let stdout = String::from_utf8_lossy(if stdout.len() <= failures::NOTICE_BYTES { stdout } else { b"" });
    let failed = !matches!(end, End::Exited { code: 0 } | End::Lingered);
    failed.then(|| failures::from_final_output(end, &format!("{stdout}\n{stderr}")))
}

pub struct EventReader {
    pub provider: &'static Provider,
    line: Vec<u8>,
    skipping: bool,
    state: StreamState,
}

impl EventReader {
    pub fn new(provider: &'static Provider) -> Self {
        Self { provider, line: Vec::new(), skipping: false, state: StreamState::default() }
    }

    pub fn state(&self) -> &StreamState {
        &self.state
    }

    pub fn feed(&mut self, mut bytes: &[u8]) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.append_to_line(&bytes[..end]);
            self.end_line();
            bytes = &bytes[end + 1..];
        }
        self.append_to_line(bytes);
    }

    fn append_to_line(&mut self, part: &[u8]) {
        if self.line.len() + part.len() > MAX_EVENT_BYTES {
            (self.skipping, self.state.oversized, self.line) = (true, true, Vec::new());
        } else if !self.skipping {
            self.line.extend_from_slice(part);
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        self.skipping = false;
        match serde_json::from_slice::<Value>(&line) {
            Ok(event) => (self.provider.read_event)(&mut self.state, &event),
            Err(_) if (1..failures::NOTICE_BYTES).contains(&line.len()) => {
                self.state.warning = String::from_utf8_lossy(&line).into()
            }
            Err(_) => {}
        }
    }

    pub fn finish(mut self) -> StreamState {
        self.end_line();
        self.state
    }
}

//! An invocation's attempts, and the ways in which one can fail.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::dispatch::DispatchKind;
use super::ids::{AttemptId, InvocationId, WorkerId};
use super::keyword::keywords;
use super::scope::Scope;
use super::usage::Usage;

keywords! {
    pub enum FaultKind {
        Crash = "crash",
        Timeout = "timeout",
        Stall = "stall",
        EmptyResult = "empty-result",
        UnreadableResult = "unreadable-result",
        NoLogin = "no-login",
        UnknownModel = "unknown-model",
        MissingProgram = "missing-program",
        NoSandbox = "no-sandbox",
        WrongModel = "wrong-model",
        WriteAudit = "write-audit",
        UsageLimit = "usage-limit",
        Overloaded = "overloaded",
        Billing = "billing",
        Hook = "hook",
        MonitorKilled = "monitor-killed",
        Reboot = "reboot",
        Cancelled = "cancelled",
        Abandoned = "abandoned",
    }
}

/// How an invocation recovers from a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    SpendRetry,
    RetryFree,
    WaitForReset,
    /// Another try would fail the same way, so the worker is asked nothing more in this run.
    DropWorker,
}

impl FaultKind {
    /// Whether the vendor refused the call for the moment, so that okstra waits and tries again.
    pub fn is_waited_out(self) -> bool {
        self.remedy() == Remedy::WaitForReset
    }

    pub fn remedy(self) -> Remedy {
        match self {
            Self::Crash
            | Self::Timeout
            | Self::Stall
            | Self::EmptyResult
            | Self::UnreadableResult
            | Self::WriteAudit
            | Self::MonitorKilled => Remedy::SpendRetry,
            Self::Reboot => Remedy::RetryFree,
            Self::UsageLimit | Self::Overloaded => Remedy::WaitForReset,
            Self::NoLogin
            | Self::Billing
            | Self::Hook
            | Self::UnknownModel
            | Self::MissingProgram
            | Self::NoSandbox
            | Self::WrongModel
            | Self::Cancelled
            | Self::Abandoned => Remedy::DropWorker,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    /// When the usage limit resets, if the provider reported it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resets_at: Option<Timestamp>,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), resets_at: None }
    }
}

/// How and when an attempt ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    /// Absent when the attempt ended in the queue.
    pub started_at: Option<Timestamp>,
    pub ended_at: Timestamp,
    pub fault: Option<Fault>,
    pub exit_code: Option<i32>,
    pub served_model: Option<String>,
    pub usage: Option<Usage>,
    /// In a review: the worker did not see some changed file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub left_files_unseen: bool,
    /// In a review: only a model can tell whether one of its claims is a listed finding in other words.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_restate_a_finding: bool,
}

impl Ending {
    pub fn failed(fault: Fault, started_at: Option<Timestamp>, ended_at: Timestamp) -> Self {
        Self::new(Some(fault), started_at, ended_at)
    }

    /// With nothing known yet of the process, or of what the worker used and saw.
    pub fn new(fault: Option<Fault>, started_at: Option<Timestamp>, ended_at: Timestamp) -> Self {
        Self {
            started_at,
            ended_at,
            fault,
            exit_code: None,
            served_model: None,
            usage: None,
            left_files_unseen: false,
            may_restate_a_finding: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum AttemptState {
    Queued { not_before: Option<Timestamp> },
    Running { since: Timestamp },
    Ended(Ending),
}

keywords! {
    pub enum AttemptStatus {
        Queued = "queued",
        Running = "running",
        Ok = "ok",
        Error = "error",
        Timeout = "timeout",
        Cancelled = "cancelled",
        Abandoned = "abandoned",
        Lost = "lost",
    }
}

keywords! {
    pub enum Runner {
        /// A process under one of okstra's monitors.
        CliWrapper = "cli-wrapper",
        /// The lead's own subagent, of which okstra sees only the result file.
        NativeSession = "native-session",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub id: AttemptId,
    pub runner: Runner,
    pub state: AttemptState,
}

impl Attempt {
    pub fn ending(&self) -> Option<&Ending> {
        match &self.state {
            AttemptState::Ended(ending) => Some(ending),
            AttemptState::Queued { .. } | AttemptState::Running { .. } => None,
        }
    }

    pub fn fault(&self) -> Option<&Fault> {
        self.ending()?.fault.as_ref()
    }

    pub fn started_at(&self) -> Option<Timestamp> {
        match &self.state {
            AttemptState::Queued { .. } => None,
            AttemptState::Running { since } => Some(*since),
            AttemptState::Ended(ending) => ending.started_at,
        }
    }

    pub fn status(&self) -> AttemptStatus {
        match &self.state {
            AttemptState::Queued { .. } => AttemptStatus::Queued,
            AttemptState::Running { .. } => AttemptStatus::Running,
            AttemptState::Ended(ending) => match ending.fault.as_ref().map(|fault| fault.kind) {
                None => AttemptStatus::Ok,
                Some(FaultKind::Timeout | FaultKind::Stall) => AttemptStatus::Timeout,
                Some(FaultKind::MonitorKilled | FaultKind::Reboot) => AttemptStatus::Lost,
                Some(FaultKind::Cancelled) => AttemptStatus::Cancelled,
                Some(FaultKind::Abandoned) => AttemptStatus::Abandoned,
                Some(_) => AttemptStatus::Error,
            },
        }
    }
}

keywords! {
    pub enum InvocationState {
        /// The prompt is published, and no attempt has started.
        Ready = "ready",
        Dispatched = "dispatched",
        Accepted = "accepted",
        Failed = "failed",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Invocation {
    pub id: InvocationId,
    pub scope: Scope,
    pub kind: DispatchKind,
    pub worker: WorkerId,
    /// The part number, from 1, when a long list of findings is split over several invocations.
    pub part: u32,
    pub audience: String,
    pub state: InvocationState,
    /// The number of attempts made before the user last resumed a failed run. They do not use up the retry.
    pub forgiven: usize,
    /// How many findings its accepted result has.
    pub findings: usize,
    /// The name that the lead gave it.
    pub label: Option<String>,
    pub attempts: Vec<Attempt>,
}

impl Invocation {
    pub fn dispatch_kind(&self) -> String {
        self.kind.public_name(self.scope)
    }

    pub fn is_settled(&self) -> bool {
        matches!(self.state, InvocationState::Accepted | InvocationState::Failed)
    }

    pub fn open_attempt(&self) -> Option<&Attempt> {
        self.attempts.last().filter(|attempt| attempt.ending().is_none())
    }

    pub fn is_running(&self) -> bool {
        self.open_attempt().is_some_and(|attempt| attempt.started_at().is_some())
    }

    pub fn last_fault(&self) -> Option<&Fault> {
        self.attempts.iter().rev().find_map(Attempt::ending)?.fault.as_ref()
    }

    pub fn counted_attempts(&self) -> &[Attempt] {
        self.attempts.get(self.forgiven..).unwrap_or_default()
    }
}

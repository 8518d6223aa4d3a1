//! A run's state, and the settings that are fixed when it starts.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::fix::FixSpec;
use super::ids::{RunId, WorkerId};
use super::keyword::keywords;
use super::reproduction::{Recheck, ReproduceSpec};
use super::results::Severity;
use super::review::{Change, Process, ReviewSpec};
use super::sandbox::SandboxSpec;
use super::task::{TaskKey, TaskType};
use super::work::Work;

#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    /// The project's main checkout.
    pub root: PathBuf,
    pub task: TaskKey,
    pub title: String,
    pub task_type: TaskType,
    /// Its sequence number among the task's runs of this type.
    pub seq: u32,
    pub driver: Driver,
    pub state: RunState,
    pub budget: Budget,
    pub spec: RunSpec,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case")]
pub enum RunState {
    Running,
    Waiting {
        hold: Hold,
    },
    /// The outcome is decided. It is shown only once no process and no worktree of the run is left.
    Closing {
        outcome: Outcome,
    },
    Closed {
        outcome: Outcome,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "kebab-case")]
pub enum Outcome {
    Done,
    Failed {
        message: String,
        hint: String,
        /// Resuming would only fail again.
        #[serde(default, rename = "isFinal", skip_serializing_if = "std::ops::Not::not")]
        is_final: bool,
    },
    Cancelled,
}

keywords! {
    /// Who takes the next step.
    pub enum Driver {
        Daemon = "daemon",
        Lead = "lead",
    }
}

keywords! {
    pub enum RunStatus {
        Running = "running",
        Waiting = "waiting",
        Done = "done",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl RunState {
    pub fn status(&self) -> RunStatus {
        match self {
            Self::Running | Self::Closing { .. } => RunStatus::Running,
            Self::Waiting { .. } => RunStatus::Waiting,
            Self::Closed { outcome: Outcome::Done } => RunStatus::Done,
            Self::Closed { outcome: Outcome::Failed { .. } } => RunStatus::Failed,
            Self::Closed { outcome: Outcome::Cancelled } => RunStatus::Cancelled,
        }
    }

    pub fn is_active(&self) -> bool {
        matches!(self, Self::Running | Self::Waiting { .. })
    }
}

/// Why a run waits for the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "for", rename_all = "kebab-case")]
pub enum Hold {
    Calls {
        spent: u64,
        limit: u64,
    },
    Tokens {
        spent: u64,
        limit: u64,
    },
    UsageLimit {
        worker: WorkerId,
    },
    SetupApproval {
        commands: Vec<String>,
        /// What the project asks the sandbox to allow.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        grants: Vec<String>,
    },
    /// A problem that only the user can fix. Nothing is retried until they resume the run.
    Repair {
        what: Repair,
        message: String,
    },
    /// It is the user's turn in a discussion.
    Discussion {
        what: Awaited,
        message: String,
        command: String,
    },
}

keywords! {
    pub enum Awaited {
        Subject = "subject",
        Recovery = "recovery",
        Answer = "answer",
        Decision = "decision",
    }
}

keywords! {
    pub enum Repair {
        Conflict = "conflict",
        Signing = "signing",
        Identity = "git-identity",
        Sandbox = "sandbox",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    pub max_calls: Option<u64>,
    pub max_tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub attempt_timeout: SignedDuration,
    pub stall_timeout: SignedDuration,
    pub quota_wait: SignedDuration,
    pub quota_backoff: SignedDuration,
    pub max_parallel: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            attempt_timeout: SignedDuration::from_mins(45),
            stall_timeout: SignedDuration::from_mins(15),
            quota_wait: SignedDuration::from_mins(15),
            quota_backoff: SignedDuration::from_secs(30),
            max_parallel: 8,
        }
    }
}

/// One worker on a run's roster, with its provider and model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Seat {
    pub id: WorkerId,
    pub provider: String,
    pub vendor: String,
    pub model: Option<ModelChoice>,
    pub launch: Launch,
}

impl Seat {
    /// The model that was asked for. `None` for the provider's default.
    pub fn model_name(&self) -> Option<&str> {
        self.model.as_ref().map(|model| model.name.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelChoice {
    /// The name that the CLI is given.
    pub name: String,
    /// The model family that the served model must belong to. `None` if the name matches no known family.
    pub family: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Launch {
    /// A built-in provider's name, `acp` or `command`.
    pub adapter: String,
    pub program: String,
    pub args: Vec<String>,
    /// The project's MCP servers that this provider has.
    pub mcp_servers: Vec<McpServer>,
    #[serde(default)]
    pub lent: Lent,
}

/// What the user lends a provider inside the sandbox, beyond what its adapter knows of. Paths are relative to `HOME`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lent {
    pub env: Vec<String>,
    pub settings: Vec<String>,
    pub logins: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct McpServer {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub tools: Vec<String>,
    #[serde(default)]
    pub notes: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConvergenceRules {
    pub enabled: bool,
    pub max_rounds: u32,
    pub trust_agreement: bool,
    /// Only blocking findings are voted on. Set when the only voter is a new invocation of the executor's provider.
    #[serde(default)]
    pub blockers_only: bool,
    /// Set in a review: a finding at least this severe is refuted only by code that a voter cites.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs_disproof_from: Option<Severity>,
    /// Set in a review that is not deep: a round starts only for a finding at least this severe, and a later round only
    /// if that finding is disputed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worth_a_round_from: Option<Severity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckSpec {
    pub command: String,
    pub repeat: u32,
    /// Ignored files to copy from the user's checkout.
    pub sync: Vec<String>,
    pub setup: Vec<String>,
    pub setup_approved: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunSpec {
    /// The checkout that the user ran okstra in, which may be a linked worktree.
    pub checkout: PathBuf,
    /// The commit that `--base-ref` named when the run started.
    pub base_commit: Option<String>,
    pub roster: Vec<Seat>,
    /// Workers that the user chose to go on without.
    pub left_out: Vec<WorkerId>,
    pub limits: Limits,
    pub rules: ConvergenceRules,
    pub quick: bool,
    pub language: String,
    pub contracts_digest: String,
    pub tickets: Vec<String>,
    pub check: Option<CheckSpec>,
    pub lenses: Vec<String>,
    pub max_candidates: Option<u32>,
    /// The seed for shuffling each voter's queue.
    pub seed: u32,
    /// True in the demo, whose workers follow a script. Its reports say so.
    pub scripted: bool,
    pub work: Work,
    pub review: Option<ReviewSpec>,
    pub reproduce: Option<ReproduceSpec>,
    #[serde(default)]
    pub sandbox: SandboxSpec,
}

impl RunSpec {
    /// The project's own commands, if this run needs them and the user has yet to allow them. Empty if only its
    /// grants to the sandbox await approval.
    pub fn unapproved_setup(&self) -> Option<Vec<String>> {
        if let Some((fix, tests)) = self.fix().zip(self.requested_tests())
            && !(fix.check.is_empty() || tests.setup_approved)
        {
            return Some([&tests.setup[..], &fix.check[..]].concat());
        }
        let check_setup = self.check.iter().map(|check| (&check.setup, check.setup_approved));
        let test_setup = self.requested_tests().map(|tests| (&tests.setup, tests.setup_approved));
        let uses_grants = self.cannot_do_without_a_sandbox() || self.requested_tests().is_some();
        check_setup
            .chain(test_setup)
            .find(|(setup, approved)| !setup.is_empty() && !approved)
            .map(|(setup, _)| setup.clone())
            .or((uses_grants && !self.sandbox.unapproved().is_empty()).then(Vec::new))
    }

    /// Tests of findings are not among what needs one, since without it they are skipped.
    pub fn cannot_do_without_a_sandbox(&self) -> bool {
        let for_its_work = match &self.work {
            Work::Study => false,
            Work::Experiments { .. } | Work::Build(_) | Work::Fix(_) => true,
            Work::Handoff(handoff) => !handoff.setup.is_empty(),
        };
        let is_confined = |check: &CheckSpec| !check.setup.is_empty() || self.is_of_a_pull_request();
        for_its_work || self.check.as_ref().is_some_and(is_confined)
    }

    /// Its code is a stranger's, so even the user's own `--check` is confined.
    pub fn is_of_a_pull_request(&self) -> bool {
        self.review.as_ref().is_some_and(|review| review.pull_request.is_some())
    }

    /// Only a review can have another process than the deep one.
    pub fn process(&self) -> Process {
        self.review.as_ref().map_or(Process::Deep, |review| review.process)
    }

    pub fn is_deep(&self) -> bool {
        self.process() == Process::Deep
    }

    /// The settings for tests, if the user asked for them with `--reproduce` or `recheck`.
    pub fn requested_tests(&self) -> Option<&ReproduceSpec> {
        self.reproduce.as_ref().filter(|tests| !tests.is_implied)
    }

    pub fn proves(&self) -> bool {
        self.reproduce.as_ref().is_some_and(|tests| tests.proves)
    }

    pub fn fix(&self) -> Option<&FixSpec> {
        if let Work::Fix(fix) = &self.work { Some(fix) } else { None }
    }

    pub fn recheck(&self) -> Option<&Recheck> {
        self.reproduce.as_ref()?.recheck.as_ref()
    }

    /// The roster, without the workers that the user replaced or chose to continue without.
    pub fn seated(&self) -> impl Iterator<Item = &Seat> {
        self.roster.iter().filter(|seat| !self.left_out.contains(&seat.id))
    }

    pub fn seat(&self, worker: &WorkerId) -> Option<&Seat> {
        self.roster.iter().find(|seat| seat.id == *worker)
    }
}

keywords! {
    pub enum OmissionReason {
        Ignored = "ignored",
        NestedRepository = "nested-repository",
        TooLarge = "untracked-over-5-mib",
        Unreadable = "unreadable",
        UninitialisedSubmodule = "uninitialised-submodule",
        LfsPointer = "lfs-pointer",
        Dependencies = "untracked-dependencies",
        NotDownloaded = "not-downloaded",
    }
}

/// Something in the user's checkout that workers could not see.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Omission {
    pub path: String,
    pub reason: OmissionReason,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub commit: String,
    /// `commit` with each submodule's files in place of its link.
    pub filled: String,
    /// A copy of `filled` made safe for read-only workers. `None` if `filled` is safe already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<String>,
    /// The agent instruction files and ignore files that the change touches. `view` has their versions from before the
    /// change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<String>,
    /// Where the user's HEAD was.
    pub head: Option<String>,
    pub omitted: Vec<Omission>,
    /// The change under review, in a code review.
    pub change: Option<Change>,
}

fn first_names<'a>(mut all: impl Iterator<Item = &'a String>) -> Option<String> {
    const MAX_NAMES: usize = 20;
    let mut names: Vec<_> = all.by_ref().take(MAX_NAMES).map(String::as_str).collect();
    names.extend(all.next().map(|_| "…"));
    (!names.is_empty()).then(|| names.join(", "))
}

impl Snapshot {
    /// The commit in the worktree that read-only workers share.
    pub fn shown(&self) -> &str {
        self.view.as_deref().unwrap_or(&self.filled)
    }

    /// The first names of `withheld`, on one line.
    pub fn withheld_names(&self) -> Option<String> {
        first_names(self.withheld.iter())
    }

    /// The first paths that a partial clone lacks, on one line.
    pub fn not_downloaded_names(&self) -> Option<String> {
        let lacking = self.omitted.iter().filter(|omission| omission.reason == OmissionReason::NotDownloaded);
        first_names(lacking.map(|omission| &omission.path))
    }
}

/// One run of the user's `--check`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckRun {
    pub passed: bool,
    /// How it ended, such as `exit code 1`.
    pub ending: String,
    /// The folder with its logs.
    pub logs: PathBuf,
}

/// Something that went wrong without failing an attempt, or that the reader of the report should know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub kind: NoticeKind,
    pub worker: Option<WorkerId>,
    pub message: String,
}

keywords! {
    pub enum NoticeKind {
        WorktreeWritten = "worktree-written",
        CheckoutChanged = "checkout-changed",
        DroppedVote = "dropped-vote",
        WorkerReported = "worker-reported",
        Configuration = "configuration",
    }
}

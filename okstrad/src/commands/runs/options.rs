//! The options shared by all commands that start a run.

use std::path::PathBuf;

use crate::commands::briefs;
use crate::engine::fix::FixSpec;
use crate::engine::keyword::keywords;
use crate::engine::reproduction::Recheck;
use crate::engine::review::ReviewSpec;
use crate::engine::run::Seat;
use crate::engine::task::{TaskType, WorkCategory};
use crate::engine::work::HandoffSpec;
use crate::operation::call::Call;
use crate::operation::registry::params;
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::{self, Secrets};
use crate::support::{limits, text};

keywords! {
    pub enum Panes {
        Auto = "auto",
        Off = "off",
    }
}

params! {
    pub struct RunOptions {
        /// What you want to know, in your own words
        pub request: Option<String>,
        /// A file with the request, or - for stdin. `okstra brief` prints a template
        #[arg(long, value_name = "FILE")]
        pub brief: Option<PathBuf>,
        /// error-analysis, requirements-discovery, project-analysis, feature-analysis, change-impact-analysis or
        /// improvement-discovery; or implementation-option-selection, technical-verification, implementation-planning,
        /// implementation or final-verification; or discussion. Default: the task's next phase, or project-analysis
        #[arg(long = "type", visible_alias = "task-type", value_name = "TYPE")]
        #[serde(rename = "type")]
        pub task_type: Option<TaskType>,
        /// The task to create or continue: project:group:id, group/id or id. Default: a new one, named from the request
        #[arg(long, value_name = "KEY")]
        pub task_key: Option<String>,
        /// A ticket that the work is for. Can be repeated
        #[arg(long, value_name = "ID")]
        pub ticket: Vec<String>,
        /// bugfix, feature, improvement, refactor, ops-change or unknown. Default: from the type
        #[arg(long, value_name = "CATEGORY")]
        pub work_category: Option<WorkCategory>,
        /// The roster, such as claude:opus,codex. Default: up to three installed providers from different vendors
        #[arg(long, value_name = "PROVIDER[:MODEL],...", value_delimiter = ',')]
        pub workers: Vec<String>,
        /// Rounds of voting, 1 to 3. Default: 2
        #[arg(long, value_name = "N")]
        pub max_rounds: Option<u32>,
        /// One round, grouping by rule, no critic and no report writer
        #[arg(long)]
        pub quick: bool,
        /// Analyse this commit instead of the working tree
        #[arg(long, value_name = "REF")]
        pub base_ref: Option<String>,
        /// A shell command to run on the snapshot first. Workers get its output
        #[arg(long, value_name = "COMMAND")]
        pub check: Option<String>,
        /// Have every worker attach a test to each defect, and run it before the votes
        #[arg(long)]
        pub reproduce: bool,
        /// For a review: write and run no tests for its findings
        #[arg(long)]
        pub no_reproduce: bool,
        /// How many times to run --check or such a test, for a flaky one
        #[arg(long, value_name = "N")]
        pub repeat: Option<u32>,
        /// Allow the project's worktree.setup commands and sandbox settings, for --check or such a test
        #[arg(long)]
        pub approve_setup: bool,
        /// Run a model's code as you, unconfined. The report records it
        #[arg(long)]
        pub no_sandbox: bool,
        /// For improvement-discovery: what to look for, such as performance. Can be repeated
        #[arg(long, value_delimiter = ',')]
        pub lens: Vec<String>,
        /// For improvement-discovery: the most candidates to report. Default: 8
        #[arg(long, value_name = "N")]
        pub max_candidates: Option<u32>,
        /// For implementation and final-verification: only this stage
        #[arg(long, value_name = "N")]
        pub stage: Option<u32>,
        /// For implementation: the worker that writes. The others verify. Default: the first
        #[arg(long, value_name = "WORKER")]
        pub executor: Option<String>,
        /// Refuse unless this file is the plan that is to be built
        #[arg(long, value_name = "FILE")]
        pub approved_plan: Option<PathBuf>,
        /// Let a stage marked user-bypass go without a failing test first. Can be repeated
        #[arg(long, value_name = "STAGE:REASON")]
        pub tdd_bypass: Vec<String>,
        /// A file with your answers to the last report's questions
        #[arg(long, value_name = "FILE")]
        pub clarification_response: Option<PathBuf>,
        /// Wait for you before making more than this many agent calls
        #[arg(long, value_name = "N")]
        pub max_calls: Option<u64>,
        /// Start no new agent call once this many tokens are spent
        #[arg(long, value_name = "N")]
        pub max_tokens: Option<u64>,
        /// auto or off. With auto, inside tmux or cmux, each worker gets a pane. Default: auto
        #[arg(long, value_name = "MODE")]
        pub panes: Option<Panes>,
    }
}

impl RunOptions {
    pub fn validate(&self) -> Result<()> {
        let usage = |message: &str| Err(Error::new(Kind::Usage, message).hint("See `okstra run --help`."));
        match self {
            Self { max_rounds: Some(0 | 4..), .. } => usage("--max-rounds must be 1, 2 or 3"),
            Self { max_rounds: Some(2..), quick: true, .. } => {
                usage("--quick means one round, which --max-rounds contradicts")
            }
            Self { repeat: Some(0 | 1001..), .. } => usage("--repeat must be from 1 to 1000"),
            Self { reproduce: true, no_reproduce: true, .. } => {
                usage("--reproduce and --no-reproduce contradict each other")
            }
            Self { repeat: Some(_), check: None, reproduce: false, .. } if !self.asks_for_proof() => {
                usage("--repeat needs --check or --reproduce")
            }
            Self { check: Some(command), .. } if command.trim().is_empty() => {
                usage("--check needs a command")
            }
            Self { max_candidates: Some(0), .. } => usage("--max-candidates must be at least 1"),
            _ => Ok(()),
        }
    }

    /// Whether these are the options of a review that proves its findings, unless the project turns that off.
    pub fn asks_for_proof(&self) -> bool {
        self.task_type == Some(TaskType::CodeReview) && !self.quick && !self.no_reproduce
    }

    /// The request and the brief together. `None` if there is neither.
    pub fn text(&self, call: &Call) -> Result<Option<String>> {
        let brief = self
            .brief
            .as_ref()
            .map(|path| call.read_text(path, "the brief", limits::BRIEF_BYTES))
            .transpose()?;
        let parts: Vec<_> =
            [self.request.as_deref(), brief.as_deref()].into_iter().flatten().map(str::trim).collect();
        let combined = parts.join("\n\n");
        if combined.len() > limits::BRIEF_BYTES {
            return Err(limits::too_large("the brief", limits::BRIEF_BYTES));
        }
        let combined = briefs::without_unfilled_prompts(&combined);
        if combined.is_empty() && !parts.is_empty() {
            return Err(Error::new(Kind::Usage, "the request is empty")
                .hint("Say what you want to know, or fill the brief in."));
        }
        let hidden = secrets::hide_pasted(&Secrets::of(&call.env).hide(&text::strip_controls(&combined)));
        Ok(Some(hidden).filter(|combined| !combined.is_empty()))
    }
}

/// Run settings that have no flag, and that only okstra's own commands can set.
#[derive(Clone, Default)]
pub struct RunOverrides {
    pub roster: Option<Vec<Seat>>,
    pub scripted: bool,
    pub handoff: Option<HandoffSpec>,
    pub review: Option<ReviewSpec>,
    pub recheck: Option<Recheck>,
    pub fix: Option<FixSpec>,
}

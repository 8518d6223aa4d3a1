//! `okstra review`, and `okstra code-review target`.

mod pull_request;
pub mod target;

use std::path::PathBuf;

use super::runs::options::{RunOptions, RunOverrides};
use super::runs::start::StartRun;
use super::runs::start_answer::StartAnswer;
use super::step_outcome::{StepOutcome, step};
use super::task_state::find_or_name_task;
use crate::engine::results::Severity;
use crate::engine::review::{Process, ReviewSpec};
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Registry, params};
use crate::runtime::exports::{next_seq, task_dir};
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::workflows::review::range::TargetRequest;
use target::{TargetFlags, configure_review};

pub fn register(registry: &mut Registry) {
    registry
        .add::<Review>()
        .group("code-review", "For a lead: what a review would cover")
        .add::<ShowTarget>();
}

/// The options of `okstra run` that a review has no use for.
const NOT_FOR_A_REVIEW: &[&str] = &[
    "task_type",
    "work_category",
    "base_ref",
    "lens",
    "max_candidates",
    "executor",
    "approved_plan",
    "tdd_bypass",
];

params! {
    /// Have several agents review a change and try to refute each other
    #[command(after_help = "It covers the current branch and its uncommitted work, since it left the default branch.

Examples:
  okstra review
  okstra review \"This adds refunds. Look hardest at rounding.\"
  okstra review --pr 12 && okstra post
  okstra review --quick --base origin/main --fail-on high && okstra report --format sarif")]
    #[command(mut_args = |arg| match arg.get_id().as_str() {
        "request" => arg.help("What the change is meant to do, or what to look at hardest"),
        "stage" => arg.help("With --task-key: review this stage of that task"),
        "task_key" => arg.help("The task to keep the review under. Default: reviews/<branch>-<date>"),
        id if NOT_FOR_A_REVIEW.contains(&id) => arg.hide(true),
        _ => arg,
    })]
    pub struct Review {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: TargetFlags,
        /// Review the whole change afresh, although an earlier review saw some or all of it
        #[arg(long)]
        pub full: bool,
        /// Exit 4 if the review is incomplete, or for an open finding at or above this: critical, high, medium, low or info
        #[arg(long, value_name = "SEVERITY")]
        pub fail_on: Option<Severity>,
        /// Spend more calls: a separate critic, votes on every finding, and a summary written by a model
        #[arg(long, conflicts_with = "quick")]
        pub deep: bool,
        #[command(flatten)]
        #[serde(flatten)]
        pub options: RunOptions,
        /// Return once the snapshot is taken. `okstra wait` picks the review up again
        #[arg(long)]
        pub detach: bool,
    }

    /// Print the range that a review would cover, and where its report would go. It creates nothing
    pub struct ShowTarget {
        #[arg(long, value_name = "KEY")]
        pub task_key: Option<String>,
        /// With --task-key: the stage
        #[arg(long, value_name = "N", requires = "task_key", conflicts_with = "branch")]
        pub stage: Option<u32>,
        /// Default: the current branch
        #[arg(long, value_name = "BRANCH")]
        pub branch: Option<String>,
        /// The day that a branch's review is filed under. Default: today
        #[arg(long, value_name = "YYYY-MM-DD")]
        pub date: Option<String>,
        /// Default: a stage's recorded base, or the default branch
        #[arg(long, value_name = "REF")]
        pub base: Option<String>,
        /// Look for the repository here
        #[arg(long = "cwd", value_name = "DIR")]
        #[serde(skip)]
        pub folder: Option<std::path::PathBuf>,
    }
}

outputs! {
    pub struct ReviewTarget {
        pub ok: bool,
        /// `branch` or `stage`.
        pub mode: &'static str,
        pub worktree_path: String,
        pub branch: String,
        pub base_commit: String,
        pub head_commit: String,
        pub review_path: PathBuf,
        pub round: u32,
        pub uncommitted: bool,
        pub base_branch: Option<String>,
    }
}

impl Operation for Review {
    const NAME: &'static str = "review";
    const ACCESS: Access = Access::Write;
    type Output = StartAnswer;

    async fn run(self, call: Call) -> Result<StartAnswer> {
        self.start(&call, RunOverrides::default()).await
    }
}

impl Review {
    pub async fn start(mut self, call: &Call, overrides: RunOverrides) -> Result<StartAnswer> {
        if self.options.task_type.is_some_and(|other| other != TaskType::CodeReview)
            || self.options.base_ref.is_some()
        {
            return Err(Error::new(Kind::Usage, "a review takes no --type or --base-ref")
                .hint("Name its range with --base and --branch."));
        }
        let review = configure_review(call, &mut self.options, self.target).await?;
        let process = if self.deep { Process::Deep } else { review.process };
        let given = RunOverrides {
            review: Some(ReviewSpec { fail_on: self.fail_on, process, starts_again: self.full, ..review }),
            ..overrides
        };
        StartRun { options: self.options, detach: self.detach }.start(call, given).await
    }
}

step!(ShowTarget, "code-review.target", Read, ReviewTarget, |self, call| {
    let call = Call {
        project_root: self.folder.map(|folder| call.path(&folder)).or(call.project_root.clone()),
        ..call
    };
    let Self { task_key, stage, branch, base, date, .. } = self;
    let target = target::resolve(
        TargetRequest { task_key, stage, branch, base, date, ..TargetRequest::default() },
        &call,
    )
    .await?;
    let root = call.repository()?.root;
    let mut tx = call.app.store.read().await?;
    let (task, known) = find_or_name_task(&mut tx, Some(&target.task_key), None, &root).await?;
    let round = next_seq(&task, TaskType::CodeReview, &known.map(|state| state.runs).unwrap_or_default());
    let report = task_dir(&root, &task.key)
        .join(format!("runs/code-review/reports/final-report-code-review-{round:03}.md"));
    let branch = target.branch.unwrap_or_default();
    let and_more = if target.has_uncommitted_work { ", and your uncommitted work" } else { "" };
    let since = target.base_name.as_ref().map(|name| format!(" since {name}")).unwrap_or_default();
    let range = format!("{}..{} {branch}{since}{and_more}", target.base, target.head);
    let details = ReviewTarget {
        ok: true,
        mode: if stage.is_some() { "stage" } else { "branch" },
        worktree_path: target.worktree.unwrap_or_default(),
        branch,
        base_commit: target.base,
        head_commit: target.head,
        review_path: report.clone(),
        round,
        uncommitted: target.has_uncommitted_work,
        base_branch: target.base_name,
    };
    Ok(StepOutcome::new(format!("{range}\nReview {round} would go to {}", report.display()), details))
});

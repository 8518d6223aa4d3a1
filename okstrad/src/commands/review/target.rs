//! Works out the range of a review. It changes nothing.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::commands::call::Call;
use crate::commands::runs::options::RunOptions;
use crate::commands::task_state::TaskState;
use crate::engine::review::ReviewSpec;
use crate::engine::task::{TaskType, slug};
use crate::git::Git;
use crate::git::change::base::Tip;
use crate::runtime::review_diff;
use crate::support::blocking;
use crate::support::error::{Error, Kind, Result};

const BRANCH_CHARS_IN_A_KEY: usize = 40;

pub struct Wanted {
    pub task_key: Option<String>,
    pub stage: Option<u32>,
    pub branch: Option<String>,
    pub base: Option<String>,
    pub date: Option<String>,
}

pub struct Target {
    pub base: String,
    /// `None` for a stage's recorded base.
    pub base_name: Option<String>,
    /// The commits that an unfinished merge is bringing in.
    pub merging: Vec<String>,
    pub head: String,
    pub branch: Option<String>,
    /// Where the branch is checked out.
    pub worktree: Option<String>,
    /// The caller's uncommitted work is part of it.
    pub takes_the_working_tree: bool,
    pub has_uncommitted_work: bool,
    pub is_empty: bool,
    pub task_key: String,
    /// For a user who gave none.
    pub request: String,
}

/// What the ledger has of a stage.
struct Recorded {
    branch: String,
    base: String,
    head: String,
    request: String,
}

impl Wanted {
    pub async fn resolve(self, call: &Call) -> Result<Target> {
        let recorded = self.recorded_stage(call).await?;
        let git = Git::new(&call.repository()?.checkout, &call.env);
        blocking(move || self.in_git(&git, recorded)).await
    }

    async fn recorded_stage(&self, call: &Call) -> Result<Option<Recorded>> {
        let (key, number) = match (&self.task_key, self.stage, &self.branch) {
            (_, None, _) => return Ok(None),
            (Some(key), Some(number), None) => (key, number),
            (_, Some(_), _) => {
                return Err(Error::new(Kind::Usage, "--stage goes with --task-key, and not with --branch")
                    .hint("Name either a task's stage or a branch."));
            }
        };
        let task_state = TaskState::of(call, key).await?;
        let stage = task_state.stage(number)?;
        let position =
            task_state.ledger.stages.get(&number).map(|record| record.position.clone()).ok_or_else(|| {
                Error::new(Kind::Refused, format!("nothing to review: stage {number} has not been begun"))
                    .hint(format!("See `okstra stage-map {}`.", task_state.key()))
            })?;
        Ok(Some(Recorded {
            branch: task_state.task.key.stage_branch(number),
            base: position.base,
            head: position.head,
            request: format!(
                "Review of stage {number}: {}\n\nIt is done when: {}",
                stage.title, stage.acceptance
            ),
        }))
    }

    fn in_git(self, git: &Git, stage: Option<Recorded>) -> Result<Target> {
        let current = git.current_branch()?;
        let takes_the_working_tree = stage.is_none() && (self.branch.is_none() || self.branch == current);
        let (branch, head) = match (&stage, self.branch.clone()) {
            (Some(stage), _) => {
                (Some(stage.branch.clone()), git.branch_tip(&stage.branch)?.unwrap_or(stage.head.clone()))
            }
            (None, Some(name)) => {
                let head =
                    git.branch_tip(&name)?.map_or_else(|| git.require_commit(&name, "--branch"), Ok)?;
                (Some(name), head)
            }
            (None, None) => {
                let unborn = || {
                    Error::new(Kind::Refused, "the repository has no commit to compare with")
                        .hint("Make a first commit, or ask about the code with `okstra run`.")
                };
                (current, git.commit("HEAD")?.ok_or_else(unborn)?)
            }
        };
        let merging = if takes_the_working_tree { git.merge_heads()? } else { Vec::new() };
        let commits = [vec![head.clone()], merging.clone()].concat();
        let tip = Tip { commits: &commits, branch: branch.as_deref() };
        let (base, base_name) = match (&self.base, &stage) {
            (Some(name), _) => (git.base_named(name, &tip)?, Some(name.clone())),
            (None, Some(stage)) => (stage.base.clone(), None),
            (None, None) => git.usual_base(&tip).map(|base| (base.commit, Some(base.name)))?,
        };
        let has_uncommitted_work = takes_the_working_tree && !git.uncommitted_paths()?.is_empty();
        let is_empty = !has_uncommitted_work && git.changed_paths(&base, &head)?.is_empty();
        let name = branch.clone().unwrap_or_else(|| head.chars().take(12).collect());
        Ok(Target {
            worktree: branch.as_ref().map(|branch| git.holder_of(branch)).transpose()?.flatten(),
            task_key: self.task_key.clone().map_or_else(|| self.usual_key(&name), Ok)?,
            request: stage.map_or(format!("Review of {name}"), |stage| stage.request),
            base,
            base_name,
            merging,
            head,
            branch,
            takes_the_working_tree,
            has_uncommitted_work,
            is_empty,
        })
    }

    fn usual_key(&self, branch: &str) -> Result<String> {
        let today = Timestamp::now().to_zoned_datetime(TimeZone::system()).date();
        let date = self.date.as_ref().map_or(Ok(today), |date| date.parse::<Date>());
        let date =
            date.map_err(|_| Error::new(Kind::Usage, "--date is not a day").hint("Write it as YYYY-MM-DD."))?;
        let name: String =
            slug(branch).unwrap_or("branch".into()).chars().take(BRANCH_CHARS_IN_A_KEY).collect();
        Ok(format!("reviews/{name}-{date}"))
    }
}

/// Makes `options` those of a review of this range.
pub async fn aim(
    call: &Call,
    options: &mut RunOptions,
    branch: Option<String>,
    base: Option<String>,
) -> Result<ReviewSpec> {
    let branch = branch.or(options.base_ref.take());
    let wanted =
        Wanted { task_key: options.task_key.clone(), stage: options.stage.take(), branch, base, date: None };
    let target = wanted.resolve(call).await?;
    if target.is_empty {
        return Err(review_diff::nothing_to_review(&target.base, target.base_name.as_deref()));
    }
    options.task_type = Some(TaskType::CodeReview);
    options.task_key = Some(target.task_key);
    options.base_ref = Some(target.head).filter(|_| !target.takes_the_working_tree);
    if options.request.is_none() && options.brief.is_none() {
        options.request = Some(target.request);
    }
    Ok(ReviewSpec {
        base: target.base,
        base_name: target.base_name,
        merging: target.merging,
        branch: target.branch,
        fail_on: None,
    })
}

//! Works out the range of a review. It changes nothing.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::engine::task::slug;
use crate::git::Git;
use crate::git::change::base::Tip;
use crate::support::error::{Error, Kind, Result};

const MAX_BRANCH_CHARS_IN_KEY: usize = 40;

/// What the user asked to review.
pub struct Wanted {
    pub task_key: Option<String>,
    pub stage: Option<u32>,
    pub branch: Option<String>,
    pub base: Option<String>,
    pub date: Option<String>,
}

/// The commits that a review covers.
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
    /// Whether the review includes the caller's uncommitted work.
    pub takes_the_working_tree: bool,
    pub has_uncommitted_work: bool,
    pub is_empty: bool,
    pub task_key: String,
    /// The default request, for when the user gave none.
    pub request: String,
}

/// A stage's branch and commits, as the ledger records them.
pub struct Recorded {
    pub branch: String,
    pub base: String,
    pub head: String,
    pub request: String,
}

impl Wanted {
    /// Resolves the request to commits.
    pub fn in_git(self, git: &Git, stage: Option<Recorded>) -> Result<Target> {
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
                let no_commit = || {
                    Error::new(Kind::Refused, "the repository has no commit to compare with")
                        .hint("Make a first commit, or ask about the code with `okstra run`.")
                };
                (current, git.commit("HEAD")?.ok_or_else(no_commit)?)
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
            task_key: self.task_key.clone().map_or_else(|| self.default_task_key(&name), Ok)?,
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

    fn default_task_key(&self, branch: &str) -> Result<String> {
        let today = Timestamp::now().to_zoned_datetime(TimeZone::system()).date();
        let date = self.date.as_ref().map_or(Ok(today), |date| date.parse::<Date>());
        let date = date.map_err(|_| {
            Error::new(Kind::Usage, "--date is not a valid date").hint("Write it as YYYY-MM-DD.")
        })?;
        let name: String =
            slug(branch).unwrap_or("branch".into()).chars().take(MAX_BRANCH_CHARS_IN_KEY).collect();
        Ok(format!("reviews/{name}-{date}"))
    }
}

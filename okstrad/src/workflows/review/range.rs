//! Works out the range of a review. It changes nothing.

use std::path::PathBuf;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::engine::review::{ListName, Part};
use crate::engine::task::slug;
use crate::git::Git;
use crate::git::change::base::Tip;
use crate::support::error::{Error, Kind, Result};

const MAX_BRANCH_CHARS_IN_KEY: usize = 40;

/// What the user asked to review.
#[derive(Default)]
pub struct TargetRequest {
    pub task_key: Option<String>,
    pub stage: Option<u32>,
    pub branch: Option<String>,
    pub base: Option<String>,
    pub date: Option<String>,
    pub commit: Option<String>,
    pub only_commits: bool,
    pub part: Part,
    /// The index that a commit hook was given.
    pub index_file: Option<PathBuf>,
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
    pub list: ListName,
    pub is_of_an_earlier_commit: bool,
    pub task_key: String,
    /// The default request, for when the user gave none.
    pub request: String,
}

/// A stage's branch and commits, as the ledger records them.
pub struct RecordedStage {
    pub branch: String,
    pub base: String,
    pub head: String,
    pub request: String,
}

impl TargetRequest {
    /// Resolves the request to commits.
    pub fn in_git(self, git: &Git, stage: Option<RecordedStage>) -> Result<Target> {
        let current = git.current_branch()?;
        let is_here = stage.is_none() && (self.branch.is_none() || self.branch == current);
        let (branch, tip) = match (&stage, self.branch.clone()) {
            (Some(stage), _) => {
                (Some(stage.branch.clone()), git.branch_tip(&stage.branch)?.unwrap_or(stage.head.clone()))
            }
            (None, Some(name)) => {
                let tip = git.branch_tip(&name)?.map_or_else(|| git.require_commit(&name, "--branch"), Ok)?;
                (Some(name), tip)
            }
            (None, None) => {
                let no_commit = || {
                    Error::new(Kind::Refused, "the repository has no commit to compare with")
                        .hint("Make a first commit, or ask about the code with `okstra run`.")
                };
                (current, git.commit("HEAD")?.ok_or_else(no_commit)?)
            }
        };
        if let Some(name) = &self.commit {
            return self.one_commit(git, name, branch, &tip);
        }
        let takes_the_working_tree = is_here && !self.part.staged && !self.only_commits;
        let merging = if takes_the_working_tree { git.merge_heads()? } else { Vec::new() };
        let commits = [vec![tip.clone()], merging.clone()].concat();
        let to_review = Tip { commits: &commits, branch: branch.as_deref() };
        let (base, base_name) = match (&self.base, &stage) {
            _ if self.part.staged => (tip.clone(), Some("HEAD".into())),
            (Some(name), _) => (git.base_named(name, &to_review)?, Some(name.clone())),
            (None, Some(stage)) => (stage.base.clone(), None),
            (None, None) => git.usual_base(&to_review).map(|base| (base.commit, Some(base.name)))?,
        };
        let uncommitted = match (self.part.staged, takes_the_working_tree) {
            (true, _) => git.staged_paths(self.index_file.as_deref())?,
            (false, true) => git.uncommitted_paths()?,
            (false, false) => Vec::new(),
        };
        let has_uncommitted_work = self.touches(&uncommitted);
        let name = branch.clone().unwrap_or_else(|| format!("{tip:.12}"));
        Ok(Target {
            worktree: branch.as_ref().map(|branch| git.holder_of(branch)).transpose()?.flatten(),
            task_key: self.task_key(&name)?,
            request: stage.map_or(format!("Review of {name}"), |stage| stage.request),
            is_empty: !has_uncommitted_work && !self.touches(&git.changed_paths(&base, &tip)?),
            list: ListName {
                branch: branch.clone().map_or_else(|| git.line_of_work(), Ok)?,
                is_checked_out: is_here,
            },
            is_of_an_earlier_commit: false,
            base,
            base_name,
            merging,
            head: tip,
            branch,
            takes_the_working_tree,
            has_uncommitted_work,
        })
    }

    /// What one commit changes in its first parent. One that is not on the current branch gets a list of its own.
    fn one_commit(&self, git: &Git, name: &str, branch: Option<String>, tip: &str) -> Result<Target> {
        let head = git.require_commit(name, "--commit")?;
        let short = format!("{head:.12}");
        let base = git.commit(&format!("{head}^"))?.ok_or_else(|| {
            Error::new(Kind::Refused, format!("commit {short} has no parent to compare with"))
                .hint("In a shallow clone, `git fetch --deepen 1`. For a first commit, ask about the code with `okstra run`.")
        })?;
        let is_on_the_branch = git.contains(tip, &head)?;
        Ok(Target {
            worktree: None,
            task_key: self.task_key(&short)?,
            request: format!("Review of commit {short}"),
            is_empty: !self.touches(&git.changed_paths(&base, &head)?),
            list: ListName {
                branch: if is_on_the_branch { git.line_of_work()? } else { short.clone() },
                is_checked_out: is_on_the_branch,
            },
            is_of_an_earlier_commit: is_on_the_branch && head != tip,
            base,
            base_name: Some(format!("{short}^")),
            merging: Vec::new(),
            head,
            branch: branch.filter(|_| is_on_the_branch),
            takes_the_working_tree: false,
            has_uncommitted_work: false,
        })
    }

    /// For a head that is no branch here, such as a pull request's. `base` is a commit, and the name of its branch.
    pub fn of_commits(
        &self,
        git: &Git,
        name: String,
        base: (String, String),
        head: String,
    ) -> Result<Target> {
        Ok(Target {
            worktree: None,
            task_key: self.task_key(&name)?,
            request: format!("Review of {name}"),
            is_empty: !self.touches(&git.changed_paths(&base.0, &head)?),
            list: ListName { branch: name.clone(), is_checked_out: false },
            is_of_an_earlier_commit: false,
            base: base.0,
            base_name: Some(base.1),
            merging: Vec::new(),
            head,
            branch: Some(name),
            takes_the_working_tree: false,
            has_uncommitted_work: false,
        })
    }

    /// Whether any of the changed paths is under review. Git lists a submodule for the files in it.
    fn touches(&self, changed: &[String]) -> bool {
        changed.iter().any(|path| self.part.reaches_into(path))
    }

    fn task_key(&self, name: &str) -> Result<String> {
        self.task_key.clone().map_or_else(|| self.default_task_key(name), Ok)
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

//! What a code review covers.

pub mod coverage;
mod unread;

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::coverage::{FileCoverage, Seen};
use super::keyword::keywords;
use super::results::{Analysis, Severity};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReviewSpec {
    pub base: String,
    /// The branch, or the user's `--base`. `None` for a stage's recorded base.
    #[serde(default)]
    pub base_name: Option<String>,
    /// The commits that an unfinished merge is bringing in.
    #[serde(default)]
    pub merging: Vec<String>,
    /// `None` on a detached HEAD.
    pub branch: Option<String>,
    pub fail_on: Option<Severity>,
    #[serde(default)]
    pub process: Process,
    #[serde(default)]
    pub part: Part,
    /// The list that its findings go to.
    #[serde(default)]
    pub list: Option<ListName>,
    /// `--full`: it neither reuses nor follows an earlier review.
    #[serde(default)]
    pub starts_again: bool,
    /// The reviewed commit is not its branch's tip.
    #[serde(default)]
    pub is_of_an_earlier_commit: bool,
    /// False if okstra made the request up.
    #[serde(default)]
    pub has_own_request: bool,
    /// With `--staged`: the index that a commit hook was given.
    #[serde(default)]
    pub index_file: Option<PathBuf>,
    #[serde(default)]
    pub pull_request: Option<PullRequestSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PullRequestSpec {
    pub url: String,
    /// The last commit of the branch that it is to be merged into.
    pub base_tip: String,
    /// With its title.
    pub description: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListName {
    /// A commit id if no branch is reviewed.
    pub branch: String,
    pub is_checked_out: bool,
}

keywords! {
    /// Which calls follow a review's analyses.
    #[derive(Default)]
    pub enum Process {
        /// Those of any other analysis. A run that was stored without a process takes these.
        #[default]
        Deep = "deep",
        /// One call groups the findings and takes a second look, one round votes on both, and code writes the summary.
        Standard = "standard",
        /// Like `Standard`, with a second look only for files that nobody read.
        FollowUp = "follow-up",
    }
}

/// What narrows a review to part of its branch's change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    /// Files and folders, from the top of the repository.
    pub paths: Vec<String>,
    pub commit: bool,
    pub staged: bool,
}

impl Part {
    pub fn is_whole(&self) -> bool {
        *self == Self::default()
    }

    /// Whether it is one commit, made or about to be.
    pub fn is_one_commit(&self) -> bool {
        self.commit || self.staged
    }

    /// Whether any of this folder is included.
    pub fn reaches_into(&self, folder: &str) -> bool {
        self.includes(folder) || self.paths.iter().any(|path| Path::new(path).starts_with(folder))
    }

    pub fn includes(&self, file: &str) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|path| Path::new(file).starts_with(path))
    }
}

/// The change between the base and the snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub base: String,
    /// The branch that the base is on, such as `origin/main`, or what `--base` was given.
    #[serde(default)]
    pub base_branch: Option<String>,
    /// The snapshot, which is a commit of okstra's where it was taken of a working tree.
    pub head: String,
    /// The user's own last commit, as `git log` shows it.
    #[serde(default)]
    pub head_commit: Option<String>,
    pub branch: Option<String>,
    /// Not counting the snapshot.
    pub commits: usize,
    pub uncommitted: bool,
    /// The uncommitted work is only what is staged.
    #[serde(default)]
    pub staged: bool,
    pub file_count: usize,
    /// The changed files whose diff the workers were given.
    #[serde(default)]
    pub files: Vec<String>,
    /// Those are all lock files or generated ones, since no source changed.
    #[serde(default)]
    pub is_all_generated: bool,
    /// Changed files whose diff the workers were not given, or did not read.
    pub left_out: Vec<LeftOut>,
    /// For each of `files`, the most that any worker saw of it.
    #[serde(default)]
    pub coverage: Vec<FileCoverage>,
    /// How many of `files`, from the first, had their diff in the prompt itself.
    #[serde(default)]
    pub pasted: usize,
    /// The base's rule files that apply to the changed files.
    #[serde(default)]
    pub rules: Vec<RuleFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RuleFile {
    pub path: String,
    pub used: RuleUse,
}

keywords! {
    /// How much of a rule file the workers were given.
    pub enum RuleUse {
        Whole = "whole",
        Cut = "cut",
        LeftOut = "left-out",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LeftOut {
    pub path: String,
    pub reason: String,
    /// Whether it makes the review incomplete. False for a lock file, a binary, and what is generated or vendored.
    #[serde(default)]
    pub is_source: bool,
}

impl Change {
    /// Adds the coverage, and the files that no worker saw to those left out, with source first.
    pub fn after_reading(mut self, analyses: &[&Analysis]) -> Self {
        self.coverage = coverage::of(&self.files, analyses);
        let unread = self.coverage.iter().filter(|file| file.seen == Seen::Unseen).map(|file| LeftOut {
            path: file.path.clone(),
            reason: "no worker read it".into(),
            is_source: !self.is_all_generated,
        });
        self.left_out.extend(unread);
        self.left_out.sort_by_key(|file| !file.is_source);
        self
    }

    /// The changed source that nobody reviewed.
    pub fn unreviewed(&self) -> impl Iterator<Item = &LeftOut> {
        self.left_out.iter().filter(|file| file.is_source)
    }
}

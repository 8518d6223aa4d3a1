//! Queries about commits, branches and diffs.

use std::path::Path;

use super::blobs::{self, Entry};
use super::{Git, nul_separated, project};
use crate::engine::stages::file_size::{self, Oversize, SizeRules};
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::text;

/// `git diff`, with the user's settings that would change its output turned off.
pub(super) const PLAIN_DIFF: &[&str] =
    &["diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-relative", "--ignore-submodules=none"];

pub(super) fn nul_separated_strings(listing: &[u8]) -> Vec<String> {
    nul_separated(listing).map(|name| String::from_utf8_lossy(name).into()).collect()
}

impl Git {
    /// Runs a command that answers yes or no by exiting 0 or 1. Any other exit is an error.
    pub fn succeeds(&self, args: &[&str]) -> Result<bool> {
        let output = self.command(args)?.output();
        if output.as_ref().is_ok_and(|output| output.status.code() == Some(1)) {
            Ok(false)
        } else {
            self.checked(output).map(|_| true)
        }
    }

    pub fn require_commit(&self, name: &str, flag: &str) -> Result<String> {
        self.commit(name)?.ok_or_else(|| {
            Error::new(Kind::NotFound, format!("{flag} `{name}` is not a commit here"))
                .hint("Name a branch, tag or commit.")
        })
    }

    pub fn contains(&self, descendant: &str, ancestor: &str) -> Result<bool> {
        Ok(self.commit(ancestor)?.is_some()
            && self.succeeds(&["merge-base", "--is-ancestor", ancestor, descendant])?)
    }

    pub fn branch_tip(&self, branch: &str) -> Result<Option<String>> {
        self.commit(&format!("refs/heads/{branch}"))
    }

    /// A rename counts as both of its paths.
    pub fn changed_paths(&self, from: &str, to: &str) -> Result<Vec<String>> {
        Ok(nul_separated_strings(
            &self.bytes(&[PLAIN_DIFF, &["--name-only", "--no-renames", "-z", from, to, "--"]].concat())?,
        ))
    }

    pub fn diff(&self, from: &str, to: &str) -> Result<String> {
        self.run(&[PLAIN_DIFF, &["--find-renames", from, to, "--"]].concat())
    }

    /// A digest that is equal for two ranges with the same change, at any line numbers. Unlike `git patch-id`, it is
    /// sensitive to whitespace.
    pub fn patch_digest(&self, from: &str, to: &str) -> Result<String> {
        let patch =
            self.bytes(&[PLAIN_DIFF, &["--no-renames", "--binary", "--unified=0", from, to, "--"]].concat())?;
        let essential = patch
            .split_inclusive(|byte| *byte == b'\n')
            .filter(|line| !line.starts_with(b"@@ ") && !line.starts_with(b"index "));
        Ok(text::sha256(essential.flatten().copied().collect::<Vec<_>>()))
    }

    /// The first changed files with their line counts, and the totals.
    pub fn diff_summary(&self, from: &str, to: &str) -> Result<String> {
        let stat = ["--stat=100", "--stat-count=20", "--find-renames", from, to, "--"];
        let printed = self.bytes(&[&["-c", "core.quotePath=false"], PLAIN_DIFF, &stat].concat())?;
        Ok(String::from_utf8_lossy(&printed).into())
    }

    /// Tracked changes and untracked files, apart from okstra's own.
    pub fn uncommitted_paths(&self) -> Result<Vec<String>> {
        let entries = nul_separated_strings(&self.bytes(&[
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
            "--ignore-submodules=none",
        ])?);
        let entries = entries.iter().filter(|entry| !entry.starts_with("?? .okstra/"));
        let (unstaged, others): (Vec<&String>, Vec<_>) = entries.partition(|entry| entry.starts_with(" M"));
        let paths = |entries: Vec<&String>| -> Vec<String> {
            entries.into_iter().filter_map(|entry| entry.get(3..)).map(String::from).collect()
        };
        Ok([self.really_changed(paths(unstaged))?, paths(others)].concat())
    }

    fn line_counts(&self, tree: &str, paths: &[String]) -> Result<Vec<Option<usize>>> {
        let mut counts = Vec::new();
        blobs::read_each(self, tree, paths, |_, entry| {
            counts.push(if let Entry::File(content) = entry {
                file_size::hand_written_lines(&content)
            } else {
                None
            });
        })?;
        Ok(counts)
    }

    /// A predicate for source files, excluding those that `.gitattributes` marks as generated or vendored.
    fn counts_as_source(&self) -> Result<impl Fn(&str) -> bool> {
        let marks =
            ["linguist-generated", "linguist-generated=true", "linguist-vendored", "linguist-vendored=true"]
                .map(|mark| format!(":(attr:{mark})"));
        let marked = nul_separated_strings(
            &self.bytes(&[&["ls-files", "-z", "--"], &marks.each_ref().map(String::as_str)[..]].concat())?,
        );
        Ok(move |path: &str| {
            file_size::is_source(path) && !path.contains('\n') && !marked.iter().any(|marked| marked == path)
        })
    }

    pub fn oversized_files(&self, from: &str, to: &str, rules: SizeRules) -> Result<Vec<Oversize>> {
        let listing = nul_separated_strings(
            &self.bytes(
                &[
                    PLAIN_DIFF,
                    &["--name-status", "--find-renames", "--diff-filter=AMR", "-z", from, to, "--"],
                ]
                .concat(),
            )?,
        );
        let is_source = self.counts_as_source()?;
        let mut fields = listing.into_iter();
        let mut pairs = Vec::new();
        while let Some((status, old)) = fields.next().zip(fields.next()) {
            let new = if status.starts_with('R') { fields.next().unwrap_or_default() } else { old.clone() };
            pairs.extend((is_source(&new) && !old.contains('\n')).then_some((old, new)));
        }
        let (old, new): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let counts = self.line_counts(from, &old)?.into_iter().zip(self.line_counts(to, &new)?);
        Ok(new
            .iter()
            .zip(counts)
            .filter_map(|(path, (before, after))| rules.judge(path, before.unwrap_or(0), after?))
            .collect())
    }

    /// The wanted source files with more than `lines` lines, longest first.
    pub fn files_longer_than(
        &self,
        commit: &str,
        lines: usize,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, usize)>> {
        let is_source = self.counts_as_source()?;
        let paths: Vec<_> =
            nul_separated_strings(&self.bytes(&["ls-tree", "-r", "-z", "--name-only", commit])?)
                .into_iter()
                .filter(|path| is_wanted(path) && is_source(path))
                .collect();
        let counts = self.line_counts(commit, &paths)?;
        let mut long: Vec<_> = paths
            .into_iter()
            .zip(counts)
            .filter_map(|(path, count)| Some((path, count.filter(|count| *count > lines)?)))
            .collect();
        long.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        Ok(long)
    }

    /// Writes the working tree as a tree object, and returns a `Git` that can read it with its id. The objects go to
    /// `scratch`, so the repository is unchanged.
    pub fn working_tree(&self, scratch: &Path) -> Result<(Git, String)> {
        let users_objects = project::shared_git_dir(&self.dir).join("objects");
        std::fs::create_dir_all(scratch.join("objects")).while_trying("create", scratch)?;
        let git = self
            .with_var("GIT_INDEX_FILE", &scratch.join("index"))
            .with_objects(&scratch.join("objects"), &[&users_objects]);
        git.run(&["read-tree", "HEAD"])?;
        git.run(&["add", "--all"])?;
        git.run(&["write-tree"]).map(|tree| (git, tree))
    }
}

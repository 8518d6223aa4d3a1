//! What the user's checkout is on, and what is staged in it.

use std::path::Path;

use super::history::{PLAIN_DIFF, nul_separated_strings};
use super::snapshot::commit_tree;
use super::{Git, project};
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::{files, new_id};

impl Git {
    /// The branch, also while it is being rebased. A detached HEAD is named for where it was detached, which further
    /// commits and amends do not change.
    pub fn line_of_work(&self) -> Result<String> {
        if let Some(branch) = self.current_branch()? {
            return Ok(branch);
        }
        let being_rebased = ["rebase-merge", "rebase-apply"].into_iter().find_map(|folder| {
            let name =
                std::fs::read_to_string(project::git_dir(&self.dir)?.join(folder).join("head-name")).ok()?;
            Some(name.trim().strip_prefix("refs/heads/")?.to_owned())
        });
        if let Some(branch) = being_rebased {
            return Ok(branch);
        }
        let last_checkout =
            ["log", "--walk-reflogs", "-1", "--grep-reflog=^checkout: ", "--format=%H", "HEAD", "--"];
        let detached_at = Some(self.run(&last_checkout)?).filter(|commit| !commit.is_empty());
        Ok(format!("{:.12}", detached_at.or(self.commit("HEAD")?).unwrap_or_default()))
    }

    /// The user's `core.hooksPath`.
    pub fn configured_hooks_folder(&self) -> Result<Option<String>> {
        // The last is okstra's own, which keeps hooks from running.
        let all = nul_separated_strings(&self.bytes(&[
            "config",
            "-z",
            "--type=path",
            "--get-all",
            "core.hooksPath",
        ])?);
        Ok(all.into_iter().rev().nth(1))
    }

    /// `index` is given inside a commit hook, where git may be committing from another than the usual one.
    pub fn staged_paths(&self, index: Option<&Path>) -> Result<Vec<String>> {
        let git = index.map_or(self.clone(), |index| self.with_var("GIT_INDEX_FILE", index));
        if !git.run(&["ls-files", "--unmerged"])?.is_empty() {
            return Err(Error::new(
                Kind::Refused,
                "some files have conflicts, so what is staged cannot be committed",
            )
            .hint("Resolve them and `git add` them, or review the working tree without --staged."));
        }
        let listing =
            git.bytes(&[PLAIN_DIFF, &["--cached", "--name-only", "--no-renames", "-z", "--"]].concat())?;
        Ok(nul_separated_strings(&listing))
    }

    /// Makes the commit that `git commit` would, in okstra's own repository and through a copy of the index.
    pub fn commit_staged(&self, index: Option<&Path>, parent: &str, scratch: &Path) -> Result<String> {
        let usual = project::git_dir(&self.dir).unwrap_or_default().join("index");
        let copy = scratch.join(format!("index-{}", new_id()));
        files::create_private_dir(scratch)?;
        files::copy_with_time(index.unwrap_or(&usual), &copy).while_trying("write", &copy)?;
        let tree = self.with_var("GIT_INDEX_FILE", &copy).run(&["write-tree", "--missing-ok"])?;
        commit_tree(self, &tree, Some(parent), "okstra: what is staged")
    }
}

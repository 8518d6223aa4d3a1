//! Saves the work in a worktree that is about to be reset or removed.

use std::path::{Path, PathBuf};

use super::Git;
use super::private::{PrivateRepository, RESCUED};
use super::snapshot::commit_tree;
use super::worktree::Worktree;
use crate::support::error::Result;
use crate::support::{files, new_id, text};

impl Worktree {
    /// Saves all the work that differs from `commit`. Returns where it is, for the user to read.
    /// `None` if there was nothing to save.
    pub fn rescue(&self, commit: &str, name: &str, scratch: &Path) -> Result<Option<String>> {
        if !self.is_ready() {
            return Ok(None);
        }
        files::create_private_dir(scratch)?;
        let git = self.git().with_var("GIT_INDEX_FILE", &scratch.join(format!("index-{}", new_id())));
        let before = git.run(&["rev-parse", &format!("{commit}^{{tree}}")])?;
        git.run(&["read-tree", &before])?;
        self.add_files(&git, commit)?;
        let after = git.run(&["write-tree"])?;
        let has_copies = self.copy_stranded(&git, &self.rescued_folder(name))?;
        // The ref is written last, and also for copies alone: it says that the saving is complete.
        if after == before && !has_copies {
            return Ok(None);
        }
        self.private.save_work(&git, &before, &after, name)?;
        self.rescued(name)
    }

    /// Where the work of that name was saved and how to get it back, if it was.
    pub fn rescued(&self, name: &str) -> Result<Option<String>> {
        let reference = format!("{RESCUED}{name}");
        let place = text::shell_word(&self.private.path.to_string_lossy());
        let restore = format!("git fetch {place} {reference} && git cherry-pick --no-commit FETCH_HEAD");
        let git = self.private.git()?;
        let Some(saved) = git.commit(&reference)? else { return Ok(None) };
        let mut places = Vec::new();
        if !git.changed_paths(&format!("{saved}^"), &saved)?.is_empty() {
            places.push(format!("{reference} in okstra's repository (to get it back: `{restore}`)"));
        }
        let folder = self.rescued_folder(name);
        places
            .extend(folder.exists().then(|| format!("{} (files that git cannot commit)", folder.display())));
        Ok((!places.is_empty()).then(|| places.join(" and ")))
    }

    fn rescued_folder(&self, name: &str) -> PathBuf {
        self.private.home.root().join("rescued").join(name)
    }
}

impl PrivateRepository {
    /// Stores the two trees whole, as a commit and its only ancestor. So the work needs nothing from the user's
    /// repository, which may be rewritten, pruned, moved or deleted.
    pub(super) fn save_work(&self, from: &Git, before: &str, after: &str, name: &str) -> Result<()> {
        let parent = commit_tree(from, before, None, "okstra: the files before the work")?;
        let work = commit_tree(from, after, Some(&parent), "okstra: uncommitted work from a worktree")?;
        let latest = ["for-each-ref", "--count=8", "--sort=-committerdate", "--format=^%(tree)", RESCUED];
        let already_stored = self.git()?.run(&latest)?;
        self.copy_for_good(from, &work, &Vec::from_iter(already_stored.lines()))?;
        self.set_ref(&format!("{RESCUED}{name}"), &work)
    }
}

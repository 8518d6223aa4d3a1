//! Saves the work in a worktree that is about to be reset or removed.

use std::path::{Path, PathBuf};

use super::Git;
use super::private::{PrivateRepository, RESCUED};
use super::snapshot::commit_tree;
use super::worktree::Worktree;
use crate::support::error::Result;
use crate::support::{files, new_id, text};

/// Makes a patch that `git apply` takes, whatever the user's settings for diffs.
const APPLICABLE: &[&str] = &[
    "--patch",
    "--binary",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--src-prefix=a/",
    "--dst-prefix=b/",
];

impl Git {
    /// The commits of these revisions, for `git am`.
    pub(super) fn patches(&self, revisions: &[&str]) -> Result<Vec<u8>> {
        let log = ["log", "--reverse", "--topo-order", "--format=email"];
        self.bytes(&[&log[..], APPLICABLE, revisions, &["--"]].concat())
    }
}

impl Worktree {
    /// Saves all the work that differs from `commit`. Returns where it is, for the user to read.
    /// `None` if there was nothing to save.
    pub fn rescue(&self, commit: &str, name: &str, scratch: &Path) -> Result<Option<String>> {
        if !self.is_ready() {
            return Ok(None);
        }
        files::create_private_dir(scratch)?;
        let git = self.git().with_var("GIT_INDEX_FILE", &scratch.join(format!("index-{}", new_id())));
        git.run(&["read-tree", commit])?;
        self.remove_not_downloaded(&git)?;
        let before = git.run(&["write-tree"])?;
        self.add_files(&git, &before)?;
        let after = git.run(&["write-tree"])?;
        let folder = self.rescued_folder(name);
        files::remove(&folder)?;
        self.copy_stranded(&git, &folder)?;
        for (file, patch) in self.work_set_aside()? {
            files::write(&folder.join(file), patch)?;
        }
        // The ref is written last, and also for copies alone: it says that the saving is complete.
        if after == before && !folder.exists() {
            return Ok(None);
        }
        self.private.save_work(&git, &before, &after, name)?;
        self.rescued(name)
    }

    /// Stashes, and commits on other branches, as patches with a file name for each. They are only in the worktree's
    /// own git folder, and would go with it.
    pub(super) fn work_set_aside(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let (git, mut work) = (self.git(), Vec::new());
        for (number, stash) in git.run(&["stash", "list", "--format=%H"])?.lines().enumerate() {
            let show = ["stash", "show", "--include-untracked"];
            work.push((
                format!("stash-{number}.patch"),
                git.bytes(&[&show[..], APPLICABLE, &[stash]].concat())?,
            ));
        }
        let tips = git.bytes(&["for-each-ref", "--format=%(objectname)", "refs/heads"])?;
        let lookups = self.repository().feed(&["cat-file", "--batch-check"], &tips)?;
        let lookups = String::from_utf8_lossy(&lookups);
        let only_here: Vec<_> = lookups.lines().filter_map(|row| row.strip_suffix(" missing")).collect();
        if !only_here.is_empty() {
            let patches = git.patches(&[&only_here[..], &["--not", "HEAD"]].concat())?;
            work.push(("other-branches.patch".into(), patches));
        }
        work.retain(|(_, patch)| !patch.is_empty());
        Ok(work)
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
        places.extend(folder.exists().then(|| format!("{} (what could not be committed)", folder.display())));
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

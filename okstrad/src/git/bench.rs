//! A worktree in which commands run and work is committed: a stage's, or a throwaway one for a gate or a merge.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::history::names;
use super::worktree::Worktree;
use crate::support::error::Result;
use crate::support::files;

impl Worktree {
    fn local_list(&self) -> PathBuf {
        self.git_folder().join("okstra-local.json")
    }

    /// What syncing and set-up left untracked or ignored: files, and folders with a final `/`. It is never committed and never cleaned away. `None` before set-up.
    pub fn local_paths(&self) -> Result<Option<Vec<String>>> {
        self.unlink_if_old()?;
        if self.is_ready() { files::read_json(&self.local_list()) } else { Ok(None) }
    }

    /// `planned` files are the stage's to commit, even if the set-up made them, as it may a lock file.
    pub fn mark_set_up(&self, planned: impl Fn(&str) -> bool) -> Result<()> {
        // Ignored paths are listed too, so that a stage which rewrites `.gitignore` cannot commit a synced `.env`.
        let status =
            ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching"];
        let entries = names(&self.git().bytes(&status)?);
        let local =
            entries.iter().filter_map(|entry| entry.strip_prefix("?? ").or(entry.strip_prefix("!! ")));
        let local: Vec<_> = local.filter(|path| !planned(path)).collect();
        files::write_json(&self.local_list(), &local)
    }

    fn is_local(&self) -> Result<impl Fn(&str) -> bool> {
        let local = BTreeSet::from_iter(self.local_paths()?.unwrap_or_default());
        Ok(move |path: &str| {
            let mut folders = path.match_indices('/').map(|(end, _)| &path[..=end]);
            path.split('/').any(|part| part == ".okstra")
                || local.contains(path)
                || folders.any(|folder| local.contains(folder))
        })
    }

    /// The branch that is checked out, if one is.
    pub fn branch(&self) -> Option<String> {
        let name = self.git().run(&["symbolic-ref", "--quiet", "HEAD"]).ok()?;
        name.strip_prefix("refs/heads/").map(String::from)
    }

    /// What differs from HEAD, apart from what is ignored or local.
    pub fn dirt(&self) -> Result<Vec<String>> {
        let is_local = self.is_local()?;
        Ok(self.git().uncommitted_paths()?.into_iter().filter(|path| !is_local(path)).collect())
    }

    /// Puts `branch` at `head` and checks it out, with the files of `files`. Ignored and local files stay.
    pub fn restore(&self, branch: &str, head: &str, files: &str) -> Result<()> {
        let git = self.git();
        self.repository().publish_branch(branch, head)?;
        // Left by a git that was killed, or a merge that was not finished.
        for leftover in ["index.lock", "HEAD.lock", "MERGE_HEAD", "rebase-merge", "rebase-apply"] {
            files::remove(&self.git_folder().join(leftover))?;
        }
        let reference = format!("refs/heads/{branch}");
        git.run(&["update-ref", &reference, head])?;
        git.run(&["symbolic-ref", "HEAD", &reference])?;
        self.record_head(head)?;
        git.run(&["read-tree", "-u", "--reset", files])?;
        let is_local = self.is_local()?;
        let untracked = names(&git.bytes(&["ls-files", "-z", "--others", "--exclude-standard"])?);
        untracked
            .iter()
            .filter(|path| !is_local(path))
            .try_for_each(|path| files::remove(&self.path().join(path)))
    }

    /// Stages all that may be committed. Commits since `start` that hold anything else are undone into the index.
    /// True if the index then differs from HEAD.
    pub fn stage_work(&self, start: &str) -> Result<bool> {
        let (git, is_local) = (self.git(), self.is_local()?);
        files::remove(&self.git_folder().join("index.lock"))?;
        git.run(&["add", "--all"])?;
        let staged = names(&git.bytes(&[
            "diff",
            "--cached",
            "--name-only",
            "--no-renames",
            "--diff-filter=A",
            "-z",
            start,
            "--",
        ])?);
        let committed = names(&git.bytes(&[
            "log",
            "--format=",
            "--name-only",
            "--no-renames",
            "--diff-filter=A",
            "-z",
            &format!("{start}..HEAD"),
            "--",
        ])?);
        let added: Vec<u8> =
            staged.iter().chain(&committed).flat_map(|path| path.bytes().chain([0])).collect();
        // It exits 1 when none is ignored.
        let ignored =
            names(&git.feed(&["check-ignore", "--no-index", "-z", "--stdin"], &added).unwrap_or_default());
        let is_forbidden = |path: &&String| is_local(path) || ignored.contains(path);
        if committed.iter().any(|path| is_forbidden(&path)) {
            git.run(&["reset", "--soft", start])?;
        }
        let unwanted: Vec<u8> =
            staged.iter().filter(is_forbidden).flat_map(|path| path.bytes().chain([0])).collect();
        git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &unwanted)?;
        Ok(!git.holds(&["diff", "--cached", "--quiet", "--no-ext-diff", "HEAD", "--"])?)
    }

    /// A commit of the index that no branch holds.
    pub fn commit_aside(&self, message: &str) -> Result<String> {
        let git = self.git();
        git.run(&["commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", message, &git.run(&["write-tree"])?])
    }

    /// Makes these paths what they are in `commit`, deleting those that it lacks.
    pub fn take_paths(&self, commit: &str, paths: &[String]) -> Result<()> {
        let listed: Vec<u8> = paths.iter().flat_map(|path| path.bytes().chain([0])).collect();
        let restore = [
            "--literal-pathspecs",
            "restore",
            "--source",
            commit,
            "--staged",
            "--worktree",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        ];
        if paths.is_empty() { Ok(()) } else { self.git().feed(&restore, &listed).map(drop) }
    }

    pub fn is_mid_merge_or_rebase(&self) -> bool {
        ["MERGE_HEAD", "rebase-merge", "rebase-apply"]
            .iter()
            .any(|sign| self.git_folder().join(sign).exists())
    }

    pub fn conflicted_paths(&self) -> Result<Vec<String>> {
        Ok(names(&self.git().bytes(&["diff", "--name-only", "--diff-filter=U", "-z"])?))
    }
}

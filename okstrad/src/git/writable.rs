//! Staging, resetting and inspecting changes in a writable worktree: a stage's, or a temporary one for a gate or a
//! merge.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::history::nul_separated_strings;
use super::stranded::{nul_terminated, status};
use super::worktree::Worktree;
use crate::engine::markdown;
use crate::engine::stages::stranded::Cause;
use crate::support::error::{Error, Kind, Result};
use crate::support::files;

impl Worktree {
    pub(super) fn local_list(&self) -> PathBuf {
        self.git_folder().join("okstra-local.json")
    }

    /// The untracked or ignored paths that syncing, set-up and lending created; folders end in `/`. These "local" paths are
    /// never committed or cleaned away. `None` before set-up.
    pub fn local_paths(&self) -> Result<Option<Vec<String>>> {
        self.unlink_if_old()?;
        let set_up: Option<Vec<String>> =
            if self.is_ready() { files::read_json(&self.local_list())? } else { None };
        let lent = self.lent_paths()?.unwrap_or_default();
        Ok(set_up.map(|set_up| [set_up, lent].concat()))
    }

    /// Records the local paths. `planned` files are excluded: the stage commits them even if set-up created them, as
    /// with a lock file.
    pub fn mark_set_up(&self, planned: impl Fn(&str) -> bool) -> Result<()> {
        // Ignored paths are listed too, so that a stage which rewrites `.gitignore` cannot commit a synced `.env`.
        let entries = status(&self.git(), "--ignored=matching")?;
        let local =
            entries.iter().filter_map(|entry| entry.strip_prefix("?? ").or(entry.strip_prefix("!! ")));
        let local: Vec<_> = local.filter(|path| !planned(path)).collect();
        files::write_json(&self.local_list(), &local)
    }

    pub(super) fn is_local(&self) -> Result<impl Fn(&str) -> bool> {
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

    /// The paths whose changes would be lost if the worktree were removed.
    pub fn unsaved_paths(&self) -> Result<Vec<String>> {
        let set_aside = self.work_set_aside()?.into_iter().map(|(file, _)| file);
        Ok(self.changes(|_| true)?.into_iter().chain(set_aside).collect())
    }

    /// What differs from HEAD, apart from what is ignored or local.
    pub fn edits(&self) -> Result<Vec<String>> {
        self.changes(|cause| matches!(cause, Cause::NestedRepository | Cause::Submodule))
    }

    fn changes(&self, include_stranded: impl Fn(Cause) -> bool) -> Result<Vec<String>> {
        self.reveal_hidden_edits()?;
        let (is_local, entries) = (self.is_local()?, status(&self.git(), "--ignored=no")?);
        let visible = entries.iter().filter_map(|entry| entry.get(3..));
        let visible = visible.filter(|path| !is_local(path) && !path.ends_with('/')).map(String::from);
        let visible = self.git().really_changed(visible.collect())?.into_iter();
        let stranded = self.stranded()?.into_iter().filter(|file| include_stranded(file.cause));
        Ok(visible.chain(stranded.map(|file| file.path)).collect())
    }

    /// Points `branch` at `head` and checks it out, with the index and working files taken from the commit `files`.
    /// Ignored and local files stay, and so do nested repositories.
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
        self.reveal_hidden_edits()?;
        self.check_out_with_submodules(files)?;
        let is_local = self.is_local()?;
        let untracked =
            nul_separated_strings(&git.bytes(&["ls-files", "-z", "--others", "--exclude-standard"])?);
        untracked
            .iter()
            .filter(|path| !is_local(path) && !path.ends_with('/'))
            .try_for_each(|path| files::remove(&self.path().join(path)))
    }

    /// Stages all that may be committed. Commits since `start` are undone into the index if they hold anything else, or
    /// with `undo_commits`. True if the index then differs from HEAD.
    pub fn stage_work(&self, start: &str, undo_commits: bool) -> Result<bool> {
        files::remove(&self.git_folder().join("index.lock"))?;
        self.reveal_hidden_edits()?;
        self.require_lfs_if_needed()?;
        self.add_files(&self.git(), start)?;
        self.unstage_forbidden(start, undo_commits)?;
        self.has_staged_changes()
    }

    /// Without git-lfs, a file that belongs in LFS would be committed whole.
    fn require_lfs_if_needed(&self) -> Result<()> {
        if !self.lacks_lfs()? {
            return Ok(());
        }
        let edited = self.edits()?;
        let written = nul_terminated(edited.iter().filter(|path| self.path().join(path).is_file()));
        let filters = self.git().feed(&["check-attr", "-z", "--stdin", "filter"], &written)?;
        match nul_separated_strings(&filters)
            .chunks(3)
            .find(|fields| fields.last().is_some_and(|name| name == "lfs"))
        {
            Some([path, ..]) => {
                let message =
                    format!("the stage wrote {path}, which belongs in Git LFS, and git-lfs is not installed");
                Err(Error::new(Kind::Git, message).hint("Install git-lfs, and resume. No work is lost."))
            }
            _ => Ok(()),
        }
    }

    pub fn has_staged_changes(&self) -> Result<bool> {
        Ok(!self.git().succeeds(&["diff", "--cached", "--quiet", "--no-ext-diff", "HEAD", "--"])?)
    }

    /// Takes what was added since `start` and is local or ignored out of the index, and out of the commits.
    pub fn unstage_forbidden(&self, start: &str, undo_commits: bool) -> Result<()> {
        let (git, is_local) = (self.git(), self.is_local()?);
        let staged = nul_separated_strings(&git.bytes(&[
            "diff",
            "--cached",
            "--name-only",
            "--no-renames",
            "--diff-filter=A",
            "-z",
            start,
            "--",
        ])?);
        let committed = nul_separated_strings(&git.bytes(&[
            "log",
            "--format=",
            "--name-only",
            "--no-renames",
            "--diff-filter=A",
            "-z",
            &format!("{start}..HEAD"),
            "--",
        ])?);
        let added = nul_terminated(staged.iter().chain(&committed));
        // It exits 1 when none is ignored.
        let ignored = nul_separated_strings(
            &git.feed(&["check-ignore", "--no-index", "-z", "--stdin"], &added).unwrap_or_default(),
        );
        let is_forbidden = |path: &&String| is_local(path) || ignored.contains(path);
        let committed_links =
            self.unfetchable_links(&git, &["log", "--format=", &format!("{start}..HEAD")])?;
        let messages = git.run(&["log", "--first-parent", "--format=%B", &format!("{start}..HEAD"), "--"])?;
        let has_live_message = markdown::inert_plain_text(&messages) != messages;
        let holds_forbidden = committed.iter().any(|path| is_forbidden(&path)) || !committed_links.is_empty();
        if undo_commits || holds_forbidden || has_live_message {
            git.run(&["reset", "--soft", start])?;
        }
        let unwanted = nul_terminated(staged.iter().filter(is_forbidden));
        git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &unwanted).map(drop)
    }

    /// Commits the index without moving HEAD or any branch.
    pub fn commit_detached(&self, message: &str) -> Result<String> {
        let git = self.git();
        git.run(&["commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", message, &git.run(&["write-tree"])?])
    }

    /// Makes these paths what they are in `commit`, deleting those that it lacks.
    pub fn restore_paths_from(&self, commit: &str, paths: &[String]) -> Result<()> {
        let listed = nul_terminated(paths);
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
            .any(|marker| self.git_folder().join(marker).exists())
    }

    pub fn conflicted_paths(&self) -> Result<Vec<String>> {
        Ok(nul_separated_strings(&self.git().bytes(&["diff", "--name-only", "--diff-filter=U", "-z"])?))
    }
}

//! Takes over the refs and worktrees that okstra 0.1 kept in the user's repository.

use std::fs;
use std::path::PathBuf;

use super::Git;
use super::private::{PrivateRepository, RESCUED, SNAPSHOTS};
use super::worktree::{Worktree, copy_missing};
use super::writes::nested_git_entries;
use crate::support::error::{IoContext, Result};
use crate::support::files;

/// Of a linked worktree's record, what ties it to the repository or belongs to the repository's ref format.
const LEFT_BEHIND: &[&str] = &["HEAD", "commondir", "gitdir", "config.worktree", "logs", "refs", "reftable"];

impl Git {
    /// Moves okstra's refs out of the user's repository. Their objects go with the user's next `git gc`.
    pub fn move_old_refs(&self) -> Result<()> {
        self.private()?.move_old_refs()
    }
}

impl PrivateRepository {
    pub(super) fn move_old_refs(&self) -> Result<()> {
        let kinds = [SNAPSHOTS, RESCUED, "refs/okstra/stages/", "refs/okstra/bases/"];
        let list =
            || self.user.run(&[&["for-each-ref", "--format=%(refname) %(objectname)"], &kinds[..]].concat());
        if !self.has_its_project() || list()?.is_empty() {
            return Ok(());
        }
        let _one_at_a_time = files::lock(&self.home.lock(&format!("upgrade-{}", self.key)))?;
        let (_held, joint, listing) = (self.hold_objects()?, self.joint_git()?, list()?);
        let mut snapshots = String::new();
        let all_snapshots = format!("--glob={SNAPSHOTS}*");
        self.copy_for_snapshot(&joint, &[&all_snapshots, "--not", "--remotes", "--branches"])?;
        // A snapshot may be a commit that is on a branch.
        self.copy_for_snapshot(&joint, &["--no-walk", "--filter=tree:0", &all_snapshots])?;
        for (reference, commit) in listing.lines().filter_map(|line| line.split_once(' ')) {
            if reference.starts_with(SNAPSHOTS) {
                snapshots += &format!("update {reference} {commit}\n");
            } else if let Some(name) = reference.strip_prefix(RESCUED) {
                let parent = joint.commit(&format!("{commit}^"))?.unwrap_or(commit.into());
                self.save_work(&joint, &format!("{parent}^{{tree}}"), &format!("{commit}^{{tree}}"), name)?;
            } else {
                self.keep(&joint, reference.trim_start_matches("refs/okstra/"), commit)?;
            }
        }
        self.git()?.feed(UPDATE, snapshots.as_bytes())?;
        let deletions: String = listing.lines().map(|line| format!("delete {line}\n")).collect();
        self.user.feed(UPDATE, deletions.as_bytes()).map(drop)
    }
}

const UPDATE: &[&str] = &["update-ref", "--stdin"];

impl Worktree {
    /// Where the user's repository records this worktree, if it is a linked one.
    pub(super) fn old_record(&self) -> PathBuf {
        self.private.user_folder.join("worktrees").join(self.path().file_name().unwrap_or_default())
    }

    /// Gives a linked worktree a git folder of its own, with its index, its HEAD and any merge in progress.
    pub(super) fn unlink_if_old(&self) -> Result<()> {
        let record = self.old_record();
        if !self.is_ready() || !record.exists() {
            return Ok(());
        }
        let lock = files::lock(&self.lock())?;
        if !self.recorded_head_file().exists() {
            let old = self.private.user.with_var("GIT_DIR", &record);
            let head = old.require_commit("HEAD", "the worktree's")?;
            self.create_git_folder(&head)?;
            if let Ok(branch) = old.run(&["symbolic-ref", "--quiet", "HEAD"]) {
                files::write(&self.git_folder().join("HEAD"), format!("ref: {branch}\n"))?;
            }
            for entry in fs::read_dir(&record).while_trying("read", &record)?.flatten() {
                if !LEFT_BEHIND.iter().any(|name| entry.file_name() == *name) {
                    copy_missing(
                        &entry.path(),
                        &self.git_folder().join(entry.file_name()),
                        &self.git_folder(),
                        &[],
                    )?;
                }
            }
            self.private.keep(&self.private.joint_git()?, &format!("stages/unlinked-{head}"), &head)?;
            files::write(&self.path().join(".git"), self.git_file())?;
            self.point_submodules_at_their_copies()?;
            self.record_head(&head)?;
        }
        files::remove(&record)?;
        drop(lock);
        self.private.move_old_refs()
    }

    /// The git folders of submodules that a set-up initialised were in the record, and have been copied with it.
    fn point_submodules_at_their_copies(&self) -> Result<()> {
        let old_place = format!("worktrees/{}/", self.path().file_name().unwrap_or_default().display());
        for git_file in nested_git_entries(self.path()) {
            let link = fs::read_to_string(&git_file).unwrap_or_default();
            let Some((_, below)) = link.trim_end().split_once(&old_place) else { continue };
            let folder = self.git_folder().join(below);
            files::create_private_dir(&folder.join("refs"))?;
            let (config, checkout) = (folder.join("config"), git_file.with_file_name(""));
            let (config, checkout) = (config.to_string_lossy(), checkout.to_string_lossy());
            self.private.user.run(&["config", "--file", &config, "core.worktree", &checkout])?;
            files::write(&git_file, format!("gitdir: {}\n", folder.display()))?;
        }
        Ok(())
    }
}

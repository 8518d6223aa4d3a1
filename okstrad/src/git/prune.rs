//! Frees the snapshots of runs that have no more use for them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::private::{PrivateRepository, SNAPSHOTS};
use crate::engine::ids::RunId;
use crate::support::error::Result;
use crate::support::files;

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// A snapshot's name is its run's id, which a `-` and more may follow.
fn run_of(reference: &str) -> RunId {
    RunId::new(reference.trim_start_matches(SNAPSHOTS).split('-').next().unwrap_or_default())
}

impl PrivateRepository {
    fn snapshots(&self) -> Result<Vec<String>> {
        let git = self.git()?.with_objects(&self.objects(), &[&self.user_objects()]);
        // Without `%(objectname)`, for which git fails on a commit that the user's repository has lost.
        Ok(git.run(&["for-each-ref", "--format=%(refname)", SNAPSHOTS])?.lines().map(String::from).collect())
    }

    pub fn runs_with_snapshots(&self) -> Result<BTreeSet<RunId>> {
        Ok(self.snapshots()?.iter().map(|reference| run_of(reference)).collect())
    }

    /// Frees the snapshots of `finished` runs. Returns how many bytes that is.
    pub fn free_snapshots(&self, finished: &BTreeSet<RunId>, dry_run: bool) -> Result<u64> {
        let _locks = (files::lock(&self.objects_lock())?, files::lock(&self.worktrees_lock())?);
        let (unneeded, needed): (Vec<_>, Vec<_>) =
            self.snapshots()?.into_iter().partition(|reference| finished.contains(&run_of(reference)));
        if !dry_run {
            let deletions: String =
                unneeded.iter().map(|reference| format!("delete {reference}\n")).collect();
            self.git()?.feed(&["update-ref", "--stdin"], deletions.as_bytes())?;
        }
        let Some(in_use) = self.objects_in_use(&needed) else { return Ok(0) };
        let fan_out =
            entries(&self.objects()).filter(|folder| folder.file_name().is_some_and(|name| name.len() == 2));
        let mut bytes = 0;
        for object in fan_out.flat_map(|folder| entries(&folder)).filter(|object| !in_use.contains(object)) {
            bytes += files::size(&object);
            if !dry_run {
                files::remove(&object)?;
            }
        }
        Ok(bytes)
    }

    /// `None` if that cannot be known: a worker's commit may rely on any object that its worktree could see, and a
    /// snapshot's history cannot be walked while the user's repository is away.
    fn objects_in_use(&self, snapshots: &[String]) -> Option<BTreeSet<PathBuf>> {
        let borrows = |git_folder: PathBuf| {
            fs::read_to_string(git_folder.join("objects/info/alternates"))
                .is_ok_and(|list| list.contains(&self.key))
        };
        if entries(&self.home.worktrees()).any(borrows) {
            return None;
        }
        if snapshots.is_empty() {
            return Some(BTreeSet::new());
        }
        let resolve: Vec<_> = ["rev-parse"].into_iter().chain(snapshots.iter().map(String::as_str)).collect();
        let commits = self.git().ok()?.run(&resolve).ok()?;
        let objects = self.joint_git().ok()?.list_objects(&Vec::from_iter(commits.lines())).ok()?;
        Some(objects.iter().map(|id| self.loose_object(id)).filter(|object| object.exists()).collect())
    }
}

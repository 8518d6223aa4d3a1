//! Finds what was written to a read-only worktree.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::listing::Listing;
use super::seal::Checkout;
use super::worktree::{PLAIN_CHECKOUT, Worktree};
use super::{Git, nul_separated};
use crate::support::error::{IoContext, Result};
use crate::support::{both, files};

const STATUS: &[&str] = &[
    "status",
    "--porcelain",
    "-z",
    "--no-renames",
    "--ignored",
    "--untracked-files=normal",
    "--ignore-submodules",
];

fn status(git: &Git) -> Result<Vec<u8>> {
    git.bytes(&[PLAIN_CHECKOUT, STATUS].concat())
}

impl Worktree {
    pub(super) fn index(&self) -> PathBuf {
        self.git_folder().join("index")
    }

    /// The index as the checkout left it, out of the reach of a worker's `git`.
    pub(super) fn trusted_index(&self) -> PathBuf {
        self.beside("index")
    }

    /// A digest of the files as the checkout left them. While it holds, git need not be asked what has changed.
    pub(super) fn seal(&self) -> PathBuf {
        self.beside("seal")
    }

    pub(super) fn is_sealed(&self) -> bool {
        Checkout { files: self.path(), index: &self.index() }.matches(&self.seal())
    }

    /// Call it on the fresh checkout. Returns its status, which `writes` takes as given.
    pub(super) fn start_watching(&self) -> Result<Vec<u8>> {
        let (index, trusted) = (self.index(), self.trusted_index());
        files::copy_with_time(&index, &trusted).while_trying("write", &trusted)?;
        // A spare that needed no update has kept its seal.
        if self.seal().exists() {
            return Ok(Vec::new());
        }
        let checkout = Checkout { files: self.path(), index: &index };
        let fingerprint = checkout.fingerprint(&self.seal());
        let status = status(&self.git())?;
        if status.is_empty() {
            // Without a seal, each audit asks git.
            let _ = fingerprint.and_then(|fingerprint| checkout.seal(fingerprint));
        }
        Ok(status)
    }

    /// What has been changed since the checkout of `commit`.
    pub fn writes(&self, commit: &str) -> Result<Vec<String>> {
        let marker = self.marker();
        let Some(fresh) = files::if_present(fs::read(&marker)).while_trying("read", &marker)? else {
            return Ok(Vec::new());
        };
        self.unlink_if_old()?;
        if !self.git_folder().exists() || !files::holds(&self.path().join(".git"), self.git_file().as_bytes())
        {
            return Ok(vec![".git".into()]);
        }
        let head_moved = !files::holds(&self.git_folder().join("HEAD"), format!("{commit}\n").as_bytes());
        if !head_moved && self.is_sealed() {
            return Ok(Vec::new());
        }
        let fresh: BTreeSet<_> = nul_separated(&fresh).collect();
        let changed = |git: &Git| -> Result<Vec<String>> {
            let status = status(git)?;
            let entries = nul_separated(&status).filter(|entry| !fresh.contains(entry));
            Ok(entries.map(|entry| String::from_utf8_lossy(entry.get(3..).unwrap_or(entry)).into()).collect())
        };
        let git = self.git();
        let mut writes = changed(&git)?;
        if head_moved {
            writes.push("HEAD".into());
        }
        // A worker can tell the worktree's own index to overlook a file.
        let trusted = fs::read(self.trusted_index());
        if writes.is_empty() && trusted.is_ok_and(|trusted| !files::holds(&self.index(), &trusted)) {
            writes = changed(&git.with_var("GIT_INDEX_FILE", &self.trusted_index()))?;
        }
        for path in self.hidden_from_git(&git)? {
            writes.push(path.strip_prefix(self.path()).unwrap_or(&path).display().to_string());
        }
        Ok(writes)
    }

    /// Git never looks at a `.git` below the top, nor into the folder of a submodule. A checkout puts nothing there.
    pub(super) fn hidden_from_git(&self, git: &Git) -> Result<Vec<PathBuf>> {
        let (listing, mut hidden) = both(|| Listing::of(git, &[]), || nested_git_entries(self.path()));
        for submodule in listing?.submodules {
            let folder = self.path().join(submodule.path);
            // A link in its place is not followed, since it leads to files that are not the worktree's.
            if folder.canonicalize().is_ok_and(|real| real.starts_with(self.path())) {
                hidden.extend(fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()));
            }
        }
        Ok(hidden)
    }
}

pub(super) fn nested_git_entries(top: &Path) -> Vec<PathBuf> {
    let (mut unread, mut found) = (vec![top.to_owned()], Vec::new());
    while let Some(folder) = unread.pop() {
        for entry in files::entries_even_if_locked(&folder) {
            if entry.file_name().eq_ignore_ascii_case(".git") {
                found.extend((folder != top).then(|| entry.path()));
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                unread.push(entry.path());
            }
        }
    }
    found
}

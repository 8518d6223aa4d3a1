//! The worktree that a run's tests take turns in. It stays at one path, so that compilers can reuse their work.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::nul_separated;
use super::worktree::Worktree;
use crate::support::error::{IoContext, Result};
use crate::support::files;

/// Cargo's intermediate files, which it checks against each source's exact time. Nothing else outlives a test: Python's
/// bytecode and some makes compare whole seconds, and a finished program or a `dist/` may be run without any check.
const CARGO_CACHES: &[&str] = &["deps", "build", "incremental", ".fingerprint"];

fn changed_at(path: &Path) -> Option<(i64, i64)> {
    path.symlink_metadata().ok().map(|found| (found.ctime(), found.ctime_nsec()))
}

impl Worktree {
    /// Holds the name of the test that the worktree is being prepared for, or was last used by.
    fn occupant(&self) -> PathBuf {
        self.git_folder().join("okstra-test")
    }

    /// Lists the tracked files. Its own time is that at which the test began.
    fn watch_list(&self) -> PathBuf {
        self.seal()
    }

    pub fn is_occupied_by(&self, test: &str) -> bool {
        self.is_ready() && files::holds(&self.occupant(), test.as_bytes())
    }

    /// Makes the worktree a checkout of `commit` that awaits its set-up. Files that are right already keep their times.
    pub fn hand_to(&self, test: &str, commit: &str) -> Result<()> {
        // After a test that wrote to the sources, or a crash halfway through this, neither the files nor the cache can
        // be trusted.
        if !self.watch_list().exists() || self.altered_file()?.is_some() {
            self.remove()?;
        }
        files::remove(&self.watch_list())?;
        if self.is_ready() {
            files::remove(&self.occupant())?;
            self.switch_to(commit)?;
        } else {
            self.ensure(commit)?;
        }
        let trusted = self.trusted_index();
        files::copy_with_time(&self.index(), &trusted).while_trying("write", &trusted)?;
        files::write(&self.occupant(), test)
    }

    fn switch_to(&self, commit: &str) -> Result<()> {
        self.take_back()?;
        files::remove(&self.sandbox_folder())?;
        // A set-up may have changed the index.
        files::copy_with_time(&self.trusted_index(), &self.index()).while_trying("write", &self.index())?;
        files::remove(&self.git_folder().join("index.lock"))?;
        files::remove(&self.local_list())?;
        files::write(&self.git_folder().join("HEAD"), format!("{commit}\n"))?;
        self.record_head(commit)?;
        let mut clean = vec!["clean".to_owned(), "-ffdxq".into()];
        for profile in ["debug", "release"] {
            clean.extend(
                CARGO_CACHES.iter().map(|cache| format!("--exclude=**/target/**/{profile}/{cache}/")),
            );
        }
        let git = self.git();
        if git.checked(git.command(&clean)?.output()).is_err() {
            // A test left something that git cannot delete, such as a read-only folder.
            return self.remove().and_then(|()| self.ensure(commit));
        }
        self.check_out(commit, &files::lock(&self.lock())?)
    }

    /// From now on [`Self::altered_file`] sees every write to a tracked file, even one that is undone again.
    pub fn watch_tracked_files(&self) -> Result<()> {
        let listed = self.git().bytes(&["ls-files", "-z"])?;
        let exists = |path: &&[u8]| changed_at(&self.path().join(OsStr::from_bytes(path))).is_some();
        let tracked = nul_separated(&listed).filter(exists).collect::<Vec<_>>().join(&0);
        let list = self.watch_list();
        files::write(&list, &tracked)?;
        // The file system's clock must tick, or what was just checked out could not be told from a later write.
        let written_at = changed_at(&list);
        while changed_at(&list) == written_at {
            std::thread::sleep(Duration::from_millis(1));
            files::write(&list, &tracked)?;
        }
        Ok(())
    }

    /// A tracked file that was written to or removed. It goes by the inode's time, which no program can set back.
    pub fn altered_file(&self) -> Result<Option<String>> {
        let list = self.watch_list();
        let tracked = fs::read(&list).while_trying("read", &list)?;
        let began_at = changed_at(&list);
        let is_altered = |path: &&[u8]| {
            let changed = changed_at(&self.path().join(OsStr::from_bytes(path)));
            changed.is_none() || changed >= began_at
        };
        Ok(nul_separated(&tracked).find(is_altered).map(|path| String::from_utf8_lossy(path).into()))
    }
}

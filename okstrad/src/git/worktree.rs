//! okstra's own worktrees. Each step can be repeated after a crash.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::seal::Checkout;
use super::{Git, nul_separated, project, snapshot};
use crate::support::error::{IoContext, Result};
use crate::support::home::Home;
use crate::support::{fault_points, files, text};

/// The whole tree, with LFS files left as pointers, and no change to a file overlooked.
const PLAIN_CHECKOUT: &[&str] = &[
    "-c",
    "core.sparseCheckout=false",
    "-c",
    "filter.lfs.smudge=",
    "-c",
    "filter.lfs.process=",
    "-c",
    "filter.lfs.required=false",
    "-c",
    "core.trustCtime=true",
    "-c",
    "core.checkStat=default",
    "-c",
    "core.ignoreStat=false",
];

const STATUS: &[&str] = &[
    "status",
    "--porcelain",
    "-z",
    "--no-renames",
    "--ignored",
    "--untracked-files=normal",
    "--ignore-submodules",
];

#[derive(Clone)]
pub struct Worktree {
    pub(super) repository: Git,
    path: PathBuf,
    /// Written last, so a worktree without it is half made. Holds the status of the fresh checkout,
    /// which line-ending rules can leave dirty.
    pub(super) marker: PathBuf,
    pub(super) lock: PathBuf,
    pub(super) spare: PathBuf,
}

impl Worktree {
    /// `name` is unique in the home, and becomes the name of git's record of the worktree too.
    pub fn new(repository: Git, home: &Home, name: &str) -> Self {
        let key = &text::sha256(repository.dir.as_os_str().as_encoded_bytes())[..16];
        Self {
            repository,
            path: home.worktrees().join(name),
            marker: home.worktrees().join(format!("{name}.ready")),
            lock: home.lock(&format!("worktrees-{key}")),
            spare: home.spares().join(key),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_ready(&self) -> bool {
        self.marker.exists() && self.path.exists()
    }

    pub fn ensure(&self, commit: &str) -> Result<()> {
        self.make(commit, false)
    }

    /// For a worktree that is only read, and that `retire` will end.
    pub fn ensure_from_spare(&self, commit: &str) -> Result<()> {
        self.make(commit, true)
    }

    fn make(&self, commit: &str, recycles: bool) -> Result<()> {
        // Git trips over another worktree's half-written record, so one repository makes one at a time.
        let lock = files::lock(&self.lock)?;
        if self.is_ready() {
            return Ok(());
        }
        let fresh_status = if recycles && self.take_spare(commit, &lock)? {
            Vec::new()
        } else {
            self.add(commit, "--checkout", &lock)?;
            if recycles { self.seal_if_clean()? } else { self.status()? }
        };
        files::write(&self.marker, fresh_status)
    }

    pub(super) fn index(&self) -> PathBuf {
        self.record().unwrap_or_default().join("index")
    }

    pub(super) fn seal(&self) -> PathBuf {
        self.path.with_extension("seal")
    }

    fn is_sealed(&self) -> bool {
        Checkout { files: &self.path, index: &self.index() }.matches(&self.seal())
    }

    pub(super) fn add(&self, commit: &str, checkout: &str, lock: &File) -> Result<()> {
        self.remove_holding(lock)?;
        let add = ["worktree", "add", "--quiet", "--detach", checkout];
        let add = PLAIN_CHECKOUT.iter().chain(&add).map(OsStr::new);
        let add: Vec<_> = add.chain([self.path.as_os_str(), OsStr::new(commit)]).collect();
        // Git inherits the lock, so a daemon that follows a killed one waits for this git to end.
        let inherited = lock.try_clone().while_trying("lock", &self.lock)?;
        self.repository.checked(self.repository.command(&add)?.stdin(inherited).output())?;
        fault_points::reach("worktree-added");
        Ok(())
    }

    pub fn remove(&self) -> Result<()> {
        if self.path.exists() || self.record().is_some_and(|record| record.exists()) {
            return self.remove_holding(&files::lock(&self.lock)?);
        }
        files::remove(&self.marker)
    }

    /// Never `git worktree prune`, which would also forget a worktree of the user's on an unmounted disk.
    pub(super) fn remove_holding(&self, _lock: &File) -> Result<()> {
        files::remove(&self.marker)?;
        files::remove(&self.trusted_index())?;
        files::remove(&self.seal())?;
        files::remove(&self.path)?;
        fault_points::reach("worktree-deleted");
        self.record().map_or(Ok(()), |record| files::remove(&record))
    }

    /// Git's record of this worktree, found without trusting anything that a worker could have changed.
    pub(super) fn record(&self) -> Option<PathBuf> {
        let own = project::git_dir(&self.repository.dir).unwrap_or_else(|| self.repository.dir.clone());
        Some(project::common_dir(&own).join("worktrees").join(self.path.file_name()?))
    }

    pub fn git(&self) -> Git {
        let git = self.repository.in_dir(&self.path).with_var("GIT_WORK_TREE", &self.path);
        self.record().map_or(git.clone(), |record| git.with_var("GIT_DIR", &record))
    }

    pub(super) fn plainly(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.git().bytes(&[PLAIN_CHECKOUT, args].concat())
    }

    pub(super) fn status(&self) -> Result<Vec<u8>> {
        self.plainly(STATUS)
    }

    /// What has been changed since the checkout of `commit`.
    pub fn writes(&self, commit: &str) -> Result<Vec<String>> {
        let Some(fresh) = files::if_present(fs::read(&self.marker)).while_trying("read", &self.marker)?
        else {
            return Ok(Vec::new());
        };
        let record = self.record().and_then(|record| record.canonicalize().ok());
        if record.is_none() || project::git_dir(&self.path) != record {
            return Ok(vec![".git".into()]);
        }
        let fresh: BTreeSet<_> = nul_separated(&fresh).collect();
        let changed = |status: Vec<u8>| -> Vec<String> {
            let entries = nul_separated(&status).filter(|entry| !fresh.contains(entry));
            entries.map(|entry| String::from_utf8_lossy(entry.get(3..).unwrap_or(entry)).into()).collect()
        };
        let is_sealed = self.is_sealed();
        let mut writes = if is_sealed { Vec::new() } else { changed(self.status()?) };
        let on_file = record.and_then(|record| fs::read_to_string(record.join("HEAD")).ok());
        // With reftable that file is only a placeholder, so git has the last word.
        let asked = || self.git().run(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]);
        if on_file.is_none_or(|head| head.trim_end() != commit)
            && !asked().is_ok_and(|head| head.lines().eq([commit, "HEAD"]))
        {
            writes.push("HEAD".into());
        }
        // A worker can tell the worktree's own index to overlook a file.
        if writes.is_empty() && !is_sealed && self.trusted_index().exists() {
            let trusted = self.git().with_var("GIT_INDEX_FILE", &self.trusted_index());
            writes = changed(trusted.bytes(&[PLAIN_CHECKOUT, STATUS].concat())?);
        }
        Ok(writes)
    }

    /// Saves what differs from `commit` under `reference`. False if there was nothing to save.
    pub fn rescue(&self, commit: &str, reference: &str, scratch: &Path) -> Result<bool> {
        let intact = self.is_ready() && self.record().is_some_and(|record| record.exists());
        if intact { snapshot::rescue(&self.git(), commit, reference, scratch) } else { Ok(false) }
    }

    /// Copies files such as `.env` from the user's checkout. Those that are not there are skipped.
    pub fn sync_from(&self, checkout: &Path, paths: &[String]) -> Result<()> {
        paths.iter().try_for_each(|path| self.copy(&checkout.join(path), &self.path.join(path)))
    }

    fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        // A symbolic link in the snapshot could lead the copy out of the worktree.
        let through_link = to.ancestors().take_while(|dir| *dir != self.path).any(Path::is_symlink);
        // And a tracked file is never replaced, since the user's version of it would then be committed.
        if through_link || to.is_file() {
            Ok(())
        } else if from.is_file() {
            to.parent().map(files::create_private_dir).transpose()?;
            fs::copy(from, to).map(drop).while_trying("copy", from)
        } else if from.is_dir() && !from.is_symlink() {
            let mut entries = fs::read_dir(from).while_trying("read", from)?.flatten();
            entries.try_for_each(|entry| self.copy(&entry.path(), &to.join(entry.file_name())))
        } else {
            Ok(())
        }
    }
}

//! okstra's own worktrees. Each step can be repeated after a crash.

use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::git_folder::hide_filters_and_drivers;
use super::private::PrivateRepository;
use super::{Git, partial};
use crate::support::error::{IoContext, Result};
use crate::support::home::Home;
use crate::support::{fault_points, files, patterns};

/// LFS files are left as pointers, and no change to a file overlooked.
pub(super) const PLAIN_CHECKOUT: &[&str] = &[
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

/// The extensions of what lies beside a worktree's folder.
const COMPANIONS: &[&str] = &["ready", "index", "seal", "git", "sandbox", "build-cache", "handed-over"];

#[derive(Clone)]
pub struct Worktree {
    pub(super) private: Arc<PrivateRepository>,
    path: PathBuf,
    pub(super) purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It is only read, and `retire` will end it. No filter runs in it.
    Reading,
    /// Commands run in it, or a worker writes there.
    Working,
    /// A branch is pushed from it, with the user's LFS files.
    Pushing,
}

/// The name of the worktree that an entry of the home's `worktrees/` belongs to.
pub fn name_of(entry: &str) -> &str {
    entry
        .rsplit_once('.')
        .filter(|(_, extension)| COMPANIONS.contains(extension))
        .map_or(entry, |(name, _)| name)
}

/// Moves a worktree's files among the rescued work, and returns where they are then.
pub fn move_aside(home: &Home, worktree: &Path) -> Result<PathBuf> {
    let folder = home.root().join("rescued");
    let place = folder.join(worktree.file_name().unwrap_or_default());
    files::create_private_dir(&folder)?;
    files::remove(&worktree.join(".git"))?;
    files::move_durably(worktree, &place).map(|()| place)
}

impl PrivateRepository {
    /// Held while one of its worktrees is made or removed, since they share a spare.
    pub(super) fn worktrees_lock(&self) -> PathBuf {
        self.home.lock(&format!("worktrees-{}", self.key))
    }
}

impl Worktree {
    /// `name` is unique in the home.
    pub fn new(repository: Git, home: &Home, name: &str, purpose: Purpose) -> Self {
        let private = Arc::new(PrivateRepository::of(repository, home));
        Self { private, path: home.worktrees().join(name), purpose }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn beside(&self, extension: &str) -> PathBuf {
        let mut path = self.path.clone().into_os_string();
        path.push(format!(".{extension}"));
        path.into()
    }

    /// Written last, so a worktree without it is half made. For a read-only one it holds the status of the fresh
    /// checkout, which line-ending rules can leave dirty.
    pub(super) fn marker(&self) -> PathBuf {
        self.beside("ready")
    }

    pub(super) fn lock(&self) -> PathBuf {
        self.private.worktrees_lock()
    }

    pub fn is_ready(&self) -> bool {
        self.marker().exists() && self.path.exists()
    }

    pub fn ensure(&self, commit: &str) -> Result<()> {
        self.unlink_if_old()?;
        let lock = files::lock(&self.lock())?;
        if self.is_ready() {
            return Ok(());
        }
        let is_read_only = self.purpose == Purpose::Reading;
        if !(is_read_only && self.take_spare(commit, &lock)?) {
            self.start_empty(commit)?;
            self.check_out(commit, &lock)?;
        }
        fault_points::reach("worktree-added");
        let fresh_status = if is_read_only { self.start_watching()? } else { Vec::new() };
        files::write(&self.marker(), fresh_status)
    }

    pub(super) fn start_empty(&self, commit: &str) -> Result<()> {
        self.remove_files()?;
        self.create_git_folder(commit)?;
        self.record_head(commit)
    }

    pub(super) fn check_out(&self, commit: &str, lock: &File) -> Result<()> {
        // What a partial clone fetches for this goes to okstra's repository, so that it is fetched only once.
        let git = self.git().with_objects(&self.private.objects(), &[&self.private.user_objects()]);
        let sparse = if self.private.is_partial_clone() { partial::SPARSE } else { &[] };
        let mut command =
            git.command(&[PLAIN_CHECKOUT, sparse, &["read-tree", "--reset", "-u", commit]].concat())?;
        if !sparse.is_empty() {
            self.list_downloaded_files(commit)?;
        }
        // Git inherits the lock, so a daemon that follows a killed one waits for this git to end.
        let inherited = lock.try_clone().while_trying("lock", &self.lock())?;
        git.checked(command.stdin(inherited).output()).map(drop)
    }

    /// Names the last commit of the worktree that exists outside it too. Any later one would be lost with the worktree.
    pub(super) fn recorded_head_file(&self) -> PathBuf {
        self.git_folder().join("okstra-head")
    }

    pub(super) fn record_head(&self, commit: &str) -> Result<()> {
        files::write(&self.recorded_head_file(), commit)
    }

    /// Copies the commits that were made here to okstra's repository. Returns the last.
    pub fn keep_head(&self) -> Result<String> {
        let git = self.git();
        let head = git.require_commit("HEAD", "the worktree's")?;
        git.keep_commit(&format!("commits/{head}"), &head)?;
        self.record_head(&head).map(|()| head)
    }

    /// Moves the user's `branch` to the worktree's HEAD, which it returns.
    pub fn publish(&self, branch: &str) -> Result<String> {
        let head = self.keep_head()?;
        self.repository().publish_branch(branch, &head).map(|()| head)
    }

    /// Tells the user's repository where a push from here has left `branch` on the remote.
    pub fn publish_tracking_refs(&self, branch: &str) -> Result<()> {
        let pattern = format!("refs/remotes/*/{branch}");
        let updates =
            self.git().bytes(&["for-each-ref", "--format=update %(refname) %(objectname)", &pattern])?;
        self.private.user.feed(&["update-ref", "--stdin"], &updates).map(drop)
    }

    /// The commit to `rescue` from, if the worktree has edits or commits that exist nowhere else.
    pub fn unsaved_since(&self) -> Result<Option<String>> {
        if !self.is_ready() {
            return Ok(None);
        }
        let (head, file) = (self.git().commit("HEAD")?, self.recorded_head_file());
        let recorded = fs::read_to_string(&file).while_trying("read", &file)?;
        let has_work = head.as_ref() != Some(&recorded) || !self.unsaved_paths()?.is_empty();
        Ok(has_work.then_some(recorded))
    }

    pub fn has_its_project(&self) -> bool {
        self.private.has_its_project()
    }

    /// For work that git cannot save, since the user's repository is gone. Returns where the files are then.
    pub fn move_aside(&self) -> Result<PathBuf> {
        move_aside(&self.private.home, &self.path)
    }

    pub fn remove(&self) -> Result<()> {
        if [&self.path, &self.git_folder(), &self.old_record()].iter().any(|path| path.exists()) {
            let _lock = files::lock(&self.lock())?;
            return self.remove_files();
        }
        self.remove_files()
    }

    pub(super) fn remove_files(&self) -> Result<()> {
        files::remove(&self.marker())?;
        files::remove(&self.path)?;
        fault_points::reach("worktree-deleted");
        files::remove(&self.old_record())?;
        COMPANIONS.iter().try_for_each(|extension| files::remove(&self.beside(extension)))
    }

    /// Git in the user's repository, which sees what this worktree has kept.
    pub(super) fn repository(&self) -> Git {
        let user = &self.private.user;
        Git::with_snapshots(&user.dir, &user.env, &self.private.home)
    }

    /// Git in the worktree. Before its first command, it undoes whatever was configured there.
    pub fn git(&self) -> Git {
        let mut git = self.private.user.in_dir(&self.path);
        hide_filters_and_drivers(&mut git.env);
        // A relative entry would find a model's program in place of a filter's.
        git.env.resolve_search_path(&self.private.user.dir);
        Git {
            private: Some(self.private.clone()),
            worktree: Some(Arc::new((self.clone(), Default::default()))),
            ..git.with_var("GIT_WORK_TREE", &self.path).with_var("GIT_DIR", &self.git_folder())
        }
    }

    /// Copies files such as `.env` from the user's checkout. Those that are not there are skipped.
    pub fn sync_from(&self, checkout: &Path, paths: &[String]) -> Result<()> {
        let paths = patterns::expand(checkout, paths);
        let copies: Vec<_> = paths.iter().map(|path| self.path.join(path)).collect();
        paths
            .iter()
            .zip(&copies)
            .try_for_each(|(path, to)| copy_missing(&checkout.join(path), to, &self.path, &copies))
    }
}

/// Where a link at `link` to `target` would lead, going by names alone.
fn destination(link: &Path, target: &Path) -> PathBuf {
    let mut place = link.parent().map(PathBuf::from).unwrap_or_default();
    for part in target.components() {
        if part == Component::ParentDir {
            place.pop();
        } else {
            place.push(part);
        }
    }
    place
}

/// Copies a file or a folder to a place below `top`. A link into `copies`, or to a folder below `top`, stays a link:
/// a program in `node_modules/.bin` finds its package by it.
pub(super) fn copy_missing(from: &Path, to: &Path, top: &Path, copies: &[PathBuf]) -> Result<()> {
    let stays_a_link = |target: &PathBuf| {
        let place = destination(to, target);
        let is_copied = copies.iter().any(|copy| place.starts_with(copy));
        !to.exists() && (is_copied || (place.starts_with(top) && place.is_dir()))
    };
    // A symbolic link in the snapshot could lead the copy out of the worktree.
    let through_link = to.ancestors().take_while(|dir| *dir != top).any(Path::is_symlink);
    // And a tracked file is never replaced, since the user's version of it would then be committed.
    if through_link || to.is_file() {
        Ok(())
    } else if let Some(target) = fs::read_link(from).ok().filter(stays_a_link) {
        to.parent().map(files::create_private_dir).transpose()?;
        std::os::unix::fs::symlink(target, to).while_trying("create", to)
    } else if from.is_file() {
        to.parent().map(files::create_private_dir).transpose()?;
        fs::copy(from, to).map(drop).while_trying("copy", from)
    } else if from.is_dir() && !from.is_symlink() {
        let mut entries = fs::read_dir(from).while_trying("read", from)?.flatten();
        entries.try_for_each(|entry| copy_missing(&entry.path(), &to.join(entry.file_name()), top, copies))
    } else {
        Ok(())
    }
}

//! Finds the repository around a folder. It reads `.git` itself, because `okstra status` should not wait for git.

use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Repository {
    /// The main checkout, which holds `.okstra/`.
    pub root: PathBuf,
    /// The checkout that the caller is in: `root`, or a linked worktree.
    pub checkout: PathBuf,
}

/// The git folder of the checkout whose top is `dir`.
pub(super) fn git_dir(dir: &Path) -> Option<PathBuf> {
    let entry = dir.join(".git");
    let found = if entry.is_file() {
        dir.join(fs::read_to_string(&entry).ok()?.strip_prefix("gitdir:")?.trim())
    } else {
        entry
    };
    found.canonicalize().ok().filter(|found| found.join("HEAD").exists())
}

/// The git folder that all of a repository's worktrees share.
pub(super) fn common_dir(git_dir: &Path) -> PathBuf {
    let named = fs::read_to_string(git_dir.join("commondir")).ok();
    named.and_then(|path| git_dir.join(path.trim()).canonicalize().ok()).unwrap_or_else(|| git_dir.into())
}

/// The same for the checkout or bare repository at `dir`.
pub fn shared_git_dir(dir: &Path) -> PathBuf {
    common_dir(&git_dir(dir).unwrap_or_else(|| dir.into()))
}

pub fn discover(from: &Path) -> Option<Repository> {
    let from = from.canonicalize().ok()?;
    let (checkout, own) = from.ancestors().find_map(|dir| Some((dir.to_owned(), git_dir(dir)?)))?;
    let common = common_dir(&own);
    let root = if common == own { checkout.clone() } else { main_checkout(&common) };
    Some(Repository { root, checkout })
}

fn main_checkout(common: &Path) -> PathBuf {
    // A submodule's git folder lies inside its parent's, and names its checkout.
    let configured = || {
        let config = fs::read_to_string(common.join("config")).ok()?;
        let path = config.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?;
        common.join(path).canonicalize().ok()
    };
    match common.parent() {
        Some(parent) if common.ends_with(".git") => parent.into(),
        _ => configured().unwrap_or_else(|| common.into()),
    }
}

//! Keeps a finished run's files for the repository's next run, which then writes only what has changed.
//!
//! A spare is a plain folder, with the index that its checkout wrote before any worker ran. By that index git finds
//! and rewrites every file that has been touched since.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::nul_separated;
use super::worktree::Worktree;
use crate::support::error::{IoContext, Result};
use crate::support::{both, fault_points, files, new_id, text};

const REPOSITORIES_KEPT: usize = 4;

const FILES: &str = "files";
const INDEX: &str = "index";
const SEAL: &str = "seal";
/// Written last. Holds a digest of the settings under which the files were checked out.
const LABEL: &str = "label";

impl Worktree {
    fn spare(&self) -> PathBuf {
        self.private.home.spares().join(&self.private.key)
    }

    /// A file that is kept has the line endings that applied when it was checked out.
    fn settings_digest(&self) -> String {
        let home = PathBuf::from(self.private.user.env.get("HOME").unwrap_or_default());
        let sources = [
            self.private.user_folder.join("config"),
            self.private.user_folder.join("info/attributes"),
            home.join(".gitconfig"),
            home.join(".config/git/config"),
            home.join(".config/git/attributes"),
        ];
        text::sha256(sources.map(|path| fs::read(path).unwrap_or_default()).join(&0))
    }

    /// Makes the worktree from the repository's spare. False if there is none, or it will not do.
    pub(super) fn take_spare(&self, commit: &str, lock: &File) -> Result<bool> {
        let spare = self.spare();
        let is_usable = files::holds(&spare.join(LABEL), self.settings_digest().as_bytes());
        files::remove(&spare.join(LABEL))?;
        if !is_usable {
            return Ok(false);
        }
        self.start_empty(commit)?;
        let move_in = || {
            fs::rename(spare.join(INDEX), self.index())?;
            files::if_present(fs::rename(spare.join(SEAL), self.seal()))?;
            fs::rename(spare.join(FILES), self.path())
        };
        if move_in().is_err() {
            return Ok(false);
        }
        fault_points::reach("spare-taken");
        Ok(self.update_spare(commit, lock).unwrap_or(false))
    }

    /// False if `commit` has other attributes, under which unchanged files might be written differently.
    fn update_spare(&self, commit: &str, lock: &File) -> Result<bool> {
        let git = self.git();
        let compare =
            ["diff-index", "--cached", "--name-only", "-z", "--ignore-submodules=none", commit, "--"];
        let (is_untouched, changed) = both(|| self.is_sealed(), || git.bytes(&compare));
        let changed = changed?;
        // A partial clone may have downloaded files that the spare lacks.
        if is_untouched && changed.is_empty() && !self.private.is_partial_clone() {
            return Ok(true);
        }
        files::remove(&self.seal())?;
        if nul_separated(&changed).any(|path| path.ends_with(b".gitattributes")) {
            return Ok(false);
        }
        if !is_untouched {
            // First, since git would obey an untracked `.gitattributes`.
            git.run(&["clean", "-ffdxq"])?;
        }
        self.check_out(commit, lock)?;
        Ok(is_untouched || self.hidden_from_git(&git)?.is_empty())
    }

    /// Removes a read-only worktree, and keeps its files as the spare.
    pub fn retire(&self) -> Result<()> {
        let (_lock, spare) = (files::lock(&self.lock())?, self.spare());
        if self.is_ready() && self.trusted_index().exists() {
            files::remove(&self.marker())?;
            files::remove(&spare)?;
            files::create_private_dir(&spare)?;
            let move_out = || {
                fs::rename(self.trusted_index(), spare.join(INDEX))?;
                files::if_present(fs::rename(self.seal(), spare.join(SEAL)))?;
                fs::rename(self.path(), spare.join(FILES))
            };
            move_out().while_trying("move", self.path())?;
            fault_points::reach("spare-kept");
            // A full disk costs only the spare.
            let _ = files::write(&spare.join(LABEL), self.settings_digest());
        }
        self.remove_files()?;
        drop_the_oldest(&self.private.home.spares())
    }
}

fn drop_the_oldest(spares: &Path) -> Result<()> {
    let entries = fs::read_dir(spares).into_iter().flatten().flatten();
    let mut kept: Vec<_> =
        entries.filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()))).collect();
    kept.sort_by(|a, b| b.cmp(a));
    kept.iter().skip(REPOSITORIES_KEPT).try_for_each(|(_, spare)| discard(spare))
}

/// Discards the spares that are `unwanted`. Returns how many bytes that is.
pub fn free(spares: &Path, unwanted: impl Fn(&Path) -> bool, dry_run: bool) -> Result<u64> {
    let mut bytes = 0;
    let all = fs::read_dir(spares).into_iter().flatten().flatten().map(|entry| entry.path());
    for spare in all.filter(|spare| unwanted(spare)).collect::<Vec<_>>() {
        bytes += files::size(&spare);
        if !dry_run {
            discard(&spare)?;
            // It stays while it holds another.
            let _ = fs::remove_dir(spares);
        }
    }
    Ok(bytes)
}

/// Moved away first, or a run that is taking it just now could get files that are being deleted.
fn discard(spare: &Path) -> Result<()> {
    let away = spare.with_extension(new_id());
    files::if_present(fs::rename(spare, &away)).while_trying("move", spare)?;
    files::remove(&away)
}

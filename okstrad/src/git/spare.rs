//! Keeps a finished run's files for the repository's next run, which then writes only what has changed.
//!
//! A spare is a plain folder that git has no record of. It is used only if its seal, which was made before any worker
//! ran, is whole.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::seal::Checkout;
use super::worktree::Worktree;
use super::{nul_separated, project};
use crate::support::error::{IoContext, Result};
use crate::support::{both, fault_points, files, new_id, text};

const REPOSITORIES_KEPT: usize = 4;

const FILES: &str = "files";
const INDEX: &str = "index";
const SEAL: &str = "seal";
/// Written last. Holds the commit, and a digest of the settings under which it was checked out.
const LABEL: &str = "label";

impl Worktree {
    /// The index as the checkout left it, out of the reach of a worker's `git`.
    pub(super) fn trusted_index(&self) -> PathBuf {
        self.path().with_extension("index")
    }

    /// A file that is kept was written under the filters and line-ending rules of its day.
    fn settings_digest(&self) -> String {
        let common =
            project::git_dir(&self.repository.dir).map(|own| project::common_dir(&own)).unwrap_or_default();
        let home = PathBuf::from(self.repository.env.get("HOME").unwrap_or_default());
        let sources = [
            common.join("config"),
            common.join("info/attributes"),
            home.join(".gitconfig"),
            home.join(".config/git/config"),
            home.join(".config/git/attributes"),
        ];
        text::sha256(sources.map(|path| fs::read(path).unwrap_or_default()).join(&0))
    }

    /// Makes the worktree from the repository's spare. False if there is none, or it will not do.
    pub(super) fn take_spare(&self, commit: &str, lock: &File) -> Result<bool> {
        let label = fs::read_to_string(self.spare.join(LABEL)).unwrap_or_default();
        files::remove(&self.spare.join(LABEL))?;
        let usable = label.split_once(' ').filter(|(_, settings)| *settings == self.settings_digest());
        let Some(((kept, _), record)) = usable.zip(self.record()) else { return Ok(false) };
        let [kept_files, index, seal] = [FILES, INDEX, SEAL].map(|name| self.spare.join(name));
        let move_in = || {
            fs::rename(self.path().join(".git"), kept_files.join(".git"))?;
            fs::rename(&kept_files, self.path())?;
            fs::rename(&seal, self.seal())?;
            files::copy_with_time(&index, &record.join("index"))?;
            fs::rename(&index, self.trusted_index())
        };
        let changes = || {
            let is_whole = Checkout { files: &kept_files, index: &index }.matches(&seal);
            is_whole.then(|| self.changed_between(kept, commit).ok()).flatten()
        };
        let (changed, added) = both(changes, || self.add(commit, "--no-checkout", lock));
        added?;
        let has_the_same_rules =
            |changed: &Vec<u8>| !nul_separated(changed).any(|path| path.ends_with(b".gitattributes"));
        let Some(changed) = changed.filter(|changed| has_the_same_rules(changed) && move_in().is_ok()) else {
            return Ok(false);
        };
        fault_points::reach("spare-taken");
        let update =
            || self.plainly(&["read-tree", "--reset", "-u", commit]).and_then(|_| self.seal_if_clean());
        Ok(changed.is_empty() || update().is_ok_and(|left_over| left_over.is_empty()))
    }

    fn changed_between(&self, from: &str, to: &str) -> Result<Vec<u8>> {
        if from == to {
            return Ok(Vec::new());
        }
        let compare =
            ["diff-tree", "-r", "-z", "--name-only", "--ignore-submodules=none", "--end-of-options"];
        self.repository.bytes(&[&compare[..], &[from, to]].concat())
    }

    /// Readies a new checkout to become a spare later. Returns its status.
    pub(super) fn seal_if_clean(&self) -> Result<Vec<u8>> {
        let index = self.index();
        let checkout = Checkout { files: self.path(), index: &index };
        let (impression, status) = (checkout.impression(&self.seal()), self.status()?);
        files::copy_with_time(&index, &self.trusted_index()).while_trying("write", &self.trusted_index())?;
        if status.is_empty() {
            // Without a seal, the audit asks git, and the next run makes a fresh checkout.
            let _ = impression.and_then(|impression| checkout.seal(impression));
        }
        Ok(status)
    }

    /// Removes the worktree, and keeps its files as the spare. They must be those of `commit`.
    pub fn retire(&self, commit: &str) -> Result<()> {
        let lock = files::lock(&self.lock)?;
        if self.is_ready() && self.trusted_index().exists() {
            files::remove(&self.marker)?;
            files::remove(&self.spare)?;
            files::create_private_dir(&self.spare)?;
            let move_out = || {
                fs::rename(self.trusted_index(), self.spare.join(INDEX))?;
                files::if_present(fs::rename(self.seal(), self.spare.join(SEAL)))?;
                fs::rename(self.path(), self.spare.join(FILES))
            };
            move_out().while_trying("move", self.path())?;
            fault_points::reach("spare-kept");
            // A full disk costs only the spare.
            let _ = files::write(&self.spare.join(LABEL), format!("{commit} {}", self.settings_digest()));
        }
        self.remove_holding(&lock)?;
        self.spare.parent().map_or(Ok(()), drop_the_oldest)
    }
}

fn drop_the_oldest(spares: &Path) -> Result<()> {
    let entries = fs::read_dir(spares).into_iter().flatten().flatten();
    let mut kept: Vec<_> =
        entries.filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()))).collect();
    kept.sort_by(|a, b| b.cmp(a));
    kept.iter().skip(REPOSITORIES_KEPT).try_for_each(|(_, spare)| discard(spare))
}

pub fn discard_all(spares: &Path) -> Result<()> {
    fs::read_dir(spares).into_iter().flatten().flatten().try_for_each(|spare| discard(&spare.path()))?;
    // It stays if a run has just put a spare there.
    let _ = fs::remove_dir(spares);
    Ok(())
}

/// Moved away first, or a run that is taking it just now could get files that are being deleted.
fn discard(spare: &Path) -> Result<()> {
    let away = spare.with_extension(new_id());
    files::if_present(fs::rename(spare, &away)).while_trying("move", spare)?;
    files::remove(&away)
}

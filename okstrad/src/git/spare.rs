//! Keeps a finished run's files for the repository's next run, which then writes only what has changed.
//!
//! A spare is a plain folder that git has no record of. Nothing in it is trusted: git compares every file with the
//! index that okstra itself saved before any worker ran, and a spare that then differs from the commit is thrown away.

use std::fs;
use std::path::{Path, PathBuf};

use super::project;
use super::worktree::Worktree;
use crate::support::error::{IoContext, Result};
use crate::support::{fault_points, files, text};

const REPOSITORIES_KEPT: usize = 4;

const FILES: &str = "files";
const INDEX: &str = "index";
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

    /// Fills a worktree that was added without a checkout. False if there is no spare, or it will not do.
    /// The caller holds the repository's lock.
    pub(super) fn take_spare(&self, commit: &str) -> Result<bool> {
        let (label, record) = (fs::read_to_string(self.spare.join(LABEL)).unwrap_or_default(), self.record());
        files::remove(&self.spare.join(LABEL))?;
        let (Some((kept, settings)), Some(record)) = (label.split_once(' '), record) else {
            return Ok(false);
        };
        let move_in = || {
            fs::rename(self.path().join(".git"), self.spare.join(FILES).join(".git"))?;
            fs::rename(self.spare.join(FILES), self.path())?;
            files::copy_with_time(&self.spare.join(INDEX), &record.join("index"))
        };
        if settings != self.settings_digest() || move_in().is_err() {
            return Ok(false);
        }
        fault_points::reach("spare-taken");
        let attributes = ["diff-tree", "--quiet", "-r", kept, commit, "--", ":(glob)**/.gitattributes"];
        let (has_the_same_rules, is_clean) = super::both(
            || self.repository.holds(&attributes),
            || self.plainly(&["read-tree", "--reset", "-u", commit]).and_then(|_| self.status()),
        );
        Ok(has_the_same_rules.unwrap_or(false) && is_clean.is_ok_and(|changes| changes.is_empty()))
    }

    pub(super) fn has_a_spare(&self) -> bool {
        self.spare.join(LABEL).exists()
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
    // One that is being taken just now fails its check, and its run makes a fresh checkout.
    kept.iter().skip(REPOSITORIES_KEPT).try_for_each(|(_, spare)| files::remove(spare))
}

//! A fix as a commit in okstra's own repository, and what it makes of the user's working files.

use super::private::SNAPSHOTS;
use super::snapshot::commit_tree;
use super::worktree::Worktree;
use super::{Git, nul_separated};
use crate::engine::ids::RunId;
use crate::support::error::{Error, Kind, Result};

const ABSENT: &str = "000000";
const EXECUTABLE: &str = "100755";

/// A file that differs between two commits.
pub struct FileChange {
    pub path: String,
    /// The ids of its contents. `None` where there is no such file.
    pub old: Option<String>,
    pub new: Option<String>,
    /// `None` if that stays as it is.
    pub is_executable: Option<bool>,
}

impl Worktree {
    /// Commits the files on top of `start`, and keeps that for as long as the run's snapshot. `None` if none has changed.
    pub fn commit_fix(&self, start: &str, run: &RunId) -> Result<Option<String>> {
        self.stage_work(start, false)?;
        let git = self.git();
        let commit = commit_tree(&git, &git.run(&["write-tree"])?, Some(start), "okstra: a fix")?;
        if git.changed_paths(start, &commit)?.is_empty() {
            return Ok(None);
        }
        let private = git.private()?;
        let _held = private.hold_objects()?;
        private.copy_for_snapshot(&git, &[&commit, "--not", start])?;
        private.set_ref(&format!("{SNAPSHOTS}{run}-fix"), &commit).map(|()| Some(commit))
    }
}

fn with_crlf(content: &[u8]) -> Vec<u8> {
    content.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..])
}

impl Git {
    /// Refuses a change to anything but a plain file.
    pub fn file_changes(&self, from: &str, to: &str) -> Result<Vec<FileChange>> {
        let listing =
            self.bytes(&["diff-tree", "-r", "-z", "--no-renames", "--no-abbrev", from, to, "--"])?;
        let (mut fields, mut changes) = (nul_separated(&listing), Vec::new());
        while let Some((entry, path)) = fields.next().zip(fields.next()) {
            let (entry, name) = (String::from_utf8_lossy(entry), String::from_utf8_lossy(path));
            let words: Vec<_> = entry.trim_start_matches(':').split(' ').collect();
            let is_plain = |mode: &str| [ABSENT, "100644", EXECUTABLE].contains(&mode);
            match words[..] {
                [old_mode, new_mode, old, new, _]
                    if is_plain(old_mode) && is_plain(new_mode) && name.as_bytes() == path =>
                {
                    changes.push(FileChange {
                        path: name.into(),
                        old: (old_mode != ABSENT).then(|| old.into()),
                        new: (new_mode != ABSENT).then(|| new.into()),
                        is_executable: (old_mode != new_mode).then_some(new_mode == EXECUTABLE),
                    })
                }
                _ => {
                    return Err(Error::new(
                        Kind::Refused,
                        format!("the fix changes {name:?}, which is no plain file"),
                    )
                    .hint("Make that change yourself. `okstra fix N --prompt` prints a brief."));
                }
            }
        }
        Ok(changes)
    }

    fn blob(&self, id: &str) -> Result<Vec<u8>> {
        self.bytes(&["cat-file", "blob", id])
    }

    /// Whether the working file at `path`, which has `content` or is absent, is the one with this id.
    pub fn is_version(&self, path: &str, content: Option<&[u8]>, id: Option<&str>) -> Result<bool> {
        let (Some(content), Some(id)) = (content, id) else { return Ok(content.is_none() && id.is_none()) };
        let stored = self.blob(id)?;
        if content == stored || content == with_crlf(&stored) {
            return Ok(true);
        }
        let cleaned = self.feed(&["hash-object", "--stdin", &format!("--path={path}")], content)?;
        Ok(cleaned.trim_ascii_end() == id.as_bytes())
    }

    /// The changed file as it is to be written, with the line ends and the encoding of the `present` one.
    pub fn working_content(&self, change: &FileChange, present: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
        let Some(new) = &change.new else { return Ok(None) };
        let old = change.old.as_deref().map(|id| self.blob(id)).transpose()?;
        Ok(Some(match old.zip(present) {
            Some((old, present)) if old == present => self.blob(new)?,
            Some((old, present)) if with_crlf(&old) == present => with_crlf(&self.blob(new)?),
            _ => self.bytes(&["cat-file", "--filters", &format!("--path={}", change.path), new])?,
        }))
    }
}

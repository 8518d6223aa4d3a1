//! Files that git calls modified although nobody wrote to them: their committed content breaks a rule of
//! `.gitattributes` or `core.autocrlf`, and adding them again would convert them.

use std::path::Path;

use super::Git;
use super::blobs::{self, Entry};
use super::history::nul_separated_strings;
use crate::support::error::Result;
use crate::support::files;

impl Git {
    /// Each such file that is as a checkout of `commit` wrote it, with its line for `update-index --index-info`.
    pub(super) fn untouched_since(&self, commit: &str) -> Result<Vec<(String, String)>> {
        let raw = [
            "diff-index",
            "--raw",
            "-z",
            "--no-abbrev",
            "--diff-filter=M",
            "--ignore-submodules",
            commit,
            "--",
        ];
        let mut modified = Vec::new();
        for entry in nul_separated_strings(&self.bytes(&raw)?).chunks(2) {
            if let [header, path] = entry
                && let [mode, new_mode, id, ..] =
                    header.trim_start_matches(':').split(' ').collect::<Vec<_>>()[..]
                && mode == new_mode
                && mode.starts_with("100")
                && !path.contains('\n')
            {
                modified.push((path.clone(), format!("{mode} {id}\t{path}")));
            }
        }
        let paths: Vec<_> = modified.iter().map(|(path, _)| path.clone()).collect();
        let mut verdicts = Vec::new();
        blobs::read_each(self, commit, &paths, |path, entry| {
            verdicts
                .push(matches!(entry, Entry::File(stored) if is_checkout_of(&self.dir.join(path), &stored)));
        })?;
        Ok(modified
            .into_iter()
            .zip(verdicts)
            .filter_map(|(file, is_untouched)| is_untouched.then_some(file))
            .collect())
    }

    /// `paths` without those files.
    pub(super) fn really_changed(&self, mut paths: Vec<String>) -> Result<Vec<String>> {
        if !paths.is_empty() && self.commit("HEAD")?.is_some() {
            let untouched = std::collections::BTreeMap::from_iter(self.untouched_since("HEAD")?);
            paths.retain(|path| !untouched.contains_key(path));
        }
        Ok(paths)
    }

    /// `git add --update`, without those files.
    pub(super) fn add_edits(&self, since: &str) -> Result<()> {
        self.run(&["add", "--update"])?;
        let entries: String =
            self.untouched_since(since)?.into_iter().map(|(_, entry)| entry + "\0").collect();
        if entries.is_empty() {
            return Ok(());
        }
        self.feed(&["update-index", "-z", "--index-info"], entries.as_bytes()).map(drop)
    }
}

fn is_checkout_of(file: &Path, stored: &[u8]) -> bool {
    if files::holds(file, stored) {
        return true;
    }
    // Under `eol=crlf`, a checkout completes the line endings of a file that has both kinds.
    let mut completed = Vec::new();
    for byte in stored {
        completed.extend((*byte == b'\n' && completed.last() != Some(&b'\r')).then_some(b'\r'));
        completed.push(*byte);
    }
    stored.windows(2).any(|pair| pair == b"\r\n") && files::holds(file, &completed)
}

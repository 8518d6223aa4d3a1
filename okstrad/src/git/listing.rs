//! What a snapshot must know of an index, from one pass of `git ls-files`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::view::LINK;
use super::{Git, nul_separated};
use crate::support::error::Result;

pub struct Submodule {
    pub commit: String,
    pub path: String,
}

/// Each path in a list of bytes ends with a NUL.
#[derive(Default)]
pub struct Listing {
    pub untracked: Vec<u8>,
    /// Marked `assume-unchanged` or `skip-worktree`, so that git does not look for edits in them. A file that is marked
    /// and absent, as in a sparse checkout, is not among these: it keeps its committed content.
    pub overlooked: Vec<u8>,
    pub submodules: Vec<Submodule>,
    /// Whether a tracked file is a symbolic link.
    pub has_links: bool,
}

impl Listing {
    pub fn of(index: &Git, options: &[&str]) -> Result<Self> {
        let mut listing = Self::default();
        for entry in nul_separated(&index.bytes(&[&["ls-files", "-z", "-v", "--stage"], options].concat())?) {
            if let Some(path) = entry.strip_prefix(b"? ") {
                listing.untracked.extend(path.iter().chain(b"\0"));
                continue;
            }
            // `<mark> <mode> <object> <stage>\t<path>`
            let Some(tab) = memchr::memchr(b'\t', entry) else { continue };
            let (fields, path) = (&entry[..tab], &entry[tab + 1..]);
            if matches!(fields, [b'h' | b's' | b'S', ..])
                && index.dir.join(OsStr::from_bytes(path)).symlink_metadata().is_ok()
            {
                listing.overlooked.extend(path.iter().chain(b"\0"));
            }
            listing.has_links |= fields.get(2..).is_some_and(|rest| rest.starts_with(LINK.as_bytes()));
            if let Some(commit) =
                fields.get(2..).and_then(|rest| rest.strip_prefix(b"160000 ")?.strip_suffix(b" 0"))
            {
                let [commit, path] = [commit, path].map(|bytes| String::from_utf8_lossy(bytes).into());
                listing.submodules.push(Submodule { commit, path });
            }
        }
        Ok(listing)
    }
}

//! The project's review rules. They are read from the base, so that no change writes the rules that judge it.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::decode;
use crate::git::Git;
use crate::git::blobs::{self, Entry};
use crate::support::error::Result;

/// The most specific to a review comes first, since the last are dropped where there are too many.
const RULE_FILES: [&str; 3] = ["REVIEW.md", "AGENTS.md", "CLAUDE.md"];

pub struct Rules {
    pub path: String,
    pub text: String,
}

impl Git {
    /// The rule files of `base` in each folder above one of the `changed` files. No more than `max_bytes` of each is kept.
    pub fn rules_for(&self, base: &str, changed: &[&str], max_bytes: usize) -> Result<Vec<Rules>> {
        let folders = changed.iter().flat_map(|path| Path::new(path).ancestors().skip(1));
        let outermost_first: BTreeSet<_> = folders.map(|folder| (folder.iter().count(), folder)).collect();
        let mut paths = Vec::new();
        for name in RULE_FILES {
            paths.extend(outermost_first.iter().map(|(_, folder)| folder.join(name).display().to_string()));
        }
        // Git is asked for one path on each line.
        paths.retain(|path| !path.contains('\n'));

        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        blobs::read_each(self, base, &paths, |path, entry| {
            let Entry::File(content) = entry else { return };
            let whole = decode(&content).trim_start_matches('\u{feff}').replace("\r\n", "\n");
            let text = whole[..whole.floor_char_boundary(max_bytes)].trim().to_owned();
            // CLAUDE.md is often a link to the AGENTS.md beside it, or a copy.
            let is_new = seen.insert((Path::new(path).with_file_name(""), text.clone()));
            if is_new && !text.is_empty() {
                found.push(Rules { path: path.into(), text });
            }
        })?;
        Ok(found)
    }
}

//! The diff between two states of a change, for a review that follows another.

use std::collections::BTreeMap;

use super::comparison::{Entry, Version};
use super::content::Content;
use super::patch;
use crate::git::{Git, blobs};
use crate::support::error::Result;
use crate::support::secrets::Secrets;

/// The patches of `paths` from one commit to another. `None` if they pass `max_bytes`, or one is not of text.
pub fn diff(git: &Git, from: &str, to: &str, paths: &[String], max_bytes: usize) -> Result<Option<String>> {
    let mut diff = String::new();
    // A few at a time, so that a large change is given up before it is all in memory.
    for paths in paths.chunks(16) {
        let (Some(old), Some(new)) = (texts(git, from, paths)?, texts(git, to, paths)?) else {
            return Ok(None);
        };
        for path in paths {
            let (old, new) = (old.get(path), new.get(path));
            let version = |_| Version { path: path.clone(), mode: "100644".into(), object: String::new() };
            let entry = Entry { old: old.map(version), new: new.map(version) };
            // Only its mode changed, or where it links to.
            if old == new {
                return Ok(None);
            }
            diff +=
                &patch::unified(&entry, old.map_or("", String::as_str), new.map_or("", String::as_str)).text;
        }
        if diff.len() > max_bytes {
            return Ok(None);
        }
    }
    Ok(Some(Secrets::of(&git.env).hide(&diff)))
}

/// Those of `paths` that the commit has. `None` if one is not text, or is too long to have been read whole.
fn texts(git: &Git, commit: &str, paths: &[String]) -> Result<Option<BTreeMap<String, String>>> {
    if paths.iter().any(|path| path.contains('\n')) {
        return Ok(None);
    }
    let (mut texts, mut is_all_text) = (BTreeMap::new(), true);
    blobs::read_each(git, commit, paths, |path, entry| match entry {
        blobs::Entry::File(bytes) if (bytes.len() as u64) < blobs::MAX_BYTES => {
            match Content::read(path, &mut bytes.as_slice()) {
                Ok(Content::Text(text)) => drop(texts.insert(path.to_owned(), text)),
                Ok(_) | Err(_) => is_all_text = false,
            }
        }
        blobs::Entry::Missing => {}
        blobs::Entry::File(_) | blobs::Entry::Folder | blobs::Entry::Outside => is_all_text = false,
    })?;
    Ok(is_all_text.then_some(texts))
}

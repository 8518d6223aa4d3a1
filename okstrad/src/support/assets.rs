//! The `assets/` folder, embedded in the binary.

use include_dir::{Dir, DirEntry, include_dir};

use super::error::{Error, Result};

static ASSETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/assets");

pub fn text(path: &str) -> Result<&'static str> {
    let file = ASSETS.get_file(path).and_then(|file| file.contents_utf8());
    file.ok_or_else(|| Error::internal(format!("the asset {path} is not in this build")))
}

/// Every file below `folder`, with its path relative to that folder.
pub fn files_under(folder: &str) -> Vec<(&'static str, &'static str)> {
    let mut pending: Vec<&DirEntry> = ASSETS.get_dir(folder).into_iter().flat_map(Dir::entries).collect();
    let mut files = Vec::new();
    while let Some(entry) = pending.pop() {
        pending.extend(entry.children());
        let path = entry.path().strip_prefix(folder).ok().and_then(|path| path.to_str());
        files.extend(path.zip(entry.as_file().and_then(|file| file.contents_utf8())));
    }
    files.sort_unstable();
    files
}

//! The `assets/` folder, embedded in the binary.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use include_dir::{Dir, include_dir};

use super::error::{Error, Result};

/// Each file's text by its path. `Dir`'s own search compares a path with every other.
static ASSETS: LazyLock<BTreeMap<&str, &str>> = LazyLock::new(|| {
    static FOLDER: Dir = include_dir!("$CARGO_MANIFEST_DIR/assets");
    let (mut pending, mut files) = (Vec::from_iter(FOLDER.entries()), BTreeMap::new());
    while let Some(entry) = pending.pop() {
        pending.extend(entry.children());
        files.extend(entry.path().to_str().zip(entry.as_file().and_then(|file| file.contents_utf8())));
    }
    files
});

pub fn text(path: &str) -> Result<&'static str> {
    ASSETS.get(path).copied().ok_or_else(|| Error::internal(format!("the asset {path} is not in this build")))
}

/// Every file below `folder`, with its path relative to that folder.
pub fn files_under(folder: &str) -> Vec<(&'static str, &'static str)> {
    let below = |(&path, &text): (&&'static str, &&'static str)| {
        Some((path.strip_prefix(folder)?.strip_prefix('/')?, text))
    };
    ASSETS.iter().filter_map(below).collect()
}

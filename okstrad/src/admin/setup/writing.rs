//! What setup does to a file.

use std::fs;
use std::io::Write;
use std::path::Path;

use crate::engine::keyword::keywords;

keywords! {
    pub enum Action {
        Create = "create",
        Update = "update",
        Remove = "remove",
        Unchanged = "unchanged",
        /// The user's own version of a skill.
        Keep = "keep",
    }
}

/// Replaces a file atomically. It follows a link and keeps the permissions, since settings may hold keys.
pub fn replace(path: &Path, content: &str) -> std::io::Result<()> {
    let path = if path.is_symlink() { path.canonicalize()? } else { path.into() };
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content.as_bytes())?;
    if let Ok(present) = path.metadata() {
        draft.as_file().set_permissions(present.permissions())?;
    }
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(Into::into)
}

//! Writes a worker's test and fix into a folder. Each error says what is wrong with what the worker gave.

use std::fs;
use std::path::{Path, PathBuf};

use crate::engine::edits::{self, Edit, path_inside};
use crate::engine::reproduction::Repro;
use crate::support::files;

/// The place of a file below `root`, unless a symbolic link could lead out of it.
fn place(root: &Path, relative: &Path) -> Result<PathBuf, String> {
    if relative.ancestors().any(|part| !part.as_os_str().is_empty() && root.join(part).is_symlink()) {
        return Err(format!("{relative:?} leads through a symbolic link"));
    }
    Ok(root.join(relative))
}

/// `None` if there is no such file.
pub fn read(root: &Path, relative: &Path) -> Result<Option<Vec<u8>>, String> {
    files::if_present(fs::read(place(root, relative)?))
        .map_err(|error| format!("{relative:?} cannot be read: {error}"))
}

/// Writes in place, so that a script stays executable.
pub fn write(root: &Path, relative: &Path, content: &[u8]) -> Result<(), String> {
    let path = place(root, relative)?;
    let folder = path.parent().unwrap_or(root);
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&path, content))
        .map_err(|error| format!("{relative:?} cannot be written: {error}"))
}

/// Writes nothing unless every edit applies.
pub fn apply_edits(root: &Path, edits: &[Edit]) -> Result<(), String> {
    let edited = edits::apply(edits, |path| read(root, path))?;
    edited.iter().try_for_each(|(path, content)| write(root, path, content))
}

/// Unless `may_replace`, it refuses to overwrite a file, which would let a test plant the defect that it claims to find.
pub fn write_test(root: &Path, test: &Repro, may_replace: bool) -> Result<(), String> {
    for file in &test.files {
        let path = path_inside(&file.path)?;
        match read(root, &path)? {
            Some(found) if found == file.content.as_bytes() => {}
            Some(_) if !may_replace => {
                return Err(format!("{:?} would replace a file of the repository", file.path));
            }
            _ => write(root, &path, file.content.as_bytes())?,
        }
    }
    Ok(())
}

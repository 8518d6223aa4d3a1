//! Finds the folders of installed dependencies that a project has forgotten to ignore.

use std::collections::HashMap;
use std::path::Path;

use super::Git;
use crate::support::error::Result;

/// Each folder's name, with the file that its tool writes into it where the name alone is too common to go by.
const FOLDERS: &[(&str, Option<&str>)] = &[
    ("node_modules", None),
    ("bower_components", None),
    ("site-packages", None),
    (".venv", Some("pyvenv.cfg")),
    ("venv", Some("pyvenv.cfg")),
    ("env", Some("pyvenv.cfg")),
    ("target", Some("CACHEDIR.TAG")),
];

pub struct DependencyFolders<'a> {
    index: &'a Git,
    verdicts: HashMap<&'a Path, bool>,
}

impl<'a> DependencyFolders<'a> {
    pub fn of(index: &'a Git) -> Self {
        Self { index, verdicts: HashMap::new() }
    }

    /// The outermost such folder above an untracked file.
    pub fn above(&mut self, file: &'a Path) -> Result<Option<&'a Path>> {
        let folders: Vec<_> = file.ancestors().skip(1).collect();
        for folder in folders.into_iter().rev() {
            if !self.verdicts.contains_key(folder) {
                self.verdicts.insert(folder, self.holds_only_dependencies(folder)?);
            }
            if self.verdicts[folder] {
                return Ok(Some(folder));
            }
        }
        Ok(None)
    }

    /// Where the project commits its dependencies, a new file among them is part of the change.
    fn holds_only_dependencies(&self, folder: &Path) -> Result<bool> {
        let has = |marker: &str| self.index.dir.join(folder).join(marker).is_file();
        if !FOLDERS.iter().any(|(name, marker)| folder.ends_with(name) && marker.is_none_or(has)) {
            return Ok(false);
        }
        let inside = format!(":(literal){}", folder.display());
        Ok(self.index.bytes(&["ls-files", "-z", "--", &inside])?.is_empty())
    }
}

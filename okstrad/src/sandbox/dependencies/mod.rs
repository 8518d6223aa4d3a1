//! Lends a worktree the dependencies that the user has installed. Each folder of them is mirrored with links, which the
//! sandbox keeps read-only, and whatever led back into the checkout leads into the worktree.

pub mod python;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::support::error::{IoContext, Result};
use crate::support::files;

/// Untracked files that choose a toolchain's version, or that a Python package's build writes and its code imports.
const COPIED: &[&str] = &[
    ".python-version",
    ".tool-versions",
    ".nvmrc",
    ".node-version",
    "_version.py",
    "__version__.py",
    "version.py",
];

pub struct Lender<'a> {
    checkouts: &'a [PathBuf],
    worktree: &'a Path,
    /// The user's files and folders that the mirrors lead to.
    pub borrowed: Vec<PathBuf>,
    /// Whether Python's packages get a link for each file, which is slower, so that an installer can replace them.
    pub for_an_installer: bool,
}

impl<'a> Lender<'a> {
    pub fn new(checkouts: &'a [PathBuf], worktree: &'a Path) -> Self {
        Self { checkouts, worktree, borrowed: Vec::new(), for_an_installer: false }
    }

    /// Where a path in a checkout is in the worktree.
    pub fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok().filter(|_| path.is_absolute()).unwrap_or(path.into());
        let inside = self.checkouts.iter().filter_map(|checkout| real.strip_prefix(checkout).ok());
        // The nearest, since one checkout may lie inside another.
        let relative = inside.min_by_key(|relative| relative.components().count())?;
        Some(self.worktree.join(relative).components().collect())
    }

    /// Where a mirror should lead in place of `target`, which something in the folder `installed` names.
    fn redirect(&mut self, target: &Path, installed: &Path) -> PathBuf {
        let real = target.canonicalize().unwrap_or(target.into());
        let is_installed = installed.canonicalize().is_ok_and(|installed| real.starts_with(installed));
        self.counterpart(&real).filter(|_| !is_installed).unwrap_or_else(|| {
            self.borrowed.extend((!is_installed).then(|| real.clone()));
            real
        })
    }

    /// Makes `to` a link to the entry `from` of the folder `installed`, or to where that entry leads.
    fn link(&mut self, from: &Path, to: &Path, installed: &Path) -> Result<()> {
        // An older pip will not uninstall a link, and then writes the new records through it.
        let is_a_record = from.parent().and_then(Path::extension).is_some_and(|kind| kind == "dist-info");
        if self.for_an_installer && is_a_record && from.is_file() && !from.is_symlink() {
            return fs::copy(from, to).map(drop).while_trying("copy", from);
        }
        let target = if from.is_symlink() { self.redirect(from, installed) } else { from.into() };
        symlink(target, to).while_trying("create", to)
    }

    /// Mirrors `from` with a link for each entry, but with a folder of links for those that `is_opened` picks.
    fn mirror(
        &mut self,
        from: &Path,
        to: &Path,
        installed: &Path,
        is_opened: fn(&str) -> bool,
    ) -> Result<()> {
        files::create_private_dir(to)?;
        for (name, entry) in entries(from) {
            if is_opened(&name) && is_folder(&entry) {
                self.mirror(&entry, &to.join(&name), installed, is_opened)?;
            } else {
                self.link(&entry, &to.join(&name), installed)?;
            }
        }
        Ok(())
    }

    fn lend_node_modules(&mut self, from: &Path, to: &Path) -> Result<()> {
        self.borrowed.push(from.into());
        self.mirror(from, to, from, |name| name.starts_with('@') || name == ".bin")?;
        // Tools write to these, and what the user's hold was built from other code.
        [".cache", ".vite", ".vite-temp", ".vitest", ".tmp"]
            .iter()
            .try_for_each(|cache| files::remove(&to.join(cache)))
    }
}

/// Lends those of the first checkout's `untracked` paths that are dependencies, and returns them. Folders end in `/`.
pub fn lend_untracked(lender: &mut Lender, untracked: &[String], own_python: &Path) -> Result<Vec<String>> {
    let mut lent = Vec::new();
    for path in untracked {
        let relative = Path::new(path.trim_end_matches('/'));
        let (from, to) = (lender.checkouts[0].join(relative), lender.worktree.join(relative));
        // The snapshot or the set-up may have put a link on the way, which would lead out of the worktree.
        let mut parents = to.ancestors().skip(1).take_while(|parent| *parent != lender.worktree);
        if to.symlink_metadata().is_ok() || !parents.all(is_folder) {
            continue;
        }
        if relative.ends_with("node_modules") && from.is_dir() {
            lender.lend_node_modules(&from, &to)?;
        } else if python::is_environment(&from) {
            python::lend_environment(lender, &from, &to, own_python)?;
        } else if COPIED.iter().any(|name| relative.ends_with(name)) && from.is_file() {
            fs::copy(&from, &to).while_trying("copy", &from)?;
        } else {
            continue;
        }
        lent.push(format!("{}{}", relative.display(), if to.is_dir() { "/" } else { "" }));
    }
    Ok(lent)
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// The names and paths in a folder, in order. None if it cannot be read.
fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let found = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> =
        found.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path()))).collect();
    found.sort();
    found
}

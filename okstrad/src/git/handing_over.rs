//! A worktree passes back and forth between a model's code, which is confined, and okstra's git, which is not. Nothing
//! that the first leaves there may make the second run a program or touch a file elsewhere.

use std::fs;
use std::path::{Path, PathBuf};

use super::git_folder::{config_entry, put_file};
use super::history::nul_separated_strings;
use super::worktree::{Purpose, Worktree};
use super::writes::nested_git_entries;
use super::{Git, project};
use crate::support::error::Result;
use crate::support::{files, secrets};

/// The settings that a nested repository keeps, as section and key. None of them names a program or a folder.
const HARMLESS: &[(&str, &[&str])] = &[
    ("core", &["repositoryformatversion", "filemode", "bare", "ignorecase", "symlinks", "precomposeunicode"]),
    ("extensions", &["objectformat", "refstorage"]),
    ("user", &["name", "email"]),
    ("remote", &["url", "fetch"]),
    ("branch", &["remote", "merge"]),
    ("submodule", &["url", "active"]),
];

/// The folders that git needs in order to work in a worktree.
pub struct GitAccess {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

impl Worktree {
    /// The home, temporary files and mirrored packages of the confined commands. With it removed, the next starts afresh.
    pub fn sandbox_folder(&self) -> PathBuf {
        self.beside("sandbox")
    }

    /// For compilers that find their earlier output by its sources' content. It lasts as long as the worktree.
    pub fn build_cache(&self) -> PathBuf {
        self.beside("build-cache")
    }

    fn lent_list(&self) -> PathBuf {
        self.sandbox_folder().join("lent.json")
    }

    /// The dependencies that the worktree has from the user's checkout. `None` until they have been looked for.
    pub fn lent_paths(&self) -> Result<Option<Vec<String>>> {
        files::read_json(&self.lent_list())
    }

    pub fn note_lent(&self, paths: &[String]) -> Result<()> {
        files::write_json(&self.lent_list(), &paths)
    }

    pub fn git_access(&self, may_write: bool) -> GitAccess {
        let private = &self.private;
        let mut read = vec![self.git_folder(), private.objects(), private.user_objects()];
        let borrowed = fs::read_to_string(private.user_objects().join("info/alternates")).unwrap_or_default();
        read.extend(
            borrowed.lines().filter(|line| !line.is_empty()).map(|line| private.user_objects().join(line)),
        );
        if !may_write {
            return GitAccess { read, write: Vec::new() };
        }
        read.push(private.user_folder.join("hooks"));
        GitAccess { read, write: vec![self.git_folder(), private.lfs_storage()] }
    }

    /// What a git with no home of the user's needs of their settings, as a config file.
    pub fn settings_for_a_home(&self) -> Result<String> {
        let mut config = String::new();
        for (name, values) in self.private.user.settings()? {
            let is_needed = ["user.name", "user.email", "init.defaultbranch"].contains(&&*name)
                || name.starts_with("filter.lfs.");
            config.extend(values.last().filter(|_| is_needed).map(|value| config_entry(&name, value)));
        }
        Ok(config)
    }

    /// Exists from the time that a model's code may run here until okstra's git next does.
    fn handed_over_mark(&self) -> PathBuf {
        self.beside("handed-over")
    }

    /// Call it before a model's code runs here, and after. It takes the user's credentials out of git's settings.
    pub fn hand_over(&self) -> Result<()> {
        if self.handed_over_mark().exists() || !self.is_ready() {
            return Ok(());
        }
        self.unlink_if_old()?;
        let mut config = self.private.format.to_owned();
        for (name, value) in self.settings()? {
            if !secrets::sets_a_credential(&format!("{name} = {value}")) {
                config += &config_entry(name, value);
            }
        }
        put_file(&self.git_folder().join("config"), config.as_bytes(), 0o600)?;
        self.link_lfs_storage(Purpose::Working)?;
        files::write(&self.handed_over_mark(), "")
    }

    /// Removes the links from the git folder, and makes nested repositories harmless, since git enters submodules.
    pub(super) fn take_back(&self) -> Result<()> {
        if !self.handed_over_mark().exists() {
            return Ok(());
        }
        remove_links(&self.git_folder())?;
        remove_links(&self.private.lfs_storage())?;
        self.link_lfs_storage(self.purpose)?;
        for entry in nested_git_entries(self.path()) {
            let checkout = entry.parent().unwrap_or(self.path());
            match project::git_dir(checkout).filter(|folder| !entry.is_symlink() && self.may_nest(folder)) {
                Some(folder) => disarm(&self.private.user, &folder, checkout)?,
                None if entry.is_dir() && !entry.is_symlink() => {
                    disarm(&self.private.user, &entry, checkout)?
                }
                None => files::remove(&entry)?,
            }
        }
        files::remove(&self.handed_over_mark())
    }

    fn may_nest(&self, git_folder: &Path) -> bool {
        let is_inside = |top: &Path| git_folder.starts_with(top) && git_folder != top;
        is_inside(self.path()) || is_inside(&self.git_folder().join("modules"))
    }
}

impl Git {
    /// What the checkout holds that git does not track, ignored or not. A folder with no tracked file is one entry.
    pub fn untracked_entries(&self) -> Result<Vec<String>> {
        Ok(nul_separated_strings(&self.bytes(&["ls-files", "-z", "--others", "--directory"])?))
    }
}

fn disarm(git: &Git, git_folder: &Path, checkout: &Path) -> Result<()> {
    remove_links(git_folder)?;
    ["hooks", "commondir"].iter().try_for_each(|name| files::remove(&git_folder.join(name)))?;
    let file = git_folder.join("config");
    let listing = git.run(&["config", "--file", &file.to_string_lossy(), "--list", "-z"]).unwrap_or_default();
    let mut config = String::new();
    for (name, value) in listing.split('\0').filter_map(|entry| entry.split_once('\n')) {
        let (section, key) = name.split('.').next().zip(name.rsplit('.').next()).unwrap_or_default();
        if HARMLESS.iter().any(|(known, keys)| *known == section && keys.contains(&key)) {
            config += &config_entry(name, value);
        }
    }
    if git_folder.parent() != Some(checkout) {
        config += &config_entry("core.worktree", &checkout.to_string_lossy());
    }
    put_file(&file, config.as_bytes(), 0o600)
}

/// And pipes and sockets, on which git would wait for ever.
fn remove_links(folder: &Path) -> Result<()> {
    let mut unread = vec![folder.to_owned()];
    while let Some(folder) = unread.pop() {
        for entry in files::entries_even_if_locked(&folder) {
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => unread.push(entry.path()),
                Ok(kind) if kind.is_file() => {}
                _ => files::remove(&entry.path())?,
            }
        }
    }
    Ok(())
}

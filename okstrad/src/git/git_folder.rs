//! The git folder of a worktree. Each has its own, so `git config`, `git branch` or `git stash` there reaches neither the
//! user's repository nor another run. It borrows objects, and starts with a copy of the user's refs and settings.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::hook_scripts::SCRIPT_ENDINGS;
use super::worktree::{Purpose, Worktree};
use super::{Git, quote};
use crate::support::env::Env;
use crate::support::error::{IoContext, Result};
use crate::support::{both, files, text};

/// The starts of the names of settings that describe the user's git folder or checkout, and not how they work.
const NOT_COPIED: &[&str] = &[
    "core.bare",
    "core.worktree",
    "core.repositoryformatversion",
    "core.sparsecheckout",
    "index.sparse",
    "extensions.",
    "include.",
    "includeif.",
];

const OWN_SETTINGS: &[(&str, &str)] = &[
    ("core.bare", "false"),
    ("core.sparsecheckout", "false"),
    ("core.fsmonitor", "false"),
    ("core.usereplacerefs", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

/// Its files stay pointers, so only a stage that writes one needs the program.
const WITHOUT_LFS: &[(&str, &str)] = &[
    ("filter.lfs.process", ""),
    ("filter.lfs.clean", ""),
    ("filter.lfs.smudge", ""),
    ("filter.lfs.required", "false"),
];

/// Readers get each file as git stores it, which is also what their citations are checked against.
const AS_STORED: &str = "\n* !filter !working-tree-encoding\n";

/// A merge driver below one of these is an installed program, which a copy would part from its libraries.
const RUN_IN_PLACE: &[&str] = &["node_modules", ".venv", "venv", "vendor", ".."];

/// Each setting's values, in the order in which git reads them.
type Settings = BTreeMap<String, Vec<String>>;

impl Worktree {
    /// Found without trusting the worktree's `.git`, which a worker could have changed.
    pub(super) fn git_folder(&self) -> PathBuf {
        self.beside("git")
    }

    /// What the worktree's `.git` holds.
    pub(super) fn git_file(&self) -> String {
        format!("gitdir: {}\n", self.git_folder().display())
    }

    /// With a detached HEAD and no index. The refs are there for tools such as `git describe`.
    pub(super) fn create_git_folder(&self, head: &str) -> Result<()> {
        let folder = self.git_folder();
        files::remove(&folder)?;
        files::create_private_dir(&folder.join("refs/heads"))?;
        files::create_private_dir(self.path())?;
        let list =
            ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags"];
        // The first command here needs the settings, so they are read meanwhile.
        let (settings, refs) = both(|| self.settings(), || self.private.user.bytes(&list));
        files::write(&folder.join("packed-refs"), settings.and(refs)?)?;
        self.link_lfs_storage(self.purpose)?;
        files::write(&folder.join("HEAD"), format!("{head}\n"))
    }

    /// A link and not `lfs.storage`, which Git LFS would also apply to a remote on the same disk.
    pub(super) fn link_lfs_storage(&self, purpose: Purpose) -> Result<()> {
        let (link, users) = (self.git_folder().join("lfs"), self.private.user_folder.join("lfs"));
        let storage =
            if purpose == Purpose::Pushing && users.exists() { users } else { self.private.lfs_storage() };
        files::create_private_dir(&self.private.lfs_storage())?;
        files::remove(&link)?;
        std::os::unix::fs::symlink(storage, &link).while_trying("create", &link)
    }

    /// Makes every file that can have git run a program, or judge files differently, what the user's repository has
    /// now. It undoes whatever a worker configured.
    pub(super) fn reset_git_settings(&self) -> Result<()> {
        let (folder, private) = (self.git_folder(), &self.private);
        private.create_if_missing()?;
        self.take_back()?;
        let users = |name: &str| fs::read(private.user_folder.join(name)).unwrap_or_default();
        let mut attributes = users("info/attributes");
        attributes.extend(if self.purpose == Purpose::Reading { AS_STORED } else { "" }.bytes());
        let info = [("attributes".to_owned(), attributes), ("exclude".to_owned(), users("info/exclude"))];
        put_folder(&folder.join("info"), &BTreeMap::from(info), 0o600)?;
        put_folder(&folder.join("hooks"), &self.hooks(), 0o700)?;

        let borrowed =
            [private.objects(), private.user_objects()].map(|path| format!("{}\n", path.display()));
        put_file(&folder.join("objects/info/alternates"), borrowed.concat().as_bytes(), 0o600)?;
        files::remove(&folder.join("commondir"))?;
        match users("shallow") {
            none if none.is_empty() => files::remove(&folder.join("shallow"))?,
            boundary => put_file(&folder.join("shallow"), &boundary, 0o600)?,
        }
        let mut config = private.format.to_owned();
        for (name, value) in self.settings()? {
            let elsewhere = match is_a_merge_driver(name) && !value.is_empty() {
                true => Some(self.merge_driver_elsewhere(value)?),
                false => self.filter_from_checkout(name, value),
            };
            config += &config_entry(name, elsewhere.as_ref().unwrap_or(value));
        }
        put_file(&folder.join("config"), config.as_bytes(), 0o600)?;
        put_file(&self.path().join(".git"), self.git_file().as_bytes(), 0o600)
    }

    /// Scripts that start the user's hooks where they are, since a hook may look for files beside itself. Naming their
    /// folder in `core.hooksPath` would let a tool that installs hooks write to it.
    fn hooks(&self) -> BTreeMap<String, Vec<u8>> {
        let mut hooks = BTreeMap::new();
        for hook in fs::read_dir(self.private.user_folder.join("hooks")).into_iter().flatten().flatten() {
            let (name, path) = (hook.file_name().to_string_lossy().into_owned(), hook.path());
            if !name.contains('.') && path.is_file() && access(&path, AccessFlags::X_OK).is_ok() {
                let script =
                    format!("#!/bin/sh\nexec {} \"$@\"\n", text::shell_word(&path.to_string_lossy()));
                hooks.insert(name, script.into_bytes());
            }
        }
        hooks
    }

    pub(super) fn settings(&self) -> Result<&[(String, String)]> {
        if let Some(known) = self.private.worktree_settings.get() {
            return Ok(known);
        }
        let settings = self.read_settings()?;
        Ok(self.private.worktree_settings.get_or_init(|| settings))
    }

    pub(super) fn lacks_lfs(&self) -> Result<bool> {
        Ok(self.settings()?.iter().any(|(name, value)| name == "filter.lfs.process" && value.is_empty()))
    }

    /// What git reads in the user's repository and would not read here: its own settings, and those that an
    /// `includeIf` gives it.
    fn read_settings(&self) -> Result<Vec<(String, String)>> {
        let user = &self.private.user;
        let (inside, global) = user.settings_and_global_ones()?;
        // Only an `includeIf` can make the global settings differ from one folder to another.
        let outside = if global.keys().any(|name| name.starts_with("includeif.")) {
            user.with_var("GIT_DIR", Path::new("/dev/null")).settings()?
        } else {
            global
        };

        let mut config = Vec::new();
        let mut set = |name: &str, value: &str| config.push((name.to_owned(), value.to_owned()));
        for (name, values) in &inside {
            let is_copied =
                name == "extensions.partialclone" || !NOT_COPIED.iter().any(|start| name.starts_with(start));
            let read_anyway =
                outside.get(name).filter(|global| values.starts_with(global)).map_or(0, Vec::len);
            if is_copied {
                values[read_anyway..].iter().for_each(|value| set(name, value));
            }
        }
        for (name, values) in &inside {
            if let Some(value) = values.last().and_then(|value| self.without_decryption(name, value)) {
                set(name, &value);
            } else if let Some(command) = values.last().filter(|_| starts_elsewhere(name)) {
                // Even a global one, so that it can be started outside the worktree.
                set(name, command);
            }
        }
        if is_lfs_missing(user, &inside) {
            WITHOUT_LFS.iter().for_each(|(name, value)| set(name, value));
        }
        OWN_SETTINGS.iter().for_each(|(name, value)| set(name, value));
        if let Some(storage) = inside.get("lfs.storage").and_then(|values| values.last()) {
            set("lfs.storage", &self.private.user_folder.join(storage).to_string_lossy());
        }
        Ok(config)
    }

    /// Starts a filter in the user's checkout. In the worktree, `./clean.sh` or `python -m clean` would be a model's code.
    fn filter_from_checkout(&self, name: &str, command: &str) -> Option<String> {
        let checkout = &self.private.user.dir;
        let names_a_file = |word: &str| !word.starts_with('/') && checkout.join(word).is_file();
        // One that is given the file's name may choose its rules by it.
        let needs_its_place = command.contains("%f") && !command.split_whitespace().any(names_a_file);
        let word = |path: &Path| text::shell_word(&path.to_string_lossy()).replace('%', "%%");
        (is_a_filter(name) && !command.is_empty() && !needs_its_place).then(|| {
            let command = command.replace("%f", &format!("{}/%f", word(self.path())));
            format!("unset $(git rev-parse --local-env-vars); cd {} || exit; {command}", word(checkout))
        })
    }

    /// Starts a merge driver in an empty folder, with copies of the three versions and of the user's files that it
    /// names. In the worktree it could run a model's code, and in the checkout it could overwrite the user's files.
    fn merge_driver_elsewhere(&self, command: &str) -> Result<String> {
        let folder = self.git_folder().join("merging");
        put_folder(&folder, &BTreeMap::new(), 0o600)?;
        let word = |path: &Path| text::shell_word(&path.to_string_lossy()).replace('%', "%%");
        let (checkout, mut copying, mut words) = (&self.private.user.dir, String::new(), Vec::new());
        for typed in command.split(' ') {
            let bare = typed.trim_matches(['\'', '"', ';']);
            let users = checkout.join(bare);
            let is_the_users = !bare.starts_with('/') && users.is_file();
            if is_the_users && bare.split('/').any(|part| RUN_IN_PLACE.contains(&part)) {
                // Within longer quoted text, the path's own quotes would end that text.
                let is_whole = [0, 2].contains(&typed.matches(['\'', '"']).count()) && !typed.ends_with(';');
                words.push(if is_whole { word(&users) } else { typed.to_owned() });
                continue;
            }
            if is_the_users {
                let parent = Path::new(".").join(bare.rsplit_once('/').map_or("", |(parent, _)| parent));
                // A script may load those beside it.
                let source = match SCRIPT_ENDINGS.iter().find(|ending| bare.ends_with(**ending)) {
                    Some(ending) => format!("{} {}/*{ending}", word(&users), word(&checkout.join(&parent))),
                    None => word(&users),
                };
                copying += &format!("mkdir -p {0}; cp -fp {source} {0} 2>/dev/null; ", word(&parent));
            }
            words.push(typed.to_owned());
        }
        let (folder, command) = (word(&folder), words.join(" "));
        let run = format!("cp %O %A %B {folder} && ( cd {folder} || exit; {copying}{command} )");
        Ok(format!(
            "unset $(git rev-parse --local-env-vars); {run}; code=$?; cp {folder}/%A %A && exit $code"
        ))
    }

    /// What replaces a setting of git-crypt's, whose key stays in the user's git folder. Files are checked out
    /// encrypted, and one that is written in the worktree is encrypted when it is added.
    fn without_decryption(&self, name: &str, value: &str) -> Option<String> {
        let is_filter = name.starts_with("filter.git-crypt");
        match name.rsplit('.').next()? {
            "smudge" if is_filter => Some("cat".into()),
            "textconv" if name.starts_with("diff.git-crypt") => Some("cat".into()),
            "clean" if is_filter => {
                let is_unchanged =
                    r#"[ "$(git hash-object --no-filters -- %f)" = "$(git rev-parse -q --verify :0:%f)" ]"#;
                let with_key =
                    text::shell_word(&self.private.user_folder.to_string_lossy()).replace('%', "%%");
                Some(format!("if {is_unchanged}; then cat; else GIT_DIR={with_key} {value}; fi"))
            }
            _ => None,
        }
    }
}

fn is_lfs_missing(user: &Git, settings: &Settings) -> bool {
    let command =
        ["filter.lfs.process", "filter.lfs.clean"].iter().find_map(|name| settings.get(*name)?.last());
    let words = command.and_then(|command| shlex::split(command)).unwrap_or_default();
    let program = words.first().map(|first| if first == "git" { "git-lfs" } else { first.as_str() });
    program.is_some_and(|program| user.env.find_program(program).is_none())
}

/// Git LFS and git-crypt run no file of the repository, and must see the worktree's git folder.
fn is_a_filter(name: &str) -> bool {
    let Some((driver, key)) = name.strip_prefix("filter.").and_then(|rest| rest.rsplit_once('.')) else {
        return false;
    };
    ["clean", "smudge", "process"].contains(&key) && driver != "lfs" && !driver.starts_with("git-crypt")
}

fn is_a_merge_driver(name: &str) -> bool {
    name.starts_with("merge.") && name.ends_with(".driver")
}

fn starts_elsewhere(name: &str) -> bool {
    is_a_filter(name) || is_a_merge_driver(name)
}

/// For unconfined git in a worktree. It would prefer the filters and merge drivers in `env` to the git folder's copies of
/// them, and start them among a model's files. They are renamed, since git allows no gap in the numbers.
pub fn hide_filters_and_drivers(env: &mut Env) {
    let mut keys = env.matching(&["GIT_CONFIG_KEY_*"]);
    keys.retain(|(_, name)| starts_elsewhere(&name.to_lowercase()));
    let variables: Vec<String> = keys.into_iter().map(|(variable, _)| variable.clone()).collect();
    variables.iter().for_each(|variable| env.set(variable, "okstra.unused"));
}

impl Git {
    /// Of those of the command line and the environment, only the filters and merge drivers.
    pub(super) fn settings(&self) -> Result<Settings> {
        Ok(self.settings_and_global_ones()?.0)
    }

    /// The second has those of them that come from outside the repository.
    fn settings_and_global_ones(&self) -> Result<(Settings, Settings)> {
        let listing = self.run(&["config", "--list", "--includes", "--show-scope", "-z"])?;
        let (mut fields, mut all, mut global) = (listing.split('\0'), Settings::new(), Settings::new());
        while let Some((scope, entry)) = fields.next().zip(fields.next()) {
            let (name, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            if scope != "command" || starts_elsewhere(name) {
                all.entry(name.into()).or_default().push(value.into());
            }
            if !["command", "local", "worktree"].contains(&scope) {
                global.entry(name.into()).or_default().push(value.into());
            }
        }
        Ok((all, global))
    }
}

pub(super) fn config_entry(name: &str, value: &str) -> String {
    let (section, key) = name.rsplit_once('.').unwrap_or_default();
    let header = match section.split_once('.') {
        Some((section, subsection)) => format!("{section} {}", quote(subsection)),
        None => section.into(),
    };
    format!("[{header}]\n{key} = {}\n", quote(value))
}

/// A file that is right already is left alone, since a git that an earlier daemon started may be reading it.
pub(super) fn put_file(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let found = path.symlink_metadata().ok();
    let has_mode =
        found.as_ref().is_some_and(|found| found.is_file() && found.permissions().mode() & 0o777 == mode);
    if has_mode && files::holds(path, content) {
        return Ok(());
    }
    if found.is_some_and(|found| found.is_dir()) {
        files::remove(path)?;
    }
    files::write_privately(path, content)?;
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).while_trying("write", path)
}

/// Makes a folder hold these files and no others.
fn put_folder(folder: &Path, contents: &BTreeMap<String, Vec<u8>>, mode: u32) -> Result<()> {
    if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        files::remove(folder)?;
        files::create_private_dir(folder)?;
    }
    for entry in fs::read_dir(folder).while_trying("read", folder)?.flatten() {
        if !contents.contains_key(&*entry.file_name().to_string_lossy()) {
            files::remove(&entry.path())?;
        }
    }
    contents.iter().try_for_each(|(name, content)| put_file(&folder.join(name), content, mode))
}

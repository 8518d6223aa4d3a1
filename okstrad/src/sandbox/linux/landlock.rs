//! Landlock's rules. It can only grant, so a folder that holds something hidden is granted entry by entry.

use std::path::{Path, PathBuf};
use std::{fs, io};

use landlock::{
    ABI, Access, AccessFs, BitFlags, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus,
    Scope, path_beneath_rules,
};

use super::kernel;
use crate::sandbox::Policy;
use crate::sandbox::policy::{Layout, Rule};

/// The newest version whose rights are used. On an older kernel, seccomp makes up for those that are missing.
const NEWEST: ABI = ABI::V9;

/// Landlock keeps a command from the memory, environment and files of other processes in here.
const PROCESSES: &str = "/proc";
const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

pub fn confines_truncation() -> bool {
    kernel::landlock_version() >= 3
}

pub fn confines_signals() -> bool {
    kernel::landlock_version() >= 6
}

pub fn confines_socket_files() -> bool {
    kernel::landlock_version() >= 9
}

pub fn confine(layout: &Layout) -> io::Result<()> {
    let restrict = || -> Result<_, RulesetError> {
        Ruleset::default()
            .handle_access(AccessFs::from_all(NEWEST))?
            .scope(Scope::from_all(NEWEST))?
            .create()?
            .add_rules(path_beneath_rules([PROCESSES], AccessFs::from_read(NEWEST)))?
            .add_rules(path_beneath_rules(DEVICES, AccessFs::from_file(NEWEST)))?
            .add_rules(path_beneath_rules(granted(layout, Rule::Read), AccessFs::from_read(NEWEST)))?
            .add_rules(path_beneath_rules(granted(layout, Rule::Write), AccessFs::from_all(NEWEST)))?
            .restrict_self()
    };
    match restrict().map_err(io::Error::other)?.ruleset {
        RulesetStatus::NotEnforced => Err(io::Error::other("the kernel does not offer it")),
        RulesetStatus::FullyEnforced | RulesetStatus::PartiallyEnforced => Ok(()),
    }
}

/// Closes, where the kernel can, what namespaces leave open: with the machine's network its abstract sockets, and
/// without it the socket files in read-only folders. A rule on files forbids mounting, which an agent's own sandbox does.
pub fn keep_from_sockets(policy: &Policy, temporary: &Path) -> io::Result<()> {
    let restrict = || -> Result<(), RulesetError> {
        if policy.network {
            Ruleset::default().scope(Scope::AbstractUnixSocket)?.create()?.restrict_self()?;
        } else if confines_socket_files() {
            let rights: BitFlags<AccessFs> = AccessFs::ResolveUnix | AccessFs::Refer;
            let own = policy.write.iter().map(PathBuf::as_path).chain([temporary, Path::new("/dev")]);
            let ruleset = Ruleset::default().handle_access(rights)?.create()?;
            let ruleset = ruleset.add_rules(path_beneath_rules(["/tmp"], AccessFs::Refer))?;
            ruleset.add_rules(path_beneath_rules(own, rights))?.restrict_self()?;
        }
        Ok(())
    };
    restrict().map_err(io::Error::other)
}

fn granted(layout: &Layout, wanted: Rule) -> Vec<PathBuf> {
    let with_rule =
        |wanted| layout.rules.iter().filter(move |(_, rule)| **rule == wanted).map(|(path, _)| path);
    let hidden: Vec<_> = with_rule(Rule::Hidden).collect();
    let mut pending: Vec<_> = with_rule(wanted).cloned().collect();
    let mut granted = Vec::new();
    while let Some(path) = pending.pop() {
        if !hidden.iter().any(|hidden| hidden.starts_with(&path)) {
            granted.push(path);
        } else if !hidden.contains(&&path) {
            // A rule on a link would grant its target.
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            let real = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
            pending.extend(real.map(|entry| entry.path()));
        }
    }
    granted
}

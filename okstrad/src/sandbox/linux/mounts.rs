//! The file system that a command sees inside a mount namespace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::sandbox::Policy;
use crate::sandbox::policy::Rule;

/// Root can write to these with no capability, and so change the kernel's settings.
const KERNEL_CONTROLS: &[&str] = &["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs"];

#[derive(PartialEq)]
pub enum Mount {
    ReadOnly,
    Writable,
    /// An empty folder in place of a hidden one. It is made read-only once all that lies in it is mounted.
    EmptyFolder,
    EmptyFile,
    /// An empty, writable folder in memory.
    Scratch,
    Devices,
    Processes,
    Link(PathBuf),
}

/// By the path at which each appears, parents first.
pub fn of(policy: &Policy) -> BTreeMap<PathBuf, Mount> {
    let layout = policy.layout();
    let mut mounts = BTreeMap::new();
    for (path, rule) in &layout.rules {
        let mount = match rule {
            Rule::Read => Mount::ReadOnly,
            Rule::Write => Mount::Writable,
            Rule::Hidden if path.is_dir() => Mount::EmptyFolder,
            Rule::Hidden => Mount::EmptyFile,
        };
        mounts.insert(path.clone(), mount);
    }
    for (link, target) in layout.links.iter().filter(|(link, _)| layout.rule_for(link) == Rule::Hidden) {
        mounts.insert(link.clone(), Mount::Link(target.clone()));
    }
    if layout.rule_for(Path::new("/tmp")) == Rule::Hidden {
        mounts.insert("/tmp".into(), Mount::Scratch);
    }
    mounts.extend([("/dev".into(), Mount::Devices), ("/proc".into(), Mount::Processes)]);
    if nix::unistd::geteuid().is_root() {
        let present = KERNEL_CONTROLS.iter().map(PathBuf::from).filter(|path| path.exists());
        mounts.extend(present.map(|path| (path, Mount::ReadOnly)));
    }
    mounts
}

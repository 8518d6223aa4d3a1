//! User, mount, PID, IPC and network namespaces of okstra's own making, which need nothing installed.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{ForkResult, getegid, geteuid, pivot_root};

use super::mounts::{self, Mount};
use super::{doing, kernel};
use crate::sandbox::Policy;

/// Where the machine's files and the command's are, while the second are put together.
const OLD: &str = "/old";
const NEW: &str = "/new";

const DEVICES: &[&str] = &["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: &[(&str, &str)] = &[
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

pub fn run(policy: &Policy, argv: &[OsString]) -> io::Result<u8> {
    enter(policy.network)?;
    let (fatal_signal, writer) = io::pipe()?;
    // Only a child enters the new PID namespace.
    if let ForkResult::Parent { child } = kernel::fork()? {
        drop(writer);
        return super::follow_init(child, fatal_signal);
    }
    drop(fatal_signal);
    replace_root(policy)?;
    super::run_as_init(policy, argv, writer)
}

fn enter(keeps_network: bool) -> io::Result<()> {
    let (user, group) = (geteuid(), getegid());
    let mut kinds = CloneFlags::CLONE_NEWUSER
        | CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWIPC;
    kinds.set(CloneFlags::CLONE_NEWNET, !keeps_network);
    unshare(kinds).map_err(doing("creating them"))?;
    let maps = [
        ("setgroups", "deny".into()),
        ("uid_map", format!("{user} {user} 1")),
        ("gid_map", format!("{group} {group} 1")),
    ];
    for (file, content) in maps {
        fs::write(Path::new("/proc/self").join(file), content).map_err(doing(file))?;
    }
    if keeps_network { Ok(()) } else { kernel::start_loopback().map_err(doing("starting the loopback")) }
}

fn replace_root(policy: &Policy) -> io::Result<()> {
    let (mounts, cwd) = (mounts::of(policy), env::current_dir()?);
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)
        .map_err(doing("mounting"))?;
    // Any folder will do for a root to work in: once it is the root, what it covered shows again under `OLD`.
    let workshop = Path::new("/tmp");
    mount_new("tmpfs", workshop, "mode=700")?;
    fs::create_dir(below(workshop, OLD))?;
    pivot_root(workshop, &below(workshop, OLD)).map_err(doing("changing the root"))?;
    mount_new("tmpfs", Path::new(NEW), "mode=755")?;

    for (path, what) in &mounts {
        place(what, &below(OLD, path), &below(NEW, path)).map_err(doing(&path.to_string_lossy()))?;
    }
    for (path, _) in mounts.iter().filter(|(_, what)| **what == Mount::EmptyFolder) {
        kernel::make_read_only(&below(NEW, path), false)?;
    }
    kernel::make_read_only(Path::new(NEW), false)?;

    env::set_current_dir(NEW)?;
    pivot_root(".", ".")?;
    umount2(".", MntFlags::MNT_DETACH)?;
    env::set_current_dir(cwd)
}

fn below(top: impl AsRef<Path>, absolute: impl AsRef<Path>) -> PathBuf {
    top.as_ref().join(absolute.as_ref().strip_prefix("/").unwrap_or(absolute.as_ref()))
}

fn place(what: &Mount, source: &Path, at: &Path) -> io::Result<()> {
    match what {
        Mount::Writable => bind(source, at),
        Mount::ReadOnly => bind_read_only(source, at),
        Mount::EmptyFile => bind_read_only(&below(OLD, "/dev/null"), at),
        Mount::EmptyFolder => mount_new("tmpfs", at, "mode=755"),
        Mount::Scratch => mount_new("tmpfs", at, "mode=1777"),
        Mount::Processes => mount_new("proc", at, ""),
        Mount::Link(target) => create_parent(at).and_then(|()| symlink(target, at)),
        Mount::Devices => {
            mount_new("tmpfs", at, "mode=755")?;
            // A device can still be written through a read-only mount, but its owner cannot change its mode.
            DEVICES.iter().try_for_each(|name| bind_read_only(&source.join(name), &at.join(name)))?;
            DEVICE_LINKS.iter().try_for_each(|(name, target)| symlink(target, at.join(name)))?;
            fs::create_dir(at.join("shm"))?;
            mount_new("devpts", &at.join("pts"), "newinstance,ptmxmode=0666,mode=620")
        }
    }
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

fn mount_new(kind: &str, at: &Path, options: &str) -> io::Result<()> {
    fs::create_dir_all(at)?;
    let flags = match kind {
        "proc" => MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC,
        _ => MsFlags::MS_NOSUID,
    };
    Ok(mount(Some(kind), at, Some(kind), flags, Some(options))?)
}

fn bind(source: &Path, at: &Path) -> io::Result<()> {
    if source.is_dir() {
        fs::create_dir_all(at)?;
    } else if !at.exists() {
        create_parent(at)?;
        fs::File::create_new(at)?;
    }
    Ok(mount(Some(source), at, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>)?)
}

fn bind_read_only(source: &Path, at: &Path) -> io::Result<()> {
    bind(source, at).and_then(|()| kernel::make_read_only(at, true))
}

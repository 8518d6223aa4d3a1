//! Landlock lets a command change the mode, owner and times of any file of the user's, and so turn a git hook off.
//! seccomp hands those calls to a thread outside the sandbox, which makes the change itself if the file is writable.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, open};
use nix::libc;
use nix::sys::stat::{FchmodatFlags, Mode, UtimensatFlags, fchmodat, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{Gid, Uid, fchownat};

use super::kernel::Listener;
use crate::sandbox::policy::{Layout, Rule};

/// Calls that are too new for libc to name. Their numbers are the same on every architecture.
const FCHMODAT2: i64 = 452;
const SETXATTRAT: i64 = 463;
const REMOVEXATTRAT: i64 = 466;
const FILE_SETATTR: i64 = 469;

pub const GUARDED: &[i64] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
];

/// Extended attributes, which programs expect some file systems to lack, and calls that libc has replaced.
pub const UNSUPPORTED: &[i64] = &[
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    SETXATTRAT,
    REMOVEXATTRAT,
    FILE_SETATTR,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

/// Call it before this thread is confined, and send the listener afterwards.
pub fn start_guard(layout: Layout) -> mpsc::Sender<Listener> {
    let (sender, receiver) = mpsc::channel::<Listener>();
    std::thread::spawn(move || {
        let Ok(listener) = receiver.recv() else { return };
        loop {
            match listener.next_call() {
                Ok(call) => listener.answer(&call, Caller(call.pid).carry_out(&call.data, &layout)),
                // The caller was killed as it waited.
                Err(Errno::ENOENT | Errno::EINTR) => {}
                Err(_) => return,
            }
        }
    });
    sender
}

/// A file as a call names it. The numbers are the call's raw arguments.
struct Named {
    folder: u64,
    /// The address of its path. With none, `folder` is the file itself.
    path: Option<u64>,
    flags: u64,
}

enum Change {
    Mode(u64),
    Owner(u64, u64),
    /// The address of two times, or 0 for the present.
    Times(u64),
}

fn decode(call: &libc::seccomp_data) -> nix::Result<(Named, Change)> {
    let [first, second, third, fourth, fifth, _] = call.args;
    let open_file = Named { folder: first, path: None, flags: 0 };
    let in_folder = |flags| Named { folder: first, path: Some(second), flags };
    #[cfg(target_arch = "x86_64")]
    let by_path =
        |flags: i32| Named { folder: libc::AT_FDCWD as u64, path: Some(first), flags: flags as u64 };
    Ok(match i64::from(call.nr) {
        libc::SYS_fchmod => (open_file, Change::Mode(second)),
        libc::SYS_fchmodat => (in_folder(0), Change::Mode(third)),
        FCHMODAT2 => (in_folder(fourth), Change::Mode(third)),
        libc::SYS_fchown => (open_file, Change::Owner(second, third)),
        libc::SYS_fchownat => (in_folder(fifth), Change::Owner(third, fourth)),
        libc::SYS_utimensat if second == 0 => (open_file, Change::Times(third)),
        libc::SYS_utimensat => (in_folder(fourth), Change::Times(third)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (by_path(0), Change::Mode(second)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => (by_path(0), Change::Owner(second, third)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (by_path(libc::AT_SYMLINK_NOFOLLOW), Change::Owner(second, third)),
        _ => return Err(Errno::ENOSYS),
    })
}

/// A confined thread, by its id.
struct Caller(u32);

impl Caller {
    /// The file is opened once, and both checked and changed through that descriptor, so it cannot be swapped between.
    fn carry_out(&self, call: &libc::seccomp_data, layout: &Layout) -> nix::Result<()> {
        let (named, change) = decode(call)?;
        let file = self.open(&named)?;
        let held = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        if !fs::read_link(&held).is_ok_and(|real| layout.rule_for(&real) == Rule::Write) {
            return Err(Errno::EACCES);
        }
        match change {
            Change::Mode(mode) => {
                fchmodat(AT_FDCWD, &held, Mode::from_bits_truncate(mode as u32), FchmodatFlags::FollowSymlink)
            }
            Change::Owner(user, group) => {
                let (user, group) = (Uid::from_raw(user as u32), Gid::from_raw(group as u32));
                fchownat(AT_FDCWD, &held, Some(user), Some(group), AtFlags::empty())
            }
            Change::Times(address) => {
                let [accessed, modified] = self.times_at(address)?;
                utimensat(AT_FDCWD, &held, &accessed, &modified, UtimensatFlags::FollowSymlink)
            }
        }
    }

    fn open(&self, named: &Named) -> nix::Result<OwnedFd> {
        let process = PathBuf::from(format!("/proc/{}", self.0));
        let folder = match named.folder as i32 {
            libc::AT_FDCWD => process.join("cwd"),
            descriptor => process.join(format!("fd/{descriptor}")),
        };
        let has = |flag: i32| named.flags as i32 & flag != 0;
        let mut flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
        let path = match named.path.map(|address| self.path_at(address)).transpose()? {
            Some(path) if !path.as_os_str().is_empty() => {
                flags.set(OFlag::O_NOFOLLOW, has(libc::AT_SYMLINK_NOFOLLOW));
                // libc names an open file this way, and here `self` would be okstra.
                path.strip_prefix("/proc/self").map_or(folder.join(&path), |rest| process.join(rest))
            }
            Some(_) if !has(libc::AT_EMPTY_PATH) => return Err(Errno::ENOENT),
            Some(_) | None => folder,
        };
        open(&path, flags, Mode::empty())
    }

    fn path_at(&self, address: u64) -> nix::Result<PathBuf> {
        let bytes = self.memory(address, libc::PATH_MAX as usize)?;
        let text = CStr::from_bytes_until_nul(&bytes).map_err(|_| Errno::ENAMETOOLONG)?;
        Ok(Path::new(OsStr::from_bytes(text.to_bytes())).into())
    }

    fn times_at(&self, address: u64) -> nix::Result<[TimeSpec; 2]> {
        if address == 0 {
            return Ok([TimeSpec::UTIME_NOW; 2]);
        }
        let bytes = self.memory(address, 4 * size_of::<i64>())?;
        let numbers: Vec<_> = bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes).collect();
        let [seconds, nanoseconds, later_seconds, later_nanoseconds] = numbers[..] else {
            return Err(Errno::EFAULT);
        };
        Ok([TimeSpec::new(seconds, nanoseconds), TimeSpec::new(later_seconds, later_nanoseconds)])
    }

    /// Fewer than `length` bytes, if its memory ends before.
    fn memory(&self, address: u64, length: usize) -> nix::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let read = File::open(format!("/proc/{}/mem", self.0))
            .and_then(|memory| memory.read_at(&mut bytes, address));
        bytes.truncate(read.map_err(|_| Errno::EFAULT)?);
        Ok(bytes)
    }
}

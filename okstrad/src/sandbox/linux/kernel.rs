//! The system calls that no crate of ours wraps safely.
#![allow(unsafe_code, reason = "raw system calls")]

use std::ffi::CString;
use std::net::UdpSocket;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{io, mem, ptr};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::unistd::ForkResult;

pub fn fork() -> io::Result<ForkResult> {
    // SAFETY: `okstrad confine` has started no thread, so the child may do all that its parent could.
    Ok(unsafe { nix::unistd::fork() }?)
}

/// Takes a descriptor that this process was started with, and keeps it from its children.
pub fn inherited(descriptor: i32) -> io::Result<OwnedFd> {
    // SAFETY: the parent left it open for this call, which is made once.
    let owned = unsafe { OwnedFd::from_raw_fd(descriptor) };
    fcntl(&owned, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    Ok(owned)
}

/// For good: no program that is run afterwards gets one back, even for root.
pub fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    nix::sys::prctl::set_no_new_privs()?;
    let (mut header, no_capabilities) = ([VERSION_3, 0], [0_u32; 6]);
    // SAFETY: the arrays have the layouts of the header and of version 3's two sets.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), no_capabilities.as_ptr()) })?;
    Ok(())
}

pub fn make_read_only(mount_point: &Path, with_mounts_below: bool) -> io::Result<()> {
    let path = CString::new(mount_point.as_os_str().as_bytes())?;
    let flags = if with_mounts_below { libc::AT_RECURSIVE } else { 0 };
    let change =
        libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    // SAFETY: both pointers are to live values, and the size is that of the second.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
            &change,
            size_of_val(&change),
        )
    })?;
    Ok(())
}

pub fn start_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    // SAFETY: all zeroes are a valid request.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: the request is of the type that this operation reads.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })?;
    Ok(())
}

/// The version of the kernel's Landlock, or 0 if it has none.
pub fn landlock_version() -> i64 {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0, ASK_FOR_VERSION) }.max(0)
}

/// The system calls that a seccomp filter holds until they are answered.
pub struct Listener(OwnedFd);

impl Listener {
    /// Applies the filter to this thread and to what it starts.
    pub fn install(filter: &[seccompiler::sock_filter]) -> io::Result<Self> {
        let program =
            libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
        // SAFETY: the kernel copies `len` instructions, which have the layout of its own.
        let descriptor = Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) })?;
        // SAFETY: it was just opened, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(descriptor as i32) }))
    }

    pub fn next_call(&self) -> nix::Result<libc::seccomp_notif> {
        // SAFETY: all zeroes are valid, and the kernel demands them.
        let mut call: libc::seccomp_notif = unsafe { mem::zeroed() };
        // SAFETY: `call` is of the type that this operation writes.
        Errno::result(unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) })?;
        Ok(call)
    }

    /// It does nothing if the caller has been killed since.
    pub fn answer(&self, call: &libc::seccomp_notif, outcome: nix::Result<()>) {
        let error = outcome.map_or_else(|errno| -(errno as i32), |()| 0);
        let answer = libc::seccomp_notif_resp { id: call.id, val: 0, error, flags: 0 };
        // SAFETY: `answer` is of the type that this operation reads.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
    }
}

//! What the client and the daemon must agree on: the protocol number, where the socket is, and how cmux is called.

pub mod cmux;
pub mod frozen;

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

// The unwinder is linked in, since loading it as a library takes a tenth of a short command's time.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
#[expect(unsafe_code, reason = "the block declares nothing")]
unsafe extern "C" {}

/// Raised only when an older client or daemon could misread the other.
pub const PROTOCOL: u64 = 1;
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The exit code by which `okstrad local` says that the command is the daemon's, and that one is running.
pub const ASK_THE_DAEMON: u8 = 75;

/// The longest socket path that macOS takes. Linux takes four bytes more.
const MAX_SOCKET_PATH: usize = 103;

pub fn home_dir() -> io::Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = variable("OKSTRA_HOME").or_else(|| Some(variable("HOME")?.join(".okstra")));
    std::path::absolute(home.ok_or_else(|| io::Error::other("neither OKSTRA_HOME nor HOME is set"))?)
}

/// The socket of an existing home. It depends on no variable, so that a service and a shell agree on it.
pub fn socket_path(home: &Path) -> io::Result<PathBuf> {
    let home = home.canonicalize()?;
    let inside = home.join("okstrad.sock");
    if inside.as_os_str().len() <= MAX_SOCKET_PATH {
        return Ok(inside);
    }
    // FNV-1a: the standard hasher may change between Rust releases, and this name must not.
    let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = home.as_os_str().as_bytes().iter().fold(0xcbf2_9ce4_8422_2325, mix);
    Ok(format!("/tmp/okstra-{}-{hash:016x}/okstrad.sock", home.metadata()?.uid()).into())
}

/// Callers send their environment to the socket, so nobody else may have been able to put it there.
pub fn require_private(socket: &Path, home: &Path) -> io::Result<()> {
    let folder = socket.parent().unwrap_or(socket);
    let found = folder.symlink_metadata()?;
    if found.is_dir() && found.uid() == home.metadata()?.uid() && found.mode() & 0o022 == 0 {
        return Ok(());
    }
    Err(io::Error::other(format!("{} is not a private folder of this user", folder.display())))
}

pub fn connect(home: &Path) -> io::Result<UnixStream> {
    let socket = socket_path(home)?;
    require_private(&socket, home)?;
    UnixStream::connect(socket)
}

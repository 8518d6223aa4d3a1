//! The listening socket: the daemon's own, or the one that systemd opened for it.

use std::io::Write;
use std::os::fd::FromRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use serde_json::json;

use crate::server::message::REFUSED_CODE;
use crate::support::error::{Error, IoContext, Result};
use crate::support::files;
use crate::support::home::Home;

pub struct Socket {
    pub listener: tokio::net::UnixListener,
    /// The file that this daemon made, and its inode.
    own_file: Option<(PathBuf, Option<u64>)>,
}

fn inode(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().map(|found| found.ino())
}

impl Socket {
    pub fn bind(home: &Home) -> Result<Self> {
        let path = home.socket()?;
        path.parent().map(files::create_private_dir).transpose()?;
        okstra::require_private(&path, home.root()).while_trying("use", &path)?;
        files::if_present(std::fs::remove_file(&path)).while_trying("remove", &path)?;
        let listener = tokio::net::UnixListener::bind(&path).while_trying("listen on", &path)?;
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o600))
            .while_trying("protect", &path)?;
        Ok(Self { listener, own_file: Some((path.clone(), inode(&path))) })
    }

    pub fn adopt(activated: &UnixListener) -> Result<Self> {
        let listener = activated.try_clone().and_then(tokio::net::UnixListener::from_std);
        Ok(Self { listener: listener.map_err(Error::internal)?, own_file: None })
    }

    /// Whether this daemon's file was deleted or replaced, with nobody else listening there.
    pub fn is_unreachable(&self) -> bool {
        self.own_file.as_ref().is_some_and(|(path, _)| std::os::unix::net::UnixStream::connect(path).is_err())
    }

    /// Removes the file, unless systemd has put its own in that place.
    pub fn close(self) {
        if let Some((path, _)) = self.own_file.as_ref().filter(|(path, made)| inode(path) == *made) {
            let _ = std::fs::remove_file(path);
        }
    }
}

/// The socket that systemd opened for this process, if it did.
#[expect(unsafe_code, reason = "a descriptor is passed by its number")]
pub fn activated() -> Result<Option<UnixListener>> {
    let Some(descriptor) = sd_notify::listen_fds().map_err(Error::internal)?.next() else { return Ok(None) };
    // SAFETY: LISTEN_PID names this process, so the descriptor is open, and nothing else has taken it.
    let listener = unsafe { UnixListener::from_raw_fd(descriptor) };
    fcntl(&listener, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).map_err(Error::internal)?;
    listener.set_nonblocking(true).map_err(Error::internal)?;
    Ok(Some(listener))
}

/// Tells the clients in systemd's queue why nobody will serve them. They would otherwise wait for ever.
pub fn reject_queued_clients(activated: &UnixListener, error: &Error) {
    let data = json!({"kind": error.kind, "hint": error.hint, "serving": false});
    let refusal = json!({"code": REFUSED_CODE, "message": error.message, "data": data});
    for mut client in activated.incoming().map_while(Result::ok) {
        let _ = writeln!(client, "{}", json!({"jsonrpc": "2.0", "id": null, "error": refusal}));
    }
}

//! bubblewrap, which some systems allow the namespaces that they deny other programs.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::mounts::{self, Mount};
use crate::sandbox::{Policy, Sandbox};
use crate::support::own_program;

pub fn run(sandbox: &Sandbox, argv: &[OsString]) -> io::Result<u8> {
    let program = sandbox.bubblewrap.as_ref().ok_or_else(|| io::Error::other("it is not installed"))?;
    let okstrad = own_program().map_err(|error| io::Error::other(error.message.clone()))?;
    let mut policy = sandbox.policy.clone();
    policy.read.push(okstrad.clone().into());

    let mut command = Command::new(program);
    command
        .args(["--unshare-all", "--as-pid-1", "--cap-drop", "ALL"])
        .args(policy.network.then_some("--share-net"));
    add_mounts(&mut command, &policy);
    command.arg("--chdir").arg(std::env::current_dir()?);

    let (fatal_signal, writer) = io::pipe()?;
    fcntl(&writer, FcntlArg::F_SETFD(FdFlag::empty()))?;
    // The mounts decide what can be read. The rest is short enough for an argument.
    let rest =
        Sandbox { policy: Policy { read: Vec::new(), hidden: Vec::new(), ..policy }, ..sandbox.clone() };
    command.args(["--", &okstrad, "confine", "--inside", &writer.as_raw_fd().to_string()]);
    command.arg(serde_json::to_string(&rest)?).arg("--").args(argv);
    let child = super::start(&mut command)?;
    drop(writer);
    super::follow_init(child, fatal_signal)
}

fn add_mounts(command: &mut Command, policy: &Policy) {
    let mounts = mounts::of(policy);
    for (path, mount) in &mounts {
        match mount {
            Mount::ReadOnly => command.arg("--ro-bind").arg(path),
            Mount::Writable => command.arg("--bind").arg(path),
            Mount::EmptyFolder | Mount::Scratch => command.arg("--tmpfs"),
            Mount::EmptyFile => command.args(["--dev-bind", "/dev/null"]),
            Mount::Devices => command.arg("--dev"),
            Mount::Processes => command.arg("--proc"),
            Mount::Link(target) => command.arg("--symlink").arg(target),
        };
        command.arg(path);
    }
    let empty =
        mounts.iter().filter(|(_, mount)| **mount == Mount::EmptyFolder).map(|(path, _)| path.as_path());
    for folder in empty.chain([Path::new("/")]) {
        command.arg("--remount-ro").arg(folder);
    }
}

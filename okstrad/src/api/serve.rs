//! `okstrad serve`. Invariant: one daemon serves a home. It holds a lock for life, and only the holder touches the socket.

use std::fs::File;
use std::io::Write;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tracing_appender::rolling::{RollingFileAppender, Rotation};

use super::{connection, methods};
use crate::driver;
use crate::ops::{App, maintenance};
use crate::store::Store;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::files;
use crate::support::home::Home;
use crate::workers::processes::Identity;

/// Held from before the daemon's lock is taken until the socket is bound, so that a rival can wait for the outcome.
pub const STARTING_LOCK: &str = "starting";
/// Holds the daemon's identity.
pub const DAEMON_LOCK: &str = "daemon";
pub const LOG_PREFIX: &str = "okstrad";
/// What a detached daemon tells its starter, unless it has an error to tell.
pub const READY: &str = "ready";
pub const ALREADY_RUNNING: &str = "already running";
const LOG_DAYS_KEPT: usize = 7;

#[derive(clap::Args)]
pub struct Options {
    /// Log to stderr, for a service manager, instead of a file in the home
    #[arg(long)]
    log_to_stderr: bool,
    /// Leave the starter's session and descriptors, and tell it on stdout how the start went
    #[arg(long, hide = true)]
    detach: bool,
}

pub fn run(options: &Options) -> Result<()> {
    if options.detach {
        leave_the_starter();
    }
    let outcome = start(options);
    match &outcome {
        Err(error) if options.detach => {
            drop(writeln!(std::io::stdout(), "{}", serde_json::to_string(error)?))
        }
        Err(_) | Ok(()) => {}
    }
    outcome
}

fn leave_the_starter() {
    let _ = nix::unistd::setsid();
    // An inherited pipe would keep whoever reads it waiting for as long as the daemon lives.
    let listed = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        let _ = nix::unistd::close(descriptor);
    }
}

fn start(options: &Options) -> Result<()> {
    let activated = activated_listener()?;
    let home = Home::create()?;
    std::env::set_current_dir("/").while_trying("enter", "/".as_ref())?;
    let starting = files::lock(&home.lock(STARTING_LOCK))?;
    let Some(mut held) = files::try_lock(&home.lock(DAEMON_LOCK))? else {
        if options.detach {
            return writeln!(std::io::stdout(), "{ALREADY_RUNNING}").map_err(Error::internal);
        }
        return Err(Error::new(Kind::Daemon, format!("a daemon already serves {}", home.root().display()))
            .hint("Stop it with `okstra daemon stop`."));
    };
    let identity = serde_json::to_string(&Identity::of(std::process::id()))?;
    // Padded and written in place, which needs no new space on a full disk.
    held.write_all(format!("{identity:<100}").as_bytes()).while_trying("write", &home.lock(DAEMON_LOCK))?;
    start_logging(&home, options)?;

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .map_err(Error::internal)?;
    let served = runtime.block_on(serve(home, activated, starting, options));
    // Threads that wait for monitors would hold up an orderly shutdown, and the next daemon adopts those.
    runtime.shutdown_background();
    // Released by the exit, when no thread of this daemon can act any more.
    std::mem::forget(held);
    served
}

/// The socket that systemd opened for this process, if it did.
#[expect(unsafe_code, reason = "a descriptor is passed by its number")]
fn activated_listener() -> Result<Option<UnixListener>> {
    let Some(descriptor) = sd_notify::listen_fds().map_err(Error::internal)?.next() else { return Ok(None) };
    // SAFETY: LISTEN_PID names this process, so the descriptor is open, and nothing else has taken it.
    let listener = unsafe { UnixListener::from_raw_fd(descriptor) };
    fcntl(&listener, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).map_err(Error::internal)?;
    Ok(Some(listener))
}

fn start_logging(home: &Home, options: &Options) -> Result<()> {
    let logger = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::INFO)
        .with_target(false)
        .log_internal_errors(false);
    if options.log_to_stderr || std::env::var_os("NOTIFY_SOCKET").is_some() {
        logger.with_writer(std::io::stderr).init();
    } else {
        files::create_private_dir(&home.logs())?;
        let daily = RollingFileAppender::builder().rotation(Rotation::DAILY).max_log_files(LOG_DAYS_KEPT);
        let file = daily.filename_prefix(LOG_PREFIX).filename_suffix("log").build(home.logs());
        logger
            .with_writer(file.map_err(std::io::Error::other).while_trying("write a log in", &home.logs())?)
            .init();
    }
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "a task panicked")));
    Ok(())
}

fn bind(home: &Home) -> Result<UnixListener> {
    let socket = home.socket()?;
    socket.parent().map(files::create_private_dir).transpose()?;
    okstra::require_private(&socket, home.root()).while_trying("use", &socket)?;
    files::if_present(std::fs::remove_file(&socket)).while_trying("remove", &socket)?;
    let listener = UnixListener::bind(&socket).while_trying("listen on", &socket)?;
    std::fs::set_permissions(&socket, std::fs::Permissions::from_mode(0o600))
        .while_trying("protect", &socket)?;
    Ok(listener)
}

async fn serve(home: Home, activated: Option<UnixListener>, starting: File, options: &Options) -> Result<()> {
    let listen = |kind| signal(kind).map_err(Error::internal);
    let (mut terminate, mut interrupt, mut hang_up) =
        (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?, listen(SignalKind::hangup())?);
    let app = App::new(home.clone(), Store::open(&home).await?);
    if let Err(error) = maintenance::remove_orphaned_scratch(&app).await {
        tracing::warn!(error = error.message, "cannot remove what a crash left behind");
    }
    let methods = methods::all(app.clone())?;
    let owns_socket = activated.is_none();
    let asynchronous = |listener: UnixListener| {
        listener
            .set_nonblocking(true)
            .and_then(|()| tokio::net::UnixListener::from_std(listener))
            .map_err(Error::internal)
    };
    let mut listener = asynchronous(activated.map_or_else(|| bind(&home), Ok)?)?;
    drop(starting);
    announce_ready(options)?;
    let driving = tokio::spawn(driver::drive_all(app.clone()));

    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) if stream.peer_cred().is_ok_and(|peer| peer.uid() == nix::unistd::geteuid().as_raw()) => {
                    tokio::spawn(connection::serve(stream, methods.clone()));
                }
                Ok(_) => tracing::warn!("refused a connection from another user"),
                Err(error) => {
                    // Out of descriptors, most likely, and trying again at once would spin.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
            // Sent by a client that found the daemon alive and its socket deleted, as by a cleaner of /tmp.
            _ = hang_up.recv() => if owns_socket && okstra::connect(home.root()).is_err() {
                listener = asynchronous(bind(&home)?)?;
            },
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    tracing::info!("stopping; workers go on");
    driving.abort();
    if owns_socket {
        let _ = std::fs::remove_file(home.socket()?);
    }
    Ok(())
}

fn announce_ready(options: &Options) -> Result<()> {
    tracing::info!(version = okstra::VERSION, pid = std::process::id(), "serving");
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    if options.detach {
        let _ = writeln!(std::io::stdout(), "{READY}");
        let nowhere =
            File::options().write(true).open("/dev/null").while_trying("open", "/dev/null".as_ref())?;
        nix::unistd::dup2_stdout(&nowhere).map_err(Error::internal)?;
    }
    Ok(())
}

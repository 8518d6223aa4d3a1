//! `okstrad serve`. Invariant: one daemon serves a home. It holds a lock for life, and only the holder touches the socket.

mod accept;
pub mod locks;
mod lost_home;
mod socket;

use std::fs::File;
use std::io::Write;
use std::os::fd::RawFd;
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use sd_notify::NotifyState;
use tracing_appender::rolling::{RollingFileAppender, Rotation};

use super::cli::CommandLine;
use super::methods::Methods;
use crate::driver;
use crate::engine::attempt::Runner;
use crate::runtime::app::App;
use crate::runtime::panes::keeper;
use crate::runtime::upkeep;
use crate::store::Store;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::files;
use crate::support::home::Home;
use accept::Signals;
use locks::{DAEMON_LOCK, STARTING_LOCK};
use socket::Socket;

pub const LOG_PREFIX: &str = "okstrad";
/// The line that a detached daemon writes to its parent, unless it writes an error.
pub const READY: &str = "ready";
pub const ALREADY_RUNNING: &str = "already running";
const LOG_DAYS_KEPT: usize = 7;

#[derive(clap::Args)]
pub struct Options {
    /// Log to stderr, for a service manager, instead of a file in the home
    #[arg(long)]
    log_to_stderr: bool,
    /// Stop a daemon that serves this home already, such as one that a client started, and take its place
    #[arg(long)]
    take_over: bool,
    /// Leave the parent's session, close inherited descriptors, and report the startup's outcome on stdout
    #[arg(long, hide = true)]
    detach: bool,
}

pub fn run(options: &Options, command_line: &'static CommandLine) -> Result<()> {
    if options.detach {
        detach_from_parent();
    }
    let activated = socket::activated()?;
    start(activated.as_ref(), options, command_line).inspect_err(|error| {
        let reported = error.clone().reworded(|message| format!("the daemon cannot start: {message}"));
        activated.inspect(|listener| socket::reject_queued_clients(listener, &reported));
        if options.detach {
            let _ = writeln!(std::io::stdout(), "{}", serde_json::json!(reported));
        }
    })
}

fn detach_from_parent() {
    let _ = nix::unistd::setsid();
    // An inherited pipe would keep whoever reads it waiting for as long as the daemon lives.
    let listed = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        let _ = nix::unistd::close(descriptor);
    }
}

fn start(
    activated: Option<&UnixListener>,
    options: &Options,
    command_line: &'static CommandLine,
) -> Result<()> {
    // Clients send SIGHUP to the pid in the lock file, which is written before the real handler is set up.
    signal_hook::flag::register(signal_hook::consts::SIGHUP, Arc::new(false.into()))
        .map_err(Error::internal)?;
    let home = Home::create()?;
    std::env::set_current_dir("/").while_trying("enter", "/".as_ref())?;
    let starting = files::lock(&home.lock(STARTING_LOCK))?;
    let held = if options.take_over {
        Some(locks::take_over(&home, &starting)?)
    } else {
        files::try_lock(&home.lock(DAEMON_LOCK))?
    };
    let Some(mut held) = held else {
        if options.detach {
            return writeln!(std::io::stdout(), "{ALREADY_RUNNING}").map_err(Error::internal);
        }
        return Err(Error::new(Kind::Daemon, format!("a daemon already serves {}", home.root().display()))
            .hint("Stop it with `okstra daemon stop`."));
    };
    locks::record_holder(&mut held, &home)?;
    start_logging(&home, options)?;

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .map_err(Error::internal)?;
    let served = runtime.block_on(serve(home, activated, starting, &held, options, command_line));
    // An orderly shutdown would wait for the threads that wait for monitors. The next daemon adopts those.
    runtime.shutdown_background();
    // The lock is released by the process's exit, when no thread of this daemon can still act.
    std::mem::forget(held);
    served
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

/// Counts the attempts that outlived the last daemon, before any queued one can take their slots.
async fn hold_slots_for_adoption(app: &App) -> Result<()> {
    let mut tx = app.store.read().await?;
    for run in tx.open_runs().await? {
        let invocations = tx.invocations(&run.id).await?;
        let running =
            invocations.iter().filter(|each| each.is_running()).filter_map(|each| each.open_attempt());
        running.filter(|attempt| attempt.runner == Runner::CliWrapper).for_each(|_| app.slots.hold(&run.id));
    }
    Ok(())
}

async fn serve(
    home: Home,
    activated: Option<&UnixListener>,
    starting: File,
    held: &File,
    options: &Options,
    command_line: &'static CommandLine,
) -> Result<()> {
    let signals = Signals::listen().map_err(Error::internal)?;
    let app = App::new(home.clone(), Store::open(&home).await?);
    if let Err(error) = upkeep::clear_up_forgotten(&app).await {
        tracing::warn!(error = error.message, "cannot remove what a crash left behind");
    }
    if let Err(error) = hold_slots_for_adoption(&app).await {
        tracing::warn!(error = error.message, "cannot count the attempts that are still running");
    }
    let methods = Methods { app: app.clone(), command_line };
    let socket = activated.map_or_else(|| Socket::bind(&home), Socket::adopt)?;
    drop(starting);
    announce_ready(options)?;
    let background = [
        tokio::spawn(driver::drive_all(app.clone())).abort_handle(),
        tokio::spawn(keeper::keep_all(app.clone())).abort_handle(),
        tokio::spawn(upkeep::keep_freeing_old_runs(app.clone())).abort_handle(),
    ];

    // Accepting on this thread would make every connection wait for two more threads to wake.
    let accepting = tokio::spawn(accept::until_stopped(app.clone(), socket, methods, signals));
    let socket = tokio::select! {
        stopped = accepting => Some(stopped.map_err(Error::internal)??),
        () = lost_home::until_lost(&app, held) => None,
    };
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    tracing::info!("stopping; workers go on");
    background.iter().for_each(|task| task.abort());
    match socket {
        Some(socket) => {
            socket.close();
            app.store.checkpoint_and_close().await;
        }
        None => {
            lost_home::abandon_runs(&app).await;
            // Closing the database would delete files by their names, which may be the next daemon's by now.
            std::mem::forget(app);
        }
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

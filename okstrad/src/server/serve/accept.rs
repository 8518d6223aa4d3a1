//! Accepts this user's connections until SIGTERM or SIGINT.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::socket::Socket;
use crate::runtime::app::App;
use crate::server::connection;
use crate::server::methods::Methods;
use crate::support::error::Result;

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hang_up: Signal,
}

impl Signals {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hang_up: signal(SignalKind::hangup())?,
        })
    }
}

/// Returns the socket that was listened on last.
pub async fn until_stopped(
    app: Arc<App>,
    mut socket: Socket,
    methods: Methods,
    mut signals: Signals,
) -> Result<Socket> {
    loop {
        tokio::select! {
            accepted = socket.listener.accept() => match accepted {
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
            // Sent by a client that found the daemon alive but its socket deleted, for example by a /tmp cleaner.
            _ = signals.hang_up.recv() => if socket.is_unreachable() {
                socket = Socket::bind(&app.home)?;
            },
            _ = signals.terminate.recv() => return Ok(socket),
            _ = signals.interrupt.recv() => return Ok(socket),
        }
    }
}

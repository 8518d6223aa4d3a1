//! Calls that wait for their result, each on a connection of its own.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::PathBuf;

use okstra::frozen::{self, WhileAwake};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::daemon;
use super::request::{Request, Response};
use crate::operation::registry::Operation;
use crate::server::cli::Printed;
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};
use crate::support::home::Home;

const TRIES: usize = 5;

/// Calls the daemon as if the command were typed in `cwd`, with `env`.
#[derive(Clone)]
pub struct Client {
    pub env: Env,
    pub cwd: PathBuf,
}

impl Client {
    pub fn call<O>(&self, params: O) -> Result<O::Output>
    where
        O: Operation<Output: DeserializeOwned> + Serialize + Default,
    {
        self.send(Request::of(params))?.output::<O>()
    }

    /// Runs `okstra` with these arguments.
    pub fn command(&self, argv: &[String]) -> Result<Printed> {
        let request =
            Request::command(argv).with("protocol", okstra::PROTOCOL).with("version", okstra::VERSION);
        self.send(request)?.read()
    }

    /// Starts the daemon if it is not running, and sends the request again if the daemon exits before it answers.
    fn send(&self, request: Request) -> Result<Response> {
        let line = request
            .with("callId", uuid::Uuid::new_v4().to_string())
            .with("cwd", self.cwd.to_string_lossy())
            .with_env(self.env.iter())
            .line();
        for _ in 0..TRIES {
            daemon::ensure_running(&self.env)?;
            if let Some(response) = exchange(&Home::locate()?, &line)? {
                return Ok(response);
            }
        }
        Err(Error::new(Kind::Daemon, "the daemon keeps closing the connection")
            .hint("See `okstra daemon logs`."))
    }
}

/// `None` if the daemon went away before it answered.
fn exchange(home: &Home, request: &str) -> Result<Option<Response>> {
    let Ok(mut stream) = okstra::connect(home.root()) else { return Ok(None) };
    frozen::set_timeouts(&stream);
    let _ = stream.write_all(request.as_bytes());
    match BufReader::new(WhileAwake { answers: stream, home: home.root() }).lines().next() {
        Some(Ok(line)) => Ok(serde_json::from_str(&line).ok().map(Response::of)),
        Some(Err(error)) if error.kind() == ErrorKind::TimedOut => {
            Err(Error::new(Kind::Daemon, frozen::MESSAGE).hint(frozen::HINT))
        }
        Some(Err(_)) | None => Ok(None),
    }
}

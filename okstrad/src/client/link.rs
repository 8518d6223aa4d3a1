//! A connection that stays open for a screen, and reconnects whenever the daemon comes back. No call on it blocks.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::request::{Request, Response};
use crate::engine::ids::{RunId, WorkerId};

/// While there is no daemon, nothing announces a new one, so the link polls.
const RETRY: Duration = Duration::from_millis(500);

type Writer = Arc<Mutex<UnixStream>>;

/// What the reading thread reports. The link's owner passes each one to [`Link::receive`].
pub enum Incoming {
    Connected(Writer),
    Message(Value),
    Disconnected,
    /// No daemon will come back.
    HomeDeleted,
}

/// What the screens need of an `events.event` notification, of whatever kind.
#[derive(Deserialize)]
pub struct Event {
    pub run: Option<RunId>,
    pub data: EventData,
}

#[derive(Deserialize)]
pub struct EventData {
    pub worker: Option<WorkerId>,
}

/// What a screen acts on.
pub enum Update {
    Connected,
    Event(Event),
    Response(Response),
}

pub struct Link {
    writer: Option<Writer>,
    /// It has been neither connected nor refused yet.
    is_new: bool,
    /// The methods of the queries in flight, each with the query to send once it is answered.
    in_flight: BTreeMap<&'static str, Option<Request>>,
}

fn write(writer: &Writer, line: &str) {
    let _ = writer.lock().unwrap_or_else(PoisonError::into_inner).write_all(line.as_bytes());
}

/// Calls to cmux are made on this thread, so that they do not delay drawing.
fn listen(stream: &UnixStream, report: &impl Fn(Incoming)) -> std::io::Result<()> {
    let writer = Arc::new(Mutex::new(stream.try_clone()?));
    report(Incoming::Connected(writer.clone()));
    for line in BufReader::new(stream).lines() {
        let message: Value = serde_json::from_str(&line?)?;
        match message["method"].as_str() {
            Some("panes.relay") => write(&writer, &okstra::cmux::relay(&message["params"])),
            Some("events.ended") => break,
            _ => report(Incoming::Message(message)),
        }
    }
    Ok(())
}

impl Link {
    /// `on_crash` is called when the daemon is found to have crashed, and not when it was stopped.
    pub fn open(
        home: PathBuf,
        report: impl Fn(Incoming) + Send + 'static,
        on_crash: impl Fn() + Send + 'static,
    ) -> Self {
        std::thread::spawn(move || {
            while home.exists() {
                match okstra::connect(&home) {
                    Ok(stream) => drop(listen(&stream, &report)),
                    // A daemon that was stopped has removed its socket.
                    Err(error) if error.kind() == ErrorKind::ConnectionRefused => on_crash(),
                    Err(_) => {}
                }
                report(Incoming::Disconnected);
                std::thread::sleep(RETRY);
            }
            report(Incoming::HomeDeleted);
        });
        Self { writer: None, is_new: true, in_flight: BTreeMap::new() }
    }

    pub fn is_connected(&self) -> bool {
        self.writer.is_some()
    }

    pub fn expects_an_update(&self) -> bool {
        self.is_new || (self.is_connected() && !self.in_flight.is_empty())
    }

    /// Sends the request at once, or drops it if there is no daemon.
    pub fn send(&self, request: Request) {
        if let Some(writer) = &self.writer {
            write(writer, &request.line());
        }
    }

    /// For a read. While one with the same method is in flight, only the latest repeat is kept, and is sent after it.
    pub fn query(&mut self, request: Request) {
        match self.in_flight.get_mut(request.method) {
            Some(next) => *next = Some(request),
            None => {
                self.in_flight.insert(request.method, None);
                self.send(request);
            }
        }
    }

    pub fn receive(&mut self, incoming: Incoming) -> Option<Update> {
        self.is_new = false;
        match incoming {
            Incoming::Connected(writer) => {
                self.writer = Some(writer);
                self.in_flight.clear();
                Some(Update::Connected)
            }
            Incoming::Disconnected | Incoming::HomeDeleted => {
                self.writer = None;
                None
            }
            Incoming::Message(mut message) if message["method"] == "events.event" => {
                serde_json::from_value(message["params"].take()).ok().map(Update::Event)
            }
            Incoming::Message(message) => {
                let response = Response::of(message);
                if let Some(next) = self.in_flight.remove(response.method.as_str()).flatten() {
                    self.query(next);
                }
                Some(Update::Response(response))
            }
        }
    }
}

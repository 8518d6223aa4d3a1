//! A screen's connection, which is made again whenever the daemon comes back.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Input, News, Wake};

/// With no daemon there is nothing to wake a screen, so it looks for one this often.
const RETRY: Duration = Duration::from_millis(500);

type Writer = Arc<Mutex<UnixStream>>;

pub enum Heard {
    Connected(Writer),
    Message(Value),
    Disconnected,
}

pub struct Link {
    writer: Option<Writer>,
    /// It has been neither connected nor refused yet.
    is_new: bool,
    /// The methods whose answers are awaited, each with the params to ask it with next.
    asked: BTreeMap<String, Option<Value>>,
}

fn write(writer: &Writer, line: &str) {
    let _ = writer.lock().unwrap_or_else(PoisonError::into_inner).write_all(line.as_bytes());
}

/// Calls to cmux are made here, so that they hold up no drawing.
fn listen(stream: &UnixStream, tell: impl Fn(Heard)) -> std::io::Result<()> {
    let writer = Arc::new(Mutex::new(stream.try_clone()?));
    tell(Heard::Connected(writer.clone()));
    for line in BufReader::new(stream).lines() {
        let message: Value = serde_json::from_str(&line?)?;
        match message["method"].as_str() {
            Some("panes.relay") => write(&writer, &okstra::cmux::relay(&message["params"])),
            Some("events.ended") => break,
            _ => tell(Heard::Message(message)),
        }
    }
    Ok(())
}

impl Link {
    pub(super) fn open(home: PathBuf, inbox: Sender<Wake>, revive: Box<dyn Fn() + Send>) -> Self {
        std::thread::spawn(move || {
            let tell = |heard| drop(inbox.send(Wake::Daemon(heard)));
            while home.exists() {
                match okstra::connect(&home) {
                    Ok(stream) => drop(listen(&stream, tell)),
                    // A daemon that was stopped has removed its socket.
                    Err(error) if error.kind() == ErrorKind::ConnectionRefused => revive(),
                    Err(_) => {}
                }
                tell(Heard::Disconnected);
                std::thread::sleep(RETRY);
            }
            let _ = inbox.send(Wake::User(Input::End));
        });
        Self { writer: None, is_new: true, asked: BTreeMap::new() }
    }

    pub fn is_connected(&self) -> bool {
        self.writer.is_some()
    }

    /// Whether the daemon is about to say more.
    pub fn expects_news(&self) -> bool {
        self.is_new || (self.is_connected() && !self.asked.is_empty())
    }

    /// Each call is sent, whatever others are awaited.
    pub fn call(&self, method: &str, params: Value) {
        let request = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
        self.writer.iter().for_each(|writer| write(writer, &format!("{request}\n")));
    }

    /// For a question: while it is awaited, any number of repeats become one, with the latest params.
    pub fn ask(&mut self, method: &str, params: Value) {
        match self.asked.get_mut(method) {
            Some(next) => *next = Some(params),
            None => {
                self.asked.insert(method.into(), None);
                self.call(method, params);
            }
        }
    }

    pub(super) fn take(&mut self, heard: Heard) -> Option<News> {
        self.is_new = false;
        let mut message = match heard {
            Heard::Connected(writer) => {
                (self.writer, self.asked) = (Some(writer), BTreeMap::new());
                return Some(News::Connected);
            }
            Heard::Disconnected => {
                self.writer = None;
                return None;
            }
            Heard::Message(message) => message,
        };
        if message["method"] == "events.event" {
            return Some(News::Event(message["params"].take()));
        }
        let method = message["id"].as_str()?.to_owned();
        if let Some(params) = self.asked.remove(&method).flatten() {
            self.ask(&method, params);
        }
        let error = message["error"]["message"]
            .as_str()
            .map(|fact| format!("{fact}. {}", message["error"]["data"]["hint"].as_str().unwrap_or_default()));
        Some(News::Answer(method, error.map_or_else(|| Ok(message["result"].take()), Err)))
    }
}

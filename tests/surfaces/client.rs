//! A client of the socket, in either framing. It shares no code with the daemon's codec.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::support::{PATIENCE, World};

#[derive(Clone, Copy, Debug)]
pub enum Framing {
    Lines,
    Headers,
}

pub const FRAMINGS: [Framing; 2] = [Framing::Lines, Framing::Headers];

pub struct Client {
    stream: BufReader<UnixStream>,
    framing: Framing,
}

impl Client {
    pub fn connect(world: &World, framing: Framing) -> Self {
        let stream = okstra::connect(&world.home).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { stream: BufReader::new(stream), framing }
    }

    /// A refusal can come before everything is written, so a failed write is no error.
    pub fn write(&mut self, bytes: &[u8]) {
        let _ = self.stream.get_mut().write_all(bytes);
    }

    pub fn send(&mut self, message: impl AsRef<[u8]>) {
        let message = message.as_ref();
        self.write(&match self.framing {
            Framing::Lines => [message, b"\n"].concat(),
            Framing::Headers => {
                [format!("Content-Length: {}\r\n\r\n", message.len()).as_bytes(), message].concat()
            }
        });
    }

    /// `None` once the connection has closed.
    pub fn receive_text(&mut self) -> Option<String> {
        let mut line = String::new();
        self.stream.read_line(&mut line).ok().filter(|_| line.ends_with('\n'))?;
        if let Framing::Lines = self.framing {
            return Some(line);
        }
        let length: usize = line.strip_prefix("Content-Length: ").expect(&line).trim_end().parse().unwrap();
        let mut rest = vec![0; length + 2];
        self.stream.read_exact(&mut rest).ok()?;
        Some(String::from_utf8(rest).unwrap().strip_prefix("\r\n").unwrap().into())
    }

    pub fn receive(&mut self) -> Option<Value> {
        self.receive_text().map(|text| serde_json::from_str(&text).unwrap())
    }

    /// Stops sending, and returns everything that the daemon says before it closes the connection.
    pub fn finish(mut self) -> Vec<Value> {
        let _ = self.stream.get_ref().shutdown(Shutdown::Write);
        std::iter::from_fn(|| self.receive()).collect()
    }

    /// The next message must be the result.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}).to_string());
        let mut response = self.receive().expect("a response");
        assert!(response["id"] == method && response.get("result").is_some(), "{response}");
        response["result"].take()
    }

    /// The next message must be an event.
    #[track_caller]
    pub fn event(&mut self) -> Option<Value> {
        let mut message = self.receive()?;
        assert!(message["method"] == "events.event" && message.get("id").is_none(), "{message}");
        message["params"].as_object_mut().unwrap().shift_remove("subscription").unwrap();
        Some(message["params"].take())
    }

    /// Up to and including the first of this kind.
    #[track_caller]
    pub fn events_until(&mut self, kind: &str) -> Vec<Value> {
        let mut events: Vec<Value> = Vec::new();
        while events.last().is_none_or(|last| last["kind"] != kind) {
            events.push(self.event().expect(kind));
        }
        events
    }
}

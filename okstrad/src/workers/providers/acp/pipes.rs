//! The agent's process, as messages in and out. Each pipe has a thread, so that neither side can block the other.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::support::text;
use crate::workers::providers::reader::MAX_EVENT_BYTES;

/// How long the agent's children may hold its output open after it has exited.
const GRACE_AFTER_EXIT: Duration = Duration::from_secs(2);

pub enum Incoming {
    Message(Value),
    Exited(u8),
}

/// Dropping the sender closes the agent's input.
pub fn start(program: &str, args: &[String]) -> io::Result<(Sender<Value>, Receiver<Incoming>)> {
    let mut agent = Command::new(program).args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, output) = agent.stdin.take().zip(agent.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let (outgoing, to_send) = mpsc::channel::<Value>();
    thread::spawn(move || {
        to_send.iter().try_for_each(|message| input.write_all(format!("{message}\n").as_bytes()))
    });

    let ((received, incoming), (reading, read_to_the_end)) = (mpsc::sync_channel(0), mpsc::channel::<()>());
    let exited = received.clone();
    thread::spawn(move || {
        let _ = copy_messages(output, &received);
        drop(reading);
    });
    thread::spawn(move || {
        let status = agent.wait().ok();
        let code = status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
        let _ = read_to_the_end.recv_timeout(GRACE_AFTER_EXIT);
        let _ = exited.send(Incoming::Exited(code.unwrap_or(1) as u8));
    });
    Ok((outgoing, incoming))
}

/// Copies each line to stdout, and passes on those that are messages.
fn copy_messages(output: ChildStdout, received: &SyncSender<Incoming>) -> io::Result<()> {
    let mut output = BufReader::new(output);
    loop {
        let mut line = Vec::new();
        if output.by_ref().take(MAX_EVENT_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        // An agent may set the terminal's title, with no line end before its next message.
        if line.starts_with(b"\x1b") {
            line = text::strip_controls(&String::from_utf8_lossy(&line)).into_bytes();
        }
        if !line.ends_with(b"\n") {
            line.push(b'\n');
        }
        io::stdout().write_all(&line)?;
        if let Ok(message) = serde_json::from_slice(&line) {
            let _ = received.send(Incoming::Message(message));
        }
    }
}

//! Captures a job's output: redacts secrets, logs it, and passes it to the provider's reader.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use jiff::Timestamp;

use super::capped_log::CappedLog;
use crate::support::error::{Error, Result};
use crate::support::limits::{MIB, RESULT_BYTES};
use crate::support::secrets::Secrets;
use crate::support::{files, text};
use crate::workers::job::{End, ExitRecord, JobDir, Output};
use crate::workers::providers::history::SavedSession;
use crate::workers::providers::{self, EventReader};

const LOG_END_BYTES: u64 = 32 * MIB as u64;
const STDERR_TAIL_BYTES: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

struct Pipe {
    source: Option<File>,
    /// Bytes held back because they may be the start of a secret.
    held: Vec<u8>,
    log: CappedLog,
}

enum Sink {
    Events(Box<EventReader>),
    Reply(Vec<u8>),
    Nothing,
}

pub struct Capture {
    dir: JobDir,
    secrets: Secrets,
    pipes: [Pipe; 2],
    sink: Sink,
    stderr_tail: Vec<u8>,
    shown_activity: String,
}

impl Capture {
    pub fn new(dir: &JobDir, output: &Output, secrets: Secrets) -> Result<Self> {
        let pipe = |path| {
            Ok::<_, Error>(Pipe {
                source: None,
                held: Vec::new(),
                log: CappedLog::open(path, LOG_END_BYTES)?,
            })
        };
        let sink = match output {
            Output::Events(name) => {
                let provider = providers::named(name)
                    .ok_or_else(|| Error::internal(format!("no adapter for {name}")))?;
                Sink::Events(Box::new(EventReader::new(provider)))
            }
            Output::Reply => Sink::Reply(Vec::new()),
            Output::LogOnly => Sink::Nothing,
        };
        let pipes = [pipe(dir.stdout())?, pipe(dir.stderr())?];
        Ok(Self {
            dir: dir.clone(),
            secrets,
            pipes,
            sink,
            stderr_tail: Vec::new(),
            shown_activity: String::new(),
        })
    }

    pub fn attach(&mut self, stdout: Option<OwnedFd>, stderr: Option<OwnedFd>) {
        self.pipes[Stream::Stdout as usize].source = stdout.map(File::from);
        self.pipes[Stream::Stderr as usize].source = stderr.map(File::from);
    }

    /// The pipes that are still open.
    pub fn pipes(&self) -> Vec<(Stream, BorrowedFd<'_>)> {
        let streams = [Stream::Stdout, Stream::Stderr].into_iter().zip(&self.pipes);
        streams.filter_map(|(stream, pipe)| Some((stream, pipe.source.as_ref()?.as_fd()))).collect()
    }

    pub fn has_final_event(&self) -> bool {
        matches!(&self.sink, Sink::Events(reader) if reader.state().outcome.is_some())
    }

    pub fn saved_session(&self) -> Option<&SavedSession> {
        match &self.sink {
            Sink::Events(reader) => reader.state().saved_session.as_ref(),
            Sink::Reply(_) | Sink::Nothing => None,
        }
    }

    pub fn has_unrecoverable_fault(&self) -> bool {
        matches!(&self.sink, Sink::Events(reader) if reader.state().unrecoverable.is_some())
    }

    pub fn read(&mut self, stream: Stream) {
        let pipe = &mut self.pipes[stream as usize];
        let mut chunk = [0; 64 * 1024];
        match pipe.source.as_mut().map(|source| source.read(&mut chunk)) {
            Some(Err(error)) if error.kind() == ErrorKind::Interrupted => {}
            None | Some(Ok(0) | Err(_)) => pipe.source = None,
            Some(Ok(count)) => {
                let redacted = self.secrets.hide_chunk(&mut pipe.held, &chunk[..count]);
                self.consume(stream, &redacted);
            }
        }
    }

    fn consume(&mut self, stream: Stream, bytes: &[u8]) {
        self.pipes[stream as usize].log.append(bytes);
        match (stream, &mut self.sink) {
            (Stream::Stderr, sink) => {
                self.stderr_tail.extend_from_slice(bytes);
                self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_TAIL_BYTES));
                if !matches!(sink, Sink::Events(_)) {
                    let tail = String::from_utf8_lossy(&self.stderr_tail).into_owned();
                    self.publish_activity(tail.trim_end().lines().last().unwrap_or(""));
                }
            }
            (Stream::Stdout, Sink::Events(reader)) => {
                reader.feed(bytes);
                let activity = reader.state().activity.clone();
                self.publish_activity(&activity);
            }
            (Stream::Stdout, Sink::Reply(reply)) => {
                reply.extend_from_slice(&bytes[..bytes.len().min(RESULT_BYTES + 1 - reply.len())]);
            }
            (Stream::Stdout, Sink::Nothing) => {}
        }
    }

    fn publish_activity(&mut self, activity: &str) {
        let activity = text::clip(activity, 120);
        if activity != self.shown_activity {
            let _ = std::fs::write(self.dir.activity(), &activity);
            self.shown_activity = activity;
        }
    }

    /// The exit record, and the reply: the result file if the worker wrote one, else its final message.
    pub fn finish(mut self, end: End) -> (ExitRecord, Vec<u8>) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            let held = std::mem::take(&mut self.pipes[stream as usize].held);
            self.consume(stream, &self.secrets.hide_bytes(held));
        }
        self.pipes.into_iter().for_each(|pipe| pipe.log.close());
        let stderr_tail = String::from_utf8_lossy(&self.stderr_tail).into_owned();
        let mut record = ExitRecord {
            end,
            ended_at: Timestamp::now(),
            fault: None,
            served_models: Vec::new(),
            usage: None,
            reads: None,
            stderr_tail,
        };
        let message = match self.sink {
            Sink::Events(reader) => {
                let shows_reads = reader.provider.shows_reads;
                let state = reader.finish();
                record.fault = state.fault(&record.end, &record.stderr_tail);
                (record.served_models, record.usage) = (state.served_models, state.usage);
                record.reads = shows_reads.then_some(state.reads.completed);
                state.message.into_bytes()
            }
            Sink::Reply(stdout) => {
                record.fault = providers::command_fault(&record.end, &record.stderr_tail, &stdout);
                stdout
            }
            Sink::Nothing => Vec::new(),
        };
        let written = files::read_up_to(&self.dir.result(), RESULT_BYTES).unwrap_or_default();
        let reply = if written.trim_ascii().is_empty() { message } else { written };
        let oversized = reply.len() > RESULT_BYTES;
        let mut reply = self.secrets.hide_bytes(reply);
        if oversized {
            // Redaction can shorten the reply, and a truncated reply must not then look complete.
            reply.resize(RESULT_BYTES + 1, b' ');
        }
        (record, reply)
    }
}

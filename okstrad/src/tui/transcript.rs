//! What one worker has done, in readable lines, from the ends of its logs.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use ratatui::style::Style;

use super::labels;
use super::pager::Lines;
use crate::commands::runs::overview::{AttemptNow, WorkerNow};
use crate::engine::ids::AttemptId;
use crate::support::{files, text};
use crate::workers::job::JobDir;
use crate::workers::providers::{self, EventReader};

/// If a log has grown by more than this, only its end is read.
const MAX_BYTES_PER_READ: u64 = 512 * 1024;
const LINES_KEPT: usize = 300;
const LINE_BYTES: usize = 1000;
const ATTEMPTS_KEPT: usize = 8;

struct Tail {
    path: PathBuf,
    offset: u64,
    /// A line that has not ended yet.
    unfinished: Vec<u8>,
}

impl Tail {
    fn of(path: PathBuf) -> Self {
        Self { path, offset: 0, unfinished: Vec::new() }
    }

    /// The complete lines that were added since the last read.
    fn read_new_lines(&mut self) -> Vec<u8> {
        let size = files::size(&self.path);
        let start = self.offset.max(size.saturating_sub(MAX_BYTES_PER_READ));
        let mut bytes = vec![0; size.saturating_sub(start) as usize];
        if bytes.is_empty()
            || File::open(&self.path).and_then(|log| log.read_exact_at(&mut bytes, start)).is_err()
        {
            return Vec::new();
        }
        if start > self.offset || self.unfinished.len() as u64 > MAX_BYTES_PER_READ {
            self.unfinished.clear();
        }
        self.offset = size;
        self.unfinished.extend(bytes);
        let whole = memchr::memrchr(b'\n', &self.unfinished).map_or(0, |end| end + 1);
        self.unfinished.drain(..whole).collect()
    }
}

/// What a terminal would be left showing, since a progress bar writes over itself.
fn readable(line: &[u8]) -> String {
    let shown = line.trim_ascii_end().rsplit(|byte| *byte == b'\r').next().unwrap_or_default();
    text::strip_controls(&String::from_utf8_lossy(&shown[..shown.len().min(LINE_BYTES)]))
}

struct AttemptLog {
    stdout: Tail,
    stderr: Tail,
    /// For a built-in provider, whose stdout is a stream of events.
    reader: Option<EventReader>,
    /// Stdout has reached the worker's JSON result, which is not shown.
    reached_result: bool,
    lines: VecDeque<String>,
}

impl AttemptLog {
    fn add(&mut self, line: String) {
        if !line.trim().is_empty() && self.lines.back() != Some(&line) {
            self.lines.push_back(line);
            self.lines.drain(..self.lines.len().saturating_sub(LINES_KEPT));
        }
    }

    fn catch_up(&mut self) {
        self.stderr.read_new_lines().split(|byte| *byte == b'\n').for_each(|line| self.add(readable(line)));
        for line in self.stdout.read_new_lines().split_inclusive(|byte| *byte == b'\n') {
            self.reached_result |= line.starts_with(b"{") || line.starts_with(b"```json");
            let shown = match &mut self.reader {
                Some(reader) => {
                    reader.feed(line);
                    text::one_line(&reader.state().activity)
                }
                None if self.reached_result => String::new(),
                None => readable(line),
            };
            self.add(shown);
        }
    }
}

#[derive(Default)]
pub struct Transcript(BTreeMap<AttemptId, AttemptLog>);

impl Transcript {
    pub fn lines(&mut self, worker: &WorkerNow) -> Lines {
        let shown = &worker.attempts[worker.attempts.len().saturating_sub(ATTEMPTS_KEPT)..];
        self.0.retain(|id, _| shown.iter().any(|attempt| attempt.row.id == *id));
        shown.iter().flat_map(|attempt| self.lines_of(attempt, &worker.adapter)).collect()
    }

    fn lines_of(&mut self, attempt: &AttemptNow, adapter: &str) -> Lines {
        let (row, dir) = (&attempt.row, JobDir::new(attempt.logs.clone()));
        let log = self.0.entry(row.id.clone()).or_insert_with(|| AttemptLog {
            stdout: Tail::of(dir.stdout()),
            stderr: Tail::of(dir.stderr()),
            reader: providers::named(adapter).map(EventReader::new),
            reached_result: false,
            lines: VecDeque::new(),
        });
        log.catch_up();
        let unfinished = Some(readable(&log.stderr.unfinished)).filter(|line| !line.is_empty());
        let output = log.lines.iter().cloned().chain(unfinished).map(|line| (line, Style::new()));
        let ending = match (labels::outcome(attempt), row.ended_at) {
            (outcome, None) => outcome,
            (outcome, Some(_)) if outcome.is_empty() => format!("{} {}", row.state, labels::elapsed(attempt)),
            (outcome, Some(_)) => format!("{} {}: {outcome}", row.state, labels::elapsed(attempt)),
        };
        let ending = (!ending.is_empty()).then(|| (ending, labels::attempt_state(row.state).style));
        [(format!("── {}", row.dispatch_kind), Style::new().dim())]
            .into_iter()
            .chain(output)
            .chain(ending)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_providers_events_are_shown_as_what_it_did() {
        let streams = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/streams");
        for name in ["claude", "codex", "gemini", "opencode"] {
            let mut log = AttemptLog {
                stdout: Tail::of(streams.join(format!("{name}-tool-call.jsonl"))),
                stderr: Tail::of(streams.join("none")),
                reader: providers::named(name).map(EventReader::new),
                reached_result: false,
                lines: VecDeque::new(),
            };
            log.catch_up();
            let names_a_tool = log.lines.iter().any(|line| line.contains(' '));
            assert!(
                names_a_tool && !log.lines.iter().any(|line| line.contains("\"type\"")),
                "{name}: {:?}",
                log.lines
            );
        }
    }
}

//! `okstra logs`.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::commands::selector::Selector;
use crate::engine::ids::{RunId, WorkerId};
use crate::engine::progress::Progress;
use crate::engine::run::RunState;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, Registry, params};
use crate::report::terminal::Style;
use crate::runtime::roster;
use crate::support::error::Result;
use crate::support::outputs::outputs;
use crate::support::{files, text};
use crate::workers::job::JobDir;

const CHUNK_BYTES: usize = 64 * 1024;
/// A caller that does not stream gets this much of the end of each log, and its path.
const TAIL_BYTES: u64 = 8 * 1024;

pub fn register(registry: &mut Registry) {
    registry.add::<Logs>();
}

params! {
    /// Print what a run's workers printed
    pub struct Logs {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// Only this worker's logs
        #[arg(long, value_name = "WORKER")]
        pub worker: Option<String>,
        /// Keep printing until the run ends
        #[arg(long, short)]
        pub follow: bool,
    }
}

outputs! {
    pub struct LogList {
        pub run: RunId,
        pub logs: Vec<Log>,
        #[serde(skip)]
        streamed: bool,
    }

    pub struct Log {
        pub title: String,
        /// Null for the output of --check.
        pub worker: Option<WorkerId>,
        pub path: PathBuf,
        pub tail: String,
    }
}

impl Present for LogList {
    fn text(&self, _: Style) -> String {
        if self.logs.is_empty() {
            return format!(
                "Run {} has no logs: no worker has printed anything, or `okstra gc` freed them.\n",
                self.run
            );
        }
        self.logs
            .iter()
            .filter(|_| !self.streamed)
            .map(|log| format!("==> {} <==\n{}\n", log.title, log.tail.trim_end()))
            .collect()
    }
}

fn logs_of(call: &Call, progress: &Progress, only: Option<&WorkerId>) -> Vec<Log> {
    let checks = progress
        .checks
        .iter()
        .zip(1..)
        .map(|(check, number)| (format!("check {number}"), None, JobDir::new(check.logs.clone())));
    let attempts = progress.invocations.iter().flat_map(|invocation| {
        invocation.attempts.iter().map(|attempt| {
            let dir = call.app.job_dir(&progress.run.id, attempt.id.as_str());
            (
                format!("{} {} {}", invocation.worker, invocation.kind, attempt.id),
                Some(invocation.worker.clone()),
                dir,
            )
        })
    });
    let wanted = checks.chain(attempts).filter(|(_, worker, _)| only.is_none() || worker.as_ref() == only);
    let streams = wanted.flat_map(|(title, worker, dir)| {
        [("stdout", dir.stdout()), ("stderr", dir.stderr())].map(|(stream, path)| Log {
            title: format!("{title} {stream}"),
            worker: worker.clone(),
            path,
            tail: String::new(),
        })
    });
    streams.collect()
}

impl Operation for Logs {
    const NAME: &'static str = "logs";
    const ACCESS: Access = Access::Read;
    type Output = LogList;

    async fn run(self, call: Call) -> Result<LogList> {
        let run = self.selector.resolve(&call).await?;
        let only = self
            .worker
            .as_ref()
            .map(|name| roster::seat_called(&run.spec.roster, name))
            .transpose()?
            .map(|seat| &seat.id);
        let streamed = call.console.streams && !call.console.json;
        let mut changes = call.app.store.changes();
        let mut printer = Printer::default();
        loop {
            let progress = call.app.store.progress(&run.id).await?;
            let mut logs = logs_of(&call, &progress, only);
            let has_ended =
                matches!(progress.run.state, RunState::Closed { .. }) || call.app.stuck_on(&run.id).is_some();
            let following = self.follow && !has_ended;
            let watches: Vec<_> = logs
                .iter()
                .filter(|_| following && streamed)
                .map(|log| call.app.watcher.watch(&log.path))
                .collect();
            for log in logs.iter().filter(|_| streamed) {
                printer.print_new(&call, log).await;
            }
            if !following || call.console.connection.is_closed() {
                logs.retain(|log| files::size(&log.path) > 0);
                logs.iter_mut().for_each(|log| {
                    log.tail = readable(&files::read_end(&log.path, TAIL_BYTES).unwrap_or_default())
                });
                return Ok(LogList { run: run.id, logs, streamed });
            }
            let any_grew = async {
                match watches.iter().map(|watch| Box::pin(watch.changed())).collect::<Vec<_>>() {
                    none if none.is_empty() => std::future::pending().await,
                    some => drop(futures_util::future::select_all(some).await),
                }
            };
            tokio::select! {
                () = any_grew => {}
                () = changes.of(&run.id) => {}
                () = call.console.gone() => {}
            }
        }
    }
}

fn readable(bytes: &[u8]) -> String {
    text::strip_controls(&String::from_utf8_lossy(bytes))
}

#[derive(Default)]
struct Printer {
    printed: BTreeMap<PathBuf, u64>,
    current: PathBuf,
    mid_line: bool,
}

impl Printer {
    /// Prints the log's new content in chunks, so that a stalled reader blocks nothing else.
    async fn print_new(&mut self, call: &Call, log: &Log) {
        while let Some(chunk) = self.next_chunk(&log.path).filter(|_| !call.console.connection.is_closed()) {
            if self.current != log.path {
                call.console
                    .print(&format!("{}==> {} <==\n", if self.mid_line { "\n" } else { "" }, log.title))
                    .await;
                self.current = log.path.clone();
            }
            self.mid_line = !chunk.ends_with(b"\n");
            call.console.print(&readable(&chunk)).await;
        }
    }

    fn next_chunk(&mut self, path: &Path) -> Option<Vec<u8>> {
        let offset = self.printed.entry(path.into()).or_default();
        let mut chunk = vec![0; CHUNK_BYTES];
        let read = File::open(path).ok()?.read_at(&mut chunk, *offset).ok()?;
        // A UTF-8 character that is split at the end of the chunk is left for the next chunk.
        let cut_short = std::str::from_utf8(&chunk[..read]).err().filter(|error| error.error_len().is_none());
        chunk.truncate(cut_short.map_or(read, |error| error.valid_up_to()));
        *offset += chunk.len() as u64;
        (!chunk.is_empty()).then_some(chunk)
    }
}

//! A caller's connection, and what can be sent on it before a call returns.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::support::error::{Error, Kind, Result};

const MAX_SUBSCRIPTIONS: usize = 256;

/// The escape sequence that clears the screen from the cursor's line down.
pub const ERASE_LIVE_ROWS: &str = "\r\x1b[J";

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Terminal {
    pub stdout: bool,
    pub stderr: bool,
    /// The width of stderr's terminal, or 0 if unknown.
    pub columns: u16,
}

/// State that lives as long as a connection.
#[derive(Default)]
pub struct Session {
    subscriptions: Mutex<BTreeMap<u64, JoinHandle<()>>>,
    last_subscription: AtomicU64,
    columns: AtomicU16,
}

impl Session {
    fn subscriptions(&self) -> MutexGuard<'_, BTreeMap<u64, JoinHandle<()>>> {
        self.subscriptions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Spawns a subscription's task, passing it the subscription's number. Returns that number.
    pub fn subscribe<F: Future<Output = ()> + Send + 'static>(
        &self,
        task: impl FnOnce(u64) -> F,
    ) -> Result<u64> {
        let mut subscriptions = self.subscriptions();
        if subscriptions.len() >= MAX_SUBSCRIPTIONS {
            let message = format!("a connection may have {MAX_SUBSCRIPTIONS} subscriptions");
            return Err(Error::new(Kind::LimitExceeded, message).hint("End some with `events.unsubscribe`."));
        }
        let number = self.last_subscription.fetch_add(1, Ordering::Relaxed) + 1;
        subscriptions.insert(number, tokio::spawn(task(number)));
        Ok(number)
    }

    /// Returns once the task has stopped. False if there is no subscription with that number.
    pub async fn unsubscribe(&self, number: u64) -> bool {
        let Some(task) = self.subscriptions().remove(&number) else { return false };
        task.abort();
        let _ = task.await;
        true
    }

    pub fn end_subscriptions(&self) {
        self.subscriptions().values().for_each(JoinHandle::abort);
    }

    /// The width of the caller's terminal, where it is known.
    pub fn columns(&self) -> Option<usize> {
        Some(self.columns.load(Ordering::Relaxed).into()).filter(|columns| *columns > 0)
    }

    pub fn set_columns(&self, columns: u16) {
        self.columns.store(columns, Ordering::Relaxed);
    }
}

#[derive(Clone)]
pub struct Console {
    /// Messages for the caller's connection. It closes when a write to the caller fails.
    pub connection: mpsc::Sender<String>,
    pub session: Arc<Session>,
    /// Cancelled once this call's response has been sent.
    pub answered: CancellationToken,
    /// Whether the caller accepts output before the result. Only the `okstra` client does.
    pub streams: bool,
    pub terminal: Terminal,
    /// The caller's stderr is a terminal on which progress rows can be redrawn in place.
    pub live: bool,
    /// The caller asked for JSON, so nothing else may go to its stdout.
    pub json: bool,
}

impl Console {
    pub fn of_connection(connection: mpsc::Sender<String>) -> Self {
        let (session, answered, terminal) = Default::default();
        Self { connection, session, answered, streams: false, terminal, live: false, json: true }
    }

    pub fn for_next_message(&self) -> Self {
        Self { answered: CancellationToken::new(), ..self.clone() }
    }

    /// Whether there is a person at a terminal to answer a question.
    pub fn can_ask(&self) -> bool {
        self.streams && self.terminal.stdout && self.terminal.stderr && !self.json
    }

    /// Sends a notification, waiting if the caller is not reading.
    pub async fn send(&self, method: &str, params: serde_json::Value) {
        let notification = json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string();
        let _ = self.connection.send(notification).await;
    }

    async fn notify(&self, method: &str, params: serde_json::Value) {
        if self.streams {
            self.send(method, params).await;
        }
    }

    /// Prints `text` and tells the client which command to reconnect with. Both go in one message so that a crash
    /// cannot deliver only one.
    pub async fn print_and_attach(&self, text: &str, argv: &[String]) {
        self.notify("cli.output", json!({"stdout": text, "argv": argv})).await;
    }

    pub async fn print(&self, text: &str) {
        self.notify("cli.output", json!({"stdout": text})).await;
    }

    pub async fn print_progress(&self, text: &str) {
        if !text.is_empty() {
            self.notify("cli.output", json!({"stderr": text})).await;
        }
    }

    /// Tells the client which command to reconnect with if the daemon goes away, and what to print on Ctrl-C.
    pub async fn attach(&self, words: &[&str], on_interrupt: &str) {
        let argv: Vec<_> = words.iter().copied().chain(self.json.then_some("--json")).collect();
        let on_interrupt = [if self.live { ERASE_LIVE_ROWS } else { "" }, on_interrupt].concat();
        self.notify("cli.attached", json!({"argv": argv, "onInterrupt": on_interrupt})).await;
    }

    /// Returns when the caller has disconnected.
    pub async fn gone(&self) {
        self.connection.closed().await;
    }
}

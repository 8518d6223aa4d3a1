//! Relays the daemon's cmux calls through connected clients. By default cmux accepts calls only from processes that
//! run inside it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::json;
use tokio::sync::{Notify, oneshot};

use crate::runtime::console::Console;
use crate::support::error::{Error, Kind, Result};

/// cmux's own program gives up after 15 seconds.
const CALL_TIMEOUT: Duration = Duration::from_secs(20);

/// A connected pane viewer.
#[derive(Clone)]
pub struct ConnectedViewer {
    pub ticket: String,
    /// The cmux surface that the viewer runs in.
    pub surface: Option<String>,
}

/// A connected client that can call cmux.
#[derive(Clone)]
pub struct Relay {
    number: u64,
    /// The run's id, or the ticket of the test pane of `okstra doctor`.
    serves: String,
    console: Console,
    /// `None` if the client is a waiting command, such as `okstra wait`.
    viewer: Option<ConnectedViewer>,
}

/// Cached facts about a run's cmux. Losing them costs only a repeated call.
#[derive(Clone, Default)]
pub struct CmuxCache {
    pub sidebar: Option<String>,
    pub accepts_daemon: Option<bool>,
}

#[derive(Default)]
struct State {
    relays: Vec<Relay>,
    pending_calls: BTreeMap<u64, oneshot::Sender<Result<String, String>>>,
    last_number: u64,
    caches: BTreeMap<String, CmuxCache>,
}

#[derive(Clone, Default)]
pub struct Relays {
    state: Arc<Mutex<State>>,
    arrived: Arc<Notify>,
}

impl Relays {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_number(&self) -> u64 {
        let mut state = self.state();
        state.last_number += 1;
        state.last_number
    }

    /// Registers a client until its request is answered or it disconnects. False if it was already registered.
    pub fn add(&self, serves: &str, console: &Console, viewer: Option<ConnectedViewer>) -> bool {
        let is_same = |relay: &Relay| relay.serves == serves && relay.console.answered == console.answered;
        if self.state().relays.iter().any(is_same) {
            return false;
        }
        let (number, relays, console) = (self.next_number(), self.clone(), console.clone());
        self.state().relays.push(Relay { number, serves: serves.into(), console: console.clone(), viewer });
        self.arrived.notify_waiters();
        tokio::spawn(async move {
            console.answered.run_until_cancelled(console.gone()).await;
            relays.remove(number);
        });
        true
    }

    fn remove(&self, number: u64) {
        self.state().relays.retain(|relay| relay.number != number);
    }

    pub fn viewer(&self, ticket: &str) -> Option<ConnectedViewer> {
        self.state()
            .relays
            .iter()
            .filter_map(|relay| relay.viewer.clone())
            .find(|viewer| viewer.ticket == ticket)
    }

    /// Waits until the viewer with this ticket has connected.
    pub async fn wait_for_viewer(&self, ticket: &str) {
        loop {
            let arrived = self.arrived.notified();
            if self.viewer(ticket).is_some() {
                return;
            }
            arrived.await;
        }
    }

    /// The relay that will stay connected longest while the panes in `closing` are closed, in that order.
    pub fn choose(&self, serves: &str, closing: &[String]) -> Option<Relay> {
        let lifetime_rank = |relay: &Relay| match &relay.viewer {
            None => Some(usize::MAX),
            Some(ConnectedViewer { surface: None, .. }) => None,
            Some(viewer) => {
                Some(closing.iter().position(|ticket| *ticket == viewer.ticket).unwrap_or(closing.len()))
            }
        };
        let state = self.state();
        let serving =
            state.relays.iter().filter(|relay| relay.serves == serves && lifetime_rank(relay).is_some());
        serving.max_by_key(|relay| lifetime_rank(relay)).cloned()
    }

    /// Makes a cmux call through `relay`. An unanswered call may have taken effect, so it is not retried elsewhere.
    pub async fn call(&self, relay: &Relay, words: Vec<String>) -> Result<Result<String, String>> {
        let (number, (sender, answer)) = (self.next_number(), oneshot::channel());
        self.state().pending_calls.insert(number, sender);
        let exchange = async {
            self.state().relays.iter().find(|present| present.number == relay.number)?;
            relay.console.send("panes.relay", json!({"call": number, "words": words})).await;
            tokio::select! {
                biased;
                answer = answer => answer.ok(),
                () = relay.console.gone() => None,
            }
        };
        let answer = tokio::time::timeout(CALL_TIMEOUT, exchange).await.ok().flatten();
        self.state().pending_calls.remove(&number);
        let Some(answer) = answer else {
            self.remove(relay.number);
            return Err(Error::new(Kind::Refused, "the okstra command inside cmux did not answer"));
        };
        Ok(answer)
    }

    /// Hands a client's answer to the call that awaits it, if one still does.
    pub fn answer(&self, call: u64, answer: Result<String, String>) {
        if let Some(sender) = self.state().pending_calls.remove(&call) {
            let _ = sender.send(answer);
        }
    }

    pub fn with_cache<T>(&self, key: &str, access: impl FnOnce(&mut CmuxCache) -> T) -> T {
        access(self.state().caches.entry(key.into()).or_default())
    }

    pub fn forget(&self, key: &str) {
        self.state().caches.remove(key);
    }
}

//! The connected clients that can call cmux for the daemon, and the calls that they have been given.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::json;
use tokio::sync::{Notify, oneshot};

use crate::runtime::console::Console;
use crate::support::error::{Error, Kind, Result};

/// cmux's own program gives up after 15 seconds.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Attendant {
    pub ticket: String,
    /// Its own, in cmux.
    pub surface: Option<String>,
}

#[derive(Clone)]
pub struct Relay {
    number: u64,
    /// A run's id, or the ticket of a trial.
    serves: String,
    console: Console,
    /// Absent for a command that waits.
    viewer: Option<Attendant>,
}

/// What the daemon remembers of a run's cmux. Losing it costs only a repeated call.
#[derive(Clone, Default)]
pub struct Memory {
    pub sidebar: Option<String>,
    pub admits_the_daemon: Option<bool>,
}

#[derive(Default)]
struct State {
    relays: Vec<Relay>,
    awaited: BTreeMap<u64, oneshot::Sender<Result<String, String>>>,
    issued: u64,
    memories: BTreeMap<String, Memory>,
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

    fn issue(&self) -> u64 {
        let mut state = self.state();
        state.issued += 1;
        state.issued
    }

    /// It stays until its call is answered. False if it was here already.
    pub fn add(&self, serves: &str, console: &Console, viewer: Option<Attendant>) -> bool {
        let is_it = |relay: &Relay| relay.serves == serves && relay.console.answered == console.answered;
        if self.state().relays.iter().any(is_it) {
            return false;
        }
        let (number, relays, console) = (self.issue(), self.clone(), console.clone());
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

    pub fn viewer(&self, ticket: &str) -> Option<Attendant> {
        self.state()
            .relays
            .iter()
            .filter_map(|relay| relay.viewer.clone())
            .find(|viewer| viewer.ticket == ticket)
    }

    pub async fn arrival(&self, ticket: &str) {
        loop {
            let arrived = self.arrived.notified();
            if self.viewer(ticket).is_some() {
                return;
            }
            arrived.await;
        }
    }

    /// The one that will last longest while the panes with these tickets are closed, in this order.
    pub fn choose(&self, serves: &str, closing: &[String]) -> Option<Relay> {
        let lasts = |relay: &Relay| match &relay.viewer {
            None => Some(usize::MAX),
            Some(Attendant { surface: None, .. }) => None,
            Some(viewer) => {
                Some(closing.iter().position(|ticket| *ticket == viewer.ticket).unwrap_or(closing.len()))
            }
        };
        let state = self.state();
        let serving = state.relays.iter().filter(|relay| relay.serves == serves && lasts(relay).is_some());
        serving.max_by_key(|relay| lasts(relay)).cloned()
    }

    /// A call that gets no answer may have been made, so it is given to nobody else.
    pub async fn call(&self, relay: &Relay, words: Vec<String>) -> Result<Result<String, String>> {
        let (number, (sender, answer)) = (self.issue(), oneshot::channel());
        self.state().awaited.insert(number, sender);
        let exchange = async {
            self.state().relays.iter().find(|present| present.number == relay.number)?;
            relay.console.send("panes.relay", json!({"call": number, "words": words})).await;
            tokio::select! {
                biased;
                answer = answer => answer.ok(),
                () = relay.console.gone() => None,
            }
        };
        let answer = tokio::time::timeout(PATIENCE, exchange).await.ok().flatten();
        self.state().awaited.remove(&number);
        let Some(answer) = answer else {
            self.remove(relay.number);
            return Err(Error::new(Kind::Refused, "the okstra command inside cmux did not answer"));
        };
        Ok(answer)
    }

    /// Hands a client's answer to the call that awaits it, if one still does.
    pub fn answer(&self, call: u64, answer: Result<String, String>) {
        if let Some(awaited) = self.state().awaited.remove(&call) {
            let _ = awaited.send(answer);
        }
    }

    pub fn memory<T>(&self, of: &str, use_it: impl FnOnce(&mut Memory) -> T) -> T {
        use_it(self.state().memories.entry(of.into()).or_default())
    }

    pub fn forget(&self, of: &str) {
        self.state().memories.remove(of);
    }
}

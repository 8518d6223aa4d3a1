//! The connected clients that can call cmux for the daemon, and the calls that they have been given.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::json;
use tokio::sync::{Notify, oneshot};

use crate::ops::registry::{Access, Operation, params};
use crate::ops::{Call, Console};
use crate::panes::Lead;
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
    awaited: BTreeMap<u64, oneshot::Sender<Relayed>>,
    issued: u64,
    memories: BTreeMap<String, Memory>,
}

#[derive(Clone, Default)]
pub struct Relays {
    state: Arc<Mutex<State>>,
    arrived: Arc<Notify>,
}

pub fn can_relay(call: &Call) -> bool {
    call.console.streams && matches!(Lead::of_caller(&call.env), Some(Ok(Lead::Cmux { .. })))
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
    pub(super) fn add(&self, serves: &str, console: &Console, viewer: Option<Attendant>) -> bool {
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

    pub(super) fn viewer(&self, ticket: &str) -> Option<Attendant> {
        self.state()
            .relays
            .iter()
            .filter_map(|relay| relay.viewer.clone())
            .find(|viewer| viewer.ticket == ticket)
    }

    pub(super) async fn arrival(&self, ticket: &str) {
        loop {
            let arrived = self.arrived.notified();
            if self.viewer(ticket).is_some() {
                return;
            }
            arrived.await;
        }
    }

    /// The one that will last longest while the panes with these tickets are closed, in this order.
    pub(super) fn choose(&self, serves: &str, closing: &[String]) -> Option<Relay> {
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
    pub(super) async fn call(&self, relay: &Relay, words: Vec<String>) -> Result<Result<String, String>> {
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
        Ok(if answer.ok { Ok(answer.said) } else { Err(answer.said) })
    }

    pub(super) fn memory<T>(&self, of: &str, use_it: impl FnOnce(&mut Memory) -> T) -> T {
        use_it(self.state().memories.entry(of.into()).or_default())
    }

    pub(super) fn forget(&self, of: &str) {
        self.state().memories.remove(of);
    }
}

params! {
    /// For okstra's own clients: how a call to cmux went, which a `panes.relay` notification asked for
    pub struct Relayed {
        pub call: u64,
        #[arg(long)]
        pub ok: bool,
        pub said: String,
    }
}

impl Operation for Relayed {
    const NAME: &'static str = "panes.relayed";
    const ACCESS: Access = Access::Write;
    type Output = ();

    async fn run(self, call: Call) -> Result<()> {
        let awaited = call.app.relays.state().awaited.remove(&self.call);
        let _ = awaited.map(|awaited| awaited.send(self));
        Ok(())
    }
}

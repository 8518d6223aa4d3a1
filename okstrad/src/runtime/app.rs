//! The daemon's shared state, which every command and driver has access to.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::OwnedMutexGuard;

use super::panes::relay::Relays;
use crate::engine::ids::RunId;
use crate::engine::run::RunState;
use crate::panes::Lead;
use crate::store::Store;
use crate::store::finding_lists::ListKey;
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};
use crate::support::files;
use crate::support::home::Home;
use crate::support::secrets::Secrets;
use crate::workers::job::JobDir;
use crate::workers::slots::Slots;
use crate::workers::watcher::FileWatcher;

pub struct App {
    pub home: Home,
    pub store: Store,
    pub slots: Slots,
    pub watcher: FileWatcher,
    pub relays: Relays,
    /// Runs with the same lead share one column of panes. This lock lets only one of them change it at a time.
    pub columns: KeyedLocks<Lead>,
    /// Held from reading a branch's findings until the changed ones are stored.
    pub finding_lists: KeyedLocks<ListKey>,
    pub(super) turn_locks: KeyedLocks<RunId>,
    /// Runs that stopped on an error which could not itself be stored, as on a full disk.
    stuck: Mutex<BTreeMap<RunId, Error>>,
}

/// A lock for each key, which exists only while someone holds or awaits it.
pub struct KeyedLocks<K>(Mutex<BTreeMap<K, Weak<tokio::sync::Mutex<()>>>>);

impl<K> Default for KeyedLocks<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Ord> KeyedLocks<K> {
    pub async fn take(&self, key: &K) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(key).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(key.clone(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }
}

impl App {
    pub fn new(home: Home, store: Store) -> Arc<Self> {
        let (slots, watcher, relays, columns, finding_lists, turn_locks, stuck) = Default::default();
        Arc::new(Self { home, store, slots, watcher, relays, columns, finding_lists, turn_locks, stuck })
    }

    pub fn stuck_on(&self, run: &RunId) -> Option<Error> {
        self.stuck.lock().unwrap_or_else(PoisonError::into_inner).get(run).cloned()
    }

    /// The state to show the user: the stored one, or `Failed` if the run is stuck on an error that was not stored.
    pub fn shown_state(&self, run: &RunId, stored: &RunState) -> RunState {
        match self.stuck_on(run).filter(|_| !matches!(stored, RunState::Closed { .. })) {
            Some(error) => RunState::Closed { outcome: error.into() },
            None => stored.clone(),
        }
    }

    pub fn set_stuck(&self, run: &RunId, error: Option<Error>) {
        let mut stuck = self.stuck.lock().unwrap_or_else(PoisonError::into_inner);
        match error {
            Some(error) => stuck.insert(run.clone(), error),
            None => stuck.remove(run),
        };
        self.store.announce(run);
    }

    /// The environment of the client that started or last resumed the run.
    pub fn environment(&self, run: &RunId) -> Result<Env> {
        let missing = || {
            Error::new(Kind::Io, "the run's environment file is missing")
                .hint(format!("`okstra resume {run}` writes it again."))
        };
        let env: Env = files::read_json(&self.home.run_environment(run))?.ok_or_else(missing)?;
        Ok(match files::read_json(&self.home.run_secrets(run))? {
            Some(secrets) => env.with_secrets(secrets),
            None => env,
        })
    }

    /// Saves the caller's environment and its secrets for the run's workers.
    pub fn keep_environment(&self, run: &RunId, caller_env: &Env) -> Result<()> {
        let mut env = caller_env.for_workers();
        env.set("OKSTRA_HOME", self.home.root().display());
        files::create_private_dir(&self.home.run_scratch(run))?;
        files::write_ahead(&self.home.run_secrets(run), serde_json::to_vec(&Secrets::of(caller_env))?)?;
        files::write_durably(&self.home.run_environment(run), serde_json::to_vec(&env)?)
    }

    pub fn keep_secrets(&self, run: &RunId, secrets: &Secrets) -> Result<()> {
        files::write_durably(&self.home.run_secrets(run), serde_json::to_vec(secrets)?)
    }

    pub fn job_dir(&self, run: &RunId, job: &str) -> JobDir {
        JobDir::new(self.home.run_logs(run).join(job))
    }
}

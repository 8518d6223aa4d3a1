//! What every operation shares.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::OwnedMutexGuard;

use super::panes::Relays;
use crate::engine::ids::RunId;
use crate::engine::progress::Progress;
use crate::engine::run::Run;
use crate::panes::Lead;
use crate::store::{Store, Tx};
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
    /// Runs that share a lead share its column of panes, and change it one at a time.
    pub columns: Turns<Lead>,
    turns: Turns<RunId>,
    /// Runs that stopped on an error which could not itself be stored, as on a full disk.
    stuck: Mutex<BTreeMap<RunId, Error>>,
}

/// A lock for each key, which exists only while someone holds or awaits it.
pub struct Turns<K>(Mutex<BTreeMap<K, Weak<tokio::sync::Mutex<()>>>>);

impl<K> Default for Turns<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Ord> Turns<K> {
    pub async fn take(&self, key: &K) -> OwnedMutexGuard<()> {
        let lock = {
            let mut turns = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            turns.retain(|_, lock| lock.strong_count() > 0);
            let lock = turns.get(key).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(key.clone(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }
}

/// The right to take a run's next step, with its state at the time.
pub struct Turn {
    pub app: Arc<App>,
    pub progress: Progress,
    _held: OwnedMutexGuard<()>,
}

impl App {
    pub fn new(home: Home, store: Store) -> Arc<Self> {
        let (slots, watcher, relays, columns, turns, stuck) = Default::default();
        Arc::new(Self { home, store, slots, watcher, relays, columns, turns, stuck })
    }

    pub async fn turn(self: &Arc<Self>, run: &RunId) -> Result<Turn> {
        let _held = self.turns.take(run).await;
        Ok(Turn { app: self.clone(), progress: Progress::clone(&*self.store.progress(run).await?), _held })
    }

    pub fn stuck_on(&self, run: &RunId) -> Option<Error> {
        self.stuck.lock().unwrap_or_else(PoisonError::into_inner).get(run).cloned()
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
        let gone = || {
            Error::new(Kind::Io, "the run's environment file is gone")
                .hint("Resuming the run writes it again.")
        };
        let env: Env = files::read_json(&self.home.run_environment(run))?.ok_or_else(gone)?;
        Ok(match files::read_json(&self.home.run_secrets(run))? {
            Some(secrets) => env.with_secrets(secrets),
            None => env,
        })
    }

    pub fn keep_environment(&self, run: &RunId, callers: &Env) -> Result<()> {
        let mut env = callers.for_workers();
        env.set("OKSTRA_HOME", self.home.root().display());
        files::create_private_dir(&self.home.run_scratch(run))?;
        self.keep_secrets(run, &Secrets::of(callers))?;
        files::write_durably(&self.home.run_environment(run), serde_json::to_vec(&env)?)
    }

    pub fn keep_secrets(&self, run: &RunId, secrets: &Secrets) -> Result<()> {
        files::write_durably(&self.home.run_secrets(run), serde_json::to_vec(secrets)?)
    }

    pub fn job_dir(&self, run: &RunId, job: &str) -> JobDir {
        JobDir::new(self.home.run_logs(run).join(job))
    }
}

impl Turn {
    pub fn run(&self) -> &Run {
        &self.progress.run
    }

    pub async fn reload(&mut self) -> Result<()> {
        let fresh = self.app.store.progress(&self.progress.run.id).await?;
        self.progress = fresh.within(self.progress.scope);
        Ok(())
    }

    /// A write transaction, unless the run was cancelled during this turn.
    pub async fn write(&self) -> Result<Tx> {
        let tx = self.app.store.write().await?;
        if self.app.store.progress(&self.run().id).await?.run.state.is_active() {
            return Ok(tx);
        }
        Err(Error::new(Kind::Refused, format!("run {} has ended", self.run().id))
            .hint(format!("See `okstra status {}`.", self.run().id)))
    }
}

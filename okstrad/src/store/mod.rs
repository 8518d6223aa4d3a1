//! SQLite, the source of truth. Invariant: a change and its event commit together, before anyone is notified.
//! No transaction stays open across git, a subprocess or a client.

pub mod accounts;
mod discussions;
pub mod events;
pub mod finding_lists;
pub mod invocations;
mod latest;
pub mod listing;
pub mod memory;
mod open;
mod progress;
pub mod records;
pub mod restore;
pub mod runs;
pub mod spawned;
mod surfaces;
pub mod tasks;
mod upkeep;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sqlx::sqlite::{SqlitePool, SqliteRow};
use sqlx::{Row, Sqlite, Transaction};
use tokio::sync::{broadcast, watch};

use crate::engine::ids::RunId;
use crate::support::error::{Error, FREE_SPACE, Kind, Result};
use crate::support::fault_points;
use events::Event;

pub struct Store {
    /// One connection, so that writers queue here and SQLite never has to say "database is locked".
    writer: SqlitePool,
    readers: SqlitePool,
    shared: Arc<Shared>,
}

struct Shared {
    latest: latest::Latest,
    parsed: progress::Parsed,
    changed: broadcast::Sender<RunId>,
    logged: watch::Sender<()>,
    /// The roots at which a project was found, and from which it has not moved.
    known_projects: Mutex<BTreeSet<PathBuf>>,
}

/// A transaction. One that is dropped without `commit` changes nothing.
pub struct Tx {
    sql: Transaction<'static, Sqlite>,
    shared: Arc<Shared>,
    /// False for a read transaction, which only sees committed rows.
    writes: bool,
    to_keep: Option<progress::CachedConvergence>,
    written: latest::Written,
}

impl Store {
    /// A consistent view, which no writer delays.
    pub async fn read(&self) -> Result<Tx> {
        Ok(self.transaction(self.readers.begin().await?, false))
    }

    pub async fn write(&self) -> Result<Tx> {
        Ok(self.transaction(self.writer.begin_with("BEGIN IMMEDIATE").await?, true))
    }

    fn transaction(&self, sql: Transaction<'static, Sqlite>, writes: bool) -> Tx {
        Tx { sql, shared: self.shared.clone(), writes, to_keep: None, written: latest::Written::default() }
    }

    /// Subscribe first and read afterwards, and no change is missed.
    pub fn changes(&self) -> Changes {
        Changes(self.shared.changed.subscribe())
    }

    /// Wakes the subscribers of `run` although nothing was stored.
    pub fn announce(&self, run: &RunId) {
        let _ = self.shared.changed.send(run.clone());
    }

    pub async fn backup(&self, to: &Path) -> Result<()> {
        open::backup(&mut *self.readers.acquire().await?, to).await
    }
}

impl Tx {
    /// There is no way to commit without an event.
    pub async fn commit(self, run: &RunId, event: Event) -> Result<()> {
        self.commit_for(Some(run), event).await
    }

    /// With no run, for a change to a task.
    pub async fn commit_for(mut self, run: Option<&RunId>, event: Event) -> Result<()> {
        let kind = self.append_for(run, &event).await?;
        let (Self { sql, shared, to_keep, written, .. }, run) = (self, run.cloned());
        // In its own task, so that cancelling the caller cannot commit a change without notifying subscribers.
        let committing = tokio::spawn(async move {
            let paused = shared.latest.invalidate(written).await;
            sql.commit().await?;
            to_keep.into_iter().for_each(|kept| shared.parsed.keep(kept));
            drop(paused);
            fault_points::reach(&format!("commit:{kind}"));
            let _ = run.map(|run| shared.changed.send(run));
            shared.logged.send_replace(());
            Ok(())
        });
        committing.await.map_err(Error::internal)?
    }
}

pub struct Changes(broadcast::Receiver<RunId>);

impl Changes {
    /// The next run that changed. `None` if some were missed, and any run may have.
    pub async fn next(&mut self) -> Option<RunId> {
        match self.0.recv().await {
            Ok(run) => Some(run),
            Err(broadcast::error::RecvError::Lagged(_)) => None,
            Err(broadcast::error::RecvError::Closed) => std::future::pending().await,
        }
    }

    /// Waits for a change to `run`. Those queued behind it are dropped, since the caller reads afresh.
    pub async fn of(&mut self, run: &RunId) {
        while self.next().await.is_some_and(|changed| changed != *run) {}
        self.0 = self.0.resubscribe();
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let code = error.as_database_error().and_then(|error| error.code()?.parse::<i32>().ok());
        // SQLite's primary result codes: 8 is read-only, 10 an I/O error, 13 a full disk and 14 a file that cannot be opened.
        let hint = match code.map(|code| code & 0xff) {
            Some(10 | 13) => FREE_SPACE,
            Some(8 | 14) => "Check that okstra's home is writable and has free disk space.",
            _ => "`okstra daemon logs` has the details.",
        };
        Self::new(Kind::Storage, format!("okstra's database failed: {error}")).hint(hint)
    }
}

fn to_json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?)
}

fn unreadable(column: &str, why: impl Display) -> Error {
    Error::new(Kind::Storage, format!("a stored {column} cannot be read: {why}"))
        .hint("Restore the database: `okstra restore BACKUP`.")
}

fn json<T: DeserializeOwned>(row: &SqliteRow, column: &str) -> Result<T> {
    from_json(row.try_get(column)?, column)
}

fn from_json<'a, T: Deserialize<'a>>(text: &'a str, what: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|why| unreadable(what, why))
}

fn parsed<T: FromStr<Err: Display>>(row: &SqliteRow, column: &str) -> Result<T> {
    parse(row.try_get(column)?, column)
}

fn parse<T: FromStr<Err: Display>>(text: &str, column: &str) -> Result<T> {
    text.parse().map_err(|why| unreadable(column, why))
}

fn text(row: &SqliteRow, column: &str) -> Result<String> {
    Ok(row.try_get(column)?)
}

fn now() -> String {
    jiff::Timestamp::now().to_string()
}

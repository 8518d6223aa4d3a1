//! Replaces the database with a backup. Call it only while no daemon can run.

use std::path::{Path, PathBuf};

use sqlx::{ConnectOptions, Connection, SqliteConnection};

use super::open::{MIGRATIONS, applied_migrations, backup, damaged, options, publish, with_suffix};
use crate::support::error::{IoContext, Result};
use crate::support::home::Home;
use crate::support::{files, new_id};

/// The suffixes of the files that make up one database.
const PARTS: [&str; 3] = ["", "-wal", "-journal"];

/// An undamaged database that this version can open.
pub struct CheckedDatabase(SqliteConnection);

pub async fn check(file: &Path) -> Result<CheckedDatabase> {
    files::read_up_to(file, 0).while_trying("read", file)?;
    let checked = async {
        let mut database =
            options(file).read_only(true).connect().await.map_err(|error| damaged(file, error))?;
        applied_migrations(&mut database, file, &MIGRATIONS).await.map(|_| CheckedDatabase(database))
    };
    checked.await.map_err(|error| {
        error.hint(
            "Nothing was changed. Name a file that `okstra backup` wrote, or one in the home's backups/.",
        )
    })
}

impl CheckedDatabase {
    /// Returns where the database that was replaced is kept.
    pub async fn restore(mut self, home: &Home) -> Result<Option<PathBuf>> {
        let mut path = home.database();
        if path.is_symlink() {
            path = path.canonicalize().while_trying("follow the link", &path)?;
        }
        let draft = with_suffix(&path, ".restored");
        let kept = home.backups().join(format!("okstra-replaced-{}.db", new_id()));
        let prepared = async {
            remove_with_logs(&draft)?;
            files::create_private_dir(&home.backups())?;
            // Byte for byte, since it may be damaged.
            PARTS.iter().try_for_each(|part| copy(&with_suffix(&path, part), &with_suffix(&kept, part)))?;
            backup(&mut self.0, &draft).await?;
            self.0.close().await?;
            number_events_after(&draft, last_event(&path).await.unwrap_or(0)).await
        };
        if let Err(error) = prepared.await {
            // The disk may be full.
            [&draft, &kept].into_iter().try_for_each(|path| remove_with_logs(path))?;
            return Err(error);
        }
        // A journal would be replayed into the backup. If a crash leaves the old `-wal`, the next start moves it.
        files::remove(&with_suffix(&path, "-journal"))?;
        publish(&draft, &path)?;
        ["-wal", "-shm"].iter().try_for_each(|part| files::remove(&with_suffix(&path, part)))?;
        Ok(PARTS.iter().map(|part| with_suffix(&kept, part)).find(|part| part.exists()))
    }
}

fn remove_with_logs(database: &Path) -> Result<()> {
    PARTS.iter().try_for_each(|part| files::remove(&with_suffix(database, part)))
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if files::size(from) == 0 {
        return Ok(());
    }
    std::fs::copy(from, to).while_trying("copy", from)?;
    publish(to, to)
}

async fn last_event(database: &Path) -> Result<i64> {
    let mut database = options(database).read_only(true).connect().await?;
    let last = sqlx::query_scalar("SELECT seq FROM sqlite_sequence WHERE name = 'events'")
        .fetch_one(&mut database)
        .await;
    database.close().await?;
    Ok(last?)
}

/// Event numbers must not repeat, since a reconnecting subscriber asks for those after the last that it saw.
async fn number_events_after(database: &Path, last: i64) -> Result<()> {
    let mut database = options(database).connect().await?;
    for statement in [
        "INSERT INTO sqlite_sequence SELECT 'events', ?1 WHERE 'events' NOT IN (SELECT name FROM sqlite_sequence)",
        "UPDATE sqlite_sequence SET seq = max(seq, ?1) WHERE name = 'events'",
    ] {
        sqlx::query(statement).bind(last).execute(&mut database).await?;
    }
    Ok(database.close().await?)
}

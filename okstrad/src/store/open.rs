//! Opens the database. One that is damaged or newer is refused before anything can write to it.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sqlx::migrate::Migrator;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};

use super::Store;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::home::Home;
use crate::support::{files, new_id};

static MIGRATIONS: Migrator = sqlx::migrate!("./migrations");

fn options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .synchronous(SqliteSynchronous::Full)
        .disable_statement_logging()
}

impl Store {
    pub async fn open(home: &Home) -> Result<Self> {
        let path = home.database();
        prepare(&path, &home.backups(), &MIGRATIONS).await?;
        // With no idle timeout and no lifetime, the pools start no timer that would wake an idle daemon.
        let pool = |size| {
            let pool = SqlitePoolOptions::new().max_connections(size).idle_timeout(None).max_lifetime(None);
            pool.test_before_acquire(false).acquire_timeout(std::time::Duration::from_secs(600))
        };
        // On macOS a plain fsync leaves the data in the drive's cache.
        let writing = options(&path).journal_mode(SqliteJournalMode::Wal).pragma("fullfsync", "ON");
        let writer = pool(1).connect_with(writing).await?;
        let readers = pool(3).connect_with(options(&path).read_only(true)).await?;
        Ok(Self { writer, readers, changed: tokio::sync::broadcast::Sender::new(1024) })
    }
}

async fn prepare(path: &Path, backups: &Path, migrations: &Migrator) -> Result<()> {
    if !path.exists() {
        // Made aside and moved in, so that a file at `path` without its tables can only be damage.
        let draft = path.with_extension("new");
        for leftover in [&draft, &with_suffix(&draft, "-journal"), &with_suffix(path, "-shm")] {
            files::remove(leftover)?;
        }
        // The log of a database that the user moved away would be played into the new one.
        let log = with_suffix(path, "-wal");
        files::if_present(std::fs::rename(&log, with_suffix(&log, &format!(".{}", new_id()))))
            .while_trying("move", &log)?;
        migrate(options(&draft).create_if_missing(true), migrations).await?;
        return publish(&draft, path);
    }
    let mut reading = options(path).read_only(true).connect().await.map_err(|error| damaged(path, error))?;
    let applied = applied_migrations(&mut reading, path, migrations).await;
    if let Ok(applied) = applied
        && applied < migrations.iter().count()
    {
        files::create_private_dir(backups)?;
        backup(&mut reading, &backups.join(format!("okstra-schema-{applied}-{}.db", new_id()))).await?;
        migrate(options(path), migrations).await?;
    }
    reading.close().await?;
    applied.map(drop)
}

async fn applied_migrations(
    database: &mut SqliteConnection,
    path: &Path,
    migrations: &Migrator,
) -> Result<usize> {
    let verdict = sqlx::query_scalar::<_, String>("PRAGMA quick_check(1)").fetch_one(&mut *database).await;
    match verdict.map_err(|error| damaged(path, error))?.as_str() {
        "ok" => {}
        fault => return Err(damaged(path, fault)),
    }
    let applied = sqlx::query_as::<_, (i64, Vec<u8>)>("SELECT version, checksum FROM _sqlx_migrations")
        .fetch_all(database);
    let applied = applied.await.map_err(|error| damaged(path, error))?;
    let is_known = |(version, checksum): &(i64, Vec<u8>)| {
        migrations.iter().any(|known| known.version == *version && *known.checksum == **checksum)
    };
    match applied.iter().find(|migration| !is_known(migration)) {
        None => Ok(applied.len()),
        Some((version, _)) => {
            let message = format!(
                "{} is from a newer okstra: this one, {}, does not know its schema {version}",
                path.display(),
                okstra::VERSION
            );
            Err(Error::new(Kind::Storage, message)
                .hint("It was left untouched. Upgrade okstra, or set OKSTRA_HOME to another folder."))
        }
    }
}

fn damaged(path: &Path, why: impl std::fmt::Display) -> Error {
    let why = crate::support::text::clip(&why.to_string(), 200);
    // These come from the disk being full or read-only, and say nothing against the file.
    if ["disk I/O error", "disk is full", "unable to open", "readonly"].iter().any(|sign| why.contains(sign))
    {
        return Error::new(Kind::Storage, format!("cannot open {}: {why}", path.display()))
            .hint("Check that okstra's home is writable and has free disk space.");
    }
    Error::new(Kind::Storage, format!("{} is damaged: {why}", path.display()))
        .hint("It was left untouched. Move it and its -wal file away, then put a backup in its place or start afresh.")
}

async fn migrate(options: SqliteConnectOptions, migrations: &Migrator) -> Result<()> {
    let mut database = options.connect().await?;
    migrations.run_direct(None, &mut database, false).await.map_err(sqlx::Error::from)?;
    Ok(database.close().await?)
}

pub(super) async fn backup(database: &mut SqliteConnection, to: &Path) -> Result<()> {
    let draft = with_suffix(to, &format!(".{}.part", new_id()));
    files::open_lock(&draft)?;
    let copied = sqlx::query("VACUUM INTO ?").bind(draft.to_string_lossy()).execute(database).await;
    copied.map_err(Error::from).and_then(|_| publish(&draft, to)).inspect_err(|_| drop(files::remove(&draft)))
}

fn publish(draft: &Path, path: &Path) -> Result<()> {
    let moved = || {
        std::fs::set_permissions(draft, std::fs::Permissions::from_mode(0o600))?;
        File::open(draft)?.sync_all()?;
        std::fs::rename(draft, path)?;
        File::open(path.parent().unwrap_or(Path::new(".")))?.sync_all()
    };
    moved().while_trying("write", path)
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

#[cfg(test)]
mod tests {
    use sqlx::SqlSafeStr;
    use sqlx::migrate::{Migration, MigrationType};

    use super::*;

    #[tokio::test]
    async fn a_migration_takes_a_backup_first_and_an_older_release_then_refuses_the_file() {
        let home = tempfile::tempdir().unwrap();
        let (path, backups) = (home.path().join("okstra.db"), home.path().join("backups"));
        let added = Migration::new(
            9999,
            "later".into(),
            MigrationType::Simple,
            "CREATE TABLE later (x)".into_sql_str(),
            false,
        );
        let later = Migrator::with_migrations(MIGRATIONS.iter().cloned().chain([added]).collect());

        prepare(&path, &backups, &MIGRATIONS).await.unwrap();
        assert!(!backups.exists());
        prepare(&path, &backups, &later).await.unwrap();

        let backup = std::fs::read_dir(&backups).unwrap().next().unwrap().unwrap().path();
        prepare(&backup, &backups, &MIGRATIONS).await.expect("the backup has the older schema");
        let migrated = std::fs::read(&path).unwrap();
        assert!(prepare(&path, &backups, &MIGRATIONS).await.unwrap_err().message.contains("newer okstra"));
        assert_eq!(std::fs::read(&path).unwrap(), migrated);
    }
}

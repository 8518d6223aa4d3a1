//! Opens the database. One that is damaged or newer is refused before anything can write to it.

use std::ffi::c_int;
use std::fs::File;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::LazyLock;
use std::time::Duration;

use include_dir::{Dir, include_dir};
use libsqlite3_sys::{SQLITE_DBCONFIG_ENABLE_QPSG, SQLITE_OK, sqlite3_db_config};
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqlSafeStr, SqliteConnection};

use super::{Shared, Store};
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::home::Home;
use crate::support::{files, new_id};

const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

/// For each connection. A reader's cache is dropped at every commit, and the system keeps the file's pages too.
const CACHE_PAGES: &str = "128";

/// Each file is `VERSION_description.sql`. `sqlx::migrate!` does the same, but has sqlx compiled a second time.
pub(super) static MIGRATIONS: LazyLock<Migrator> = LazyLock::new(|| {
    static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/migrations");
    let migration = |file: &'static include_dir::File| {
        let (version, name) = file.path().to_str()?.strip_suffix(".sql")?.split_once('_')?;
        let (description, sql) = (name.replace('_', " "), file.contents_utf8()?.into_sql_str());
        Some(Migration::new(version.parse().ok()?, description.into(), MigrationType::Simple, sql, false))
    };
    Migrator::with_migrations(FILES.files().filter_map(migration).collect())
});

pub(super) fn options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .synchronous(SqliteSynchronous::Full)
        .pragma("cache_size", CACHE_PAGES)
        .disable_statement_logging()
}

/// Turns on SQLite's query planner stability guarantee. Without it, plans may depend on bound values, and so most
/// statements are compiled again at each use, which takes longer than running them.
#[allow(unsafe_code, reason = "sqlx has no option for it, and SQLite no pragma")]
async fn compile_statements_once(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    let mut locked = connection.lock_handle().await?;
    let (database, on, no_answer) = (locked.as_raw_handle().as_ptr(), 1 as c_int, ptr::null_mut::<c_int>());
    // SAFETY: the lock keeps sqlx's thread off the open connection, and this option takes an int and a nullable `int*`.
    match unsafe { sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_QPSG, on, no_answer) } {
        SQLITE_OK => Ok(()),
        code => Err(sqlx::Error::Protocol(format!("SQLite refused a setting, with code {code}"))),
    }
}

impl Store {
    pub async fn open(home: &Home) -> Result<Self> {
        let path = home.database();
        prepare(&path, &home.backups(), &MIGRATIONS).await?;
        // With no idle timeout and no lifetime, the pools start no timer that would wake an idle daemon.
        let pool = |size| {
            let pool = SqlitePoolOptions::new().max_connections(size).idle_timeout(None).max_lifetime(None);
            let pool = pool.after_connect(|connection, _| Box::pin(compile_statements_once(connection)));
            pool.test_before_acquire(false).acquire_timeout(Duration::from_secs(600))
        };
        // On macOS a plain fsync leaves the data in the drive's cache.
        let writing = options(&path).journal_mode(SqliteJournalMode::Wal).pragma("fullfsync", "ON");
        let writer = pool(1).connect_with(writing).await?;
        let readers = pool(3).connect_with(options(&path).read_only(true)).await?;
        let (latest, parsed, logged, known_projects) = Default::default();
        let shared = Shared {
            latest,
            parsed,
            changed: tokio::sync::broadcast::Sender::new(1024),
            logged,
            known_projects,
        };
        Ok(Self { writer, readers, shared: shared.into() })
    }

    /// Moves everything into the main file and lets nothing more be written, so that the file can be copied alone.
    pub async fn checkpoint_and_close(&self) {
        let rested = tokio::time::timeout(SHUTDOWN_TIMEOUT, async {
            let mut writer = self.writer.acquire().await?;
            let moved = sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").execute(&mut *writer).await;
            std::mem::forget(writer);
            moved
        });
        if !matches!(rested.await, Ok(Ok(_))) {
            tracing::warn!("some of the database is still in its -wal file");
        }
    }
}

async fn prepare(path: &Path, backups: &Path, migrations: &Migrator) -> Result<()> {
    // SQLite keeps its other files beside the target of a link.
    let real = path.canonicalize().unwrap_or(path.into());
    let journal = with_suffix(&real, "-journal");
    let is_new = files::if_present(path.symlink_metadata()).while_trying("read", path)?.is_none();
    if is_new || is_restored_backup(path) {
        // SQLite would replay the previous database's write-ahead log into this one.
        let log = with_suffix(&real, "-wal");
        if files::size(&log) > 0 {
            std::fs::rename(&log, with_suffix(&log, &format!(".{}", new_id()))).while_trying("move", &log)?;
        }
    }
    if is_new {
        // Created under another name and renamed, so that a file at `path` without tables is always damaged.
        let draft = path.with_extension("new");
        for leftover in [&draft, &with_suffix(&draft, "-journal"), &journal] {
            files::remove(leftover)?;
        }
        migrate(options(&draft).create_if_missing(true), migrations).await?;
        return publish(&draft, path);
    }
    // A crash while the file was being switched to WAL leaves a journal, which only a writer can roll back.
    let mut reading =
        options(path).read_only(!journal.exists()).connect().await.map_err(|error| damaged(path, error))?;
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

/// Backups are the only files here whose header says that they have no write-ahead log.
fn is_restored_backup(path: &Path) -> bool {
    let mut header = [0; 20];
    let read = File::open(path).and_then(|file| file.read_exact_at(&mut header, 0));
    read.is_ok() && header.starts_with(b"SQLite format 3\0") && header[18..] == [1, 1]
}

pub(super) async fn applied_migrations(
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

pub(super) fn damaged(path: &Path, why: impl std::fmt::Display) -> Error {
    let why = crate::support::text::clip(&why.to_string(), 200);
    // These errors mean a full or read-only disk, not a damaged file.
    if ["disk I/O error", "disk is full", "unable to open", "readonly"].iter().any(|sign| why.contains(sign))
    {
        return Error::new(Kind::Storage, format!("cannot open {}: {why}", path.display()))
            .hint("Check that okstra's home is writable and has free disk space.");
    }
    Error::new(Kind::Storage, format!("{} is damaged: {why}", path.display()))
        .hint("It was left untouched. Move it and its -wal file away to start afresh, or run `okstra restore BACKUP`.")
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

pub(super) fn publish(draft: &Path, path: &Path) -> Result<()> {
    let moved = || {
        std::fs::set_permissions(draft, std::fs::Permissions::from_mode(0o600))?;
        File::open(draft)?.sync_all()?;
        std::fs::rename(draft, path)?;
        File::open(path.parent().unwrap_or(Path::new(".")))?.sync_all()
    };
    moved().while_trying("write", path)
}

pub(super) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_transaction_that_a_crash_cut_short_is_rolled_back() {
        let home = tempfile::tempdir().unwrap();
        let [live, crashed] = ["live.db", "crashed.db"].map(|name| home.path().join(name));
        prepare(&live, home.path(), &MIGRATIONS).await.unwrap();
        let sound = std::fs::read(&live).unwrap();
        let mut database = options(&live).connect().await.unwrap();
        let spilling = "PRAGMA cache_size = 1; BEGIN; CREATE TABLE half AS SELECT zeroblob(1000000)";
        sqlx::raw_sql(spilling).execute(&mut database).await.unwrap();
        for suffix in ["", "-journal"] {
            std::fs::copy(with_suffix(&live, suffix), with_suffix(&crashed, suffix)).unwrap();
        }

        prepare(&crashed, home.path(), &MIGRATIONS).await.unwrap();
        assert_eq!(files::size(&crashed), sound.len() as u64);
    }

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

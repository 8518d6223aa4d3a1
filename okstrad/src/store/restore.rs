//! Puts a backup in the database's place. Call it only while no daemon can run.

use std::path::{Path, PathBuf};

use sqlx::{ConnectOptions, Connection, SqliteConnection};

use super::open::{MIGRATIONS, applied_migrations, backup, damaged, options, publish, with_suffix};
use crate::support::error::{IoContext, Result};
use crate::support::home::Home;
use crate::support::{files, new_id};

/// A sound database that this okstra can open.
pub struct Checked(SqliteConnection);

pub async fn check(file: &Path) -> Result<Checked> {
    files::read_up_to(file, 0).while_trying("read", file)?;
    let checked = async {
        let mut database =
            options(file).read_only(true).connect().await.map_err(|error| damaged(file, error))?;
        applied_migrations(&mut database, file, &MIGRATIONS).await.map(|_| Checked(database))
    };
    checked.await.map_err(|error| {
        error.hint(
            "Nothing was changed. Name a file that `okstra backup` wrote, in this version or an earlier one.",
        )
    })
}

impl Checked {
    /// Returns where the database that was replaced is kept.
    pub async fn restore(mut self, home: &Home) -> Result<Option<PathBuf>> {
        // It may be a link to another disk.
        let path = home.database().canonicalize().unwrap_or(home.database());
        let kept = path.exists().then(|| home.backups().join(format!("okstra-replaced-{}.db", new_id())));
        if let Some(kept) = &kept {
            files::create_private_dir(&home.backups())?;
            // Byte for byte, since it may be damaged.
            for suffix in ["-wal", ""] {
                let (from, draft) = (with_suffix(&path, suffix), with_suffix(kept, ".part"));
                if files::if_present(std::fs::copy(&from, &draft)).while_trying("copy", &from)?.is_some() {
                    publish(&draft, &with_suffix(kept, suffix))?;
                }
            }
        }
        // One rename replaces it. If a crash then leaves the old log, the next start sets that aside.
        backup(&mut self.0, &path).await?;
        self.0.close().await?;
        ["-wal", "-shm"].iter().try_for_each(|suffix| files::remove(&with_suffix(&path, suffix)))?;
        Ok(kept)
    }
}

//! The Memory Book: a summary of each published revision, in a full-text index.

use std::path::{Path, PathBuf};

use sqlx::Row;
use sqlx::sqlite::SqliteRow;

use super::tasks::{self, TaskNumber};
use super::{Tx, now, text};
use crate::engine::ids::EntryId;
use crate::engine::memory::index_terms;
use crate::support::error::Result;

pub const ID_PREFIX: &str = "MB-";

#[derive(Clone, Debug, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    pub id: String,
    /// `discussion:<task key>:<revision>`. There is one entry for each.
    pub source_key: String,
    pub project_root: PathBuf,
    pub task_key: String,
    pub revision: EntryId,
    /// Whether its discussion has a newer revision.
    pub superseded: bool,
    pub registered_at: String,
    pub title: String,
    pub summary: String,
    #[serde(skip)]
    pub number: i64,
    #[serde(skip)]
    pub task: TaskNumber,
}

macro_rules! memories {
    ($rest:literal) => {
        sqlx::query(concat!(
            "SELECT memory.*, root, name, task_group, slug, EXISTS (SELECT 1 FROM discussion_entries AS later
                 WHERE later.task = memory.task AND later.id > revision AND later.id < 'S') AS superseded
             FROM memory JOIN tasks ON memory.task = tasks.id JOIN projects ON project = projects.id ",
            $rest
        ))
    };
}

fn memory(row: &SqliteRow) -> Result<Memory> {
    let (number, task_key, revision) =
        (row.try_get("id")?, tasks::key(row)?.to_string(), text(row, "revision")?);
    let summary = text(row, "summary")?;
    Ok(Memory {
        id: format!("{ID_PREFIX}{number:04}"),
        source_key: format!("discussion:{task_key}:{revision}"),
        project_root: text(row, "root")?.into(),
        task_key,
        revision: EntryId::new(revision),
        superseded: row.try_get("superseded")?,
        registered_at: text(row, "at")?,
        title: crate::engine::task::title(&summary),
        summary,
        number,
        task: TaskNumber(row.try_get("task")?),
    })
}

impl Tx {
    /// Every revision that was ever registered, including forgotten ones.
    pub async fn registered_revisions(&mut self, task: TaskNumber) -> Result<Vec<EntryId>> {
        let query = sqlx::query_scalar::<_, String>("SELECT revision FROM memory WHERE task = ?");
        Ok(query.bind(task.0).fetch_all(&mut *self.sql).await?.into_iter().map(EntryId::new).collect())
    }

    /// Registers or replaces a revision's summary. Returns false if it is unchanged.
    pub async fn remember(&mut self, task: TaskNumber, revision: &EntryId, summary: &str) -> Result<bool> {
        let upsert = sqlx::query_scalar::<_, i64>(
            "INSERT INTO memory (task, revision, at, summary) VALUES (?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET at = excluded.at, summary = excluded.summary
             WHERE summary IS NOT excluded.summary RETURNING id",
        );
        let upsert = upsert.bind(task.0).bind(revision.as_str()).bind(now()).bind(summary);
        let Some(number) = upsert.fetch_optional(&mut *self.sql).await? else { return Ok(false) };
        let index = sqlx::query("INSERT OR REPLACE INTO memory_index (rowid, terms) VALUES (?, ?)");
        index.bind(number).bind(index_terms(summary)).execute(&mut *self.sql).await?;
        Ok(true)
    }

    /// False if there never was such an entry. Its row stays without its text, so that it is not registered again.
    pub async fn forget(&mut self, number: i64) -> Result<bool> {
        sqlx::query("DELETE FROM memory_index WHERE rowid = ?").bind(number).execute(&mut *self.sql).await?;
        let blank = sqlx::query("UPDATE memory SET summary = NULL WHERE id = ?").bind(number);
        Ok(blank.execute(&mut *self.sql).await?.rows_affected() > 0)
    }

    pub async fn memory(&mut self, number: i64) -> Result<Option<Memory>> {
        let query = memories!("WHERE summary IS NOT NULL AND memory.id = ?").bind(number);
        query.fetch_optional(&mut *self.sql).await?.as_ref().map(memory).transpose()
    }

    /// Newest first, of the project at `root` or of all.
    pub async fn memories(&mut self, root: Option<&Path>) -> Result<Vec<Memory>> {
        let query =
            memories!("WHERE summary IS NOT NULL AND root = coalesce(?, root) ORDER BY memory.id DESC");
        query
            .bind(root.map(Path::to_string_lossy))
            .fetch_all(&mut *self.sql)
            .await?
            .iter()
            .map(memory)
            .collect()
    }

    /// Best first. `fts_query` is from `engine::memory`.
    pub async fn search_memory(&mut self, root: Option<&Path>, fts_query: &str) -> Result<Vec<Memory>> {
        let query = memories!(
            "JOIN memory_index ON memory_index.rowid = memory.id WHERE memory_index MATCH ? AND root = coalesce(?, root)
             ORDER BY superseded, rank"
        );
        let query = query.bind(fts_query).bind(root.map(Path::to_string_lossy));
        query.fetch_all(&mut *self.sql).await?.iter().map(memory).collect()
    }
}

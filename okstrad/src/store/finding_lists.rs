//! The branches' lists of findings, and the reviews that they were made from.

use std::path::{Path, PathBuf};

use sqlx::Row;

use super::{Tx, json, to_json};
use crate::engine::finding_list::recall::ListedReview;
use crate::engine::finding_list::{FindingList, Listed};
use crate::engine::ids::RunId;
use crate::engine::run::Run;
use crate::support::error::Result;

/// A review looks back over this many earlier ones.
const REVIEWS_RECALLED: u32 = 50;

/// A project, and the branch whose list is meant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListKey {
    pub root: PathBuf,
    pub name: String,
}

impl ListKey {
    pub fn new(root: &Path, name: &str) -> Self {
        Self { root: root.into(), name: name.into() }
    }
}

impl Tx {
    /// The list's row and its last number.
    async fn list_row(&mut self, key: &ListKey) -> Result<Option<(i64, u32)>> {
        let query = sqlx::query(
            "SELECT finding_lists.id, last_number FROM finding_lists JOIN projects ON project = projects.id
             WHERE root = ? AND finding_lists.name = ?",
        );
        let row =
            query.bind(key.root.to_string_lossy()).bind(&key.name).fetch_optional(&mut *self.sql).await?;
        row.map(|row| Ok((row.try_get("id")?, row.try_get("last_number")?))).transpose()
    }

    /// `None` if the branch has never been reviewed.
    pub async fn finding_list(&mut self, key: &ListKey) -> Result<Option<FindingList>> {
        let Some((list, last_number)) = self.list_row(key).await? else { return Ok(None) };
        let query = sqlx::query("SELECT finding FROM listed_findings WHERE list = ? ORDER BY number");
        let rows = query.bind(list).fetch_all(&mut *self.sql).await?;
        let findings = rows.iter().map(|row| json(row, "finding")).collect::<Result<_>>()?;
        Ok(Some(FindingList { last_number, findings }))
    }

    /// The names of the list that has this name and of those that had it, oldest first.
    pub async fn lists_called(&mut self, key: &ListKey) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "SELECT name FROM finding_lists WHERE project = (SELECT id FROM projects WHERE root = ?1)
             AND name IN (?2, ?2 || '~~' || id) ORDER BY id",
        );
        Ok(query.bind(key.root.to_string_lossy()).bind(&key.name).fetch_all(&mut *self.sql).await?)
    }

    /// Gives the key's name to the list called `to`, or to none. The list that had it is kept, under a name that no
    /// branch can have.
    pub async fn give_name(&mut self, key: &ListKey, to: Option<&str>) -> Result<()> {
        let set_aside = sqlx::query(
            "UPDATE finding_lists SET name = name || '~~' || id
             WHERE project = (SELECT id FROM projects WHERE root = ?) AND name = ?",
        );
        set_aside.bind(key.root.to_string_lossy()).bind(&key.name).execute(&mut *self.sql).await?;
        let rename = sqlx::query(
            "UPDATE finding_lists SET name = ? WHERE project = (SELECT id FROM projects WHERE root = ?) AND name = ?",
        );
        rename.bind(&key.name).bind(key.root.to_string_lossy()).bind(to).execute(&mut *self.sql).await?;
        Ok(())
    }

    /// The list that a run is about, under its present name.
    pub async fn list_of(&mut self, run: &Run) -> Result<Option<ListKey>> {
        let query =
            sqlx::query_scalar("SELECT name FROM run_lists JOIN finding_lists ON list = id WHERE run = ?");
        let name: Option<String> = query.bind(run.id.as_str()).fetch_optional(&mut *self.sql).await?;
        Ok(name.map(|name| ListKey::new(&run.root, &name)))
    }

    /// Those of every branch.
    pub async fn findings_of_project(&mut self, root: &Path) -> Result<Vec<Listed>> {
        let query = sqlx::query(
            "SELECT finding FROM listed_findings JOIN finding_lists ON list = finding_lists.id
             JOIN projects ON project = projects.id WHERE root = ?",
        );
        let rows = query.bind(root.to_string_lossy()).fetch_all(&mut *self.sql).await?;
        rows.iter().map(|row| json(row, "finding")).collect()
    }

    /// Newest first, back to the last that ran in another home. Those before it may have numbered findings otherwise.
    pub async fn listed_reviews(&mut self, key: &ListKey) -> Result<Vec<ListedReview>> {
        let Some((list, _)) = self.list_row(key).await? else { return Ok(Vec::new()) };
        let query = sqlx::query("SELECT review FROM listed_reviews WHERE list = ? ORDER BY id DESC LIMIT ?");
        let rows = query.bind(list).bind(REVIEWS_RECALLED).fetch_all(&mut *self.sql).await?;
        let mut reviews =
            rows.iter().map(|row| json(row, "review")).collect::<Result<Vec<ListedReview>>>()?;
        if let Some(last) = reviews.iter().position(|review| review.run.is_none()) {
            reviews.truncate(last + 1);
        }
        Ok(reviews)
    }

    pub async fn listed_review(&mut self, run: &RunId) -> Result<Option<ListedReview>> {
        let query = sqlx::query("SELECT review FROM listed_reviews WHERE run = ?").bind(run.as_str());
        query.fetch_optional(&mut *self.sql).await?.map(|row| json(&row, "review")).transpose()
    }

    /// Creates the list if it is new, and records a review of it. Hold the list's lock from reading it until the commit.
    pub async fn add_listed_review(
        &mut self,
        key: &ListKey,
        last_number: u32,
        review: &ListedReview,
    ) -> Result<()> {
        // A list that was posted from elsewhere comes before the project's first task, which gives it its name.
        let project = sqlx::query("INSERT INTO projects (root, name) VALUES (?, '') ON CONFLICT DO NOTHING");
        project.bind(key.root.to_string_lossy()).execute(&mut *self.sql).await?;
        let upsert = sqlx::query_scalar(
            "INSERT INTO finding_lists (project, name, last_number) VALUES ((SELECT id FROM projects WHERE root = ?), ?, ?)
             ON CONFLICT DO UPDATE SET last_number = max(last_number, excluded.last_number) RETURNING id",
        );
        let upsert = upsert.bind(key.root.to_string_lossy()).bind(&key.name).bind(last_number);
        let list: i64 = upsert.fetch_one(&mut *self.sql).await?;
        let insert = sqlx::query("INSERT INTO listed_reviews (list, run, review) VALUES (?, ?, ?)");
        let insert = insert.bind(list).bind(review.run.as_ref().map(RunId::as_str)).bind(to_json(review)?);
        insert.execute(&mut *self.sql).await?;
        Ok(())
    }

    /// Adds or replaces a finding of a list that exists.
    pub async fn save_finding(&mut self, key: &ListKey, listed: &Listed) -> Result<()> {
        let upsert = sqlx::query(
            "INSERT INTO listed_findings (list, number, finding) VALUES (
                 (SELECT finding_lists.id FROM finding_lists JOIN projects ON project = projects.id
                  WHERE root = ? AND finding_lists.name = ?), ?, ?)
             ON CONFLICT DO UPDATE SET finding = excluded.finding",
        );
        let upsert = upsert.bind(key.root.to_string_lossy()).bind(&key.name).bind(listed.number);
        upsert.bind(to_json(listed)?).execute(&mut *self.sql).await?;
        Ok(())
    }
}

//! Helpers shared by the statistics commands: listing a project's runs, and printing a table.

use std::path::Path;

use crate::engine::run::Run;
use crate::store::Tx;
use crate::support::error::Result;
use crate::support::text;

/// Oldest first.
pub async fn all_runs(tx: &mut Tx, root: &Path) -> Result<Vec<Run>> {
    Ok(tx.recent_runs(root, u32::MAX).await?.into_iter().rev().collect())
}

pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| cells.iter().map(|cell| text::one_line(cell)).collect();
    text::table(&[head.map(String::from)].into_iter().chain(rows).map(line).collect::<Vec<_>>())
}

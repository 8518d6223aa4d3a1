//! Accounts, all worked out from the store when asked: time, tokens, each worker's record, and what led to what.

mod scorecard;
mod time_summary;
mod trace;
mod usage;

use std::path::Path;

use super::registry::Registry;
use crate::engine::run::Run;
use crate::store::Tx;
use crate::support::error::Result;
use crate::support::text;

pub fn register(registry: &mut Registry) {
    registry
        .add::<time_summary::TimeSummary>()
        .add::<usage::ShowUsage>()
        .add::<scorecard::ShowScorecard>()
        .add::<trace::Trace>();
}

/// Oldest first.
async fn all_runs(tx: &mut Tx, root: &Path) -> Result<Vec<Run>> {
    Ok(tx.recent_runs(root, u32::MAX).await?.into_iter().rev().collect())
}

fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| cells.iter().map(|cell| text::one_line(cell)).collect();
    text::table(&[head.map(String::from)].into_iter().chain(rows).map(line).collect::<Vec<_>>())
}

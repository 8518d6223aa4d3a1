//! Accounts, all worked out from the store when asked: time, tokens, each worker's record, and what led to what.

mod listing;
mod scorecard;
mod time_summary;
mod trace;
mod usage;

use crate::operation::registry::Registry;

pub fn register(registry: &mut Registry) {
    registry
        .add::<time_summary::TimeSummary>()
        .add::<usage::ShowUsage>()
        .add::<scorecard::ShowScorecard>()
        .add::<trace::Trace>();
}

//! `time-summary`, `usage`, `scorecard` and `trace`. All are computed from the store on request.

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

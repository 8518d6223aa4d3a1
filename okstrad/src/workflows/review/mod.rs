//! A code review: an analysis whose workers are also shown a change.

pub mod batches;
pub mod proof;
pub mod range;
mod retests;

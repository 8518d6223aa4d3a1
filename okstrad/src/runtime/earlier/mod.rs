//! What a new run's workers are told of the task so far.

pub mod decisions;
pub mod reports;

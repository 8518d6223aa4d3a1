//! Context from a task's history, for the prompts of a new run.

pub mod decisions;
pub mod reports;

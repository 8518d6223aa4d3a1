//! Researches a discussion's question, and adds the results to its record.

pub mod batches;
pub mod change;
pub mod guidance;
pub mod research;
pub mod steps;

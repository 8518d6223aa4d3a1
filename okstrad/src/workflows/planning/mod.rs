//! Takes a planner's draft through its review.

pub mod batches;
pub mod plan_review;
pub mod steps;

//! Plans, their validation and their review.

pub mod checklist;
pub mod keys;
pub mod plan;
pub mod programs;
pub mod questions;
pub mod reply;
pub mod review;
pub mod steps;
pub mod validate;

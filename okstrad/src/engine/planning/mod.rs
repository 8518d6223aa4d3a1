//! Plans, their validation and their review.

pub mod plan;
pub mod review;
pub mod steps;
pub mod validate;

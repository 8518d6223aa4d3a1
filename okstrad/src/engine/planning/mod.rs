//! Plans, their validation and their review.

pub mod plan;
pub mod review;
pub mod validate;

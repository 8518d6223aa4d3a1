//! Pushes accepted work, and opens its pull request.

mod shipping;
pub mod steps;

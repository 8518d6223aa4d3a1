//! Pushes accepted work, and opens its pull request.

pub mod shipping;

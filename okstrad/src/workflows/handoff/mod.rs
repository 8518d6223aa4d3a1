//! Pushes accepted work, and opens its pull request.

mod publish;
pub mod steps;

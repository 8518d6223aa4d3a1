//! Pushes accepted work, and opens its pull request.

pub mod destination;
pub mod fork;
mod publish;
pub mod steps;

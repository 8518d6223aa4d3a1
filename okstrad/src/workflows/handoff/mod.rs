//! Pushes accepted work, and opens its pull request.

pub mod destination;
pub mod fork;
mod pre_push;
mod publish;
pub mod steps;

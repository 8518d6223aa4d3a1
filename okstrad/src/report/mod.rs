//! One typed report, built from stored state, and its renderings. Tables, classes and counts never come from a model.

pub mod build;
mod caveats;
pub mod html;
pub mod markdown;
mod model;
pub mod phase;
mod phase_tables;
pub mod plan_text;
pub mod pull_request;
pub mod review;
pub mod terminal;
mod wording;

pub use model::*;

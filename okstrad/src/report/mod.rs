//! One typed report, built from stored state, and its renderings. Tables, classes and counts never come from a model.

pub mod build;
mod caveats;
pub mod html;
pub mod markdown;
mod model;
pub mod terminal;
mod wording;

pub use model::*;

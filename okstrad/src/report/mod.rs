//! One typed report, built from stored state, and its renderings. Tables, classes and counts never come from a model.

pub mod assembly;
mod columns;
pub mod comment;
pub mod entries;
pub mod html;
mod labels;
mod list;
pub mod local_paths;
pub mod markdown;
mod model;
mod phase_tables;
pub mod plan_text;
mod proof;
pub mod pull_request;
pub mod sarif;
mod sections;
pub mod short_list;
pub mod terminal;
pub mod trace;
mod view;
mod wording;

pub use labels::Labels;
pub use model::*;

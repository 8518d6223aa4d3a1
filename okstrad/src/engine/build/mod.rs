//! From a plan to a pull request: plans and their review, the ledger, stages, gates and verdicts.

pub mod file_size;
pub mod gates;
pub mod ledger;
pub mod plan;
pub mod review;
pub mod self_mock;
pub mod stage;
mod steps;
pub mod stranded;
pub mod validate;
pub mod work;

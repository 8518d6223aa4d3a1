//! Stages, their gates and their verdicts.

pub mod file_size;
pub mod gate_id;
pub mod gates;
pub mod self_mock;
pub mod stage;
pub mod steps;
pub mod stranded;

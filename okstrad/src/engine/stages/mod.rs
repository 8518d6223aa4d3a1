//! Stages, their gates and their verdicts.

pub mod baseline;
pub mod exemption;
pub mod file_size;
pub mod gate_id;
pub mod gates;
pub mod red;
pub mod self_mock;
pub mod source_text;
pub mod stage;
pub mod steps;
pub mod stranded;
pub mod test_changes;
pub mod test_counts;
pub mod test_results;
pub mod test_source;

//! Builds a plan's stages, and verifies the whole.

pub mod batches;
pub mod gates;
pub mod kept_worktrees;
pub mod merge;
pub mod stage;
pub mod stale_commits;
pub mod steps;
pub mod write_audit;

//! Builds a plan's stages, and verifies the whole.

pub mod batches;
mod checklist;
mod commit;
pub mod gates;
pub mod kept_worktrees;
pub mod merge;
mod red;
mod shell;
pub mod stage;
pub mod stale_commits;
pub mod steps;
pub mod write_audit;

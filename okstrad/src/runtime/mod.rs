//! What every workflow runs on: attempts, prompts, worktrees, exports and panes. It never calls a workflow.

pub mod activity;
pub mod app;
pub mod attempt_outcome;
pub mod attempts;
pub mod audit;
pub mod console;
pub mod convergence;
pub mod convergence_batches;
pub mod dispatch;
pub mod exports;
pub mod follow_ups;
pub mod holds;
pub mod jobs;
pub mod lifecycle;
pub mod panes;
pub mod prompts;
mod replies;
pub mod reports;
pub mod reproduction;
pub mod review_diff;
pub mod roster;
pub mod site;
pub mod turn;
pub mod workspace;

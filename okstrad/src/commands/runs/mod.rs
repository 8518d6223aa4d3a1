//! Starting, following and ending runs.

pub mod cancel;
pub mod creation;
pub mod events;
pub mod logs;
pub mod options;
pub mod overview;
pub mod progress_view;
pub mod report;
pub mod resume;
pub mod run_status;
pub mod start;
pub mod start_answer;
pub mod status;
pub mod task_status;

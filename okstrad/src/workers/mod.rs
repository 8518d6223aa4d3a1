//! Starting, watching and ending the processes that do a run's work.

pub mod job;
pub mod monitor;
pub mod processes;
pub mod providers;
pub mod scripted;
pub mod slots;
pub mod supervisor;
pub mod watcher;

//! What each kind of run does in its own steps. A workflow knows no command line, and imports no other workflow.

pub mod analysis;
pub mod discussion;
pub mod experiments;
pub mod handoff;
pub mod planning;
pub mod recheck;
pub mod review;
pub mod stages;

//! The steps that are specific to each kind of run. A workflow parses no command line, and imports no other workflow.

pub mod analysis;
pub mod discussion;
pub mod experiments;
pub mod fix;
pub mod handoff;
pub mod planning;
pub mod recheck;
pub mod review;
pub mod stages;

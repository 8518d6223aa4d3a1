//! What each kind of run does in its own steps. A workflow knows no command line, and imports no other workflow.

pub mod discussion;
pub mod handoff;
pub mod planning;
mod review;
pub mod stages;

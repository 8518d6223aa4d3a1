//! What workers are told, and how their replies are read.

pub mod frozen;
pub mod prompt;
pub mod readers;
pub mod reply_schema;

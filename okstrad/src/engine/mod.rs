//! The rules. Invariant: no clock, randomness, database, file or process here; these arrive as arguments.

pub mod accounts;
pub mod attempt;
pub mod census;
pub mod convergence;
pub mod digest;
pub mod discussion;
pub mod dispatch;
pub mod evidence;
pub mod ids;
pub mod keyword;
pub mod ledger;
pub mod markdown;
pub mod memory;
pub mod planning;
pub mod progress;
pub mod reproduction;
pub mod results;
pub mod retry;
pub mod review;
pub mod routing;
pub mod run;
pub mod scope;
pub mod stages;
pub mod task;
pub mod usage;
pub mod work;

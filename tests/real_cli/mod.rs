//! The real agent CLIs: their captured streams, and the programs themselves against the mock model.

mod replayed;
pub mod rig;
mod streams;
mod workers;

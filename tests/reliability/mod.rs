//! Nothing is lost: crashes, runaway workers, full disks, and life as a service.

mod ageing;
mod bad_requests;
mod crashes;
mod daemon;
mod database;
mod environment;
mod floods;
#[cfg(target_os = "linux")]
mod full_disk;
mod gc;
mod mishaps;
pub mod own_daemon;
pub mod probes;
mod process_trees;
mod recovery;
mod secrets;
mod service;
mod soak;
pub mod sweep;
mod usage_limits;

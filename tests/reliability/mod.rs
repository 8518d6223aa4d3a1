//! Nothing is lost: crashes, runaway workers, full disks, and life as a service.

mod crashes;
mod own_daemon;
pub mod sweep;

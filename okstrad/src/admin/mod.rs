//! The commands that look after an installation: the daemon, its service, the hosts' settings, backups and help files.

pub mod completions;
pub mod daemon;
pub mod manual;
pub mod restore;
pub mod service;
pub mod setup;

//! The interactive terminal programs. Each is a client of the daemon, and holds no state of its own.

pub mod discuss;
mod event_loop;
mod full_screen;
mod labels;
mod pager;
pub mod pane_viewer;
mod transcript;
pub mod watch;
pub mod wizard;

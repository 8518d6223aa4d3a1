//! A run's panes. Commands only store what they want. The keeper, which follows the store, opens and closes them,
//! so no worker ever waits for a terminal.

pub mod connection;
pub mod keeper;
pub mod relay;
pub mod sidebar;
pub mod summary;
pub mod updates;

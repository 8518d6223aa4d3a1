//! The protocol, panes, full-screen views and the editor plugin.

pub mod client;
mod cmux;
mod cmux_stand_in;
mod libraries;
mod neovim;
mod protocol;
mod screens;
mod subscriptions;
mod tmux;

use crate::reliability::probes::QUICK;
use crate::support::{World, agreeable};

/// Workers `w1`, `w2` and so on, which each run `quirk` and find nothing. Returns the flags that run them.
fn add_workers(world: &World, count: usize, quirk: &str) -> String {
    let names: Vec<_> = (1..=count).map(|number| format!("w{number}")).collect();
    names.iter().for_each(|name| world.worker(name, quirk, &agreeable(&[])));
    format!("--quick --workers {} why", names.join(","))
}

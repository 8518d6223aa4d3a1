//! The protocol, panes, full-screen views and the editor plugin.

mod client;
mod cmux;
mod cmux_stand_in;
mod libraries;
mod neovim;
mod protocol;
mod screens;
mod subscriptions;
mod terminal;
mod tmux;

use std::path::{Path, PathBuf};

/// A path from the top of the repository.
fn in_source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

const QUICK: &str = "--quick --workers a,b,c why";

/// Workers `w1`, `w2` and so on, which each run `quirk` and find nothing. Returns the flags that run them.
fn add_workers(world: &crate::support::World, count: usize, quirk: &str) -> String {
    let names: Vec<_> = (1..=count).map(|number| format!("w{number}")).collect();
    names.iter().for_each(|name| world.worker(name, quirk, &crate::support::agreeable(&[])));
    format!("--quick --workers {} why", names.join(","))
}

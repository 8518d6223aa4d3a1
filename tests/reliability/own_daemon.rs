//! A daemon that the test starts itself, for variables and flags that a client's daemon must not get.

use crate::support::{Running, World, okstrad_program, wait_for};

/// Runs `okstrad serve` with these variables added, and returns once it listens.
#[track_caller]
pub fn serve(world: &World, variables: &[(&str, &str)]) -> Running {
    let mut daemon =
        Running::start(world.command(okstrad_program()).arg("serve").envs(variables.iter().copied()));
    let listens = wait_for("the daemon to listen", || match okstra::connect(&world.home) {
        Ok(_) => Some(true),
        Err(_) => daemon.child.try_wait().unwrap().map(|_| false),
    });
    assert!(listens, "{}", daemon.finish());
    daemon
}

//! The `okstra discussion` subcommands.

pub mod amendment;
pub mod continuation;
pub mod entries;
pub mod flags;
pub mod follow_ups;
pub mod outcome;
pub mod recovery;
pub mod research;
pub mod revisions;
pub mod selector;
pub mod status;

use crate::operation::registry::Registry;

pub fn register(registry: &mut Registry) {
    registry.group("discussion", "Settle a question before any work starts, and keep later tasks tied to it");
    for register in [
        status::register,
        entries::register,
        research::register,
        recovery::register,
        revisions::register,
        follow_ups::register,
    ] {
        register(registry);
    }
}

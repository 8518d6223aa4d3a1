//! `okstra discussion`: the verbs, and the steps that the driver takes with the same handlers.

pub mod concluding;
pub mod flags;
pub mod follow_ups;
pub mod opening;
pub mod outcome;
pub mod recovery;
pub mod research;
pub mod standing;
pub mod talking;
pub mod which;

use crate::operation::registry::Registry;

pub fn register(registry: &mut Registry) {
    registry.group("discussion", "Settle a question before any work starts, and keep later tasks tied to it");
    for register in [
        standing::register,
        talking::register,
        research::register,
        recovery::register,
        concluding::register,
        follow_ups::register,
    ] {
        register(registry);
    }
}

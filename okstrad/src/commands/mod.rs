//! Every operation: its params, its result and its text. A command calls the handlers that the driver calls.

mod accounts;
pub mod action_required;
mod briefs;
pub mod building;
mod demo;
pub mod discussion;
mod doctor;
pub mod findings;
pub mod follow_ups;
pub mod lead;
pub mod maintenance;
mod memory;
pub mod panes;

pub mod post;
pub mod recheck;
mod reference;
pub mod review;
pub mod runs;
pub mod selector;
pub mod step_order;
pub mod step_outcome;
pub mod task_lookup;
pub mod task_state;

use std::sync::OnceLock;

use crate::operation::registry::Registry;

/// Every operation, in the order in which help lists them.
pub fn registry() -> &'static Registry {
    // A `LazyLock` would be compiled with all that it reaches, the whole daemon, into the unit tests too.
    static REGISTRY: OnceLock<Registry> = OnceLock::new();
    REGISTRY.get_or_init(|| {
        let mut registry = Registry::default();
        for register in [
            runs::start::register,
            review::register,
            findings::register,
            post::register,
            recheck::register,
            runs::status::register,
            runs::logs::register,
            runs::events::register,
            runs::overview::register,
            panes::register,
            runs::cancel::register,
            runs::resume::register,
            runs::report::register,
            follow_ups::register,
            accounts::register,
            briefs::register,
            reference::register,
            doctor::register,
            demo::register,
            maintenance::register,
            building::register,
            discussion::register,
            memory::register,
            lead::register,
        ] {
            register(&mut registry);
        }
        registry
    })
}

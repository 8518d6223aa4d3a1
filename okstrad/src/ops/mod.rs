//! The operations. The driver and a lead call the same handlers.

mod accounts;
mod app;
pub mod attempts;
mod briefs;
pub mod build;
mod call;
mod collect;
pub mod convergence;
mod creation;
mod demo;
pub mod discussion;
pub mod dispatch;
mod doctor;
mod dossier;
mod due;
mod events;
mod exports;
mod follow;
pub mod follow_ups;
mod jobs;
mod lead;
pub mod lifecycle;
mod logs;
pub mod maintenance;
mod memory;
mod naming;
pub mod overview;
pub mod panes;
mod pending;
mod project_secrets;
pub mod prompts;
mod reading;
mod reference;
pub mod registry;
pub mod reports;
pub mod reproduction;
mod review;
pub mod roster;
mod selector;
mod start;
mod status;
mod step;
pub mod workspace;
mod worktree_audit;

pub use app::{App, Turn};
pub use call::{Call, ClientFile, Console, Terminal};
use registry::Registry;

/// Every operation, in the order in which help lists them.
pub fn registry() -> &'static Registry {
    static REGISTRY: std::sync::LazyLock<Registry> = std::sync::LazyLock::new(|| {
        let mut registry = Registry::default();
        for register in [
            start::register,
            review::register,
            reproduction::register,
            status::register,
            logs::register,
            events::register,
            overview::register,
            panes::register,
            lifecycle::register,
            reports::register,
            follow_ups::register,
            accounts::register,
            briefs::register,
            reference::register,
            doctor::register,
            demo::register,
            maintenance::register,
            build::register,
            discussion::register,
            memory::register,
            lead::register,
        ] {
            register(&mut registry);
        }
        registry
    });
    &REGISTRY
}

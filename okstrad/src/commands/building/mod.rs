//! The commands that lead from a plan to a pull request, and those that read and write a task's ledger.

pub mod approval;
pub mod build;
pub mod checks;
pub mod decisions;
pub mod handoff;
mod handoff_draft;
pub mod incremental;
pub mod plans;
pub mod reconcile;
pub mod stage_ledger;

use crate::operation::registry::Registry;

pub fn register(registry: &mut Registry) {
    for register in [
        build::register,
        decisions::register,
        plans::register,
        incremental::register,
        stage_ledger::register,
        reconcile::register,
        checks::register,
        handoff::register,
    ] {
        register(registry);
    }
}

//! The commands with which a lead takes a run's steps by hand. They call the same handlers as the driver. Repeating a
//! finished step returns its stored outcome, and a step out of order is refused with the correct next command.

mod batches;
mod contracts;
mod correction;
mod critic;
mod grouping;
mod invocation_selector;
pub mod jobs_file;
mod json_files;
mod materialize;
mod plan_items;
mod prepare;
mod rounds;
mod standalone;
mod subagents;
mod target;

use crate::operation::registry::Registry;

pub fn register(registry: &mut Registry) {
    prepare::register(registry);
    registry.group("agent-prompt", "For a lead: publish prompts, and record the work of its own subagents");
    registry
        .add::<contracts::ResolveOperation>()
        .add::<materialize::Materialize>()
        .add::<contracts::Refreeze>();
    subagents::register(registry);
    registry.group("team", "For a lead: start a batch of workers, and wait for it");
    batches::register(registry);
    registry.group("convergence", "For a lead: group findings, run the rounds and the critic");
    grouping::register(registry);
    rounds::register(registry);
    critic::register(registry);
    plan_items::register(registry);
    correction::register(registry);
}

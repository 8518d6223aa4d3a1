//! A run's steps as a lead takes them by hand. These are views of the handlers that the driver calls: a step that
//! was taken returns its stored outcome, and one that is not due is refused with the command that is.

mod batches;
mod building;
mod contracts;
mod critic;
mod exchange;
mod grouping;
pub mod jobs_file;
mod materialize;

mod native;
mod place;
mod prepare;
mod rounds;
mod standalone;

use crate::operation::registry::Registry;

pub fn register(registry: &mut Registry) {
    prepare::register(registry);
    registry.group("agent-prompt", "For a lead: publish prompts, and record the work of its own subagents");
    registry
        .add::<contracts::ResolveOperation>()
        .add::<materialize::Materialize>()
        .add::<contracts::Refreeze>();
    native::register(registry);
    registry.group("team", "For a lead: start a batch of workers, and wait for it");
    batches::register(registry);
    registry.group("convergence", "For a lead: group findings, run the rounds and the critic");
    grouping::register(registry);
    rounds::register(registry);
    critic::register(registry);
    building::register(registry);
}

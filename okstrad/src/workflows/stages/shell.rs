//! Runs one of a plan's commands, in the sandbox.

use crate::engine::stages::gate_id::GateId;
use crate::engine::stages::gates::{Gate, GateStatus};
use crate::git::worktree::Worktree;
use crate::runtime::confinement::Access;
use crate::runtime::jobs::Finished;
use crate::runtime::turn::Turn;
use crate::support::error::Result;
use crate::support::{blocking, text};

/// The job is named after the command, so a command that several steps share runs once for each `job_prefix`.
pub async fn shell(turn: &Turn, job_prefix: &str, command: &str, tree: &Worktree) -> Result<Finished> {
    let access = Access { network: turn.build()?.plan.needs_a_service(command), ..Access::default() };
    let (jobs, job) = (turn.jobs(), format!("{job_prefix}-{}", &text::sha256(command)[..8]));
    let settings = jobs.confined(tree, access).await?.naming_each_test();
    jobs.program_with_settings(&job, &["/bin/sh", "-c", command], tree.path(), &settings).await
}

/// The gate of a command that must pass.
pub async fn judged(
    id: GateId,
    command: &str,
    finished: Finished,
    failure_status: GateStatus,
) -> Result<Gate> {
    let ran = finished.to_gate_record(command);
    blocking(move || Ok(Gate::passing_tests(id, ran, &finished.whole_output(), failure_status))).await
}

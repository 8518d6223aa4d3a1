//! Runs the commands of a plan's validation checklist.

use super::shell::{judged, shell};
use crate::engine::planning::checklist::CheckPhase;
use crate::engine::stages::gates::{Gate, GateStatus};
use crate::git::worktree::Worktree;
use crate::runtime::jobs::SetupSpec;
use crate::runtime::turn::Turn;
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::{Error, Kind, Result};
use crate::support::{blocking, new_id, text};

pub async fn gates(turn: &Turn, phase: CheckPhase, job_prefix: &str, tree: &Worktree) -> Result<Vec<Gate>> {
    let mut gates = Vec::new();
    for check in turn.build()?.plan.checks() {
        let Some(command) = check.command.as_ref().filter(|_| check.is_due(phase, turn.scope().stage)) else {
            continue;
        };
        let finished = shell(turn, job_prefix, command, tree).await?;
        let mut gate = judged(check.gate_id(), command, finished, GateStatus::Failed).await?;
        if gate.status == GateStatus::Failed {
            gate.detail =
                format!("validationChecklist has the {phase} check \"{}\", and {}", check.text, gate.detail);
        }
        gates.push(gate);
    }
    Ok(gates)
}

/// Runs the `pre` checks on the anchor, once in a run. No executor can fix a failure there, so it stops the run.
pub async fn run_pre_checks(turn: &Turn) -> Result<()> {
    let (run, build) = (&turn.run().id, turn.build()?);
    let is_wanted =
        build.plan.checks().iter().any(|check| check.phase == CheckPhase::Pre && check.command.is_some());
    let is_pending = is_wanted && turn.progress.whole_run().gates().is_none();
    let Some(anchor) = turn.progress.ledger.anchor.as_ref().filter(|_| is_pending) else { return Ok(()) };

    let tree = turn.worktree("pre")?;
    let spec = SetupSpec { name: "pre", commit: anchor, sync: &build.sync, setup: &build.setup };
    turn.jobs().set_up(&tree, spec, |_| Ok(())).await?;
    // Named anew each time, so that a resumed run does not take over the failure that stopped it.
    let gates = gates(turn, CheckPhase::Pre, &format!("pre-{}", new_id()), &tree).await?;
    blocking(move || tree.remove()).await?;

    if let Some(Gate { id, detail, ran: Some(ran), .. }) =
        gates.iter().find(|gate| gate.status == GateStatus::Failed)
    {
        let printed = if ran.output.is_empty() {
            " nothing".into()
        } else {
            format!(": {}", text::clip(&ran.output, 300))
        };
        let message =
            format!("{id} failed before any stage was built: {detail}. `{}` printed{printed}", ran.command);
        let hint =
            format!("Its output is in {}. Fix the cause and resume, or change the plan.", ran.logs.display());
        return Err(Error::new(Kind::Refused, message).hint(hint));
    }
    let mut tx = turn.write().await?;
    tx.put(run, records::GATES, &gates).await?;
    tx.commit(run, Event::GatesRan { stage: None, failed: Vec::new() }).await
}

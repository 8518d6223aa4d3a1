//! Runs a stage's gates, and for a final verification the whole plan's commands.

use super::shell::{judged, shell};
use super::{checklist, red, stage, write_audit};
use crate::engine::planning::checklist::CheckPhase;
use crate::engine::planning::plan::Stage;
use crate::engine::stages::file_size::unless_waived;
use crate::engine::stages::gate_id::GateKind;
use crate::engine::stages::gates::{self, Gate, GateStatus};
use crate::engine::stages::stage::StageRound;
use crate::engine::stages::stranded;
use crate::git::hooks::COMMIT_HOOKS;
use crate::git::worktree::Worktree;
use crate::runtime::confinement::Access;
use crate::runtime::exports::RunFiles;
use crate::runtime::jobs::{SetupSpec, setup_script};
use crate::runtime::turn::Turn;
use crate::runtime::{snapshots, stage_workspace};
use crate::store::events::Event;
use crate::store::records;
use crate::support::blocking;
use crate::support::error::{Error, Result};

pub async fn run(turn: &Turn) -> Result<()> {
    let (run, scope) = (turn.run(), turn.scope());
    let (commit, _) = stage_workspace::commits(&turn.progress, scope)?;
    stage_workspace::stop_hiding_words_of(&turn.app, run, &commit).await?;
    let gates = match turn.view().stage_round() {
        Some((stage, round)) => gates::abridged(stage_gates(turn, stage, round).await?),
        None => plan_gates(turn).await?,
    };
    let name = if scope.stage.is_some() { scope.to_string() } else { "final".into() };
    write_audit::write_record(turn, RunFiles(run).task_dir().join(format!("qa/result-{name}.json")), &gates)
        .await?;
    let failed = gates
        .iter()
        .filter(|gate| gate.status == GateStatus::Failed)
        .map(|gate| gate.id.to_string())
        .collect();
    let mut tx = turn.write().await?;
    tx.put_in(&run.id, scope, records::GATES, &gates).await?;
    tx.commit(&run.id, Event::GatesRan { stage: scope.stage, failed }).await
}

/// Runs the stage's commands that must pass. `label` prefixes the number in each gate's id.
async fn command_gates(
    turn: &Turn,
    stage: &Stage,
    label: &str,
    job_prefix: &str,
    tree: &Worktree,
) -> Result<Vec<Gate>> {
    let mut wanted: Vec<_> = stage
        .steps
        .iter()
        .zip(1..)
        .filter(|(step, _)| step.must_pass())
        .map(|(step, n)| (GateKind::Step.about(format!("{label}{n}")), &step.command, GateStatus::Failed))
        .collect();
    let status_on_failure = |advisory| if advisory { GateStatus::Advisory } else { GateStatus::Failed };
    wanted.extend(stage.conformance.iter().zip(1..).map(|(check, n)| {
        (
            GateKind::Conformance.about(format!("{label}{n}")),
            &check.command,
            status_on_failure(check.is_advisory()),
        )
    }));
    let mut gates = Vec::new();
    for (id, command, status_on_failure) in wanted {
        let finished = shell(turn, job_prefix, command, tree).await?;
        let mut gate = judged(id, command, finished, status_on_failure).await?;
        let rule = match (gate.status, gate.id.kind) {
            (GateStatus::Passed, _) => "",
            (_, GateKind::Step) => "the step's outcome in the plan is PASS, but ",
            (GateStatus::Advisory, _) => {
                "this conformance check requires a service and so does not block, but "
            }
            _ => "the stage's conformance must hold, but ",
        };
        gate.detail.insert_str(0, rule);
        gates.push(gate);
    }
    Ok(gates)
}

async fn stage_gates(turn: &Turn, stage: &Stage, round: &StageRound) -> Result<Vec<Gate>> {
    let committed =
        round.committed.as_ref().ok_or_else(|| Error::internal("the gates cannot run before the commit"))?;
    let git = turn.git()?;
    let rules = turn.build()?.file_size;
    let (base, head) = (round.base.clone(), committed.head.clone());
    let reopened_at =
        turn.progress.ledger.stages.get(&stage.number).and_then(|record| record.reopened_at.clone());
    let (sizes, same_as_before) = blocking(move || {
        let same_as_before = reopened_at
            .map(|before| git.changed_paths(&before, &head))
            .transpose()?
            .is_some_and(|paths| paths.is_empty());
        Ok((git.oversized_files(&base, &head, rules)?, same_as_before))
    })
    .await?;
    // Reset the worktree, or files left by a hook would be blamed on the verifiers, or committed with a correction.
    let stage_worktree = stage_workspace::prepare_stage(&turn.app, turn.view(), true).await?;
    if committed.changed.is_empty() || same_as_before {
        let mut all = uncommitted_gates(turn, &stage_worktree, None).await?;
        all.push(Gate::new(
            GateKind::NoChange,
            GateStatus::Failed,
            "the stage changed nothing, so none of its plannedPaths was written",
        ));
        return Ok(all);
    }

    // The commands run in a new checkout, where nothing that the executor left outside the commit can help them.
    let job_prefix = turn.scope().to_string();
    let clean = turn.worktree(&format!("gates-{job_prefix}"))?;
    let mut all = gates::out_of_plan(stage, &committed.changed, &round.declared);
    all.extend(hook_script_gates(turn, &stage_worktree, &round.base, &committed.head).await?);
    all.extend(setup_gate(turn, &clean, &job_prefix, &committed.head).await?);
    all.extend(command_gates(turn, stage, "", &job_prefix, &clean).await?);
    all.extend(checklist::gates(turn, CheckPhase::Mid, &job_prefix, &clean).await?);
    all.extend(red::gates(turn, &round.base, committed, &clean).await?);
    all.extend(sizes.iter().map(|file| unless_waived(file.gate(), &turn.progress.ledger.size_waivers)));
    // First, since a missing file is the likely cause of the other failures.
    all.splice(0..0, uncommitted_gates(turn, &stage_worktree, Some(clean.clone())).await?);
    blocking(move || clean.remove()).await.map(|()| all)
}

async fn hook_script_gates(turn: &Turn, tree: &Worktree, base: &str, head: &str) -> Result<Vec<Gate>> {
    let (git, tree, checkout) = (turn.git()?, tree.clone(), turn.run().spec.checkout.clone());
    let (base, head) = (base.to_owned(), head.to_owned());
    let changed = blocking(move || match tree.users_hooks(&checkout, COMMIT_HOOKS)? {
        Some(hooks) => git.changed_hook_scripts(&hooks, &base, &head),
        None => Ok(Vec::new()),
    });
    let detail =
        "a commit hook calls this script, and the stage changed it, so the hook may check less than before";
    let gate = |path: String| Gate::new(GateKind::HookScript.about(path), GateStatus::Advisory, detail);
    Ok(changed.await?.into_iter().map(gate).collect())
}

/// Checks out `commit` and runs the set-up. It worked on the stage's base, so a failure here counts as a failed gate.
async fn setup_gate(turn: &Turn, tree: &Worktree, job_prefix: &str, commit: &str) -> Result<Option<Gate>> {
    let (build, jobs) = (turn.build()?, turn.jobs());
    let job = format!("{job_prefix}-install");
    if !tree.is_ready() {
        jobs.forget(&job).await?;
    }
    jobs.set_up(tree, SetupSpec { name: job_prefix, commit, sync: &build.sync, setup: &[] }, |_| Ok(()))
        .await?;
    if build.setup.is_empty() {
        return Ok(None);
    }
    let finished = jobs.shell_confined(&job, &setup_script(&build.setup), tree, Access::for_set_up()).await?;
    let ran = finished.to_gate_record(&build.setup.join(" && "));
    let mut gate = Gate::passing(GateKind::Setup.into(), ran, GateStatus::Failed);
    if !finished.succeeded() {
        gate.detail = format!(
            "worktree.setup in .okstra/project.json works on the stage's base, but not with its change ({})",
            finished.end
        );
    }
    Ok(Some(gate))
}

/// Failed gates for files that could not be committed. It saves them before a correction can delete them.
async fn uncommitted_gates(
    turn: &Turn,
    stage_worktree: &Worktree,
    clean: Option<Worktree>,
) -> Result<Vec<Gate>> {
    let tree = stage_worktree.clone();
    let missing = blocking(move || tree.missing_from_commit(clean.as_ref())).await?;
    if missing.is_empty() {
        return Ok(Vec::new());
    }
    Ok(stranded::gates(&missing, stage::save_uncommitted(turn, stage_worktree).await?.as_deref()))
}

async fn plan_gates(turn: &Turn) -> Result<Vec<Gate>> {
    let (build, tree) = (turn.build()?, turn.worktree("final")?);
    let spec = SetupSpec {
        name: "final",
        commit: &snapshots::require_snapshot(&turn.progress)?.commit,
        sync: &build.sync,
        setup: &build.setup,
    };
    turn.jobs().set_up(&tree, spec, |_| Ok(())).await?;
    let mut gates = Vec::new();
    for stage in build.plan.stages.iter().filter(|stage| build.wants(stage)).collect::<Vec<_>>() {
        gates.extend(command_gates(turn, stage, &format!("{}.", stage.number), "final", &tree).await?);
    }
    if build.stage.is_none() {
        gates.extend(checklist::gates(turn, CheckPhase::Post, "final", &tree).await?);
    }
    gates.extend(build.plan.unchecked());
    blocking(move || tree.remove()).await.map(|()| gates)
}

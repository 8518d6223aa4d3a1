//! Runs a stage's gates, and for a final verification the whole plan's commands.

use super::{stage, write_audit};
use crate::engine::planning::plan::Stage;
use crate::engine::stages::file_size::unless_waived;
use crate::engine::stages::gate_id::GateKind;
use crate::engine::stages::gates::{self, Gate, GateStatus};
use crate::engine::stages::stage::{Committed, StageRound};
use crate::engine::stages::stranded;
use crate::git::worktree::Worktree;
use crate::runtime::confinement::Access;
use crate::runtime::exports::RunFiles;
use crate::runtime::jobs::{Finished, SetupSpec, setup_script};
use crate::runtime::turn::Turn;
use crate::runtime::{snapshots, stage_workspace};
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::{Error, Result};
use crate::support::secrets::Secrets;
use crate::support::{blocking, text};

pub async fn run(turn: &Turn) -> Result<()> {
    let (run, scope) = (turn.run(), turn.scope());
    let (commit, _) = stage_workspace::commits(&turn.progress, scope)?;
    stage_workspace::stop_hiding_words_of(&turn.app, run, &commit).await?;
    let gates = match turn.view().stage_round() {
        Some((stage, round)) => stage_gates(turn, stage, round).await?,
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

/// The job is named after the command, so a command that several steps share runs once for each `job_prefix`.
async fn shell(turn: &Turn, job_prefix: &str, command: &str, tree: &Worktree) -> Result<Finished> {
    let access = Access { network: turn.build()?.plan.needs_a_service(command), ..Access::default() };
    turn.jobs()
        .shell_confined(&format!("{job_prefix}-{}", &text::sha256(command)[..8]), command, tree, access)
        .await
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
        gates.push(Gate::passing(
            id,
            shell(turn, job_prefix, command, tree).await?.to_gate_record(command),
            status_on_failure,
        ));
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
        Ok((git.size_gates(&base, &head, rules)?, same_as_before))
    })
    .await?;
    // Reset the worktree, or files left by a hook would be blamed on the verifiers, or committed with a correction.
    let stage_worktree = stage_workspace::prepare_stage(&turn.app, turn.view(), true).await?;
    if committed.changed.is_empty() || same_as_before {
        let mut all = uncommitted_gates(turn, &stage_worktree, None).await?;
        all.push(Gate::new(GateKind::NoChange, GateStatus::Failed, "the stage changed nothing"));
        return Ok(all);
    }

    // The commands run in a new checkout, where nothing that the executor left outside the commit can help them.
    let job_prefix = turn.scope().to_string();
    let clean = turn.worktree(&format!("gates-{job_prefix}"))?;
    let mut all = gates::out_of_plan(stage, &committed.changed, &round.declared);
    all.extend(setup_gate(turn, &clean, &job_prefix, &committed.head).await?);
    all.extend(command_gates(turn, stage, "", &job_prefix, &clean).await?);
    all.extend(red_gates(turn, stage, round, committed, &clean).await?);
    all.extend(sizes.into_iter().map(|gate| unless_waived(gate, &turn.progress.ledger.size_waivers)));
    // First, since a missing file is the likely cause of the other failures.
    all.splice(0..0, uncommitted_gates(turn, &stage_worktree, Some(clean.clone())).await?);
    blocking(move || clean.remove()).await.map(|()| all)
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
    Ok(Some(Gate::passing(
        GateKind::Setup.into(),
        finished.to_gate_record(&build.setup.join(" && ")),
        GateStatus::Failed,
    )))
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

/// Proves that each new test fails without the change: on the stage's base, with only the RED steps' paths applied.
async fn red_gates(
    turn: &Turn,
    stage: &Stage,
    round: &StageRound,
    committed: &Committed,
    at_head: &Worktree,
) -> Result<Vec<Gate>> {
    let steps: Vec<_> = stage.steps.iter().zip(1..).filter(|(step, _)| step.is_a_failing_test()).collect();
    let tests: Vec<String> = match gates::test_files(stage, &committed.changed) {
        Ok(tests) if !steps.is_empty() => tests.into_iter().map(String::from).collect(),
        Ok(_) => return Ok(Vec::new()),
        Err(shared) => {
            let detail = format!("{shared} holds both test and code, so the test cannot be applied alone");
            return Ok(steps
                .iter()
                .map(|(_, number)| Gate::new(GateKind::Red.about(number), GateStatus::NotCheckable, &detail))
                .collect());
        }
    };
    let (build, job_prefix) = (turn.build()?, format!("red-{}", turn.scope()));
    let tree = turn.worktree(&job_prefix)?;
    let head = committed.head.clone();
    let no_test_was_written = tests.is_empty();
    let spec = SetupSpec { name: &job_prefix, commit: &round.base, sync: &build.sync, setup: &build.setup };
    turn.jobs().set_up(&tree, spec, move |tree| tree.restore_paths_from(&head, &tests)).await?;
    let mut gates = Vec::new();
    for (step, number) in steps {
        let finished = shell(turn, &job_prefix, &step.command, &tree).await?;
        // The log has its secrets hidden, which may be others than when the plan was stored.
        let secrets = Secrets::of(&turn.environment()?);
        let as_logged = step.expect_output.as_ref().map(|words| secrets.hide(&secrets.reveal(words)));
        let printed_expected = as_logged.is_none_or(|words| finished.printed(&words));
        let mut gate =
            Gate::red(GateKind::Red.about(number), finished.to_gate_record(&step.command), printed_expected);
        if gate.status == GateStatus::Passed && no_test_was_written && !step.planned_paths.is_empty() {
            (gate.status, gate.detail) =
                (GateStatus::Failed, "no test was written: none of the RED steps' paths was changed".into());
        } else if gate.status == GateStatus::Passed
            && !stage.steps.iter().any(|other| other.must_pass() && other.command == step.command)
        {
            let with_the_change = shell(turn, &turn.scope().to_string(), &step.command, at_head).await?;
            if !with_the_change.succeeded() {
                let failed = Gate::new(gate.id, GateStatus::Failed, "the test fails with the change too");
                gate = Gate { ran: Some(with_the_change.to_gate_record(&step.command)), ..failed };
            }
        }
        gates.push(gate);
    }
    blocking(move || tree.remove()).await.map(|()| gates)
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
    blocking(move || tree.remove()).await.map(|()| gates)
}

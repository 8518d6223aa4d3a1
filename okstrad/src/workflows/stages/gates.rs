//! Runs a stage's gates, and for a final verification the whole plan's commands.

use std::path::Path;

use super::{stage, write_audit};
use crate::engine::planning::plan::Stage;
use crate::engine::stages::gate_id::GateKind;
use crate::engine::stages::gates::{self, Gate, GateStatus};
use crate::engine::stages::stage::{Committed, StageRound};
use crate::engine::stages::stranded;
use crate::git::worktree::Worktree;
use crate::runtime::exports::RunFiles;
use crate::runtime::jobs::{Finished, Recipe, setup_script};
use crate::runtime::turn::Turn;
use crate::runtime::{snapshots, stage_workspace};
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::{Error, Result};
use crate::support::{blocking, text};

pub async fn run(turn: &Turn) -> Result<()> {
    let (run, scope) = (turn.run(), turn.scope());
    let gates = match turn.view().stage_round() {
        Some((stage, round)) => of_stage(turn, stage, round).await?,
        None => of_the_plan(turn).await?,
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

/// A command that several steps name is one job, and so runs once in each place.
async fn shell(turn: &Turn, place: &str, command: &str, cwd: &Path) -> Result<Finished> {
    turn.jobs().shell(&format!("{place}-{}", &text::sha256(command)[..8]), command, cwd).await
}

/// The commands that must pass. `label` comes before each one's number in its id.
async fn commands(turn: &Turn, stage: &Stage, label: &str, place: &str, cwd: &Path) -> Result<Vec<Gate>> {
    let mut wanted: Vec<_> = stage
        .steps
        .iter()
        .zip(1..)
        .filter(|(step, _)| step.must_pass())
        .map(|(step, n)| (GateKind::Step.about(format!("{label}{n}")), &step.command, GateStatus::Failed))
        .collect();
    let or_else = |advisory| if advisory { GateStatus::Advisory } else { GateStatus::Failed };
    wanted.extend(stage.conformance.iter().zip(1..).map(|(check, n)| {
        (GateKind::Conformance.about(format!("{label}{n}")), &check.command, or_else(check.is_advisory()))
    }));
    let mut gates = Vec::new();
    for (id, command, or_else) in wanted {
        gates.push(Gate::passing(id, shell(turn, place, command, cwd).await?.as_ran(command), or_else));
    }
    Ok(gates)
}

async fn of_stage(turn: &Turn, stage: &Stage, round: &StageRound) -> Result<Vec<Gate>> {
    let committed =
        round.committed.as_ref().ok_or_else(|| Error::internal("the gates were to run before the commit"))?;
    let (git, rules, base, head) =
        (turn.git()?, turn.build()?.file_size, round.base.clone(), committed.head.clone());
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
    // What a hook left behind would be blamed on the verifiers, or committed with a correction.
    let workplace = stage_workspace::prepare_stage(&turn.app, turn.view(), true).await?;
    if committed.changed.is_empty() || same_as_before {
        let mut all = uncommitted(turn, &workplace, None).await?;
        all.push(Gate::new(GateKind::NoChange, GateStatus::Failed, "the stage changed nothing"));
        return Ok(all);
    }

    // The commands run in a new checkout, where nothing that the executor left outside the commit can help them.
    let place = turn.scope().to_string();
    let clean = turn.worktree(&format!("gates-{place}"))?;
    let mut all = gates::out_of_plan(stage, &committed.changed, &round.declared);
    all.extend(set_up(turn, &clean, &place, &committed.head).await?);
    all.extend(commands(turn, stage, "", &place, clean.path()).await?);
    all.extend(red(turn, stage, round, committed, clean.path()).await?);
    all.extend(sizes);
    // First, since a missing file is the likely cause of the other failures.
    all.splice(0..0, uncommitted(turn, &workplace, Some(clean.clone())).await?);
    blocking(move || clean.remove()).await.map(|()| all)
}

/// Checks `commit` out and sets it up. The set-up worked on the stage's base, so a failure here is a gate's.
async fn set_up(turn: &Turn, tree: &Worktree, place: &str, commit: &str) -> Result<Option<Gate>> {
    let (build, jobs, job) = (turn.build()?, turn.jobs(), format!("{place}-install"));
    if !tree.is_ready() {
        jobs.forget(&job).await?;
    }
    jobs.set_up(tree, Recipe { name: place, commit, sync: &build.sync, setup: &[] }, |_| Ok(())).await?;
    if build.setup.is_empty() {
        return Ok(None);
    }
    let finished = jobs.shell(&job, &setup_script(&build.setup), tree.path()).await?;
    Ok(Some(Gate::passing(
        GateKind::Setup.into(),
        finished.as_ran(&build.setup.join(" && ")),
        GateStatus::Failed,
    )))
}

/// Fails for the work that the commit could not hold, and saves it before a correction can delete it.
async fn uncommitted(turn: &Turn, workplace: &Worktree, clean: Option<Worktree>) -> Result<Vec<Gate>> {
    let tree = workplace.clone();
    let missing = blocking(move || tree.missing_from_commit(clean.as_ref())).await?;
    if missing.is_empty() {
        return Ok(Vec::new());
    }
    Ok(stranded::gates(&missing, stage::save_uncommitted(turn, workplace).await?.as_deref()))
}

/// Proves that each new test fails without the change: on the stage's base, with only the RED steps' paths applied.
async fn red(
    turn: &Turn,
    stage: &Stage,
    round: &StageRound,
    committed: &Committed,
    at_head: &Path,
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
    let (build, place) = (turn.build()?, format!("red-{}", turn.scope()));
    let (tree, head, no_test_was_written) =
        (turn.worktree(&place)?, committed.head.clone(), tests.is_empty());
    let recipe = Recipe { name: &place, commit: &round.base, sync: &build.sync, setup: &build.setup };
    turn.jobs().set_up(&tree, recipe, move |tree| tree.take_paths(&head, &tests)).await?;
    let mut gates = Vec::new();
    for (step, number) in steps {
        let finished = shell(turn, &place, &step.command, tree.path()).await?;
        let printed_expected = step.expect_output.as_ref().is_none_or(|words| finished.printed(words));
        let mut gate =
            Gate::red(GateKind::Red.about(number), finished.as_ran(&step.command), printed_expected);
        if gate.status == GateStatus::Passed && no_test_was_written && !step.planned_paths.is_empty() {
            (gate.status, gate.detail) =
                (GateStatus::Failed, "no test was written: none of the RED steps' paths was changed".into());
        } else if gate.status == GateStatus::Passed
            && !stage.steps.iter().any(|other| other.must_pass() && other.command == step.command)
        {
            let with_the_change = shell(turn, &turn.scope().to_string(), &step.command, at_head).await?;
            if !with_the_change.succeeded() {
                let failed = Gate::new(gate.id, GateStatus::Failed, "the test fails with the change too");
                gate = Gate { ran: Some(with_the_change.as_ran(&step.command)), ..failed };
            }
        }
        gates.push(gate);
    }
    blocking(move || tree.remove()).await.map(|()| gates)
}

async fn of_the_plan(turn: &Turn) -> Result<Vec<Gate>> {
    let (build, tree) = (turn.build()?, turn.worktree("final")?);
    let recipe = Recipe {
        name: "final",
        commit: &snapshots::snapshot_of(&turn.progress)?.commit,
        sync: &build.sync,
        setup: &build.setup,
    };
    turn.jobs().set_up(&tree, recipe, |_| Ok(())).await?;
    let mut gates = Vec::new();
    for stage in build.plan.stages.iter().filter(|stage| build.wants(stage)).collect::<Vec<_>>() {
        gates.extend(commands(turn, stage, &format!("{}.", stage.number), "final", tree.path()).await?);
    }
    blocking(move || tree.remove()).await.map(|()| gates)
}

//! Runs a stage's gates, and for a final verification the whole plan's commands.

use std::path::Path;

use super::{audit, site};
use crate::engine::build::gates::{self, Gate, GateStatus, Ran};
use crate::engine::build::plan::Stage;
use crate::engine::build::stage::{Committed, Round};
use crate::ops::exports::RunFiles;
use crate::ops::jobs::{Finished, Recipe, setup_script};
use crate::ops::{Turn, workspace};
use crate::store::events::Event;
use crate::store::records;
use crate::support::error::{Error, Result};
use crate::support::{blocking, files, text};

pub(super) fn ran(command: &str, finished: &Finished) -> Ran {
    Ran {
        command: command.into(),
        exit_code: finished.exit_code(),
        output: finished.output(),
        logs: finished.dir.path().into(),
    }
}

pub async fn run(turn: &Turn) -> Result<()> {
    let (run, scope) = (turn.run(), turn.progress.scope);
    let gates = match turn.progress.stage_round() {
        Some((stage, round)) => of_stage(turn, stage, round).await?,
        None => of_the_plan(turn).await?,
    };
    let name = if scope.stage.is_some() { scope.to_string() } else { "final".into() };
    audit::write_record(turn, RunFiles(run).task_dir().join(format!("qa/result-{name}.json")), &gates)
        .await?;
    let failed =
        gates.iter().filter(|gate| gate.status == GateStatus::Failed).map(|gate| gate.id.clone()).collect();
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
        .map(|(step, n)| (format!("STEP:{label}{n}"), &step.command, GateStatus::Failed))
        .collect();
    let or_else = |advisory| if advisory { GateStatus::Advisory } else { GateStatus::Failed };
    wanted.extend(
        stage.conformance.iter().zip(1..).map(|(check, n)| {
            (format!("CONFORMANCE:{label}{n}"), &check.command, or_else(check.is_advisory()))
        }),
    );
    let mut gates = Vec::new();
    for (id, command, or_else) in wanted {
        gates.push(Gate::passing(id, ran(command, &shell(turn, place, command, cwd).await?), or_else));
    }
    Ok(gates)
}

async fn of_stage(turn: &Turn, stage: &Stage, round: &Round) -> Result<Vec<Gate>> {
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
    if committed.changed.is_empty() || same_as_before {
        return Ok(vec![Gate::new(gates::NO_CHANGE, GateStatus::Failed, "the stage changed nothing")]);
    }

    // A hook may have left edits behind, and the gates judge the commit.
    // A gate that an earlier daemon started is not disturbed.
    let place = turn.progress.scope.to_string();
    let begun = turn.app.home.run_scratch(&turn.run().id).join(format!("{place}-gates-begun"));
    let tree = site::furnish_stage(&turn.app, &turn.progress, !begun.exists()).await?;
    files::write(&begun, "")?;
    let mut all = gates::out_of_plan(stage, &committed.changed, &round.declared);
    let setup = &turn.build()?.setup;
    if !setup.is_empty() && committed.changed.iter().any(|path| gates::declares_dependencies(path)) {
        let script = setup_script(setup);
        let finished = shell(turn, &place, &script, tree.path()).await?;
        all.push(Gate::passing(gates::SETUP.into(), ran(&setup.join(" && "), &finished), GateStatus::Failed));
    }
    all.extend(commands(turn, stage, "", &place, tree.path()).await?);
    all.extend(red(turn, stage, round, committed, tree.path()).await?);
    all.extend(sizes);
    // What the commands left would be blamed on the verifiers, or committed with a correction.
    site::furnish_stage(&turn.app, &turn.progress, true).await?;
    Ok(all)
}

/// Proves that each new test fails without the change: on the stage's base, with only the RED steps' paths applied.
async fn red(
    turn: &Turn,
    stage: &Stage,
    round: &Round,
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
                .map(|(_, number)| Gate::new(format!("RED:{number}"), GateStatus::NotCheckable, &detail))
                .collect());
        }
    };
    let (build, place) = (turn.build()?, format!("red-{}", turn.progress.scope));
    let (tree, head, no_test_was_written) =
        (turn.worktree(&place)?, committed.head.clone(), tests.is_empty());
    let recipe = Recipe { name: &place, commit: &round.base, sync: &build.sync, setup: &build.setup };
    turn.jobs().set_up(&tree, recipe, move |tree| tree.take_paths(&head, &tests)).await?;
    let mut gates = Vec::new();
    for (step, number) in steps {
        let finished = shell(turn, &place, &step.command, tree.path()).await?;
        let printed_expected = step.expect_output.as_ref().is_none_or(|words| finished.printed(words));
        let mut gate = Gate::red(format!("RED:{number}"), ran(&step.command, &finished), printed_expected);
        if gate.status == GateStatus::Passed && no_test_was_written && !step.planned_paths.is_empty() {
            (gate.status, gate.detail) =
                (GateStatus::Failed, "no test was written: none of the RED steps' paths was changed".into());
        } else if gate.status == GateStatus::Passed
            && !stage.steps.iter().any(|other| other.must_pass() && other.command == step.command)
        {
            let with_the_change =
                shell(turn, &turn.progress.scope.to_string(), &step.command, at_head).await?;
            if !with_the_change.succeeded() {
                let failed = Gate::new(gate.id, GateStatus::Failed, "the test fails with the change too");
                gate = Gate { ran: Some(ran(&step.command, &with_the_change)), ..failed };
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
        commit: &workspace::snapshot_of(&turn.progress)?.commit,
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

//! Prepares a fix for some of a branch's findings, and tests it. It changes none of the user's files.

pub mod batches;
mod preparation;

use crate::engine::dispatch::DispatchKind;
use crate::engine::evidence::citations;
use crate::engine::finding_list::update::listed_id;
use crate::engine::fix::{Fix, FixSpec, FixState, FixStep, ProjectTests};
use crate::engine::results::{Claim, WorkerResult};
use crate::engine::workflow::Workflow;
use crate::runtime::confinement::Access;
use crate::runtime::jobs::{Finished, SetupSpec, setup_script};
use crate::runtime::snapshots::require_snapshot;
use crate::runtime::turn::Turn;
use crate::runtime::{audit, convergence, reproduction, test_files, worktrees};
use crate::store::events::Event;
use crate::store::records;
use crate::support::blocking;
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;

pub async fn execute(turn: &Turn, step: FixStep) -> Result<()> {
    let Workflow::Fix(state) = &turn.progress.workflow else {
        return Err(Error::internal("this run is not a fix"));
    };
    audit::audit(turn).await?;
    let fix = match step {
        FixStep::Prepare => preparation::prepare(turn, &state.spec).await?,
        FixStep::Collect => collect(turn, prepared(state)?.clone()).await?,
        FixStep::Test => test(turn, &state.spec, prepared(state)?.clone()).await?,
        FixStep::Check => check(turn, &state.spec, prepared(state)?.clone()).await?,
        FixStep::Judge => judge(turn, prepared(state)?.clone()).await?,
    };
    let mut tx = turn.write().await?;
    tx.put(&turn.run().id, records::FIX, &fix).await?;
    tx.commit(&turn.run().id, Event::FixAdvanced { stage: fix.stage }).await
}

fn prepared(state: &FixState) -> Result<&Fix> {
    state.fix.as_ref().ok_or_else(|| Error::internal("the fix has not been prepared"))
}

async fn collect(turn: &Turn, mut fix: Fix) -> Result<Fix> {
    let mut results =
        convergence::results(&mut turn.app.store.read().await?, turn.view(), DispatchKind::Execute).await?;
    let Some((executor, WorkerResult::Account(account))) = results.pop() else {
        return Err(Error::internal("the executor gave no account"));
    };
    let (tree, run, before) = (turn.worktree(worktrees::FIX)?, turn.run().id.clone(), fix.clone());
    let commit = blocking(move || {
        // The tests that are added must be those that were run, whatever the executor made of them.
        for ran in before.rows.iter().filter(|row| row.adds_test).flat_map(|row| &row.test) {
            test_files::write_test(tree.path(), &ran.test, true)
                .map_err(|why| Error::new(Kind::Refused, why))?;
        }
        tree.commit_fix(&before.commit, &run)
    });
    fix.take_round(executor, account.summary, commit.await?);
    Ok(fix)
}

async fn test(turn: &Turn, spec: &FixSpec, mut fix: Fix) -> Result<Fix> {
    let mut runner = reproduction::runner(turn)?;
    for row in &mut fix.rows {
        let Some(ran) = &mut row.test else { continue };
        *ran = runner.rerun(listed_id(row.number).as_str(), &ran.test, &fix.commit, &[]).await?;
    }
    fix.judge_tests(spec);
    Ok(fix)
}

async fn check(turn: &Turn, spec: &FixSpec, mut fix: Fix) -> Result<Fix> {
    let before = &require_snapshot(&turn.progress)?.filled;
    let mut outcome = None;
    if !spec.check.is_empty() && fix.commit != *before {
        let finished = run_project_tests(turn, spec, &fix.commit).await?;
        let passed = finished.succeeded();
        let failed_before = !passed && !run_project_tests(turn, spec, before).await?.succeeded();
        let log = Secrets::of(&turn.environment()?).hide(&finished.explained_output());
        outcome = Some(ProjectTests { passed, failed_before, log });
    }
    fix.judge_project_tests(outcome);
    Ok(fix)
}

async fn run_project_tests(turn: &Turn, spec: &FixSpec, commit: &str) -> Result<Finished> {
    let name = format!("check-{commit:.12}");
    let (jobs, tree) = (turn.jobs(), turn.worktree(&name)?);
    let setup = turn.run().spec.reproduce.as_ref().map_or(&[][..], |tests| &tests.setup);
    // Nothing is synced: a file such as `.env` holds credentials.
    jobs.set_up(&tree, SetupSpec { name: &name, commit, sync: &[], setup }, |_| Ok(())).await?;
    jobs.shell_confined(&name, &setup_script(&spec.check), &tree, Access::default()).await
}

async fn judge(turn: &Turn, mut fix: Fix) -> Result<Fix> {
    let mut analyses =
        convergence::analyses(&mut turn.app.store.read().await?, turn.view(), DispatchKind::Initial).await?;
    let (checker, analysis) = analyses.pop().ok_or_else(|| Error::internal("the checker gave no verdict"))?;
    let objection = |claim: &Claim| {
        let place = citations(&claim.evidence).next().map(|cited| cited.location()).unwrap_or_default();
        let objection = format!(
            "{checker} objects, at {place}: {}\n{} {}",
            claim.summary, claim.detail, claim.suggestion
        );
        objection.trim_end().to_owned()
    };
    let objections = analysis.findings.iter().filter(|claim| claim.blocking).map(objection).collect();
    fix.judge_review(checker, objections);
    Ok(fix)
}

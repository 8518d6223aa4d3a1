//! Starts the run that prepares a fix, or finds the one that is doing so.

use super::flags::FixFindings;
use crate::commands::runs::options::{RunOptions, RunOverrides};
use crate::commands::runs::{creation, progress_view};
use crate::commands::task_state::find_or_name_task;
use crate::config::project::ProjectConfig;
use crate::config::user::UserConfig;
use crate::engine::fix::{FixSpec, FixStage, ToFix};
use crate::engine::run::{Outcome, Run, RunState};
use crate::engine::task::{TaskType, id_from_request};
use crate::operation::call::Call;
use crate::runtime::lifecycle;
use crate::runtime::roster::Providers;
use crate::store::finding_lists::ListKey;
use crate::store::records;
use crate::support::error::Result;
use crate::support::secrets::Secrets;

pub(super) async fn start(
    call: &Call,
    flags: &FixFindings,
    key: &ListKey,
    findings: Vec<ToFix>,
) -> Result<Run> {
    let (project, secrets) = (ProjectConfig::load(&key.root)?, Secrets::of(&call.env));
    let check = project.check.iter().filter(|command| !flags.no_check && !command.trim().is_empty());
    let mut spec = FixSpec {
        branch: key.name.clone(),
        findings,
        check: check.map(|command| secrets.hide(command)).collect(),
        rewrites: flags.rewrite,
        flags: [(flags.no_check, " --no-check"), (flags.no_sandbox, " --no-sandbox")]
            .map(|(is_given, flag)| if is_given { flag } else { "" })
            .concat(),
        earlier: None,
    };
    let task_key = format!("fixes/{}", id_from_request(&key.name));
    let mut tx = call.app.store.read().await?;
    let (_, task_state) = find_or_name_task(&mut tx, Some(&task_key), None, &key.root).await?;
    let fixes = task_state.map(|task_state| task_state.runs).unwrap_or_default();
    let review = match tx.listed_reviews(key).await?.into_iter().find_map(|review| review.run) {
        Some(id) => Some(tx.run(&id).await?),
        None => None,
    };
    let is_the_same = |run: &&Run| run.spec.fix().is_some_and(|fix| fix.is_for_the_same_findings(&spec));
    let last_try = fixes.iter().rfind(is_the_same);
    let done: Vec<_> = fixes.iter().rev().filter(is_the_same).filter(|_| !flags.rewrite).collect();
    for run in done {
        if tx.get(&run.id, records::FIX).await?.is_some_and(|fix| fix.stage == FixStage::Ready) {
            spec.earlier = Some(run.id.clone());
            break;
        }
    }
    let of_this_call = match &call.id {
        Some(id) => tx.run_of_call(id).await?,
        None => None,
    };
    drop(tx);
    let is_under_way = |run: &&Run| matches!(run.state, RunState::Running | RunState::Closing { .. });
    if let Some(run) = of_this_call.or(last_try.filter(is_under_way).cloned()) {
        return Ok(run);
    }
    // This command replaces one that stopped to ask for something.
    for waiting in fixes.iter().filter(|run| matches!(run.state, RunState::Waiting { .. })) {
        lifecycle::decide(call.app.store.write().await?, &waiting.id, Outcome::Cancelled).await?;
        progress_view::wait_until(call, &waiting.id, |_| false).await?;
    }

    let has_approved = |run: &Run| {
        let approved = run.spec.reproduce.as_ref().filter(|tests| tests.setup_approved);
        approved.is_some_and(|tests| secrets.are_the_same(&tests.setup, &project.worktree.setup))
            && run.spec.sandbox.grants == project.sandbox
            && (spec.check.is_empty() || run.spec.fix().is_some_and(|fix| fix.check == spec.check))
    };
    let of_this_branch = fixes.iter().filter(|run| run.spec.fix().is_some_and(|fix| fix.branch == key.name));
    let numbers: Vec<_> = spec.numbers().map(|number| format!("#{number}")).collect();
    let options = RunOptions {
        task_type: Some(TaskType::Fix),
        task_key: Some(task_key),
        request: Some(format!("Fix of {} on {}", numbers.join(", "), key.name)),
        workers: flags.workers.clone(),
        reproduce: true,
        repeat: review.as_ref().and_then(|review| review.spec.reproduce.as_ref()).map(|tests| tests.repeat),
        approve_setup: flags.approve_setup || of_this_branch.chain(&review).any(has_approved),
        no_sandbox: flags.no_sandbox,
        ..Default::default()
    };
    let demo = review.filter(|review| review.spec.scripted && flags.workers.is_empty());
    // Proven edits need no agent, so that none is installed is an error only once one is needed.
    let config = UserConfig::load(&call.app.home)?;
    let lacks_agents = flags.workers.is_empty()
        && Providers { config: &config, env: &call.env, mcp_servers: &[] }.roster(&[]).is_err();
    let overrides = RunOverrides {
        scripted: demo.is_some(),
        roster: demo.map(|review| review.spec.roster).or(lacks_agents.then(Vec::new)),
        fix: Some(spec),
        ..Default::default()
    };
    creation::create_for_daemon(call, options, overrides).await
}

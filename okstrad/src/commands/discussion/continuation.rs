//! `okstra run` on a task that already has a discussion: continuing it, and following its run.

use super::flags::clean_text;
use super::selector::latest_run;
use crate::commands::action_required::ActionRequired;
use crate::commands::runs::options::{RunOptions, RunOverrides};
use crate::commands::runs::progress_view;
use crate::commands::runs::resume::Resume;
use crate::commands::runs::run_status::RunAnswer;
use crate::commands::task_state::{TaskState, find_or_name_task};
use crate::engine::discussion::steps::DiscussStep;
use crate::engine::discussion::{Author, Command, MaterialKind};
use crate::engine::progress::Progress;
use crate::engine::run::{Driver, Run, RunState};
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::store::records;
use crate::support::error::{Error, Kind, Result};
use crate::workflows::discussion::change::Change;
use crate::workflows::discussion::guidance::key_of;

/// Continues the task's existing discussion, if the options refer to it. `None` means that the caller should create a
/// run. If the discussion's last run has ended, `options` and `overrides` are first filled in from that run.
pub async fn continue_existing(
    call: &Call,
    options: &mut RunOptions,
    overrides: &mut RunOverrides,
    driver: Driver,
) -> Result<Option<Result<Run, Box<ActionRequired>>>> {
    let Some((task_state, run)) = existing_run(call, options).await? else { return Ok(None) };
    progress_view::wait_until(call, &run.id, |progress| {
        !matches!(progress.run.state, RunState::Closing { .. })
    })
    .await?;
    let mut tx = call.app.store.read().await?;
    let (progress, brief) = (tx.progress(&run.id).await?, tx.get(&run.id, records::BRIEF).await?);
    drop(tx);
    let run = progress.run.clone();
    let is_last = task_state.last_phase().is_some_and(|last| last.id == run.id);
    if is_last && !run.state.is_over() {
        return resume_discussion(call, options, &run, brief, driver).await.map(|()| Some(Ok(run)));
    }
    match progress.discussion().completion() {
        Some(_) if options.task_type.is_none() => return Ok(None),
        Some((revision, _)) => {
            let message = format!("The discussion was completed as {}. You can reopen it.", revision.id);
            let command =
                format!("okstra discussion reopen {} --revision {} --reason WHY", key_of(&run), revision.id);
            let required =
                ActionRequired::new(&task_state, Some(TaskType::Discussion), "decision", message, command);
            return Ok(Some(Err(Box::new(required))));
        }
        None => options.task_type = Some(TaskType::Discussion),
    }
    let spec = run.spec;
    let seated: Vec<_> = spec.seated().cloned().collect();
    overrides.roster = Some(seated).filter(|seats| options.workers.is_empty() && !seats.is_empty());
    options.request = options.request.take().or(brief.filter(|_| options.brief.is_none()));
    options.quick |= spec.quick && options.max_rounds.is_none();
    options.max_rounds = options.max_rounds.or(Some(spec.rules.max_rounds).filter(|_| !options.quick));
    options.base_ref = options.base_ref.take().or(spec.base_commit);
    options.max_calls = options.max_calls.or(run.budget.max_calls);
    options.max_tokens = options.max_tokens.or(run.budget.max_tokens);
    Ok(None)
}

async fn existing_run(call: &Call, options: &RunOptions) -> Result<Option<(TaskState, Run)>> {
    let (Some(key), None | Some(TaskType::Discussion)) = (&options.task_key, options.task_type) else {
        return Ok(None);
    };
    let root = call.repository()?.root;

    let (_, task_state) =
        find_or_name_task(&mut call.app.store.read().await?, Some(key), None, &root).await?;
    Ok(task_state.and_then(|task_state| {
        let is_selected = |run: &&Run| {
            options.task_type.is_some() || task_state.last_phase().is_some_and(|last| last.id == run.id)
        };
        let run = latest_run(&task_state).filter(is_selected)?.clone();
        Some((task_state, run))
    }))
}

async fn resume_discussion(
    call: &Call,
    options: &RunOptions,
    run: &Run,
    brief: Option<String>,
    driver: Driver,
) -> Result<()> {
    let is_in_roster = |entry: &String| {
        let provider = entry.split(':').next().unwrap_or_default().trim().trim_end_matches("-worker");
        run.spec.roster.iter().any(|seat| seat.provider.eq_ignore_ascii_case(provider))
    };
    if !options.workers.iter().all(is_in_roster) {
        return Err(Error::new(Kind::Refused, "the discussion is in progress, so its roster cannot change")
            .hint(format!(
                "To change it, run `okstra cancel {}` and then this command again. The record is kept.",
                run.id
            )));
    }
    let new_text = options.text(call)?.filter(|text| Some(text) != brief.as_ref());
    let new_text = new_text.map(|text| clean_text(call, "the request", &text)).transpose()?;
    let resume = Resume {
        max_calls: options.max_calls,
        max_tokens: options.max_tokens,
        approve_setup: options.approve_setup,
        ..Default::default()
    };
    if let Some(text) = new_text {
        if !run.state.is_active() {
            // Resume it as lead-driven, so that the daemon opens no cycle before the new text is recorded.
            resume.reactivate(call, run, Driver::Lead).await?;
        }
        let mut turn = call.app.turn(&run.id).await?;
        let mut change = Change::begin(&turn).await?;
        change.apply(
            Command::AddMaterial { author: Author::User, material: MaterialKind::Evidence, text },
            None,
        )?;
        change.commit(&mut turn).await?;
    }
    let is_already_lead_driven =
        (driver, run.driver, &run.state) == (Driver::Lead, Driver::Lead, &RunState::Running);
    if is_already_lead_driven && (resume.max_calls, resume.max_tokens) == (None, None) {
        return Ok(());
    }
    resume.reactivate(call, run, driver).await
}

/// Follows the run until it needs the user. If `is_continued`, its earlier progress is not shown again.
pub async fn follow(call: &Call, run: &Run, detach: bool, is_continued: bool) -> Result<RunAnswer> {
    if !detach {
        let after = if is_continued { call.app.store.read().await?.last_event(&run.id).await? } else { 0 };
        return progress_view::follow_to_end(call, &run.id, after, None).await;
    }
    let is_working = |progress: &Progress| {
        progress.snapshot.is_some() && !progress.whole_run().is_due(DiscussStep::UsersTurn)
    };
    progress_view::wait_until(call, &run.id, |progress| {
        progress.run.state.is_active()
            && (progress.run.state != RunState::Running
                || progress.run.driver == Driver::Lead
                || is_working(progress))
    })
    .await?;
    RunAnswer::load(call, &run.id).await
}

//! Creates a run: drafts it from the options and the task's history, checks that it may start, and stores it.

pub mod admission;
pub mod settings;

use super::options::{RunOptions, RunOverrides};
use crate::commands::action_required::ActionRequired;
use crate::commands::building::approval;
use crate::commands::discussion::{amendment, continuation};
use crate::commands::follow_ups;
use crate::commands::panes::requests;
use crate::commands::review::target;
use crate::commands::task_state::{TaskState, find_or_name_task};
use crate::engine::census;
use crate::engine::ids::RunId;
use crate::engine::ledger::Fact;
use crate::engine::review::Process;
use crate::engine::routing::NextPhase;
use crate::engine::run::{Budget, Driver, Notice, NoticeKind, Run, RunSpec};
use crate::engine::task::{TaskType, WorkCategory};
use crate::engine::work::Work;
use crate::operation::call::Call;
use crate::runtime::earlier::{decisions, reports};
use crate::runtime::{exports, project_secrets};
use crate::store::events::Event;
use crate::store::runs::NewRun;
use crate::store::tasks::Task;
use crate::store::{Tx, records};
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::{blocking, fault_points, files, limits, new_id, text};
use admission::{Admission, Request};
use settings::{RunSettings, resolve_settings};

const DEFAULT_CANDIDATES: u32 = 8;

/// A run that has not been stored yet.
struct Draft {
    settings: RunSettings,
    request: Request,
    /// The request and brief from this call. A task without a key is named after it.
    request_text: Option<String>,
    earlier: serde_json::Value,
    facts: Vec<Fact>,
}

/// Creates the run, or returns the one that an earlier send of this call created. The inner error says what the user
/// must do first.
pub async fn create(
    call: &Call,
    mut options: RunOptions,
    driver: Driver,
    mut overrides: RunOverrides,
) -> Result<Result<Run, Box<ActionRequired>>> {
    options.validate()?;
    if let Some(run) = run_created_by_call(&mut call.app.store.read().await?, call).await? {
        return Ok(Ok(run));
    }
    if options.task_type == Some(TaskType::CodeReview) && overrides.review.is_none() {
        let mut review = target::configure_review(call, &mut options, Default::default()).await?;
        // A lead has a command for each step of the deep process, and decides itself what to spend.
        if driver == Driver::Lead {
            review.process = Process::Deep;
        }
        overrides.review = Some(review);
    }
    let check = options.check.clone();
    let call = &call.with_secrets_for_new_run(overrides.review.clone(), check.clone()).await?;
    if let Some(continued) =
        continuation::continue_existing(call, &mut options, &mut overrides, driver).await?
    {
        return Ok(continued);
    }
    let mut draft = match draft(call, options, overrides).await? {
        Ok(draft) => draft,
        Err(required) => return Ok(Err(required)),
    };
    if let Some(task_state) = &draft.request.task_state {
        // Match by phase only: the ledger has changed since the run was prepared, so the specs cannot be compared.
        let same_phase = |run: &&Run| {
            driver == Driver::Lead
                && run.driver == driver
                && run.task_type == draft.request.task_type
                && run.spec.work != Work::Study
        };
        match task_state.open_run() {
            Some(run) if same_phase(&run) && draft.request_text.is_none() => return Ok(Ok(run.clone())),
            Some(_) if driver == Driver::Daemon => task_state.require_idle()?,
            Some(_) | None => {}
        }
    }
    let admission;
    (draft, admission) =
        blocking(move || draft.request.admit(&mut draft.settings.spec).map(|admission| (draft, admission)))
            .await?;
    match admission {
        Admission::ActionRequired(required) => {
            if let (Some(task_state), Some(digest)) = (&draft.request.task_state, &required.digest) {
                approval::record_shown(call, task_state, digest).await?;
            }
            return Ok(Err(required));
        }
        Admission::Admitted { facts, warnings } => {
            draft.facts = facts;
            draft.settings.warnings.extend(warnings);
        }
    }
    if let (TaskType::Implementation, Some(task_state)) = (draft.request.task_type, &draft.request.task_state)
        && let Some(required) = amendment::awaited(&mut call.app.store.read().await?, task_state).await?
    {
        return Ok(Err(Box::new(required)));
    }
    let id = RunId::new(new_id());
    let stored = async {
        call.app.keep_environment(&id, &call.env)?;
        project_secrets::keep_check(&call.app.home, &id, check.as_deref())?;
        fault_points::reach("environment-kept");
        store(call, &id, draft, driver).await
    };
    let stored = stored.await;
    if !stored.as_ref().is_ok_and(|stored| *stored == id) {
        let _ = files::remove(&call.app.home.run_scratch(&id));
        let _ = files::remove(&call.app.home.typed_check(&id));
    }
    call.app.store.read().await?.run(&stored?).await.map(Ok)
}

/// Creates a daemon-driven run of a type that never needs the user to act first.
pub async fn create_for_daemon(call: &Call, options: RunOptions, overrides: RunOverrides) -> Result<Run> {
    let created = create(call, options, Driver::Daemon, overrides).await?;
    created.map_err(|required| Error::internal(format!("a run was not admitted: {}", required.message)))
}

async fn run_created_by_call(tx: &mut Tx, call: &Call) -> Result<Option<Run>> {
    let Some(call_id) = &call.id else { return Ok(None) };
    let Some(run) = tx.run_of_call(call_id).await? else { return Ok(None) };
    match tx.get(&run.id, records::REQUEST_DIGEST).await? {
        Some(first) if call.request_digest.as_ref() != Some(&first) => {
            let why = format!("this callId was used for another request, which made run {}", run.id);
            Err(Error::new(Kind::Refused, why).hint("Give each request a callId of its own."))
        }
        Some(_) | None => Ok(Some(run)),
    }
}

async fn draft(
    call: &Call,
    options: RunOptions,
    overrides: RunOverrides,
) -> Result<Result<Draft, Box<ActionRequired>>> {
    let request_text = options.text(call)?;
    let response = options
        .clarification_response
        .as_ref()
        .map(|path| call.read_text(path, "the clarification response", limits::MIB))
        .transpose()?;
    let mut settings = {
        let (call, options) = (call.clone(), options.clone());
        blocking(move || resolve_settings(&call, &options, overrides)).await?
    };
    let mut tx = call.app.store.read().await?;
    let (task, task_state) = find_or_name_task(
        &mut tx,
        options.task_key.as_deref(),
        request_text.as_deref(),
        &settings.repository.root,
    )
    .await?;
    let (mut briefs, mut reports) = (Vec::new(), Vec::new());
    if let Some(task_state) = &task_state {
        for run in task_state.phases().collect::<Vec<_>>() {
            reports.extend(tx.get(&run.id, records::REPORT).await?);
        }
        briefs.extend(follow_ups::stub_brief(call, &mut tx, task_state).await?);
        for run in task_state.phases().next().into_iter().chain(task_state.last_phase()) {
            briefs.extend(tx.get(&run.id, records::BRIEF).await?);
        }
    }
    let known_task = task_state.as_ref().map(|state| (state.number, state.last_phase()));
    let decided =
        decisions::EarlierDecisions::read(&mut tx, &task, known_task, request_text.as_deref(), &mut briefs)
            .await?;
    drop(tx);
    let last = task_state.as_ref().and_then(|task_state| task_state.last_phase()).map(|run| run.task_type);
    // A new request on a task whose last phase was an analysis starts another analysis of the same type.
    let repeated_analysis = last.filter(|last| last.is_analysis() && request_text.is_some());
    let task_type = match (
        options.task_type.or(task.next_phase.and_then(NextPhase::phase)).or(repeated_analysis),
        task.next_phase,
        &task_state,
    ) {
        (Some(task_type), ..) => task_type,
        (None, Some(next), Some(task_state)) => {
            return Ok(Err(Box::new(ActionRequired::instead_of_a_run(task_state, next, &reports))));
        }
        (None, ..) => last.unwrap_or(TaskType::ProjectAnalysis),
    };
    let no_request =
        || Error::new(Kind::Usage, "there is no request").hint("Give one in quotes, or a file with --brief.");
    let planned_task_title = task_state
        .as_ref()
        .filter(|task_state| task_state.ledger.plan().is_some())
        .map(|task_state| task_state.task.title.clone());
    let brief =
        request_text.clone().or(briefs.last().cloned()).or(planned_task_title).ok_or_else(no_request)?;

    let spec = &mut settings.spec;
    let improving = task_type == TaskType::ImprovementDiscovery;
    if !improving && (!spec.lenses.is_empty() || spec.max_candidates.is_some()) {
        return Err(Error::new(
            Kind::Usage,
            "--lens and --max-candidates are only for improvement-discovery",
        )
        .hint("Add --type improvement-discovery."));
    }
    spec.max_candidates = improving.then_some(spec.max_candidates.unwrap_or(DEFAULT_CANDIDATES));
    // Seeded from the brief, so that the same request shows findings to voters in the same order.
    spec.seed = u32::from_str_radix(&text::sha256(&brief)[..8], 16).map_err(Error::internal)?;
    spec.tickets.extend(census::tickets(&brief));
    spec.tickets = sorted(if spec.tickets.is_empty() { task.tickets } else { spec.tickets.clone() });

    let ledger = task_state.as_ref().map(|task_state| task_state.ledger.clone()).unwrap_or_default();
    let response = response.map(|response| Secrets::of(&call.env).hide(&response));
    let mut earlier = reports::summarise(
        briefs.first().filter(|first| **first != brief).map(String::as_str),
        &reports,
        &ledger,
        response,
    );
    settings.warnings.extend(decided.add_to_prompt(&mut earlier, &brief, task_type));
    let request = Request { call: call.clone(), options, task_type, brief, task_state, reports };
    Ok(Ok(Draft { settings, request, request_text, earlier, facts: Vec::new() }))
}

async fn store(call: &Call, id: &RunId, draft: Draft, driver: Driver) -> Result<RunId> {
    let Draft {
        settings: RunSettings { repository, spec, frozen_contracts, warnings },
        request,
        request_text,
        earlier,
        facts,
    } = draft;
    let Request { options, task_type, brief, .. } = &request;
    let mut tx = call.app.store.write().await?;
    if let Some(run) = run_created_by_call(&mut tx, call).await? {
        return Ok(run.id);
    }
    // Look the task up again inside the transaction: another call may have taken the name or started a run.
    let (mut task, current_state) =
        find_or_name_task(&mut tx, options.task_key.as_deref(), request_text.as_deref(), &repository.root)
            .await?;
    if driver == Driver::Lead
        && let Some(same) = identical_prepared_run(&mut tx, &request, &task, &spec).await?
    {
        return Ok(same);
    }
    current_state.iter().try_for_each(TaskState::require_idle)?;
    if let Some(task_state) = &request.task_state {
        task_state.require_unchanged(&mut tx).await?;
    }
    let known = Some(task.category).filter(|category| *category != WorkCategory::Unknown);
    task.category = options.work_category.or(known).unwrap_or(task_type.usual_category());
    task.tickets = sorted([task.tickets.clone(), spec.tickets.clone()].concat());

    let number = tx.save_task(&task).await?;
    tx.add_facts(number, facts).await?;
    let budget = Budget { max_calls: options.max_calls, max_tokens: options.max_tokens };
    let earlier_runs = current_state.map(|state| state.runs).unwrap_or_default();
    tx.insert_run(NewRun {
        id,
        task: number,
        task_type: *task_type,
        seq: exports::claim_seq(&task, *task_type, &earlier_runs),
        call_id: call.id.as_deref(),
        driver,
        budget,
        spec: &spec,
    })
    .await?;
    tx.put_contracts(&spec.contracts_digest, &frozen_contracts).await?;
    tx.put(id, records::BRIEF, brief).await?;
    if let Some(digest) = &call.request_digest {
        tx.put(id, records::REQUEST_DIGEST, digest).await?;
    }
    requests::store_for_new_run(&mut tx, call, id, options.panes, driver).await?;
    tx.put(id, records::EARLIER, &earlier).await?;
    for message in warnings {
        tx.append(id, &Event::Noted(Notice { kind: NoticeKind::Configuration, worker: None, message }))
            .await?;
    }
    let workers = spec.roster.iter().map(|seat| seat.id.clone()).collect();
    tx.commit(id, Event::RunCreated { task_key: task.key.to_string(), task_type: *task_type, workers })
        .await?;
    Ok(id.clone())
}

fn sorted(mut tickets: Vec<String>) -> Vec<String> {
    tickets.sort();
    tickets.dedup();
    tickets
}

/// Finds the active run that an identical `prepare` created, so that repeating the command changes nothing.
async fn identical_prepared_run(
    tx: &mut Tx,
    request: &Request,
    task: &Task,
    spec: &RunSpec,
) -> Result<Option<RunId>> {
    for run in tx.open_runs().await? {
        let same_task = run.root == task.root && (request.options.task_key.is_none() || run.task == task.key);
        let same_work = run.driver == Driver::Lead
            && run.state.is_active()
            && run.task_type == request.task_type
            && run.spec == *spec;
        if same_task && same_work && tx.get(&run.id, records::BRIEF).await?.as_ref() == Some(&request.brief) {
            return Ok(Some(run.id));
        }
    }
    Ok(None)
}

//! Creates a run: finds or names its task, freezes its settings, and stores it.

use std::path::Path;

use super::build::Dossier;
use super::build::admission::{self, Admission, Pending, Request};
use super::roster::Providers;
use super::start::RunOptions;
use super::{Call, discussion, selector};
use crate::config::project::ProjectConfig;
use crate::config::user::UserConfig;
use crate::contracts::frozen::Contracts;
use crate::engine::build::ledger::Fact;
use crate::engine::build::work::{HandoffSpec, Work};
use crate::engine::census;
use crate::engine::ids::RunId;
use crate::engine::reproduction::{Recheck, ReproduceSpec};
use crate::engine::review::ReviewSpec;
use crate::engine::routing::NextPhase;
use crate::engine::run::{
    Budget, CheckSpec, ConvergenceRules, Driver, Notice, NoticeKind, Run, RunSpec, Seat,
};
use crate::engine::task::{self, TaskKey, TaskName, TaskType, WorkCategory};
use crate::git::Git;
use crate::git::project::Repository;
use crate::store::events::Event;
use crate::store::runs::NewRun;
use crate::store::tasks::Task;
use crate::store::{Tx, records};
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::{blocking, fault_points, files, limits, new_id, text};

const DEFAULT_ROUNDS: u32 = 2;
const DEFAULT_CANDIDATES: u32 = 8;

/// What okstra's own commands can say of a run, and no flag can.
#[derive(Clone, Default)]
pub struct Given {
    pub roster: Option<Vec<Seat>>,
    pub scripted: bool,
    pub handoff: Option<HandoffSpec>,
    pub review: Option<ReviewSpec>,
    pub recheck: Option<Recheck>,
}

/// Everything about a new run that can be settled before the database is asked.
struct Setting {
    repository: Repository,
    project_id: String,
    spec: RunSpec,
    frozen_contracts: String,
    warnings: Vec<String>,
}

fn settle(call: &Call, options: &RunOptions, given: Given) -> Result<Setting> {
    let repository = call.repository()?;
    let (user, project) = (UserConfig::load(&call.app.home)?, ProjectConfig::load(&repository.root)?);
    let (mcp_servers, warnings) = project.mcp_servers();
    let (frozen_contracts, contracts_digest) = Contracts::current(&call.app.home)?.freeze()?;
    let secrets = Secrets::of(&call.env);
    let base_commit = options
        .base_ref
        .as_ref()
        .map(|name| Git::new(&repository.checkout, &call.env).require_commit(name, "--base-ref"));
    let rounds = options
        .max_rounds
        .or(project.convergence.max_rounds.map(|rounds| rounds.0))
        .unwrap_or(DEFAULT_ROUNDS);
    let setup: Vec<_> = project.worktree.setup.iter().map(|command| secrets.hide(command)).collect();
    let spec = RunSpec {
        checkout: repository.checkout.clone(),
        base_commit: base_commit.transpose()?,
        scripted: given.scripted,
        work: given.handoff.map_or(Work::Study, |handoff| Work::Handoff(Box::new(handoff))),
        roster: given.roster.map_or_else(
            || {
                Providers { config: &user, env: &call.env, mcp_servers: &mcp_servers }
                    .roster(&options.workers)
            },
            Ok,
        )?,
        left_out: Vec::new(),
        limits: user.limits(),
        rules: ConvergenceRules {
            enabled: project.convergence.enabled.unwrap_or(true),
            max_rounds: if options.quick { 1 } else { rounds },
            trust_agreement: project.convergence.trust_agreement,
            blockers_only: false,
        },
        quick: options.quick,
        language: project
            .report_language
            .clone()
            .or(user.report_language)
            .map_or("en".into(), |language| language.0),
        contracts_digest,
        tickets: options
            .ticket
            .iter()
            .map(|ticket| secrets.hide(&text::one_line(ticket)))
            .filter(|ticket| !ticket.is_empty())
            .collect(),
        check: options.check.as_ref().map(|command| CheckSpec {
            command: secrets.hide(command),
            repeat: options.repeat.unwrap_or(1),
            sync: project.worktree.sync.clone(),
            setup: setup.clone(),
            setup_approved: options.approve_setup,
        }),
        review: given.review,
        reproduce: options.reproduce.then(|| ReproduceSpec {
            repeat: options.repeat.unwrap_or(1),
            setup,
            setup_approved: options.approve_setup,
            recheck: given.recheck,
        }),
        lenses: options.lens.iter().map(|lens| text::one_line(lens)).collect(),
        max_candidates: options.max_candidates,
        seed: 0,
    };
    Ok(Setting {
        project_id: project.project_id(&repository.root),
        repository,
        spec,
        frozen_contracts,
        warnings,
    })
}

/// A run that has been admitted, and not yet stored.
struct Draft {
    setting: Setting,
    request: Request,
    /// As it was asked for. A task without a key is named from it.
    own_words: Option<String>,
    earlier: serde_json::Value,
    facts: Vec<Fact>,
}

/// Creates the run, or finds the one that this same call made before. The inner error is what the user must do first.
pub async fn create(
    call: &Call,
    mut options: RunOptions,
    driver: Driver,
    mut given: Given,
) -> Result<Result<Run, Box<Pending>>> {
    options.validate()?;
    if let Some(run) = made_before(&mut call.app.store.read().await?, call).await? {
        return Ok(Ok(run));
    }
    if options.task_type == Some(TaskType::CodeReview) && given.review.is_none() {
        given.review = Some(super::review::aim(call, &mut options, None, None).await?);
    }
    if let Some(own) = discussion::continue_own(call, &mut options, &mut given, driver).await? {
        return Ok(own);
    }
    let mut draft = match draft(call, options, given).await? {
        Ok(draft) => draft,
        Err(pending) => return Ok(Err(pending)),
    };
    if let Some(dossier) = &draft.request.dossier {
        // The ledger has moved on since it was prepared, so what it froze cannot be compared.
        let same_phase = |run: &&Run| {
            driver == Driver::Lead
                && run.driver == driver
                && run.task_type == draft.request.task_type
                && run.spec.work != Work::Study
        };
        match dossier.open_run() {
            Some(run) if same_phase(&run) && draft.own_words.is_none() => return Ok(Ok(run.clone())),
            Some(_) if driver == Driver::Daemon => dossier.require_idle()?,
            Some(_) | None => {}
        }
    }
    let admission;
    (draft, admission) =
        blocking(move || draft.request.admit(&mut draft.setting.spec).map(|admission| (draft, admission)))
            .await?;
    match admission {
        Admission::Pending(pending) => return Ok(Err(pending)),
        Admission::Admitted { facts, warnings } => {
            draft.facts = facts;
            draft.setting.warnings.extend(warnings);
        }
    }
    let id = RunId::new(new_id());
    call.app.keep_environment(&id, &call.env)?;
    fault_points::reach("environment-kept");
    let stored = store(call, &id, draft, driver).await;
    if !stored.as_ref().is_ok_and(|stored| *stored == id) {
        let _ = files::remove(&call.app.home.run_scratch(&id));
    }
    call.app.store.read().await?.run(&stored?).await.map(Ok)
}

async fn made_before(tx: &mut Tx, call: &Call) -> Result<Option<Run>> {
    match &call.id {
        Some(call_id) => tx.run_of_call(call_id).await,
        None => Ok(None),
    }
}

async fn draft(call: &Call, options: RunOptions, given: Given) -> Result<Result<Draft, Box<Pending>>> {
    let own_words = options.text(call)?;
    let response = options
        .clarification_response
        .as_ref()
        .map(|path| call.read_text(path, "the clarification response", limits::MIB))
        .transpose()?;
    let mut setting = {
        let (call, options) = (call.clone(), options.clone());
        blocking(move || settle(&call, &options, given)).await?
    };
    let mut tx = call.app.store.read().await?;
    let (task, dossier) = find_or_name_task(
        &mut tx,
        options.task_key.as_deref(),
        own_words.as_deref(),
        &setting.repository.root,
        &setting.project_id,
    )
    .await?;
    let (mut briefs, mut reports) = (Vec::new(), Vec::new());
    if let Some(dossier) = &dossier {
        reports = dossier.reports(&mut tx).await?;
        briefs.extend(super::follow_ups::stub_brief(call, &mut tx, dossier).await?);
        for run in dossier.phases().next().into_iter().chain(dossier.last_phase()) {
            briefs.extend(tx.get(&run.id, records::BRIEF).await?);
        }
    }
    let decided =
        discussion::Decided::read(&mut tx, &task, dossier.as_ref(), own_words.as_deref(), &mut briefs)
            .await?;
    drop(tx);
    let last = dossier.as_ref().and_then(|dossier| dossier.last_phase()).map(|run| run.task_type);
    // New words for a task that has only been studied are another question of the same kind.
    let asks_again = last.filter(|last| last.is_analysis() && own_words.is_some());
    let task_type = match (
        options.task_type.or(task.next_phase.and_then(NextPhase::phase)).or(asks_again),
        task.next_phase,
        &dossier,
    ) {
        (Some(task_type), ..) => task_type,
        (None, Some(next), Some(dossier)) => {
            return Ok(Err(Box::new(Pending::instead_of_a_run(dossier, next, &reports))));
        }
        (None, ..) => last.unwrap_or(TaskType::ProjectAnalysis),
    };
    let no_request =
        || Error::new(Kind::Usage, "there is no request").hint("Give one in quotes, or a file with --brief.");
    let of_the_plan = dossier
        .as_ref()
        .filter(|dossier| dossier.ledger.plan().is_some())
        .map(|dossier| dossier.task.title.clone());
    let brief = own_words.clone().or(briefs.last().cloned()).or(of_the_plan).ok_or_else(no_request)?;

    let spec = &mut setting.spec;
    let improving = task_type == TaskType::ImprovementDiscovery;
    if !improving && (!spec.lenses.is_empty() || spec.max_candidates.is_some()) {
        return Err(Error::new(Kind::Usage, "--lens and --max-candidates are for one type only")
            .hint("Add --type improvement-discovery."));
    }
    spec.max_candidates = improving.then_some(spec.max_candidates.unwrap_or(DEFAULT_CANDIDATES));
    // From the brief, so that the same request is put to voters in the same order.
    spec.seed = u32::from_str_radix(&text::sha256(&brief)[..8], 16).map_err(Error::internal)?;
    spec.tickets.extend(census::tickets(&brief));
    spec.tickets = sorted(if spec.tickets.is_empty() { task.tickets } else { spec.tickets.clone() });

    let ledger = dossier.as_ref().map(|dossier| dossier.ledger.clone()).unwrap_or_default();
    let response = response.map(|response| Secrets::of(&call.env).hide(&response));
    let mut earlier = admission::earlier(
        briefs.first().filter(|first| **first != brief).map(String::as_str),
        &reports,
        &ledger,
        response,
    );
    setting.warnings.extend(decided.tell(&mut earlier, &brief, task_type));
    let request = Request { call: call.clone(), options, task_type, brief, dossier, reports };
    Ok(Ok(Draft { setting, request, own_words, earlier, facts: Vec::new() }))
}

async fn store(call: &Call, id: &RunId, draft: Draft, driver: Driver) -> Result<RunId> {
    let Draft {
        setting: Setting { repository, project_id, spec, frozen_contracts, warnings },
        request,
        own_words,
        earlier,
        facts,
    } = draft;
    let Request { options, task_type, brief, .. } = &request;
    let mut tx = call.app.store.write().await?;
    if let Some(run) = made_before(&mut tx, call).await? {
        return Ok(run.id);
    }
    // Again, inside the transaction: another call may have taken the name, or started a run, since.
    let (mut task, now) = find_or_name_task(
        &mut tx,
        options.task_key.as_deref(),
        own_words.as_deref(),
        &repository.root,
        &project_id,
    )
    .await?;
    if driver == Driver::Lead
        && let Some(same) = prepared_before(&mut tx, &request, &task, &spec).await?
    {
        return Ok(same);
    }
    now.iter().try_for_each(Dossier::require_idle)?;
    if let Some(dossier) = &request.dossier {
        dossier.require_unchanged(&mut tx).await?;
    }
    let known = Some(task.category).filter(|category| *category != WorkCategory::Unknown);
    task.category = options.work_category.or(known).unwrap_or(task_type.usual_category());
    task.tickets = sorted([task.tickets.clone(), spec.tickets.clone()].concat());

    let number = tx.save_task(&task).await?;
    tx.add_facts(number, facts).await?;
    let budget = Budget { max_calls: options.max_calls, max_tokens: options.max_tokens };
    tx.insert_run(NewRun {
        id,
        task: number,
        task_type: *task_type,
        call_id: call.id.as_deref(),
        driver,
        budget,
        spec: &spec,
    })
    .await?;
    tx.put_contracts(&spec.contracts_digest, &frozen_contracts).await?;
    tx.put(id, records::BRIEF, brief).await?;
    super::panes::begin(&mut tx, call, id, options.panes, driver).await?;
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

/// The active run that the same `prepare` made, since repeating a lead's step changes nothing.
async fn prepared_before(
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

/// The task, with its history if it has one. Without a key it is new, and named from `request`.
pub async fn find_or_name_task(
    tx: &mut Tx,
    key: Option<&str>,
    request: Option<&str>,
    root: &Path,
    project_id: &str,
) -> Result<(Task, Option<Dossier>)> {
    let bad_key = |why| Error::new(Kind::Usage, why).hint("Write it as project:group:id, group/id or id.");
    let mut name = match key {
        Some(key) => key.parse::<TaskName>().map_err(bad_key)?,
        None => TaskName { project: None, group: None, id: task::id_from_request(request.unwrap_or("")) },
    };
    if let Some(other) = name.project.take().filter(|project| project != project_id) {
        return Err(Error::new(
            Kind::Refused,
            format!("the task key is of the project `{other}`, and this one is `{project_id}`"),
        )
        .hint("Run it from that project, or pass --project-root."));
    }
    if key.is_none() {
        let stem = name.id.clone();
        for number in 2.. {
            if tx.tasks_named(Some(root), &name).await?.is_empty() {
                break;
            }
            name.id = format!("{stem}-{number}");
        }
    } else if let Some((number, mut task)) = selector::the_only(tx.tasks_named(Some(root), &name).await?)? {
        task.key.project = project_id.into();
        return Ok((task.clone(), Some(Dossier::read(tx, number, task).await?)));
    }
    let key = TaskKey {
        project: project_id.into(),
        group: name.group.unwrap_or(task::DEFAULT_GROUP.into()),
        id: name.id,
    };
    let title = task::title(request.unwrap_or(""));
    Ok((
        Task {
            root: root.into(),
            key,
            title,
            category: WorkCategory::Unknown,
            tickets: Vec::new(),
            next_phase: None,
        },
        None,
    ))
}

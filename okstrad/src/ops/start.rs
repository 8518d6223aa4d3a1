//! Starts a run.

use std::path::PathBuf;

use super::registry::{Access, Operation, Registry, params};
use super::roster::Providers;
use super::status::RunAnswer;
use super::{Call, follow, selector};
use crate::config::project::ProjectConfig;
use crate::config::user::UserConfig;
use crate::contracts::frozen::Contracts;
use crate::engine::census;
use crate::engine::ids::RunId;
use crate::engine::keyword::keywords;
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

pub fn register(registry: &mut Registry) {
    registry.add::<StartRun>();
}

keywords! {
    pub enum Panes {
        Auto = "auto",
        Off = "off",
    }
}

params! {
    pub struct RunOptions {
        /// What you want to know, in your own words
        pub request: Option<String>,
        /// A file with the request, or - for stdin. `okstra brief` prints a template
        #[arg(long, value_name = "FILE")]
        pub brief: Option<PathBuf>,
        /// error-analysis, requirements-discovery, project-analysis, feature-analysis, change-impact-analysis or
        /// improvement-discovery. Default: the task's next phase, or project-analysis
        #[arg(long = "type", visible_alias = "task-type", value_name = "TYPE")]
        #[serde(rename = "type")]
        pub task_type: Option<TaskType>,
        /// The task to create or continue: project:group:id, group/id or id. Default: a new one, named from the request
        #[arg(long, value_name = "KEY")]
        pub task_key: Option<String>,
        /// A ticket that the work is for. Can be repeated
        #[arg(long, value_name = "ID")]
        pub ticket: Vec<String>,
        /// bugfix, feature, improvement, refactor, ops-change or unknown. Default: from the type
        #[arg(long, value_name = "CATEGORY")]
        pub work_category: Option<WorkCategory>,
        /// The roster, such as claude:opus,codex. Default: up to three installed providers from different vendors
        #[arg(long, value_name = "PROVIDER[:MODEL],...", value_delimiter = ',')]
        pub workers: Vec<String>,
        /// Rounds of voting, 1 to 3. Default: 2
        #[arg(long, value_name = "N")]
        pub max_rounds: Option<u32>,
        /// One round, grouping by rule, no critic and no report writer
        #[arg(long)]
        pub quick: bool,
        /// Analyse this commit instead of the working tree
        #[arg(long, value_name = "REF")]
        pub base_ref: Option<String>,
        /// A shell command to run on the snapshot first. Workers get its output
        #[arg(long, value_name = "COMMAND")]
        pub check: Option<String>,
        /// How many times to run --check, for a flaky test
        #[arg(long, value_name = "N", requires = "check")]
        pub repeat: Option<u32>,
        /// Allow the project's worktree.setup commands to run before --check
        #[arg(long)]
        pub approve_setup: bool,
        /// For improvement-discovery: what to look for, such as performance. Can be repeated
        #[arg(long, value_delimiter = ',')]
        pub lens: Vec<String>,
        /// For improvement-discovery: the most candidates to report. Default: 8
        #[arg(long, value_name = "N")]
        pub max_candidates: Option<u32>,
        /// Wait for you before making more than this many agent calls
        #[arg(long, value_name = "N")]
        pub max_calls: Option<u64>,
        /// Start no call once this many tokens are spent
        #[arg(long, value_name = "N")]
        pub max_tokens: Option<u64>,
        /// auto or off. This release opens no terminal panes with either
        #[arg(long, value_name = "MODE")]
        pub panes: Option<Panes>,
    }

    /// Have several agents analyse a request and try to refute each other
    #[command(after_help = "Examples:
  okstra run --type error-analysis \"why is the fee charged twice?\"
  okstra run --type error-analysis --check \"pytest -x\" --repeat 10 \"test_refund is flaky\"
  okstra run --quick --workers claude:sonnet,codex --brief brief.md")]
    pub struct StartRun {
        #[command(flatten)]
        #[serde(flatten)]
        pub options: RunOptions,
        /// Return once the snapshot is taken. `okstra wait` picks the run up again
        #[arg(long)]
        pub detach: bool,
    }
}

impl Operation for StartRun {
    const NAME: &'static str = "run";
    const ACCESS: Access = Access::Write;
    type Output = RunAnswer;

    async fn run(self, call: Call) -> Result<RunAnswer> {
        let run = create(&call, self.options, Driver::Daemon, None).await?;
        if self.detach {
            follow::until_snapshot(&call, &run.id).await
        } else {
            follow::to_the_end(&call, &run.id, 0, None).await
        }
    }
}

impl RunOptions {
    fn validate(&self) -> Result<()> {
        let usage = |message: &str| Err(Error::new(Kind::Usage, message).hint("See `okstra run --help`."));
        match self {
            Self { max_rounds: Some(0 | 4..), .. } => usage("--max-rounds must be 1, 2 or 3"),
            Self { max_rounds: Some(2..), quick: true, .. } => {
                usage("--quick means one round, which --max-rounds contradicts")
            }
            Self { repeat: Some(0 | 1001..), .. } => usage("--repeat must be from 1 to 1000"),
            Self { repeat: Some(_), check: None, .. } => usage("--repeat needs --check"),
            Self { check: Some(command), .. } if command.trim().is_empty() => {
                usage("--check needs a command")
            }
            Self { max_candidates: Some(0), .. } => usage("--max-candidates must be at least 1"),
            _ => Ok(()),
        }
    }

    /// The request and the brief together. `None` if there is neither.
    pub fn text(&self, call: &Call) -> Result<Option<String>> {
        let brief = self
            .brief
            .as_ref()
            .map(|path| call.read_text(path, "the brief", limits::BRIEF_BYTES))
            .transpose()?;
        let parts: Vec<_> =
            [self.request.as_deref(), brief.as_deref()].into_iter().flatten().map(str::trim).collect();
        let whole = parts.join("\n\n");
        if whole.len() > limits::BRIEF_BYTES {
            return Err(limits::too_large("the brief", limits::BRIEF_BYTES));
        }
        let whole = super::reference::without_unfilled_prompts(&whole);
        if whole.is_empty() && !parts.is_empty() {
            return Err(Error::new(Kind::Usage, "the request is empty")
                .hint("Say what you want to know, or fill the brief in."));
        }
        Ok(Some(Secrets::of(&call.env).hide(&text::strip_controls(&whole))).filter(|whole| !whole.is_empty()))
    }
}

/// Everything about a new run that can be settled before the database is asked.
struct Setting {
    repository: Repository,
    project_id: String,
    spec: RunSpec,
    frozen_contracts: String,
    warnings: Vec<String>,
}

fn settle(call: &Call, options: &RunOptions, scripted: Option<Vec<Seat>>) -> Result<Setting> {
    let repository = call.repository()?;
    let (user, project) = (UserConfig::load(&call.app.home)?, ProjectConfig::load(&repository.root)?);
    let (mcp_servers, warnings) = project.mcp_servers();
    let (frozen_contracts, contracts_digest) = Contracts::current(&call.app.home)?.freeze()?;
    let secrets = Secrets::of(&call.env);
    let base_commit = options.base_ref.as_ref().map(|name| {
        let unknown = || {
            Error::new(Kind::NotFound, format!("--base-ref `{name}` is not a commit here"))
                .hint("Name a branch, tag or commit.")
        };
        Git::new(&repository.checkout, &call.env).commit(name)?.ok_or_else(unknown)
    });
    let rounds = options
        .max_rounds
        .or(project.convergence.max_rounds.map(|rounds| rounds.0))
        .unwrap_or(DEFAULT_ROUNDS);
    let spec = RunSpec {
        checkout: repository.checkout.clone(),
        base_commit: base_commit.transpose()?,
        scripted: scripted.is_some(),
        roster: scripted.map_or_else(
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
            setup: project.worktree.setup.iter().map(|command| secrets.hide(command)).collect(),
            setup_approved: options.approve_setup,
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

/// Creates the run, or finds the one that this same call made before. `scripted` is the demo's roster.
pub async fn create(
    call: &Call,
    options: RunOptions,
    driver: Driver,
    scripted: Option<Vec<Seat>>,
) -> Result<Run> {
    options.validate()?;
    let request = options.text(call)?;
    let setting = {
        let (call, options) = (call.clone(), options.clone());
        blocking(move || settle(&call, &options, scripted)).await?
    };
    let id = RunId::new(new_id());
    call.app.keep_environment(&id, &call.env)?;
    fault_points::reach("environment-kept");
    let stored = store(call, &id, &options, request, setting, driver).await;
    if !stored.as_ref().is_ok_and(|stored| *stored == id) {
        let _ = files::remove(&call.app.home.run_scratch(&id));
    }
    call.app.store.read().await?.run(&stored?).await
}

async fn store(
    call: &Call,
    id: &RunId,
    options: &RunOptions,
    request: Option<String>,
    setting: Setting,
    driver: Driver,
) -> Result<RunId> {
    let mut tx = call.app.store.write().await?;
    if let Some(call_id) = &call.id
        && let Some(run) = tx.run_of_call(call_id).await?
    {
        return Ok(run.id);
    }
    let (mut task, earlier) = find_or_name_task(&mut tx, options, request.as_deref(), &setting).await?;
    let last = earlier.last();
    let task_type = options
        .task_type
        .or(task.next_phase)
        .or(last.map(|run| run.task_type))
        .unwrap_or(TaskType::ProjectAnalysis);
    let last_brief = match last {
        Some(run) if request.is_none() => tx.get(&run.id, records::BRIEF).await?,
        _ => None,
    };
    let no_request =
        || Error::new(Kind::Usage, "there is no request").hint("Give one in quotes, or a file with --brief.");
    let brief = request.or(last_brief).ok_or_else(no_request)?;

    let mut spec = setting.spec;
    let improving = task_type == TaskType::ImprovementDiscovery;
    if !improving && (!spec.lenses.is_empty() || spec.max_candidates.is_some()) {
        return Err(Error::new(Kind::Usage, "--lens and --max-candidates are for one type only")
            .hint("Add --type improvement-discovery."));
    }
    spec.max_candidates = improving.then_some(spec.max_candidates.unwrap_or(DEFAULT_CANDIDATES));
    // From the brief, so that the same request is put to voters in the same order.
    spec.seed = u32::from_str_radix(&text::sha256(&brief)[..8], 16).map_err(Error::internal)?;
    spec.tickets.extend(census::tickets(&brief));
    task.tickets = sorted([task.tickets.clone(), spec.tickets.clone()].concat());
    spec.tickets = if spec.tickets.is_empty() { task.tickets.clone() } else { sorted(spec.tickets) };
    if driver == Driver::Lead
        && let Some(same) = prepared_before(&mut tx, options, &task, task_type, &spec, &brief).await?
    {
        return Ok(same);
    }
    if let Some(open) = earlier.iter().find(|run| run.state.is_active()) {
        return Err(Error::new(
            Kind::Refused,
            format!("task {} already has an active run, {}", task.key, open.id),
        )
        .hint(format!("Follow it with `okstra wait {0}`, or end it with `okstra cancel {0}`.", open.id)));
    }
    let known = Some(task.category).filter(|category| *category != WorkCategory::Unknown);
    task.category = options.work_category.or(known).unwrap_or(task_type.usual_category());

    let number = tx.save_task(&task).await?;
    let budget = Budget { max_calls: options.max_calls, max_tokens: options.max_tokens };
    tx.insert_run(NewRun {
        id,
        task: number,
        task_type,
        call_id: call.id.as_deref(),
        driver,
        budget,
        spec: &spec,
    })
    .await?;
    tx.put_contracts(&spec.contracts_digest, &setting.frozen_contracts).await?;
    tx.put(id, records::BRIEF, &brief).await?;
    for message in setting.warnings {
        tx.append(id, &Event::Noted(Notice { kind: NoticeKind::Configuration, worker: None, message }))
            .await?;
    }
    let workers = spec.roster.iter().map(|seat| seat.id.clone()).collect();
    tx.commit(id, Event::RunCreated { task_key: task.key.to_string(), task_type, workers }).await?;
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
    options: &RunOptions,
    task: &Task,
    task_type: TaskType,
    spec: &RunSpec,
    brief: &str,
) -> Result<Option<RunId>> {
    for run in tx.open_runs().await? {
        let same_task = run.root == task.root && (options.task_key.is_none() || run.task == task.key);
        let same_work = run.driver == Driver::Lead
            && run.state.is_active()
            && run.task_type == task_type
            && run.spec == *spec;
        if same_task && same_work && tx.get(&run.id, records::BRIEF).await?.as_deref() == Some(brief) {
            return Ok(Some(run.id));
        }
    }
    Ok(None)
}

/// The task, and the runs that it has had.
async fn find_or_name_task(
    tx: &mut Tx,
    options: &RunOptions,
    request: Option<&str>,
    setting: &Setting,
) -> Result<(Task, Vec<Run>)> {
    let root = &setting.repository.root;
    let bad_key = |why| Error::new(Kind::Usage, why).hint("Write it as project:group:id, group/id or id.");
    let mut name = match &options.task_key {
        Some(key) => key.parse::<TaskName>().map_err(bad_key)?,
        None => TaskName { project: None, group: None, id: task::id_from_request(request.unwrap_or("")) },
    };
    if let Some(other) = name.project.take().filter(|project| *project != setting.project_id) {
        return Err(Error::new(
            Kind::Refused,
            format!("the task key is of the project `{other}`, and this one is `{}`", setting.project_id),
        )
        .hint("Run it from that project, or pass --project-root."));
    }
    if options.task_key.is_none() {
        let stem = name.id.clone();
        for number in 2.. {
            if tx.tasks_named(Some(root), &name).await?.is_empty() {
                break;
            }
            name.id = format!("{stem}-{number}");
        }
    } else if let Some((number, mut task)) = selector::the_only(tx.tasks_named(Some(root), &name).await?)? {
        task.key.project = setting.project_id.clone();
        return Ok((task, tx.runs_of_task(number).await?));
    }
    let key = TaskKey {
        project: setting.project_id.clone(),
        group: name.group.unwrap_or(task::DEFAULT_GROUP.into()),
        id: name.id,
    };
    let title = task::title(request.unwrap_or(""));
    Ok((
        Task {
            root: root.clone(),
            key,
            title,
            category: WorkCategory::Unknown,
            tickets: Vec::new(),
            next_phase: None,
        },
        Vec::new(),
    ))
}

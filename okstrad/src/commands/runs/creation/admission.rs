//! Checks whether a task may start a phase, and fills in the phase's part of the run's spec.

use crate::commands::action_required::ActionRequired;
use crate::commands::building::approval::Proposal;
use crate::commands::building::plans::{anchor_for, parse_tdd_bypasses, read_plan};
use crate::commands::building::reconcile;
use crate::commands::runs::options::RunOptions;
use crate::commands::task_state::TaskState;
use crate::config::project::ProjectConfig;
use crate::engine::census;
use crate::engine::ledger::{Fact, Ledger};
use crate::engine::run::{RunSpec, Seat};
use crate::engine::task::TaskType;
use crate::engine::work::{BuildSpec, UnprovenFact, Work};
use crate::git::Git;
use crate::operation::call::Call;
use crate::report::Report;
use crate::runtime::project_secrets;
use crate::runtime::roster;
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::text::clip;

const EMPTY_SUBMODULES: &str =
    "Submodules are empty where the gates run, unless worktree.setup has `git submodule update --init`.";

pub struct Request {
    pub call: Call,
    pub options: RunOptions,
    pub task_type: TaskType,
    pub brief: String,
    /// Absent for a task that does not exist yet.
    pub task_state: Option<TaskState>,
    /// The reports of the task's phases, oldest first.
    pub reports: Vec<Report>,
}

pub enum Admission {
    Admitted { facts: Vec<Fact>, warnings: Vec<String> },
    ActionRequired(Box<ActionRequired>),
}

impl Request {
    /// Completes `spec` for this phase. It reads git, and changes nothing.
    pub fn admit(&self, spec: &mut RunSpec) -> Result<Admission> {
        self.require_applicable_flags()?;
        let (facts, mut warnings) = (parse_tdd_bypasses(&self.call, &self.options.tdd_bypass)?, Vec::new());
        let git = Git::with_snapshots(&spec.checkout, &self.call.env, &self.call.app.home);
        match self.task_type {
            TaskType::TechnicalVerification => spec.work = Work::Experiments { facts: self.unproven_facts() },
            TaskType::Planning => {
                let (ledger, key) =
                    self.task_state.as_ref().map_or((Ledger::default(), String::new()), |task_state| {
                        (task_state.ledger.clone(), task_state.key())
                    });
                spec.base_commit = Some(anchor_for(&git, &ledger, spec.base_commit.take(), &key)?);
                let left_out = shorten_to_top_folders(git.uncommitted_paths()?);
                warnings.extend((!left_out.is_empty()).then(|| {
                    format!(
                        "The plan is made against a commit, so these uncommitted files are left out: {}",
                        clip(&left_out.join(", "), 600)
                    )
                }));
            }
            TaskType::Implementation | TaskType::FinalVerification => {
                return self.admit_build(&git, spec, facts);
            }
            TaskType::Fix if spec.fix().is_none() => {
                return Err(Error::new(Kind::Usage, "a fix needs the findings that it is for")
                    .hint("Use `okstra fix N`."));
            }
            TaskType::Recheck if spec.recheck().is_none() => {
                return Err(Error::new(Kind::Usage, "a recheck needs the run whose findings it tests")
                    .hint("Use `okstra recheck RUN`."));
            }
            TaskType::ReleaseHandoff if !matches!(spec.work, Work::Handoff(_)) => {
                return Err(Error::new(Kind::Usage, "a release handoff needs your choice of action")
                    .hint("Use `okstra handoff release KEY --action push|pr|skip`."));
            }
            _ => {}
        }
        Ok(Admission::Admitted { facts, warnings })
    }

    fn require_applicable_flags(&self) -> Result<()> {
        let (options, task_type) = (&self.options, self.task_type);
        let uses_stages = matches!(task_type, TaskType::Implementation | TaskType::FinalVerification);
        if !uses_stages && (options.stage.is_some() || options.approved_plan.is_some())
            || (options.executor.is_some() && task_type != TaskType::Implementation)
        {
            let why = format!("--stage, --executor and --approved-plan do not apply to {task_type}");
            return Err(Error::new(Kind::Usage, why).hint("Add --type implementation."));
        }
        if options.reproduce && !task_type.is_analysis() && !task_type.is_an_inspection() {
            return Err(Error::new(Kind::Usage, format!("--reproduce does not apply to {task_type}"))
                .hint("It is for analyses and reviews."));
        }
        Ok(())
    }

    fn admit_build(&self, git: &Git, spec: &mut RunSpec, mut facts: Vec<Fact>) -> Result<Admission> {
        let no_task = || {
            Error::new(Kind::Refused, format!("{} needs a task with a plan", self.task_type))
                .hint("Start with `okstra build \"your request\"`, or pass the --task-key of one.")
        };
        let task_state = self.task_state.as_ref().ok_or_else(no_task)?;
        let (digest, project) = task_state.digest()?;
        let (key, setup) = (task_state.key(), &project.worktree.setup);
        self.require_the_latest_plan(task_state)?;
        if task_state.ledger.approval.as_ref() != Some(&digest) {
            let required =
                Proposal::of(&self.call, task_state)?.awaited(task_state, self.task_type, &self.reports);
            return Ok(Admission::ActionRequired(Box::new(required)));
        }
        let lacks_submodules =
            task_state.task.root.join(".gitmodules").exists() && !setup.concat().contains("submodule");
        let mut ledger = task_state.ledger.clone();
        let anchor = anchor_for(git, &ledger, spec.base_commit.take().or(ledger.anchor.clone()), &key)?;
        facts.extend(
            Some(Fact::Anchored { commit: anchor.clone() }).filter(|fact| ledger.apply(fact.clone())),
        );
        reconcile::require_fresh(git, task_state, &ledger)?;
        if let Err(refusal) = self.require_stage_to_work_on(task_state, &ledger) {
            let waiting = self.awaited_preparation(task_state, &ledger).ok_or(refusal)?;
            return Ok(Admission::ActionRequired(Box::new(waiting)));
        }
        spec.base_commit = Some(anchor);
        (spec.sandbox.grants, spec.sandbox.approved) = (project.sandbox.clone(), true);
        spec.work = Work::Build(Box::new(self.build_spec(task_state, project, spec)?));
        let warnings = Vec::from_iter(lacks_submodules.then(|| EMPTY_SUBMODULES.into()));
        Ok(Admission::Admitted { facts, warnings })
    }

    /// The facts to verify: those of the latest option selection, or else the brief's requirements.
    fn unproven_facts(&self) -> Vec<UnprovenFact> {
        let option_facts = self
            .reports
            .iter()
            .rfind(|report| report.header.task_type == TaskType::OptionSelection)
            .into_iter()
            .flat_map(|report| &report.phase.facts);
        let mut texts: Vec<_> = option_facts.map(|fact| fact.text.clone()).collect();
        if texts.is_empty() || self.options.request.is_some() || self.options.brief.is_some() {
            texts = census::requirements(&self.brief).into_iter().map(|numbered| numbered.text).collect();
        }
        if texts.is_empty() {
            texts.push(clip(&self.brief, 2000));
        }
        texts
            .into_iter()
            .zip(1..)
            .map(|(text, number)| UnprovenFact { id: format!("TF-{number:03}"), text })
            .collect()
    }

    fn require_the_latest_plan(&self, task_state: &TaskState) -> Result<()> {
        let stored = task_state.plan()?;
        if stored.selection != task_state.ledger.selection {
            return Err(Error::new(
                Kind::Refused,
                "the plan was made for an option other than the one that is now chosen",
            )
            .hint(format!("Plan again: `{}`.", task_state.run_command(TaskType::Planning))));
        }
        if project_secrets::is_any_freed(&self.call.env, &stored.plan.commands()) {
            let hint = format!(
                "Reopen any done stage that has it, type it in again, and run `okstra plan import {} FILE`.",
                task_state.key()
            );
            return Err(
                Error::new(Kind::Refused, "a password in the plan's commands is no longer kept").hint(hint)
            );
        }
        let Some(path) = &self.options.approved_plan else { return Ok(()) };
        if read_plan(&self.call, path)? == stored.plan {
            return Ok(());
        }
        let hint = format!(
            "Editing an export changes nothing. To use it: `okstra plan import {} FILE`, and approve that.",
            task_state.key()
        );
        Err(Error::new(Kind::Refused, format!("{} is not the task's latest plan", path.display())).hint(hint))
    }

    /// Finds a stage that is blocked only by preparations that the user must make.
    fn awaited_preparation(&self, task_state: &TaskState, ledger: &Ledger) -> Option<ActionRequired> {
        let plan = &task_state.plan().ok().filter(|_| self.task_type == TaskType::Implementation)?.plan;
        let stage = plan.live_stages().find(|stage| {
            self.options.stage.is_none_or(|only| only == stage.number)
                && ledger.awaits_preparation(plan, stage)
        })?;
        let message =
            format!("Stage {} waits for you: {}", stage.number, stage.open_preparations().join("; "));
        let command = format!("okstra stage-ready {} --stage {}", task_state.key(), stage.number);
        Some(ActionRequired::new(task_state, Some(self.task_type), "preparation", message, command))
    }

    fn require_stage_to_work_on(&self, task_state: &TaskState, ledger: &Ledger) -> Result<()> {
        let (plan, key) = (&task_state.plan()?.plan, task_state.key());
        let wanted: Vec<_> = match self.options.stage {
            Some(number) => vec![task_state.stage(number)?],
            None => plan.live_stages().collect(),
        };
        if self.task_type == TaskType::FinalVerification {
            let current = ledger.current(plan);
            let unfinished: Vec<_> = wanted
                .iter()
                .filter(|stage| !current.contains(&stage.number))
                .map(|stage| stage.number.to_string())
                .collect();
            if unfinished.is_empty() {
                return Ok(());
            }
            let stages = unfinished.join(" and ");
            let why = format!("stage {stages} is not done, or not yet rebased onto its dependencies");
            let hint = format!("Run `{}` first.", task_state.run_command(TaskType::Implementation));
            return Err(Error::new(Kind::Refused, why).hint(hint));
        }
        let obstacles: Vec<_> = wanted
            .iter()
            .filter_map(|stage| Some(format!("stage {}: {}", stage.number, ledger.obstacle(plan, stage)?)))
            .collect();
        if obstacles.len() < wanted.len() || plan.live_stages().any(|stage| ledger.needs_rebase(plan, stage))
        {
            return Ok(());
        }
        let hint = if ledger.is_built() {
            let verify = task_state.run_command(TaskType::FinalVerification);
            format!("Continue with `{verify}`, or use `okstra stage-reopen`.")
        } else {
            format!("See `okstra stage-map {key}`.")
        };
        Err(Error::new(Kind::Refused, format!("no stage is ready ({})", obstacles.join("; "))).hint(hint))
    }

    fn build_spec(
        &self,
        task_state: &TaskState,
        project: ProjectConfig,
        spec: &mut RunSpec,
    ) -> Result<BuildSpec> {
        let first = spec.roster.first().cloned().ok_or_else(|| Error::internal("a run has no roster"))?;
        let executor = self
            .options
            .executor
            .as_ref()
            .map_or(Ok(&first), |name| roster::seat_called(&spec.roster, name))?
            .id
            .clone();
        if spec.roster.len() == 1 && self.task_type == TaskType::Implementation {
            spec.roster.push(Seat { id: roster::free_id(&first.provider, &spec.roster), ..first });
        }
        let secrets = Secrets::of(&self.call.env);
        Ok(BuildSpec {
            plan: task_state.plan()?.plan.clone(),
            setup: project.worktree.setup.iter().map(|command| secrets.hide(command)).collect(),
            sync: project.worktree.sync,
            stage: self.options.stage,
            executor,
            file_size: project.file_size,
            architecture: project.architecture.style.map(|style| style.to_lowercase()),
            qa_env: serde_json::from_str(&secrets.hide(&project.qa_env.to_string())).unwrap_or_default(),
        })
    }
}

/// A long list, as of an untracked virtual environment, is clearer as its folders.
fn shorten_to_top_folders(mut paths: Vec<String>) -> Vec<String> {
    const MAX_NAMED: usize = 10;
    if paths.len() > MAX_NAMED {
        for path in &mut paths {
            path.truncate(path.find('/').map_or(path.len(), |slash| slash + 1));
        }
        paths.sort();
        paths.dedup();
    }
    paths
}

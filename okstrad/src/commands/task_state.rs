//! A task with its ledger and its runs.

use std::path::{Path, PathBuf};

use super::task_lookup::{self, parse_key, require_unique};
use crate::config::project::ProjectConfig;
use crate::engine::ids::RunId;
use crate::engine::ledger::{Fact, Ledger, StageStatus, StoredPlan};
use crate::engine::planning::plan::Stage;
use crate::engine::progress::Progress;
use crate::engine::run::{Run, RunState};
use crate::engine::scope::Scope;
use crate::engine::task::{self, TaskKey, TaskName, TaskType, WorkCategory};
use crate::git::Git;
use crate::operation::call::Call;
use crate::report::Report;
use crate::runtime::exports;
use crate::store::events::Event;
use crate::store::listing::ListedTask;
use crate::store::tasks::{Task, TaskNumber};
use crate::store::{Tx, records};
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::text::shell_word;

/// A task with its ledger and runs, as they were when it was read.
#[derive(Clone)]
pub struct TaskState {
    pub number: TaskNumber,
    pub task: Task,
    pub ledger: Ledger,
    /// Oldest first.
    pub runs: Vec<Run>,
}

impl TaskState {
    pub async fn read(tx: &mut Tx, number: TaskNumber, task: Task) -> Result<Self> {
        Ok(Self { number, task, ledger: tx.ledger(number).await?, runs: tx.runs_of_task(number).await? })
    }

    pub async fn of_run(tx: &mut Tx, run: &RunId) -> Result<Self> {
        let (number, task) = tx.task_of(run).await?;
        Self::read(tx, number, task).await
    }

    pub async fn of(call: &Call, key: &str) -> Result<Self> {
        let name = task_lookup::parse_key(key)?;
        let mut tx = call.app.store.read().await?;
        let unknown = || {
            Error::new(Kind::NotFound, format!("there is no task `{key}`"))
                .hint("`okstra status` lists this project's tasks.")
        };
        let (number, task) = task_lookup::find_task(&mut tx, call, &name).await?.ok_or_else(unknown)?;
        Self::read(&mut tx, number, task).await
    }

    /// The task's key, quoted for the shell.
    pub fn key(&self) -> String {
        shell_word(&self.task.key.to_string())
    }

    /// The command that continues the task from its current state.
    pub fn build_command(&self) -> String {
        format!("okstra build --task-key {}", self.key())
    }

    pub fn run_command(&self, phase: TaskType) -> String {
        format!("okstra run --type {phase} --task-key {}", self.key())
    }

    pub fn git(&self, call: &Call) -> Git {
        // Prefer the caller's checkout, so that `HEAD` means what they expect.
        let here = call.repository().ok().filter(|repository| repository.root == self.task.root);
        let checkout = here.map_or(self.task.root.clone(), |repository| repository.checkout);
        Git::with_snapshots(&checkout, &call.env, &call.app.home)
    }

    pub fn listed(&self) -> ListedTask {
        let Task { key, title, next_phase, .. } = self.task.clone();
        ListedTask {
            verdict: None,
            number: self.number,
            key,
            title,
            next_phase,
            runs: self.runs.iter().map(Into::into).collect(),
        }
    }

    pub fn folder(&self) -> PathBuf {
        exports::task_dir(&self.task.root, &self.task.key)
    }

    pub fn plan(&self) -> Result<&StoredPlan> {
        self.ledger.plan().ok_or_else(|| {
            let hint = format!(
                "Create one with `{}`, or import one with `okstra plan import {} FILE`.",
                self.run_command(TaskType::Planning),
                self.key()
            );
            Error::new(Kind::Refused, format!("task {} has no plan", self.task.key)).hint(hint)
        })
    }

    pub fn stage(&self, number: u32) -> Result<&Stage> {
        let unknown = || {
            Error::new(Kind::NotFound, format!("the plan has no stage {number}"))
                .hint(format!("See `okstra stage-map {}`.", self.key()))
        };
        self.plan()?.plan.stage(number).ok_or_else(unknown)
    }

    /// The digest that an approval of the latest plan must name, and the settings that it covers.
    pub fn digest(&self) -> Result<(String, ProjectConfig)> {
        let project = ProjectConfig::load(&self.task.root)?;
        Ok((self.plan()?.digest(&project.worktree.setup, &project.worktree.sync, &project.sandbox), project))
    }

    /// The task's runs, except reviews and rechecks. Only these determine its next phase.
    pub fn phases(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.runs.iter().filter(|run| !run.task_type.is_an_inspection())
    }

    pub fn last_phase(&self) -> Option<&Run> {
        self.phases().next_back()
    }

    /// Whether the plan, its set-up or an open stage has changed since the failed run started, so that it cannot be
    /// resumed.
    pub fn has_changed_since(&self, failed: &Progress, call: &Call) -> bool {
        let Some(state) = failed.workflow.stages().filter(|_| !failed.run.state.is_active()) else {
            return false;
        };
        let build = &state.spec;
        let is_approved = self.digest().is_ok_and(|(digest, project)| {
            self.ledger.approval == Some(digest)
                && Secrets::of(&call.env).are_the_same(&build.setup, &project.worktree.setup)
                && project.worktree.sync == build.sync
                && project.sandbox == failed.run.spec.sandbox.grants
        });
        let has_moved = |scope: Scope| {
            let record = scope.stage.and_then(|stage| self.ledger.stages.get(&stage));
            record.is_none_or(|record| record.status != StageStatus::Started)
        };
        !is_approved
            || self.ledger.plan().is_none_or(|stored| stored.plan != build.plan)
            || state.open_rounds().any(has_moved)
    }

    pub fn open_run(&self) -> Option<&Run> {
        self.runs.iter().find(|run| !matches!(run.state, RunState::Closed { .. }))
    }

    pub fn require_idle(&self) -> Result<()> {
        self.open_run().map_or(Ok(()), |open| {
            Err(Error::new(
                Kind::Refused,
                format!("task {} already has an active run, {}", self.task.key, open.id),
            )
            .hint(format!("Follow it with `okstra wait {0}`, or end it with `okstra cancel {0}`.", open.id)))
        })
    }

    /// The reports of its finished runs, oldest first.
    pub async fn reports(&self, tx: &mut Tx) -> Result<Vec<Report>> {
        let mut reports = Vec::new();
        for run in &self.runs {
            reports.extend(tx.get(&run.id, records::REPORT).await?);
        }
        Ok(reports)
    }

    /// Fails if another call changed the task after it was read, since the caller's checks used the old state.
    pub async fn require_unchanged(&self, tx: &mut Tx) -> Result<()> {
        if tx.ledger(self.number).await? == self.ledger
            && tx.runs_of_task(self.number).await?.len() == self.runs.len()
        {
            return Ok(());
        }
        Err(Error::new(Kind::Refused, format!("task {} changed while this was being checked", self.task.key))
            .hint("Run the command again."))
    }

    /// Records facts that belong to no run. Returns false if they were already recorded.
    pub async fn record(&mut self, call: &Call, change: &str, facts: Vec<Fact>) -> Result<bool> {
        let mut tx = call.app.store.write().await?;
        self.require_unchanged(&mut tx).await?;
        let (ledger, changed) = tx.add_facts(self.number, facts).await?;
        if changed {
            tx.commit_for(
                None,
                Event::LedgerChanged { task_key: self.task.key.to_string(), change: change.into() },
            )
            .await?;
        }
        self.ledger = ledger;
        Ok(changed)
    }
}

/// The task, with its history if it has one. Without a key it is new, and named from `request`.
pub async fn find_or_name_task(
    tx: &mut Tx,
    key: Option<&str>,
    request: Option<&str>,
    root: &Path,
) -> Result<(Task, Option<TaskState>)> {
    let project_id = ProjectConfig::load(root)?.project_id(root);
    let mut name = match key {
        Some(key) => parse_key(key)?,
        None => TaskName { project: None, group: None, id: task::id_from_request(request.unwrap_or("")) },
    };
    key.map_or(Ok(()), |key| require_same_project(key, root))?;
    name.project = None;
    if key.is_none() {
        let stem = name.id.clone();
        for number in 2.. {
            if tx.tasks_named(Some(root), &name).await?.is_empty() {
                break;
            }
            name.id = format!("{stem}-{number}");
        }
    } else if let Some((number, mut task)) = require_unique(tx.tasks_named(Some(root), &name).await?)? {
        task.key.project = project_id;
        return Ok((task.clone(), Some(TaskState::read(tx, number, task).await?)));
    }
    let key =
        TaskKey { project: project_id, group: name.group.unwrap_or(task::DEFAULT_GROUP.into()), id: name.id };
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

/// Refuses a key that names a project other than the one at `root`.
pub fn require_same_project(key: &str, root: &Path) -> Result<()> {
    let here = ProjectConfig::load(root)?.project_id(root);
    let named = key.parse::<TaskName>().ok().and_then(|name| name.project);
    match named.filter(|project| *project != here) {
        Some(other) => {
            let message = format!("the task key names the project `{other}`, and this one is `{here}`");
            Err(Error::new(Kind::Refused, message).hint("Run it from that project, or pass --project-root."))
        }
        None => Ok(()),
    }
}

//! A run's files under `.okstra/`. Invariant: they are copies, so editing or deleting one changes no state.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::app::App;
use super::panes::summary;
use crate::engine::attempt::{Invocation, Runner};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ledger::Ledger;
use crate::engine::run::Run;
use crate::engine::scope::Scope;
use crate::engine::task::{TaskKey, TaskType};
use crate::engine::work::Work;
use crate::git::project;
use crate::report::assembly::attempt_rows;
use crate::report::markdown;
use crate::store::records;
use crate::store::tasks::Task;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::{files, text};

const MANIFEST: &str = "run-manifest";

pub fn task_dir(root: &Path, key: &TaskKey) -> PathBuf {
    root.join(".okstra/tasks").join(&key.group).join(&key.id)
}

/// Whether some home has exported tasks to this project.
pub fn has_tasks(root: &Path) -> bool {
    root.join(".okstra/tasks").exists()
}

fn states_dir(task: &Task, task_type: TaskType) -> PathBuf {
    task_dir(&task.root, &task.key).join("runs").join(task_type.as_str()).join("state")
}

/// The number for the task's next run of this type: above those of its `stored` runs, and above those on disk. After a
/// restore, or beside another okstra home, the database does not know every run, and no files must be overwritten.
pub fn next_seq(task: &Task, task_type: TaskType, stored: &[Run]) -> u32 {
    let stem = format!("{MANIFEST}-{task_type}-");
    let seq_of = |name: &str| name.strip_prefix(&stem)?.strip_suffix(".json")?.parse::<u16>().ok();
    let entries = std::fs::read_dir(states_dir(task, task_type)).into_iter().flatten().flatten();
    let on_disk = entries.filter_map(|entry| seq_of(entry.file_name().to_str()?)).map(u32::from);
    let stored = stored.iter().filter(|run| run.task_type == task_type).map(|run| run.seq);
    on_disk.chain(stored).max().unwrap_or(0) + 1
}

/// Takes that number by creating its manifest, so that another home which starts a run just now gets the next.
pub fn claim_seq(task: &Task, task_type: TaskType, stored: &[Run]) -> u32 {
    let (states, mut seq) = (states_dir(task, task_type), next_seq(task, task_type, stored));
    // A project that cannot be written to fails the run at its first step, from where it can be resumed.
    if keep_out_of_git(&task.root).is_ok() && std::fs::create_dir_all(&states).is_ok() {
        let claim =
            |seq| std::fs::File::create_new(states.join(format!("{MANIFEST}-{task_type}-{seq:03}.json")));
        while claim(seq).is_err_and(|error| error.kind() == std::io::ErrorKind::AlreadyExists) {
            seq += 1;
        }
    }
    seq
}

/// Fails if there is no repository at `root` any more. An editor may have made the folder again.
pub fn require_project(root: &Path) -> Result<()> {
    if project::shared_git_dir(root).join("HEAD").exists() {
        return Ok(());
    }
    Err(Error::new(Kind::NotFound, format!("the repository {} was moved or deleted", root.display()))
        .hint("If it was moved, run okstra in its new place: its tasks follow it, and `okstra resume` continues a run."))
}

/// Call it before writing an export, which would otherwise make the folder of a moved project again.
pub fn keep_out_of_git(root: &Path) -> Result<()> {
    let ignore = root.join(".okstra/.gitignore");
    if ignore.exists() { Ok(()) } else { require_project(root).and_then(|()| files::write(&ignore, "*\n")) }
}

/// The paths of a run's exported files.
pub struct RunFiles<'a>(pub &'a Run);

impl RunFiles<'_> {
    pub fn task_dir(&self) -> PathBuf {
        task_dir(&self.0.root, &self.0.task)
    }

    pub fn folder(&self, name: &str) -> PathBuf {
        self.task_dir().join("runs").join(self.0.task_type.as_str()).join(name)
    }

    /// Every file name ends in the run's type and number, so that a path identifies its run.
    pub fn file(&self, folder: &str, stem: &str, extension: &str) -> PathBuf {
        self.folder(folder).join(format!("{stem}-{}-{:03}.{extension}", self.0.task_type, self.0.seq))
    }

    pub fn state(&self, stem: &str) -> PathBuf {
        self.file("state", stem, "json")
    }

    pub fn state_in(&self, scope: Scope, stem: &str) -> PathBuf {
        self.state(&self.scope_name(scope).map_or(stem.into(), |scope| format!("{stem}-{scope}")))
    }

    fn scope_name(&self, scope: Scope) -> Option<String> {
        // The stage is left out of the name when the run has only one.
        let has_one_stage = matches!(&self.0.spec.work, Work::Build(build) if build.stage.is_some() || build.plan.stages.len() == 1);
        Some(Scope { stage: scope.stage.filter(|_| !has_one_stage), ..scope }.to_string())
            .filter(|name| !name.is_empty())
    }

    pub fn manifest(&self) -> PathBuf {
        self.state(MANIFEST)
    }

    pub fn errors(&self) -> PathBuf {
        self.file("logs", "errors", "jsonl")
    }

    pub fn report(&self, extension: &str) -> PathBuf {
        self.file("reports", "final-report", extension)
    }

    fn of_invocation(&self, folder: &str, invocation: &Invocation, extension: &str) -> PathBuf {
        let scope = self.scope_name(invocation.scope);
        let kind = (invocation.kind != DispatchKind::Initial).then(|| invocation.kind.to_string());
        let part = (invocation.part > 1).then(|| format!("p{}", invocation.part));
        let stem: Vec<_> = [Some(format!("{}-worker", invocation.worker)), kind, part, scope]
            .into_iter()
            .flatten()
            .collect();
        self.file(folder, &stem.join("-"), extension)
    }

    pub fn prompt(&self, invocation: &Invocation) -> PathBuf {
        self.of_invocation("prompts", invocation, "md")
    }

    pub fn result(&self, invocation: &Invocation) -> PathBuf {
        self.of_invocation("worker-results", invocation, "md")
    }

    /// Where a reply that was not accepted is kept.
    pub fn rejected_result(&self, invocation: &Invocation, attempt_number: usize) -> PathBuf {
        self.of_invocation("worker-results", invocation, &format!("attempt-{attempt_number}.md"))
    }

    pub fn keep_out_of_git(&self) -> Result<()> {
        keep_out_of_git(&self.0.root)
    }

    pub fn write(&self, path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
        self.keep_out_of_git()?;
        if files::holds(path, content.as_ref()) { Ok(()) } else { files::write(path, content) }
    }

    pub fn write_json(&self, path: &Path, value: &impl serde::Serialize) -> Result<()> {
        self.write(path, serde_json::to_string_pretty(value)? + "\n")
    }
}

/// Writes the manifests, the task's index and the error log, taking `run` as given and the rest from the store.
pub async fn write_overview(app: &App, run: &Run) -> Result<()> {
    let mut tx = app.store.read().await?;
    let (number, task) = tx.task_of(&run.id).await?;
    let mut runs = tx.runs_of_task(number).await?;
    let invocations = tx.invocations(&run.id).await?;
    let notices = tx.notices(&run.id).await?;
    let snapshot = tx.get(&run.id, records::SNAPSHOT).await?;
    let panes = summary::PaneSummary::read(&mut tx, &run.id).await?;
    drop(tx);
    runs.iter_mut().filter(|stored| stored.id == run.id).for_each(|stored| *stored = run.clone());
    let run_files = RunFiles(run);
    let attempts = attempt_rows(&invocations);

    let manifest = json!({
        "run": run.id, "taskKey": run.task.to_string(), "taskType": run.task_type, "seq": run.seq,
        "state": run.state.status(), "driver": run.driver, "createdAt": run.created_at,
        "snapshot": snapshot, "budget": run.budget, "spec": run.spec, "attempts": attempts, "panes": panes,
    });
    run_files.write_json(&run_files.manifest(), &manifest)?;

    let run_entry = |run: &Run| json!({"run": run.id, "taskType": run.task_type, "seq": run.seq, "state": run.state.status(), "runManifest": RunFiles(run).manifest()});
    let manifest = json!({
        "taskKey": task.key.to_string(), "title": task.title, "workCategory": task.category, "tickets": task.tickets,
        "nextRecommendedPhase": task.next_phase, "runs": runs.iter().map(run_entry).collect::<Vec<_>>(),
    });
    run_files.write_json(&run_files.task_dir().join("task-manifest.json"), &manifest)?;

    let row = |run: &Run| {
        let report = RunFiles(run).report("md");
        let link = report
            .strip_prefix(run_files.task_dir())
            .ok()
            .filter(|_| report.exists())
            .map(|path| format!("[report]({})", path.display()));
        format!(
            "| {} | {} {:03} | {} | {} |\n",
            run.id,
            run.task_type,
            run.seq,
            run.state.status(),
            link.unwrap_or_default()
        )
    };
    let rows: String = runs.iter().map(row).collect();
    let title = markdown::escape(&task.title);
    run_files.write(
        &run_files.task_dir().join("task-index.md"),
        format!("# {}\n\n{title}\n\n| Run | Type | State | |\n|---|---|---|---|\n{rows}", task.key),
    )?;

    let faults = attempts.iter().filter(|attempt| attempt.error.is_some()).map(|attempt| {
        let row = json!({"at": attempt.ended_at, "kind": attempt.error_kind, "worker": attempt.worker, "attempt": attempt.id,
            "dispatchKind": attempt.dispatch_kind, "exitCode": attempt.exit_code, "message": attempt.error});
        (attempt.ended_at, row)
    });
    let notices = notices.iter().map(|(at, notice)| {
        (
            Some(*at),
            json!({"at": at, "kind": notice.kind, "worker": notice.worker, "message": notice.message}),
        )
    });
    let mut rows: Vec<_> = faults.chain(notices).collect();
    rows.sort_by_key(|(at, _)| *at);
    run_files.write(
        &run_files.errors(),
        text::strip_controls(&rows.iter().map(|(_, row)| format!("{row}\n")).collect::<String>()),
    )
}

/// Copies the replies of the attempts that have ended.
pub fn write_replies(app: &App, run: &Run, invocation: &Invocation) -> Result<()> {
    let run_files = RunFiles(run);
    for (attempt, number) in
        invocation.attempts.iter().zip(1..).filter(|(attempt, _)| attempt.ending().is_some())
    {
        let is_accepted = attempt.fault().is_none() && number == invocation.attempts.len();
        let to = if is_accepted {
            run_files.result(invocation)
        } else {
            run_files.rejected_result(invocation, number)
        };
        let from = app.job_dir(&run.id, attempt.id.as_str()).reply();
        let is_written_by_subagent = is_accepted && attempt.runner == Runner::NativeSession && to.exists();
        if !is_written_by_subagent
            && let Some(reply) = files::if_present(std::fs::read(&from)).while_trying("read", &from)?
        {
            run_files.keep_out_of_git()?;
            if !files::holds(&to, &reply) {
                files::write_privately(&to, reply)?;
            }
        }
    }
    Ok(())
}

outputs! {
    #[derive(serde::Deserialize)]
    pub struct ReportFiles {
        pub json: PathBuf,
        pub markdown: PathBuf,
        pub html: PathBuf,
    }
}

impl ReportFiles {
    pub fn of(run: &Run) -> Self {
        let run_files = RunFiles(run);
        Self {
            json: run_files.report("data.json"),
            markdown: run_files.report("md"),
            html: run_files.report("html"),
        }
    }
}

/// The files that the task's plan of this number may be in. Another home's plan, or the user's edit, may have the first.
fn plan_files(root: &Path, key: &TaskKey, number: usize) -> impl Iterator<Item = PathBuf> + use<> {
    let folder = task_dir(root, key).join("plans");
    (number..usize::MAX).map(move |number| folder.join(format!("plan-{number:03}.json")))
}

fn plan_text(ledger: &Ledger, number: usize) -> Result<String> {
    let stored = number.checked_sub(1).and_then(|index| ledger.plans.get(index));
    Ok(serde_json::to_string_pretty(&stored.map(|stored| &stored.plan))? + "\n")
}

/// The export that holds the plan, or else the one with its number.
pub fn plan_path(root: &Path, key: &TaskKey, ledger: &Ledger, number: usize) -> PathBuf {
    let content = plan_text(ledger, number).unwrap_or_default();
    let mut present = plan_files(root, key, number).take_while(|path| path.exists());
    let own = present.find(|path| files::holds(path, content.as_bytes()));
    own.or_else(|| plan_files(root, key, number).next()).unwrap_or_default()
}

/// Writes the latest plan's export, which `--approved-plan` and `plan import` both read. It overwrites no other plan.
pub fn write_plan(root: &Path, key: &TaskKey, ledger: &Ledger) -> Result<()> {
    let content = plan_text(ledger, ledger.plans.len())?;
    keep_out_of_git(root)?;
    let is_usable = |path: &PathBuf| !path.exists() || files::holds(path, content.as_bytes());
    let path = plan_files(root, key, ledger.plans.len()).find(is_usable).unwrap_or_default();
    files::write(&path, content)
}

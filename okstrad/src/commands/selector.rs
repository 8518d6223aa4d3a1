//! Finds the run that a command names.

use std::path::{Path, PathBuf};

use super::task_lookup::find_task;
use crate::engine::run::{Run, RunStatus};
use crate::engine::task::{TaskName, TaskType};
use crate::operation::call::Call;
use crate::operation::registry::params;
use crate::runtime::upkeep::moved;
use crate::store::Tx;
use crate::support::error::{Error, Kind, Result};
use crate::support::files;
use crate::support::home::Home;

params! {
    pub struct Selector {
        /// A run's id, a unique prefix of it, or a task key. Default: the project's latest run
        pub run: Option<String>,
        /// Name the run by its manifest, or by any other of its files
        #[arg(long, value_name = "PATH", conflicts_with = "run")]
        pub run_manifest: Option<PathBuf>,
    }
}

fn not_found(message: String) -> Error {
    Error::new(Kind::NotFound, message)
        .hint("`okstra status` lists this project's runs, and `okstra run` starts one.")
}

impl Selector {
    pub fn is_given(&self) -> bool {
        self.run.is_some() || self.run_manifest.is_some()
    }

    pub async fn resolve(&self, call: &Call) -> Result<Run> {
        self.resolve_among(call, &[]).await
    }

    /// If no run is named, selects the run that owns the first of `paths` to belong to one.
    pub async fn resolve_among(&self, call: &Call, paths: &[Option<PathBuf>]) -> Result<Run> {
        let mut tx = call.app.store.read().await?;
        if let Some(name) = &self.run {
            return run_named(&mut tx, call, name).await;
        }
        if let Some(path) = &self.run_manifest {
            return run_owning_file(&mut tx, &call.path(path))
                .await?
                .ok_or_else(|| not_found(format!("{} is not a file of any run", path.display())));
        }
        for path in paths {
            let Some(path) = path else { continue };
            if let Some(run) = run_owning_file(&mut tx, &call.path(path)).await? {
                return Ok(run);
            }
        }
        let root = call.repository()?.root;
        // The findings are in the review's report, and not in that of a fix which followed it.
        let is_a_finished_fix = |run: &Run| run.spec.fix().is_some() && run.state.status() == RunStatus::Done;
        let mut recent = tx.recent_runs(&root, 1).await?;
        if recent.iter().any(is_a_finished_fix) {
            recent = tx.recent_runs(&root, 100).await?;
        }
        if let Some(run) = recent.into_iter().min_by_key(is_a_finished_fix) {
            return Ok(run);
        }
        let error = not_found(format!("{} has no runs yet", root.display()));
        Err(match moved::namesake_note(&mut tx, &root).await? {
            Some(note) => error.hint(note),
            None => error,
        })
    }
}

async fn run_named(tx: &mut Tx, call: &Call, name: &str) -> Result<Run> {
    let mut by_id = if name.is_empty() { Vec::new() } else { tx.runs_starting_with(name).await? };
    if let Some(run) = by_id.pop_if(|run| run.id.as_str() == name) {
        return Ok(run);
    }
    if let Ok(task_name) = name.parse()
        && let Some((task, _)) = find_task(tx, call, &task_name).await?
        && let Some(run) = tx.runs_of_task(task).await?.pop()
    {
        return Ok(run);
    }
    if by_id.len() > 1 {
        let ids: Vec<_> = by_id.iter().map(|run| run.id.as_str()).collect();
        return Err(Error::new(
            Kind::Refused,
            format!("`{name}` begins several run ids: {}", ids.join(", ")),
        )
        .hint("Give a longer prefix."));
    }
    match by_id.pop() {
        Some(run) => Ok(run),
        None => run_owning_file(tx, &call.path(Path::new(name)))
            .await?
            .ok_or_else(|| no_such_run(&call.app.home, name)),
    }
}

/// If the run's logs still exist, the database has lost the run, and the error says so.
fn no_such_run(home: &Home, name: &str) -> Error {
    if files::names_in(&home.logs()).any(|known| known == name) && home.logs().join(name).is_dir() {
        let message = format!(
            "run {name} is forgotten, and its workers were stopped: `okstra restore` put back an older database, or the database was lost"
        );
        return Error::new(Kind::NotFound, message)
            .hint("Start it again. A database that `restore` replaced is kept in the home's backups/.");
    }
    not_found(format!("there is no run or task `{name}`"))
}

/// Uses only the path, not the content, so that it works for an export that was edited or deleted.
async fn run_owning_file(tx: &mut Tx, path: &Path) -> Result<Option<Run>> {
    let resolved = |path: &Path| {
        path.ancestors()
            .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)))
    };
    let split = |path: &Path| {
        let (root, below) = path.to_str()?.rsplit_once("/.okstra/tasks/")?;
        Some((resolved(Path::new(root))?.components().collect::<PathBuf>(), below.to_owned()))
    };
    // If `.okstra` is a symlink, the resolved path no longer contains that name, so also try the path as given.
    let Some((root, below)) = resolved(path).and_then(|path| split(&path)).or_else(|| split(path)) else {
        return Ok(None);
    };
    let mut parts = below.split('/');
    let name = TaskName {
        project: None,
        group: parts.next().map(String::from),
        id: parts.next().unwrap_or("").into(),
    };
    let task_type = parts.nth(1).and_then(|folder| folder.parse::<TaskType>().ok());
    let seq = task_type.and_then(|task_type| {
        let (_, rest) = parts.rfind(|part| !part.is_empty())?.rsplit_once(&format!("{task_type}-"))?;
        rest.split('.').next()?.parse::<u32>().ok()
    });
    let Some((task, _)) = tx.tasks_named(Some(&root), &name).await?.pop() else { return Ok(None) };
    let is_match = |run: &Run| {
        task_type.is_none_or(|wanted| run.task_type == wanted) && seq.is_none_or(|wanted| run.seq == wanted)
    };
    Ok(tx.runs_of_task(task).await?.into_iter().rfind(is_match))
}

//! Finds the task that a key names, or names a new one.

use std::path::Path;

use super::Call;
use super::dossier::Dossier;
use crate::config::project::ProjectConfig;
use crate::engine::task::{self, TaskKey, TaskName, WorkCategory};
use crate::store::Tx;
use crate::store::tasks::{Task, TaskNumber};
use crate::support::error::{Error, Kind, Result};

pub fn read_key(key: &str) -> Result<TaskName> {
    key.parse()
        .map_err(|why| Error::new(Kind::Usage, why).hint("Write it as project:group:id, group/id or id."))
}

/// Looks in the caller's project and then, for a whole key, in the others.
pub async fn find_task(tx: &mut Tx, call: &Call, name: &TaskName) -> Result<Option<(TaskNumber, Task)>> {
    let mut found = match call.repository() {
        Ok(repository) => tx.tasks_named(Some(&repository.root), name).await?,
        Err(_) => Vec::new(),
    };
    if found.is_empty() && name.project.is_some() {
        found = tx.tasks_named(None, name).await?;
    }
    the_only(found)
}

fn the_only(mut found: Vec<(TaskNumber, Task)>) -> Result<Option<(TaskNumber, Task)>> {
    if found.len() > 1 {
        let keys: Vec<_> =
            found.iter().map(|(_, task)| format!("{} in {}", task.key, task.root.display())).collect();
        return Err(Error::new(Kind::Refused, format!("several tasks have that name: {}", keys.join("; ")))
            .hint("Give it as group/id, from inside its project."));
    }
    Ok(found.pop())
}

/// The task, with its history if it has one. Without a key it is new, and named from `request`.
pub async fn find_or_name_task(
    tx: &mut Tx,
    key: Option<&str>,
    request: Option<&str>,
    root: &Path,
) -> Result<(Task, Option<Dossier>)> {
    let project_id = ProjectConfig::load(root)?.project_id(root);
    let mut name = match key {
        Some(key) => read_key(key)?,
        None => TaskName { project: None, group: None, id: task::id_from_request(request.unwrap_or("")) },
    };
    if let Some(other) = name.project.take().filter(|project| *project != project_id) {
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
    } else if let Some((number, mut task)) = the_only(tx.tasks_named(Some(root), &name).await?)? {
        task.key.project = project_id;
        return Ok((task.clone(), Some(Dossier::read(tx, number, task).await?)));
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

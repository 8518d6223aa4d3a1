//! Finds the task that a key names.

use crate::engine::task::TaskName;
use crate::operation::call::Call;
use crate::operation::registry::params;
use crate::store::Tx;
use crate::store::tasks::{Task, TaskNumber};
use crate::support::error::{Error, Kind, Result};

pub fn parse_key(key: &str) -> Result<TaskName> {
    key.parse()
        .map_err(|why| Error::new(Kind::Usage, why).hint("Write it as project:group:id, group/id or id."))
}

/// Looks in the caller's project and then, if the key includes a project, in the others.
pub async fn find_task(tx: &mut Tx, call: &Call, name: &TaskName) -> Result<Option<(TaskNumber, Task)>> {
    let mut found = match call.repository() {
        Ok(repository) => tx.tasks_named(Some(&repository.root), name).await?,
        Err(_) => Vec::new(),
    };
    if found.is_empty() && name.project.is_some() {
        found = tx.tasks_named(None, name).await?;
    }
    require_unique(found)
}

pub fn require_unique(mut found: Vec<(TaskNumber, Task)>) -> Result<Option<(TaskNumber, Task)>> {
    if found.len() > 1 {
        let keys: Vec<_> =
            found.iter().map(|(_, task)| format!("{} in {}", task.key, task.root.display())).collect();
        return Err(Error::new(Kind::Refused, format!("several tasks have that name: {}", keys.join("; ")))
            .hint("Give it as group/id, from inside its project."));
    }
    Ok(found.pop())
}

params! {
    pub struct Key {
        /// The task: project:group:id, group/id or a unique id
        #[arg(required = true, value_name = "KEY")]
        #[serde(alias = "taskKey")]
        pub key: String,
    }
}

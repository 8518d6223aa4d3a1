//! Follows a repository that was moved or renamed. Its exports move with it, and show which project it is.

use std::path::Path;

use crate::config::project::ProjectConfig;
use crate::engine::run::Run;
use crate::engine::task::TaskKey;
use crate::git::private::PrivateRepository;
use crate::git::project;
use crate::runtime::app::App;
use crate::runtime::exports::{self, RunFiles};
use crate::store::Tx;
use crate::store::events::Event;
use crate::support::error::Result;
use crate::support::files;

/// Gives the repository at `root` its tasks, if okstra knew it by a path where there is no repository any more.
pub async fn follow(app: &App, root: &Path) -> Result<()> {
    if !exports::has_tasks(root) || app.store.knows_project(root).await? {
        return Ok(());
    }
    let mut tx = app.store.write().await?;
    // Another call may have followed it meanwhile.
    let projects = tx.projects().await?;
    if projects.iter().any(|(known, _)| known == root) {
        return Ok(());
    }
    for (from, newest_task) in projects {
        let is_gone = project::discover(&from).is_none_or(|found| found.root != from);
        if is_gone && has_the_files_of(&mut tx, root, &from, &newest_task).await? {
            let name = ProjectConfig::load(root)?.project_id(root);
            tx.move_project(&from, root, &name).await?;
            PrivateRepository::follow_move(&app.home, &from, root)?;
            let passwords = app.home.typed_in_plans(&from);
            if passwords.exists() {
                files::move_durably(&passwords, &app.home.typed_in_plans(root))?;
            }
            tracing::info!(from = %from.display(), to = %root.display(), "a repository has moved");
            return tx.commit_for(None, Event::ProjectMoved { from, to: root.into() }).await;
        }
    }
    Ok(())
}

/// Whether `root` holds the exports of the project that was at `from`.
async fn has_the_files_of(tx: &mut Tx, root: &Path, from: &Path, newest_task: &TaskKey) -> Result<bool> {
    /// The latest runs may have failed before they wrote a file.
    const RUNS_TRIED: u32 = 10;
    let runs = tx.recent_runs(from, RUNS_TRIED).await?;
    if runs.is_empty() {
        return Ok(exports::task_dir(root, newest_task).exists());
    }
    Ok(runs.into_iter().any(|run| {
        let run = Run { root: root.into(), ..run };
        std::fs::read_to_string(RunFiles(&run).manifest()).is_ok_and(|text| text.contains(run.id.as_str()))
    }))
}

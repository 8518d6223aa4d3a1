//! Follows a repository that was moved or renamed. Its exports show which project it is, or else its git folder does.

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
    let has_tasks = exports::has_tasks(root);
    if has_tasks && app.store.knows_project(root).await? {
        return Ok(());
    }
    let renamed_from = PrivateRepository::renamed_from(&app.home, root);
    if !has_tasks && renamed_from.is_none() {
        return Ok(());
    }
    let mut tx = app.store.write().await?;
    // Another call may have followed it meanwhile.
    let projects = tx.projects().await?;
    if projects.iter().any(|(known, _)| known == root) {
        return Ok(());
    }
    for (from, newest_task) in projects {
        let is_renamed = renamed_from.as_ref() == Some(&from);
        if is_gone(&from) && (is_renamed || has_the_files_of(&mut tx, root, &from, &newest_task).await?) {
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

/// For a `root` without runs: says so if they may be those of a project that could not be followed.
pub async fn namesake_note(tx: &mut Tx, root: &Path) -> Result<Option<String>> {
    let mut known = tx.projects().await?.into_iter().map(|(known, _)| known);
    Ok(known.find(|known| known.file_name() == root.file_name() && is_gone(known)).map(|gone| {
        format!(
            "{} had tasks, and was moved or deleted. If this is that repository, put back its `.okstra/`, or move it back.",
            gone.display()
        )
    }))
}

pub(super) fn is_gone(root: &Path) -> bool {
    project::discover(root).is_none_or(|found| found.root != root)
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

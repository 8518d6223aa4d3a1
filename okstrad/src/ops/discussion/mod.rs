//! `okstra discussion`: the verbs, and the steps that the driver takes with the same handlers.

mod change;
mod concluding;
mod decided;
mod follow_ups;
mod guidance;
mod opening;
mod recovery;
mod research;
mod standing;
mod talking;

use std::path::PathBuf;

pub use decided::Decided;
pub use guidance::{command_for, hold};
pub use opening::{continue_own, follow, research_what_is_new};
pub use research::{asks, present, take_step};

use super::dossier::Dossier;
use super::registry::{Registry, params};
use super::selector::Selector;
use super::{Call, Turn};
use crate::engine::discussion::{Refusal, RefusalKind};
use crate::engine::progress::Progress;
use crate::engine::run::Run;
use crate::engine::task::TaskType;
use crate::support::error::{Error, Kind, Result};
use crate::support::text::shell_word;

pub fn register(registry: &mut Registry) {
    registry.group("discussion", "Settle a question before any work starts, and keep later tasks tied to it");
    for register in [
        standing::register,
        talking::register,
        research::register,
        recovery::register,
        concluding::register,
        follow_ups::register,
    ] {
        register(registry);
    }
}

params! {
    pub struct Which {
        /// The discussion's task: project:group:id, group/id or a unique id
        #[arg(value_name = "KEY", required_unless_present = "run_manifest")]
        #[serde(alias = "taskKey")]
        pub key: Option<String>,
        /// Name the discussion by a file of one of its runs
        #[arg(long, value_name = "PATH")]
        pub run_manifest: Option<PathBuf>,
    }
}

impl Which {
    /// The task. Where several have the name, the manifest says which.
    async fn dossier(&self, call: &Call) -> Result<Dossier> {
        let by_run = async |selector: Selector| {
            let run = selector.resolve(call).await?;
            Dossier::of_run(&mut call.app.store.read().await?, &run.id).await
        };
        match (&self.key, self.run_manifest.clone()) {
            (None, None) => Err(Error::new(Kind::Usage, "no discussion is named").hint("Give its task key.")),
            (Some(key), None) => match Dossier::of(call, key).await {
                Err(error) if error.kind == Kind::NotFound => {
                    by_run(Selector { run: Some(key.clone()), run_manifest: None }).await.map_err(|_| error)
                }
                found => found,
            },
            (key, run_manifest) => {
                let dossier = by_run(Selector { run: None, run_manifest }).await?;
                match key
                    .as_ref()
                    .filter(|key| !key.parse().is_ok_and(|name| dossier.task.key.is_called(&name)))
                {
                    Some(key) => {
                        Err(Error::new(Kind::Usage, format!("--run-manifest is not of the task `{key}`"))
                            .hint(format!("It is of {}.", dossier.task.key)))
                    }
                    None => Ok(dossier),
                }
            }
        }
    }

    async fn latest_run(&self, call: &Call) -> Result<Run> {
        let dossier = self.dossier(call).await?;
        latest_run(&dossier).cloned().ok_or_else(|| {
            Error::new(Kind::NotFound, format!("task {} has no discussion", dossier.task.key))
                .hint(format!("Open one: {}", dossier.run_command(TaskType::Discussion)))
        })
    }

    async fn read(&self, call: &Call) -> Result<Progress> {
        let run = self.latest_run(call).await?;
        call.app.store.progress(&run.id).await.map(std::sync::Arc::unwrap_or_clone)
    }

    async fn turn(&self, call: &Call) -> Result<Turn> {
        call.app.turn(&self.latest_run(call).await?.id).await
    }
}

/// The record is the task's. Each reopening has a run of its own, with a new snapshot.
fn latest_run(dossier: &Dossier) -> Option<&Run> {
    dossier.runs.iter().rfind(|run| run.task_type == TaskType::Discussion)
}

/// As it must be typed in a command.
fn key_of(run: &Run) -> String {
    shell_word(&run.task.to_string())
}

fn refused(run: &Run) -> impl Fn(Refusal) -> Error {
    |refusal| {
        let kind = match refusal.kind {
            RefusalKind::Unknown => Kind::NotFound,
            RefusalKind::Invalid => Kind::InvalidInput,
            RefusalKind::NotNow => Kind::Refused,
        };
        Error::new(kind, refusal.message).hint(refusal.hint.replace(" KEY", &format!(" {}", key_of(run))))
    }
}

//! A prompt that belongs to no run, with its contracts frozen beside it.

use std::path::{Path, PathBuf};

use crate::commands::step_outcome::StepOutcome;
use crate::contracts::frozen::Contracts;
use crate::contracts::prompt::Composer;
use crate::engine::dispatch::DispatchKind;
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::runtime::prompts;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::files;
use crate::support::outputs::outputs;

outputs! {
    pub struct StandalonePrompt {
        pub prompt_path: PathBuf,
        pub audience: String,
        pub contracts_path: PathBuf,
        pub contracts_digest: String,
    }
}

/// The paths of a standalone prompt's frozen contracts and of their digest.
fn contract_paths(prompt: &Path) -> (PathBuf, PathBuf) {
    (prompt.with_extension("contracts.json"), prompt.with_extension("contracts.sha256"))
}

pub fn read_frozen(prompt: &Path) -> Result<Option<(String, String)>> {
    let (frozen, digest) = contract_paths(prompt);
    let read = |path: &Path| files::if_present(std::fs::read_to_string(path)).while_trying("read", path);
    Ok(read(&frozen)?.zip(Some(read(&digest)?.unwrap_or_default().trim().into())))
}

pub fn write_frozen(prompt: &Path, (frozen, digest): &(String, String)) -> Result<()> {
    let (frozen_path, digest_path) = contract_paths(prompt);
    files::write(&digest_path, format!("{digest}\n"))?;
    files::write(&frozen_path, frozen)
}

/// Without a task type, uses the first type whose analysers have the duty `audience`.
pub fn publish(
    call: &Call,
    path: PathBuf,
    brief: &str,
    task_type: Option<TaskType>,
    audience: Option<&str>,
) -> Result<StepOutcome<StandalonePrompt>> {
    let frozen = read_frozen(&path)?.map_or_else(|| Contracts::current(&call.app.home)?.freeze(), Ok)?;
    let contracts = Contracts::load(&frozen.0, &frozen.1)?;
    let duty_of =
        |task_type: &TaskType| contracts.operation("initial", task_type.as_str()).map(|(_, duty)| duty).ok();
    let type_for_audience = TaskType::ALL
        .iter()
        .copied()
        .find(|task_type| audience.is_some() && duty_of(task_type).as_deref() == audience);
    let task_type = task_type.or(type_for_audience).unwrap_or(TaskType::ProjectAnalysis);
    let composer = Composer::new(&contracts, DispatchKind::Initial, task_type)?;
    let prompt = composer.compose("initial", &prompts::request_facts(brief))?;
    if audience.is_some_and(|audience| audience != composer.audience) {
        return Err(Error::new(Kind::Refused, format!("a {task_type} prompt does not have that audience"))
            .hint(format!("Use --audience {}.", composer.audience)));
    }
    if std::fs::read_to_string(&path).is_ok_and(|published| published != prompt) {
        return Err(Error::new(
            Kind::Refused,
            format!("{} holds another prompt, and a published one never changes", path.display()),
        )
        .hint("Name another file."));
    }
    write_frozen(&path, &frozen)?;
    files::write(&path, &prompt)?;
    let details = StandalonePrompt {
        prompt_path: path.clone(),
        audience: composer.audience.clone(),
        contracts_path: contract_paths(&path).0,
        contracts_digest: frozen.1,
    };
    Ok(StepOutcome::new(
        format!("Published {}, with its contracts frozen beside it.", path.display()),
        details,
    ))
}

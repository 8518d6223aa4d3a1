//! A prompt that belongs to no run, with its contracts frozen beside it.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::materialize::{Materialize, usage};
use crate::commands::call::Call;
use crate::commands::runs::options::RunOptions;
use crate::commands::step_outcome::StepOutcome;
use crate::contracts::frozen::Contracts;
use crate::contracts::prompt::Composer;
use crate::engine::dispatch::DispatchKind;
use crate::engine::task::TaskType;
use crate::runtime::prompts;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::files;

/// The frozen contracts beside a standalone prompt, and the file with their digest.
fn frozen_beside(prompt: &Path) -> (PathBuf, PathBuf) {
    (prompt.with_extension("contracts.json"), prompt.with_extension("contracts.sha256"))
}

pub fn read_frozen(prompt: &Path) -> Result<Option<(String, String)>> {
    let (frozen, digest) = frozen_beside(prompt);
    let read = |path: &Path| files::if_present(std::fs::read_to_string(path)).while_trying("read", path);
    Ok(read(&frozen)?.zip(Some(read(&digest)?.unwrap_or_default().trim().into())))
}

pub fn write_frozen(prompt: &Path, (frozen, digest): &(String, String)) -> Result<()> {
    let (frozen_path, digest_path) = frozen_beside(prompt);
    files::write(&digest_path, format!("{digest}\n"))?;
    files::write(&frozen_path, frozen)
}

impl Materialize {
    pub fn standalone(&self, call: &Call) -> Result<StepOutcome> {
        let path =
            call.path(self.output.as_deref().ok_or_else(|| usage("a standalone prompt needs --output"))?);
        let brief = RunOptions { brief: self.brief.clone(), ..Default::default() }.text(call)?;
        let brief = brief.ok_or_else(|| usage("a standalone prompt needs --brief"))?;
        if self.assignment.dispatch_kind.is_some_and(|kind| kind != DispatchKind::Initial) {
            return Err(usage("only an initial prompt can stand alone: the others present a run's findings"));
        }
        let frozen = read_frozen(&path)?.map_or_else(|| Contracts::current(&call.app.home)?.freeze(), Ok)?;
        let contracts = Contracts::thaw(&frozen.0, &frozen.1)?;
        let duty_of = |task_type: &TaskType| {
            contracts.operation("initial", task_type.as_str()).map(|(_, duty)| duty).ok()
        };
        let of_audience = TaskType::ALL.iter().copied().find(|task_type| {
            self.assignment.audience.is_some() && duty_of(task_type) == self.assignment.audience
        });
        let task_type = self.task_type.or(of_audience).unwrap_or(TaskType::ProjectAnalysis);
        let composer = Composer::new(&contracts, DispatchKind::Initial, task_type)?;
        let prompt = composer.compose("initial", &prompts::request_facts(&brief))?;
        if self.assignment.audience.as_ref().is_some_and(|audience| *audience != composer.audience) {
            return Err(Error::new(
                Kind::Refused,
                format!("a {task_type} prompt does not have that audience"),
            )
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
        let details = json!({"promptPath": path, "audience": composer.audience,
            "contractsPath": frozen_beside(&path).0, "contractsDigest": frozen.1});
        Ok(StepOutcome::new(
            format!("Published {}, with its contracts frozen beside it.", path.display()),
            details,
        ))
    }
}

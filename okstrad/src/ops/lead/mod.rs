//! A run's steps as a lead takes them by hand. These are views of the handlers that the driver calls: a step that
//! was taken returns its stored outcome, and one that is not due is refused with the command that is.

pub mod batches;
mod building;
mod contracts;
mod critic;
mod grouping;
mod materialize;
mod native;
mod prepare;
mod rounds;
mod standalone;

use std::path::PathBuf;

use serde_json::Value;

use super::due::require;
use super::exports::RunFiles;
use super::registry::{Registry, params};
use super::selector::Selector;
use super::{Call, Turn, roster};
use crate::engine::attempt::Invocation;
use crate::engine::discussion::{Activity, prefix};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::EntryId;
use crate::engine::progress::{Progress, Step};
use crate::engine::scope::Scope;
use crate::support::error::{Error, Kind, Result};
use crate::support::limits;

pub fn register(registry: &mut Registry) {
    prepare::register(registry);
    registry.group("agent-prompt", "For a lead: publish prompts, and record the work of its own subagents");
    registry
        .add::<contracts::ResolveOperation>()
        .add::<materialize::Materialize>()
        .add::<contracts::Refreeze>();
    native::register(registry);
    registry.group("team", "For a lead: start a batch of workers, and wait for it");
    batches::register(registry);
    registry.group("convergence", "For a lead: group findings, run the rounds and the critic");
    grouping::register(registry);
    rounds::register(registry);
    critic::register(registry);
    building::register(registry);
}

params! {
    pub struct Place {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// In an implementation run: the stage. Default: the one that is due
        #[arg(long, value_name = "N")]
        pub stage: Option<u32>,
        /// In an implementation run: the correction round, or 0 for the first pass. Default: the latest
        #[arg(long, value_name = "N")]
        pub correction_round: Option<u32>,
        /// In a discussion: the research cycle. Default: the one that is due
        #[arg(long, value_name = "N", conflicts_with = "question")]
        pub cycle: Option<u32>,
        /// In a discussion: the question to a worker, such as Q-0002
        #[arg(long, value_name = "Q")]
        pub question: Option<String>,
    }
}

impl Place {
    /// Takes the run's turn, in the scope that is meant. Any of `paths` can name the run.
    pub async fn turn(&self, call: &Call, paths: &[Option<PathBuf>]) -> Result<Turn> {
        let run = self.selector.resolve_among(call, paths).await?;
        let mut turn = call.app.turn(&run.id).await?;
        let due =
            turn.progress.due().into_iter().map(|(scope, _)| scope).filter(|scope| *scope != Scope::RUN);
        let mut known = due.chain(turn.progress.invocations.iter().rev().map(|invocation| invocation.scope));
        let usual = known
            .find(|scope| scope.is_current() && self.stage.is_none_or(|stage| scope.stage == Some(stage)))
            .unwrap_or_default();
        let correction = self.correction_round.unwrap_or(usual.correction);
        turn.progress.scope = match (self.cycle, &self.question) {
            (Some(cycle), _) => Activity::Cycle(cycle).scope(),
            (_, Some(id)) => Activity::Question(EntryId::spelled(prefix::QUESTION, id)).scope(),
            _ => Scope { stage: self.stage.or(usual.stage), correction, ..usual },
        };
        Ok(turn)
    }
}

/// Publishes a batch unless it has been.
pub async fn ensure_published(turn: &mut Turn, kind: DispatchKind) -> Result<()> {
    if !turn.progress.is_published(kind) {
        require(turn, Step::Publish(kind), &format!("publish the {kind} prompts"))?;
        super::prompts::publish(turn, kind).await?;
        turn.reload().await?;
    }
    Ok(())
}

/// One worker's invocations in a batch, or the whole batch.
pub fn share_of(progress: &Progress, kind: DispatchKind, worker: Option<&str>) -> Result<Vec<Invocation>> {
    let seat = worker.map(|name| roster::seat_called(&progress.run.spec.roster, name)).transpose()?;
    let share: Vec<_> =
        progress.batch(kind).filter(|each| seat.is_none_or(|seat| each.worker == seat.id)).cloned().collect();
    if share.is_empty() {
        let asked: Vec<_> = progress.batch(kind).map(|each| each.worker.as_str()).collect();
        return Err(Error::new(
            Kind::Refused,
            format!("{} has no {kind} prompt", worker.unwrap_or("the run")),
        )
        .hint(format!(
            "Those who have one: {}.",
            if asked.is_empty() { "nobody".into() } else { asked.join(", ") }
        )));
    }
    Ok(share)
}

/// A JSON file that the lead wrote or edited.
pub fn read_json(call: &Call, path: &std::path::Path, what: &str) -> Result<Value> {
    serde_json::from_str(&call.read_text(path, what, limits::RESULT_BYTES)?).map_err(|error| {
        Error::new(Kind::InvalidInput, format!("{what} {} is not JSON: {error}", path.display()))
            .hint("Correct it, or leave the flag out.")
    })
}

/// Where an export goes: where the lead said, or else in the run's own folder.
pub fn export_path(call: &Call, turn: &Turn, given: Option<&PathBuf>, stem: &str) -> PathBuf {
    given.map_or_else(|| RunFiles(turn.run()).state_in(turn.progress.scope, stem), |path| call.path(path))
}

pub fn export(
    call: &Call,
    turn: &Turn,
    given: Option<&PathBuf>,
    stem: &str,
    value: &impl serde::Serialize,
) -> Result<PathBuf> {
    let path = export_path(call, turn, given, stem);
    RunFiles(turn.run()).write_json(&path, value).map(|()| path)
}

//! Finds the run, scope and batch that a lead's command acts on.

use std::path::PathBuf;

use crate::commands::selector::Selector;
use crate::commands::step_order::run_step;
use crate::engine::attempt::Invocation;
use crate::engine::discussion::{Activity, prefix};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::EntryId;
use crate::engine::progress::Scoped;
use crate::engine::scope::Scope;
use crate::engine::step::BatchStep;
use crate::operation::call::Call;
use crate::operation::registry::params;
use crate::runtime::roster;
use crate::runtime::turn::Turn;
use crate::support::error::{Error, Kind, Result};

params! {
    pub struct StepTarget {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// In an implementation run: the stage. Default: the current one
        #[arg(long, value_name = "N")]
        pub stage: Option<u32>,
        /// In an implementation run: the correction round, or 0 for the first pass. Default: the latest
        #[arg(long, value_name = "N")]
        pub correction_round: Option<u32>,
        /// In a discussion: the research cycle. Default: the current one
        #[arg(long, value_name = "N", conflicts_with = "question")]
        pub cycle: Option<u32>,
        /// In a discussion: the question to a worker, such as Q-0002
        #[arg(long, value_name = "Q")]
        pub question: Option<String>,
    }
}

impl StepTarget {
    /// Locks the run, in the selected scope. If no run is named, any of `paths` can identify it.
    pub async fn turn(&self, call: &Call, paths: &[Option<PathBuf>]) -> Result<Turn> {
        let run = self.selector.resolve_among(call, paths).await?;
        let turn = call.app.turn(&run.id).await?;
        let ready =
            turn.progress.due().into_iter().map(|(scope, _)| scope).filter(|scope| *scope != Scope::RUN);
        let mut candidates =
            ready.chain(turn.progress.invocations.iter().rev().map(|invocation| invocation.scope));
        let default_scope = candidates
            .find(|scope| scope.is_current() && self.stage.is_none_or(|stage| scope.stage == Some(stage)))
            .unwrap_or_default();
        let correction = self.correction_round.unwrap_or(default_scope.correction);
        let scope = match (self.cycle, &self.question) {
            (Some(cycle), _) => Activity::Cycle(cycle).scope(),
            (_, Some(id)) => Activity::Question(EntryId::parse_lenient(prefix::QUESTION, id)).scope(),
            _ => Scope { stage: self.stage.or(default_scope.stage), correction, ..default_scope },
        };
        Ok(turn.at(scope))
    }
}

/// Publishes a batch unless it is already published.
pub async fn ensure_published(turn: &mut Turn, kind: DispatchKind) -> Result<()> {
    if !turn.view().is_published(kind) {
        run_step(turn, BatchStep::Publish(kind), &format!("publish the {kind} prompts")).await?;
    }
    Ok(())
}

/// One worker's invocations in a batch, or the whole batch.
pub fn invocations_of(at: Scoped, kind: DispatchKind, worker: Option<&str>) -> Result<Vec<Invocation>> {
    let seat = worker.map(|name| roster::seat_called(&at.run().spec.roster, name)).transpose()?;
    let invocations: Vec<_> = at
        .batch(kind)
        .filter(|invocation| seat.is_none_or(|seat| invocation.worker == seat.id))
        .cloned()
        .collect();
    if invocations.is_empty() {
        let workers: Vec<_> = at.batch(kind).map(|invocation| invocation.worker.as_str()).collect();
        return Err(Error::new(
            Kind::Refused,
            format!("{} has no {kind} prompt", worker.unwrap_or("the run")),
        )
        .hint(format!(
            "Workers that have one: {}.",
            if workers.is_empty() { "nobody".into() } else { workers.join(", ") }
        )));
    }
    Ok(invocations)
}

//! A run's steps as a lead takes them by hand. These are views of the handlers that the driver calls: a step that
//! was taken returns its stored outcome, and one that is not due is refused with the command that is.

pub mod batches;
mod building;
mod critic;
mod grouping;
mod materialize;
mod native;
mod prepare;
mod rounds;

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::registry::{Present, Registry, outputs, params};
use super::selector::Selector;
use super::status::explain_hold;
use super::{Call, Turn, roster};
use crate::engine::attempt::Invocation;
use crate::engine::discussion::{Activity, prefix};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::{EntryId, RunId};
use crate::engine::progress::{Progress, Step};
use crate::engine::run::{Driver, Outcome, RunState};
use crate::engine::scope::Scope;
use crate::report::terminal::Style;
use crate::support::error::{Error, Kind, Result};
use crate::support::{limits, text};

pub fn register(registry: &mut Registry) {
    prepare::register(registry);
    registry.group("agent-prompt", "For a lead: publish prompts, and record the work of its own subagents");
    materialize::register(registry);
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

/// The command that moves the run on. `None` once nothing can.
pub fn due_command(progress: &Progress) -> Option<String> {
    let run = &progress.run.id;
    match &progress.run.state {
        RunState::Waiting { hold } => return Some(explain_hold(hold, run).2),
        RunState::Closed { outcome: Outcome::Failed { .. } } => return Some(format!("okstra resume {run}")),
        RunState::Closed { .. } => return None,
        RunState::Running | RunState::Closing { .. } if progress.run.driver == Driver::Daemon => {
            return Some(format!("okstra wait {run}"));
        }
        RunState::Running | RunState::Closing { .. } => {}
    }
    let (scope, step) = *progress.due().first()?;
    let words = match step {
        Step::Publish(DispatchKind::Reverify(_)) => "convergence plan-round".into(),
        Step::Publish(kind) => format!("agent-prompt jobs --dispatch-kind {kind}"),
        Step::Dispatch(kind) => format!("team dispatch --dispatch-kind {kind}"),
        Step::Seed => "convergence seed".into(),
        Step::Reseed => "convergence seed --restart-from-round0".into(),
        Step::ApplyRound(_) => "convergence apply-round".into(),
        Step::AdoptPlan => "plan-items seed".into(),
        Step::ApplyPlanVotes => "plan-items apply".into(),
        Step::OpenCorrection => format!("correction prompt --role executor --round {}", scope.correction + 1),
        Step::FinishStage => {
            return Some(format!(
                "okstra stage-done {}{}",
                text::shell_word(&progress.run.task.to_string()),
                Scope { correction: 0, ..scope }.flags()
            ));
        }
        Step::Discuss(next) if !step.is_mechanical() => {
            return Some(super::discussion::command_for(progress, scope, next));
        }
        Step::ApplyGaps if progress.build().is_some() => "convergence apply-acceptance-critic".into(),
        Step::ApplyGaps => "convergence apply-critic-gaps".into(),
        Step::Finalize => "convergence finalize".into(),
        Step::Assemble => "report assemble".into(),
        // The rest are mechanical, and the daemon takes them.
        _ => {
            return Some(format!("okstra team await {run}"));
        }
    };
    Some(format!("okstra {words} {run}{}", scope.flags()))
}

pub fn out_of_order(progress: &Progress, why: impl std::fmt::Display) -> Error {
    let ended = || format!("Nothing is due: the run is {}.", progress.run.state.status());
    Error::new(Kind::OutOfOrder, why)
        .hint(due_command(progress).map_or_else(ended, |command| format!("This is due: {command}")))
}

/// `what` names the step in the refusal.
pub fn require(turn: &Turn, step: Step, what: &str) -> Result<()> {
    if turn.progress.is_due(step) {
        Ok(())
    } else {
        Err(out_of_order(&turn.progress, format!("it is not the time to {what}")))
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
pub fn export(
    call: &Call,
    turn: &Turn,
    given: Option<&PathBuf>,
    stem: &str,
    value: &impl serde::Serialize,
) -> Result<PathBuf> {
    let own = super::exports::RunFiles(turn.run());
    let path = given.map_or_else(|| own.state_in(turn.progress.scope, stem), |path| call.path(path));
    own.write_json(&path, value).map(|()| path)
}

outputs! {
    pub struct StepOutcome {
        pub run: Option<RunId>,
        /// What was done, or had been done before.
        pub outcome: String,
        #[serde(flatten)]
        pub details: Map<String, Value>,
        /// The command that is due now.
        pub next: Option<String>,
        /// Printed alone, for a command whose output is a prompt.
        #[serde(skip)]
        pub verbatim: Option<String>,
        #[serde(skip)]
        pub exit_code: u8,
    }
}

impl StepOutcome {
    pub fn new(outcome: impl Into<String>, details: Value) -> Self {
        let details = if let Value::Object(details) = details { details } else { Map::new() };
        Self { run: None, outcome: outcome.into(), details, next: None, verbatim: None, exit_code: 0 }
    }

    pub fn of(progress: &Progress, outcome: impl Into<String>, details: Value) -> Self {
        Self {
            run: Some(progress.run.id.clone()),
            next: due_command(progress),
            ..Self::new(outcome, details)
        }
    }

    pub fn then(self, command: String) -> Self {
        Self { next: Some(command), ..self }
    }

    pub fn printing(self, text: String) -> Self {
        Self { verbatim: Some(text), ..self }
    }
}

impl Present for StepOutcome {
    fn text(&self, _: Style) -> String {
        let next = self.next.as_ref().map(|command| format!("Next: {command}\n")).unwrap_or_default();
        text::strip_controls(
            &self.verbatim.clone().unwrap_or_else(|| format!("{}\n{next}", self.outcome.trim_end())),
        )
    }

    fn exit_code(&self) -> u8 {
        self.exit_code
    }
}

/// Declares a lead's step: its params, its name and its handler.
macro_rules! step {
    ($params:ident, $name:literal, $access:ident, |$this:ident, $call:ident| $body:block) => {
        impl $crate::ops::registry::Operation for $params {
            const NAME: &'static str = $name;
            const ACCESS: $crate::ops::registry::Access = $crate::ops::registry::Access::$access;
            type Output = $crate::ops::lead::StepOutcome;

            async fn run($this, $call: $crate::ops::Call) -> $crate::support::error::Result<Self::Output> $body
        }
    };
}
pub(crate) use step;

//! Finds the invocation that a lead's command names.

use std::path::{Path, PathBuf};

use super::target::StepTarget;
use crate::commands::step_order::out_of_order;
use crate::engine::attempt::Invocation;
use crate::engine::dispatch::DispatchKind;
use crate::engine::progress::Progress;
use crate::operation::call::Call;
use crate::operation::registry::params;
use crate::runtime::exports::RunFiles;
use crate::runtime::roster;
use crate::runtime::turn::Turn;
use crate::support::error::{Error, Kind, Result};

params! {
    pub struct InvocationSelector {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StepTarget,
        /// The invocation, by its id or the name that you gave it
        #[arg(long, value_name = "ID")]
        pub invocation_id: Option<String>,
        /// Select the invocation by its worker
        #[arg(long, visible_alias = "worker", value_name = "WORKER")]
        pub worker_id: Option<String>,
        /// The invocation's batch, if the worker has more than one
        #[arg(long, value_name = "KIND")]
        pub dispatch_kind: Option<DispatchKind>,
        /// Select the invocation by its prompt file
        #[arg(long, value_name = "FILE")]
        pub prompt: Option<PathBuf>,
    }
}

pub fn has_id_or_label(invocation: &Invocation, name: &str) -> bool {
    invocation.id.as_str() == name
        || invocation.label.as_deref() == Some(name)
        || invocation.attempts.iter().any(|attempt| attempt.id.as_str() == name)
}

/// The invocation of this run whose prompt or result file is `path`.
pub fn owner_of<'a>(progress: &'a Progress, path: &Path) -> Option<&'a Invocation> {
    let run_files = RunFiles(&progress.run);
    let path = path.parent()?.canonicalize().ok()?.join(path.file_name()?);
    progress
        .invocations
        .iter()
        .find(|candidate| run_files.result(candidate) == path || run_files.prompt(candidate) == path)
}

impl InvocationSelector {
    /// Finds the matching invocation that is open, or else the latest match.
    pub async fn find(&self, call: &Call, result: Option<&PathBuf>) -> Result<(Turn, Invocation)> {
        let turn = self.target.turn(call, &[self.prompt.clone(), result.cloned()]).await?;
        let progress = &turn.progress;
        let seat = self
            .worker_id
            .as_ref()
            .map(|name| roster::seat_called(&progress.run.spec.roster, name))
            .transpose()?;
        let is_named = self.invocation_id.is_some() || seat.is_some();
        let by_path = self
            .prompt
            .as_ref()
            .or(result.filter(|_| !is_named))
            .and_then(|path| owner_of(progress, &call.path(path)));
        let is_match = |candidate: &&Invocation| {
            self.invocation_id.as_ref().map_or(by_path.is_some() || candidate.scope == turn.scope(), |name| {
                has_id_or_label(candidate, name)
            }) && by_path.is_none_or(|owner| owner.id == candidate.id)
                && seat.is_none_or(|seat| seat.id == candidate.worker)
                && self.dispatch_kind.is_none_or(|kind| {
                    kind == candidate.kind || kind.to_string() == candidate.dispatch_kind()
                })
        };
        let matching: Vec<_> = progress.invocations.iter().filter(is_match).collect();
        if matching.len() > 1 && !is_named {
            return Err(Error::new(Kind::Usage, "it is not clear which invocation is meant")
                .hint("Pass --invocation-id or --worker-id."));
        }
        let open: Vec<_> = matching.iter().filter(|candidate| !candidate.is_settled()).collect();
        // Do not pick one: repeating the command would then act on the other.
        if open.len() > 1 {
            let names: Vec<_> = open
                .iter()
                .map(|candidate| format!("{} ({})", candidate.id, candidate.dispatch_kind()))
                .collect();
            let message = format!("that matches several open invocations: {}", names.join(", "));
            return Err(Error::new(Kind::Usage, message).hint("Pass --dispatch-kind or --invocation-id."));
        }
        let found = open.first().copied().or(matching.last());
        let found =
            (*found.ok_or_else(|| out_of_order(progress, "no such prompt has been published"))?).clone();
        Ok((turn.at(found.scope), found))
    }
}

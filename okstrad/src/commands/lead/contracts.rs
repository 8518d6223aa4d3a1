//! `agent-prompt resolve-operation` and `refreeze-contracts`, which read and update the contracts behind prompts.

use std::path::PathBuf;

use super::standalone::{read_frozen, write_frozen};
use crate::commands::selector::Selector;
use crate::commands::step_outcome::{StepOutcome, step};
use crate::config::user::UserConfig;
use crate::contracts::frozen::{Contracts, FORMAT, WorkerCount};
use crate::engine::dispatch::DispatchKind;
use crate::engine::ids::WorkerId;
use crate::engine::task::TaskType;
use crate::operation::registry::params;
use crate::runtime::roster::Providers;
use crate::runtime::{convergence_batches, prompts};
use crate::store::events::Event;
use crate::support::error::{Error, Kind};
use crate::support::outputs::outputs;
use crate::support::text;

params! {
    /// Show an operation's duty, role and worker count, and each slot's provider and model
    pub struct ResolveOperation {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// initial, grouping, reverify, critic, critic-verify or report, or a task type for its analysers
        #[arg(long, value_name = "OP", required = true)]
        pub operation: String,
    }

    /// Replace frozen contracts with the current ones. Run it only when the user asks; published prompts do not change
    pub struct Refreeze {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// Refreeze the contracts of this standalone prompt, instead of a run's
        #[arg(long, value_name = "FILE")]
        pub prompt: Option<PathBuf>,
    }
}

outputs! {
    pub struct ResolvedOperation {
        pub operation: String,
        pub duty: String,
        pub role: String,
        pub count: usize,
        pub slots: Vec<Slot>,
    }

    pub struct Slot {
        pub worker_id: WorkerId,
        pub provider: String,
        pub model: Option<String>,
    }

    pub struct Refrozen {
        pub changed: bool,
        pub old_digest: String,
        pub old_format: Option<u64>,
        pub new_digest: String,
        pub new_format: u32,
    }
}

step!(ResolveOperation, "agent-prompt.resolve-operation", Read, ResolvedOperation, |self, call| {
    let run = match self.selector.resolve(&call).await {
        Ok(run) if self.selector.is_given() || run.state.is_active() => Some(run),
        Err(error) if self.selector.is_given() => return Err(error),
        Ok(_) | Err(_) => None,
    };
    let (contracts, mut seats) = match &run {
        Some(run) => {
            (prompts::contracts_of(&mut call.app.store.read().await?, run).await?, run.spec.roster.clone())
        }
        None => (
            Contracts::current(&call.app.home)?,
            Providers { config: &UserConfig::load(&call.app.home)?, env: &call.env, mcp_servers: &[] }
                .roster(&[])?,
        ),
    };
    let run_task_type = run.as_ref().map_or(TaskType::ProjectAnalysis, |run| run.task_type);
    let (name, task_type) = self
        .operation
        .parse()
        .map_or((self.operation.as_str(), run_task_type), |task_type| ("initial", task_type));
    let (operation, duty) = contracts.operation(name, task_type.as_str())?;
    if operation.count == WorkerCount::One {
        let mut available = match &run {
            Some(run) => call.app.store.progress(&run.id).await?.whole_run().available(),
            None => Vec::new(),
        };
        if available.is_empty() {
            available.extend(seats.iter().map(|seat| seat.id.clone()));
        }
        let holder =
            convergence_batches::worker_for_role(name.parse().unwrap_or(DispatchKind::Report), &available)
                .cloned();
        seats.retain(|seat| Some(&seat.id) == holder.as_ref());
    }
    let rows: Vec<_> = seats
        .iter()
        .map(|seat| {
            vec![
                format!("  {}", seat.id),
                seat.provider.clone(),
                seat.model_name().unwrap_or("its default model").into(),
            ]
        })
        .collect();
    let slots: Vec<_> = seats
        .iter()
        .map(|seat| Slot {
            worker_id: seat.id.clone(),
            provider: seat.provider.clone(),
            model: seat.model_name().map(String::from),
        })
        .collect();
    let outcome = format!(
        "{name}: duty {duty}, role {}, {}\n{}",
        operation.role,
        text::count(seats.len(), "worker"),
        text::table(&rows)
    );
    Ok(StepOutcome::new(
        outcome,
        ResolvedOperation {
            operation: name.into(),
            duty,
            role: operation.role.clone(),
            count: seats.len(),
            slots,
        },
    ))
});

step!(Refreeze, "agent-prompt.refreeze-contracts", Write, Refrozen, |self, call| {
    let new = Contracts::current(&call.app.home)?.freeze()?;
    let (old, old_digest) = match self.prompt.as_ref().map(|prompt| call.path(prompt)) {
        Some(prompt) => {
            let not_frozen = || {
                Error::new(Kind::NotFound, format!("no contracts are frozen beside {}", prompt.display()))
                    .hint("Name a standalone prompt.")
            };
            let old = read_frozen(&prompt)?.ok_or_else(not_frozen)?;
            write_frozen(&prompt, &new).map(|()| old)?
        }
        None => {
            let turn = call.app.turn(&self.selector.resolve(&call).await?.id).await?;
            let mut tx = call.app.store.write().await?;
            let mut run = tx.run(&turn.run().id).await?;
            let old = (tx.contracts(&run.spec.contracts_digest).await?, run.spec.contracts_digest.clone());
            if old != new {
                run.spec.contracts_digest = new.1.clone();
                tx.put_contracts(&new.1, &new.0).await?;
                tx.update_run(&run).await?;
                tx.commit(&run.id, Event::ContractsRefrozen { digest: new.1.clone() }).await?;
            }
            old
        }
    };
    let (old_format, changed) = (Contracts::format_of(&old), old != new.0 || old_digest != new.1);
    let old_description =
        format!("{old_digest} (format {})", old_format.map_or("unknown".into(), |format| format.to_string()));
    let outcome = if changed {
        format!("Refrozen.\n  old: {old_description}\n  new: {} (format {FORMAT})", new.1)
    } else {
        format!("The contracts are already current: {old_description}")
    };
    Ok(StepOutcome::new(
        outcome,
        Refrozen { changed, old_digest, old_format, new_digest: new.1, new_format: FORMAT },
    ))
});

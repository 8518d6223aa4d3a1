//! From a plan to a pull request: the steps of those phases, and the commands that read and write a task's ledger.

pub mod admission;
pub mod audit;
pub mod briefing;
pub mod chain;
mod checks;
mod decisions;
pub mod gates;
pub mod handoff;
mod incremental;
pub mod merge;
pub mod planning;
mod plans;
mod reconcile;
pub mod shipping;
pub mod site;
pub mod stage;
mod stage_ledger;

pub use plans::export as export_plan;

use super::Turn;
use super::jobs::Jobs;
use super::registry::Registry;
use crate::engine::build::ledger::Fact;
use crate::engine::build::work::BuildSpec;
use crate::git::Git;
use crate::git::worktree::Worktree;
use crate::store::Tx;
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};

pub fn register(registry: &mut Registry) {
    for register in [
        chain::register,
        decisions::register,
        plans::register,
        incremental::register,
        stage_ledger::register,
        reconcile::register,
        checks::register,
        handoff::register,
    ] {
        register(registry);
    }
}

impl Turn {
    pub fn build(&self) -> Result<&BuildSpec> {
        self.progress.build().ok_or_else(|| {
            Error::new(
                Kind::Refused,
                format!("run {} is a {}, and builds nothing", self.run().id, self.run().task_type),
            )
            .hint("Name an implementation run.")
        })
    }

    pub fn environment(&self) -> Result<Env> {
        self.app.environment(&self.run().id)
    }

    pub fn git(&self) -> Result<Git> {
        Ok(Git::with_snapshots(&self.run().root, &self.environment()?, &self.app.home))
    }

    pub fn jobs(&self) -> Jobs<'_> {
        Jobs { app: &self.app, run: self.run() }
    }

    /// One of the run's own, by its name. It need not exist yet.
    pub fn worktree(&self, name: &str) -> Result<Worktree> {
        Ok(site::named(&self.app, self.run(), &self.environment()?, name))
    }

    /// A write transaction in which these facts have been added to the ledger of the run's task.
    pub async fn write_facts(&self, facts: Vec<Fact>) -> Result<Tx> {
        let mut tx = self.write().await?;
        let (task, _) = tx.task_of(&self.run().id).await?;
        tx.add_facts(task, facts).await?;
        Ok(tx)
    }
}

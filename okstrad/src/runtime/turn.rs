//! The per-run lock that is held while a step is taken.

use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;

use super::app::App;
use super::jobs::Jobs;
use super::worktrees;
use crate::engine::ids::RunId;
use crate::engine::ledger::Fact;
use crate::engine::planning::plan::Stage;
use crate::engine::progress::{Progress, Scoped};
use crate::engine::run::Run;
use crate::engine::scope::Scope;
use crate::engine::work::BuildSpec;
use crate::git::Git;
use crate::git::worktree::Worktree;
use crate::store::Tx;
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};

/// Exclusive access to a run for one step in one scope, with the run's state as of when the lock was taken.
pub struct Turn {
    pub app: Arc<App>,
    pub progress: Arc<Progress>,
    scope: Scope,
    _lock: OwnedMutexGuard<()>,
}

impl App {
    /// Waits until no other step of the run is in progress. The turn's scope is the whole run.
    pub async fn turn(self: &Arc<Self>, run: &RunId) -> Result<Turn> {
        let _lock = self.turn_locks.take(run).await;
        Ok(Turn { app: self.clone(), progress: self.store.progress(run).await?, scope: Scope::RUN, _lock })
    }
}

impl Turn {
    /// Moves the turn to `scope`. It takes `self` by value so that a step's handler cannot change its caller's scope.
    pub fn at(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    pub fn scope(&self) -> Scope {
        self.scope
    }

    pub fn view(&self) -> Scoped<'_> {
        self.progress.at(self.scope)
    }

    pub fn run(&self) -> &Run {
        &self.progress.run
    }

    pub async fn reload(&mut self) -> Result<()> {
        self.progress = self.app.store.progress(&self.progress.run.id).await?;
        Ok(())
    }

    /// Begins a write transaction. Fails if the run was cancelled during this turn.
    pub async fn write(&self) -> Result<Tx> {
        let tx = self.app.store.write().await?;
        if self.app.store.progress(&self.run().id).await?.run.state.is_active() {
            return Ok(tx);
        }
        Err(Error::new(Kind::Refused, format!("run {} has ended", self.run().id))
            .hint(format!("See `okstra status {}`.", self.run().id)))
    }

    pub fn build(&self) -> Result<&BuildSpec> {
        self.progress.build().ok_or_else(|| {
            Error::new(
                Kind::Refused,
                format!("run {} is a {}, which has no stages to build", self.run().id, self.run().task_type),
            )
            .hint("Name an implementation run.")
        })
    }

    /// The plan's stage that the turn's scope belongs to.
    pub fn stage(&self) -> Result<&Stage> {
        let plan = &self.build()?.plan;
        let stage = self.scope.stage.and_then(|number| plan.stage(number));
        stage.ok_or_else(|| Error::internal("this scope does not belong to a stage"))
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

    /// The run's worktree with this name. It may not exist yet.
    pub fn worktree(&self, name: &str) -> Result<Worktree> {
        Ok(worktrees::named(&self.app, self.run(), &self.environment()?, name))
    }

    /// A write transaction in which these facts have been added to the ledger of the run's task.
    pub async fn write_facts(&self, facts: Vec<Fact>) -> Result<Tx> {
        let mut tx = self.write().await?;
        let (task, _) = tx.task_of(&self.run().id).await?;
        tx.add_facts(task, facts).await?;
        Ok(tx)
    }
}

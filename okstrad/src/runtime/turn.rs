//! The right to take a run's next step.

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

/// The right to take a run's next step in one scope, with the run's state at the time.
pub struct Turn {
    pub app: Arc<App>,
    pub progress: Arc<Progress>,
    scope: Scope,
    _lock: OwnedMutexGuard<()>,
}

impl App {
    /// Waits until no other step of the run is under way. The turn is for the whole run's scope.
    pub async fn turn(self: &Arc<Self>, run: &RunId) -> Result<Turn> {
        let _lock = self.turns.take(run).await;
        Ok(Turn { app: self.clone(), progress: self.store.progress(run).await?, scope: Scope::RUN, _lock })
    }
}

impl Turn {
    /// Trades this turn for one in `scope`, so that no handler can change the scope under its caller.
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

    /// A write transaction, unless the run was cancelled during this turn.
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
                format!("run {} is a {}, and builds nothing", self.run().id, self.run().task_type),
            )
            .hint("Name an implementation run.")
        })
    }

    /// The plan's stage that the turn's scope belongs to.
    pub fn stage(&self) -> Result<&Stage> {
        let plan = &self.build()?.plan;
        let stage = self.scope.stage.and_then(|number| plan.stage(number));
        stage.ok_or_else(|| Error::internal("this scope is not that of a stage"))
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

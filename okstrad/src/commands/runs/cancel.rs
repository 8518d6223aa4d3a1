//! `okstra cancel`.

use super::progress_view;
use super::run_status::RunAnswer;
use crate::commands::selector::Selector;
use crate::engine::run::{Outcome, RunState};
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Registry, params};
use crate::runtime::lifecycle::job_dirs;
use crate::store::events::Event;
use crate::support::error::Result;
use crate::workers::supervisor;

pub fn register(registry: &mut Registry) {
    registry.add::<Cancel>();
}

params! {
    /// Stop a run and every process that it started
    pub struct Cancel {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
    }
}

impl Operation for Cancel {
    const NAME: &'static str = "cancel";
    const ACCESS: Access = Access::Write;
    type Output = RunAnswer;

    async fn run(self, call: Call) -> Result<RunAnswer> {
        let (app, id) = (&call.app, self.selector.resolve(&call).await?.id);
        call.console.attach(&["cancel", id.as_str()], "").await;
        let mut tx = app.store.write().await?;
        let mut run = tx.run(&id).await?;
        if run.state.is_active() || matches!(run.state, RunState::Closing { outcome: Outcome::Failed { .. } })
        {
            run.state = RunState::Closing { outcome: Outcome::Cancelled };
            tx.update_run(&run).await?;
            tx.commit(&id, Event::RunClosing { outcome: Outcome::Cancelled }).await?;
        } else {
            drop(tx);
            if let RunState::Closing { outcome } | RunState::Closed { outcome } = &run.state
                && *outcome != Outcome::Cancelled
            {
                call.console.print_progress("The run had already ended, so nothing was cancelled.\n").await;
            }
        }
        app.set_stuck(&id, None);
        // Stop the jobs here, since the driver may be blocked waiting for a check.
        if run.state == (RunState::Closing { outcome: Outcome::Cancelled }) {
            job_dirs(app, &id).iter().try_for_each(supervisor::cancel)?;
        }
        progress_view::wait_until(&call, &id, |progress| {
            matches!(progress.run.state, RunState::Closed { .. })
        })
        .await?;
        Ok(RunAnswer::load(&call, &id).await?.into_status())
    }
}

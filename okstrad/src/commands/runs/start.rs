//! `okstra run`.

use super::creation::create;
use super::options::{RunOptions, RunOverrides};
use super::progress_view;
use super::start_answer::StartAnswer;
use crate::commands::discussion::continuation;
use crate::engine::run::Driver;
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Registry, params};
use crate::support::error::Result;

pub fn register(registry: &mut Registry) {
    registry.add::<StartRun>();
}

params! {
    /// Have several agents analyse a request and try to refute each other
    #[command(after_help = "Examples:
  okstra run --type error-analysis \"why is the fee charged twice?\"
  okstra run --type error-analysis --check \"pytest -x\" --repeat 10 \"test_refund is flaky\"
  okstra run --quick --workers claude:sonnet,codex --brief brief.md")]
    pub struct StartRun {
        #[command(flatten)]
        #[serde(flatten)]
        pub options: RunOptions,
        /// Return once the snapshot is taken. Follow the run later with `okstra wait`
        #[arg(long)]
        pub detach: bool,
    }
}

impl Operation for StartRun {
    const NAME: &'static str = "run";
    const ACCESS: Access = Access::Write;
    type Output = StartAnswer;

    async fn run(self, call: Call) -> Result<StartAnswer> {
        self.start(&call, RunOverrides::default()).await
    }
}

impl StartRun {
    pub async fn start(self, call: &Call, overrides: RunOverrides) -> Result<StartAnswer> {
        let began = jiff::Timestamp::now();
        Ok(match create(call, self.options, Driver::Daemon, overrides).await? {
            Ok(run) if run.task_type == TaskType::Discussion => {
                continuation::follow(call, &run, self.detach, run.created_at < began).await?.into()
            }
            Ok(run) if self.detach => progress_view::wait_for_snapshot(call, &run.id).await?.into(),
            Ok(run) => progress_view::follow_to_end(call, &run.id, 0, None).await?.into(),
            Err(required) => StartAnswer::ActionRequired(required),
        })
    }
}

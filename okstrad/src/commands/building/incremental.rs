//! `incremental-scope` and `incremental-carry`: which parts of a revised plan need verifying again.

use std::path::PathBuf;

use super::plans::read_plan;
use crate::commands::selector::Selector;
use crate::commands::step_outcome::{StepOutcome, step};
use crate::commands::task_state::TaskState;
use crate::engine::ledger::{Fact, StoredPlan};
use crate::engine::planning::plan::Plan;
use crate::engine::planning::review::{self, ItemStatus};
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::operation::registry::{Registry, params};
use crate::store::records;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;

pub fn register(registry: &mut Registry) {
    registry.add::<IncrementalScope>().add::<IncrementalCarry>();
}

params! {
    /// Say which stages of a new plan need verifying again
    pub struct IncrementalScope {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// The earlier planning report's data file, or the earlier plan's export
        #[arg(long, value_name = "FILE", required = true)]
        pub prev_data: PathBuf,
        /// The new plan. Default: the task's latest
        #[arg(long, value_name = "FILE")]
        pub cur_narrative: Option<PathBuf>,
    }

    /// Carry the verdicts on unchanged items over to a new plan. A planning run does this itself
    pub struct IncrementalCarry {
        #[command(flatten)]
        #[serde(flatten)]
        pub scope: IncrementalScope,
        /// The number of the planning run whose stored verdicts are carried over
        #[arg(long, value_name = "N", required = true)]
        pub prev_seq: u32,
    }
}

outputs! {
    pub struct ChangedStages {
        pub reverify_stages: Vec<u32>,
        pub unchanged_stages: Vec<u32>,
        pub reverify_items: Vec<String>,
    }

    pub struct CarriedVerdicts {
        pub carried: Vec<String>,
        pub reverify_items: Vec<String>,
        /// False for a plan that is not the task's latest.
        pub stored: bool,
    }
}

impl IncrementalScope {
    /// Returns the task and its new plan: --cur-narrative, else the draft under review, else the latest stored plan.
    async fn task_and_new_plan(&self, call: &Call) -> Result<(TaskState, Plan)> {
        let run = self.selector.resolve_among(call, &[Some(self.prev_data.clone())]).await?;
        let mut tx = call.app.store.read().await?;
        let task_state = TaskState::of_run(&mut tx, &run.id).await?;
        let draft = match task_state.open_run() {
            Some(open) => tx.get(&open.id, records::REVIEW).await?.map(|review| review.plan),
            None => None,
        };
        let from_file = self.cur_narrative.as_ref().map(|path| read_plan(call, path)).transpose()?;
        let plan =
            from_file.or(draft).map_or_else(|| task_state.plan().map(|stored| stored.plan.clone()), Ok)?;
        Ok((task_state, plan))
    }
}

step!(IncrementalScope, "incremental-scope", Read, ChangedStages, |self, call| {
    let (task_state, plan) = self.task_and_new_plan(&call).await?;
    let before = review::items(&read_plan(&call, &self.prev_data)?, &task_state.ledger, &[]);
    let mut changed = review::items(&plan, &task_state.ledger, &[]);
    changed.retain(|item| !before.iter().any(|old| (&old.id, &old.content) == (&item.id, &item.content)));
    let (to_reverify, unchanged): (Vec<_>, Vec<_>) = plan
        .live_stages()
        .map(|stage| stage.number)
        .partition(|number| changed.iter().any(|item| item.stage == Some(*number)));
    let items: Vec<_> = changed.iter().map(|item| item.id.clone()).collect();
    let outcome = if items.is_empty() {
        "Nothing needs verifying again.".into()
    } else {
        format!("To verify again: stages {to_reverify:?}; items {}.", items.join(", "))
    };
    Ok(StepOutcome::new(
        outcome,
        ChangedStages { reverify_stages: to_reverify, unchanged_stages: unchanged, reverify_items: items },
    ))
});

step!(IncrementalCarry, "incremental-carry", Write, CarriedVerdicts, |self, call| {
    let (mut task_state, plan) = self.scope.task_and_new_plan(&call).await?;
    let run =
        task_state.runs.iter().find(|run| run.task_type == TaskType::Planning && run.seq == self.prev_seq);
    let unknown = || {
        Error::new(Kind::NotFound, format!("the task has no planning run {} with a plan", self.prev_seq))
            .hint("Give the number in that report's file name.")
    };
    let reviewed = call
        .app
        .store
        .read()
        .await?
        .get(&run.ok_or_else(unknown)?.id, records::REVIEW)
        .await?
        .ok_or_else(unknown)?;
    if read_plan(&call, &self.scope.prev_data)? != reviewed.plan {
        return Err(Error::new(
            Kind::Refused,
            format!("--prev-data does not hold the plan of planning run {}", self.prev_seq),
        )
        .hint("Pass that run's unedited report as --prev-data."));
    }
    let latest = task_state.ledger.plan().filter(|stored| stored.plan == plan).cloned();
    let latest_votes = latest
        .iter()
        .flat_map(|stored| &stored.items)
        .filter(|item| item.status() != ItemStatus::Unverified)
        .cloned();
    let items =
        review::items(&plan, &task_state.ledger, &latest_votes.chain(reviewed.items).collect::<Vec<_>>());
    let (carried, open): (Vec<_>, Vec<_>) =
        items.iter().partition(|item| item.status() != ItemStatus::Unverified);
    let ids = |items: &[&review::Item]| items.iter().map(|item| item.id.clone()).collect();
    let answer = StepOutcome::new(
        format!("{} carried over, {} to verify.", carried.len(), open.len()),
        CarriedVerdicts { carried: ids(&carried), reverify_items: ids(&open), stored: latest.is_some() },
    );
    if let Some(stored) = latest {
        task_state
            .record(&call, "verdicts-carried", vec![Fact::Planned(Box::new(StoredPlan { items, ..stored }))])
            .await?;
    }
    Ok(answer)
});

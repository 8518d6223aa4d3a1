//! `okstra time-summary`.

use jiff::{SignedDuration, Timestamp};

use super::listing::table;
use crate::commands::task_lookup::Key;
use crate::commands::task_state::TaskState;
use crate::engine::accounts::time::{self, Split};
use crate::engine::accounts::{self, AgentCall, Prices, row};
use crate::engine::ids::WorkerId;
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, params};
use crate::report::terminal::Style;
use crate::support::error::Result;
use crate::support::outputs::outputs;
use crate::support::text::duration;

params! {
    /// Show a task's time by phase and by worker, separating work from waiting
    pub struct TimeSummary {
        #[command(flatten)]
        #[serde(flatten)]
        pub task: Key,
    }
}

outputs! {
    pub struct TimeAnswer {
        task_key: String,
        /// A run is still open, and is counted up to now.
        open: bool,
        /// From the start of its first run to the end of its last. Time between runs is waiting for the user.
        total: Seconds,
        between_runs_seconds: f64,
        phases: Vec<PhaseTime>,
        workers: Vec<WorkerTime>,
    }

    struct Seconds {
        elapsed_seconds: f64,
        working_seconds: f64,
        waiting_for_user_seconds: f64,
        waiting_for_usage_limit_seconds: f64,
    }

    struct PhaseTime {
        phase: TaskType,
        runs: usize,
        #[serde(flatten)]
        time: Seconds,
        workers: Vec<WorkerTime>,
    }

    /// Workers run in parallel, so their times can add up to more than the elapsed time.
    struct WorkerTime {
        worker: WorkerId,
        calls: usize,
        retries: usize,
        seconds: f64,
        /// The part of `seconds` spent on failed calls.
        failed_seconds: f64,
    }
}

impl From<Split> for Seconds {
    fn from(split: Split) -> Self {
        Self {
            elapsed_seconds: split.elapsed().as_secs_f64(),
            working_seconds: split.working.as_secs_f64(),
            waiting_for_user_seconds: split.for_user.as_secs_f64(),
            waiting_for_usage_limit_seconds: split.for_usage_limit.as_secs_f64(),
        }
    }
}

#[derive(Default)]
struct WorkerTotals {
    calls: usize,
    retries: usize,
    time: SignedDuration,
    failed_time: SignedDuration,
}

#[derive(Default)]
struct Workers(Vec<(WorkerId, WorkerTotals)>);

impl Workers {
    fn add(&mut self, call: &AgentCall, now: Timestamp) {
        let totals = row(&mut self.0, call.seat.id.clone());
        let took = time::between(call.started_at, call.ended_at.unwrap_or(now));
        totals.calls += 1;
        totals.retries += usize::from(call.is_retry);
        totals.time += took;
        totals.failed_time += if call.failed { took } else { SignedDuration::ZERO };
    }

    fn rows(self) -> Vec<WorkerTime> {
        let row = |(worker, WorkerTotals { calls, retries, time, failed_time })| WorkerTime {
            worker,
            calls,
            retries,
            seconds: time.as_secs_f64(),
            failed_seconds: failed_time.as_secs_f64(),
        };
        self.0.into_iter().map(row).collect()
    }
}

impl Operation for TimeSummary {
    const NAME: &'static str = "time-summary";
    const ACCESS: Access = Access::Read;
    type Output = TimeAnswer;

    async fn run(self, call: Call) -> Result<TimeAnswer> {
        let task_state = TaskState::of(&call, &self.task.key).await?;
        let (mut tx, now) = (call.app.store.read().await?, Timestamp::now());
        let mut phases: Vec<(TaskType, (usize, Split, Workers))> = Vec::new();
        let (mut timelines, mut workers, mut within_runs) =
            (Vec::new(), Workers::default(), Split::default());
        for run in &task_state.runs {
            let (work_history, invocations) = (tx.work_history(run).await?, tx.invocations(&run.id).await?);
            let (runs, split, phase_workers) = row(&mut phases, run.task_type);
            *runs += 1;
            split.add(work_history.split(now));
            within_runs.add(work_history.split(now));
            for call in accounts::calls(&run.spec.roster, &invocations, &Prices::default()) {
                phase_workers.add(&call, now);
                workers.add(&call, now);
            }
            timelines.push(work_history);
        }
        let total = time::of_task(&timelines, now);
        let phase = |(phase, (runs, split, workers)): (_, (_, Split, Workers))| PhaseTime {
            phase,
            runs,
            time: split.into(),
            workers: workers.rows(),
        };
        Ok(TimeAnswer {
            task_key: task_state.task.key.to_string(),
            open: task_state.open_run().is_some(),
            total: total.into(),
            between_runs_seconds: (total.for_user - within_runs.for_user).as_secs_f64().max(0.0),
            phases: phases.into_iter().map(phase).collect(),
            workers: workers.rows(),
        })
    }
}

impl Present for TimeAnswer {
    fn text(&self, style: Style) -> String {
        if self.phases.is_empty() {
            return format!("Task {} has no runs yet.\n", self.task_key);
        }
        let format_seconds = |seconds: f64| if seconds == 0.0 { "-".into() } else { duration(seconds) };
        let line = |name: &str, runs: String, time: &Seconds| {
            let parts =
                [time.working_seconds, time.waiting_for_user_seconds, time.waiting_for_usage_limit_seconds];
            let [working, user, limit] = parts.map(format_seconds);
            [name.into(), runs, format_seconds(time.elapsed_seconds), working, user, limit]
        };
        let gap = Seconds {
            elapsed_seconds: self.between_runs_seconds,
            waiting_for_user_seconds: self.between_runs_seconds,
            ..Split::default().into()
        };
        let runs: usize = self.phases.iter().map(|row| row.runs).sum();
        let phases =
            (self.phases.iter().map(|row| line(row.phase.as_str(), row.runs.to_string(), &row.time)))
                .chain((runs > 1).then(|| line("between runs", String::new(), &gap)))
                .chain([line("in all", runs.to_string(), &self.total)]);
        let workers = self.workers.iter().map(|row| {
            let [calls, retries] = [row.calls, row.retries].map(|number| number.to_string());
            [
                row.worker.to_string(),
                calls,
                retries,
                format_seconds(row.seconds),
                format_seconds(row.failed_seconds),
            ]
        });
        format!(
            "{}{}\n\n{}\n{}\n\"For you\" is time spent waiting for you, and \"Limit\" for a usage limit.\n\
             Workers run at the same time, so their times can add up to more.\n",
            style.bold(&self.task_key),
            if self.open { " (a run is open, and counted up to now)" } else { "" },
            table(["Phase", "Runs", "Elapsed", "Working", "For you", "Limit"], phases),
            table(["Worker", "Calls", "Retries", "Time", "In failed calls"], workers),
        )
    }
}

//! The current state of runs, for `okstra watch`, the pane viewers and editors.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::Deserialize;

use crate::commands::selector::Selector;
use crate::engine::attempt::{Attempt, Invocation};
use crate::engine::convergence::{Class, Convergence, Finding};
use crate::engine::dispatch::DispatchKind;
use crate::engine::evidence::citations;
use crate::engine::finding_list::FindingState;
use crate::engine::ids::{FindingId, RunId, WorkerId};
use crate::engine::progress::Progress;
use crate::engine::results::{Severity, Verdict};
use crate::engine::routing::Direction;
use crate::engine::run::{Outcome, Run, RunState, RunStatus, Seat};
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Registry, params};
use crate::report::assembly::{attempt_rows, token_usage};
use crate::report::{AttemptRow, TokenUsage};
use crate::runtime::activity::Activity;
use crate::runtime::holds::{HoldText, explain_hold};
use crate::runtime::{convergence, finding_lists};
use crate::store::{Tx, records};
use crate::support::error::Result;
use crate::support::outputs::outputs;

const RECENT_RUNS: u32 = 30;

pub fn register(registry: &mut Registry) {
    registry.add_method::<ListRuns>().add_method::<ShowRun>();
}

params! {
    /// List the open runs of every project, and then the latest closed ones
    pub struct ListRuns {}

    /// Show a run's phase, its workers and its findings so far
    pub struct ShowRun {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: Selector,
        /// Leave `findings` empty
        #[arg(long)]
        pub without_findings: bool,
    }
}

outputs! {
    #[derive(Deserialize)]
    pub struct RunList {
        pub runs: Vec<RunRow>,
    }

    #[derive(Deserialize)]
    pub struct RunRow {
        pub run: RunId,
        pub project: PathBuf,
        pub task_key: String,
        pub title: String,
        pub task_type: TaskType,
        pub state: RunStatus,
        pub token_usage: TokenUsage,
        pub updated_at: Option<String>,
        /// Its report's direction.
        pub verdict: Option<Direction>,
        /// How many findings are open now: those of its branch's list, or else its own.
        pub open_findings: Option<u32>,
    }


    #[derive(Deserialize)]
    pub struct RunNow {
        #[serde(flatten)]
        pub row: RunRow,
        #[serde(flatten)]
        pub phase: Activity,
        /// The checkout that the findings' paths are relative to.
        pub checkout: PathBuf,
        /// For a review: the branch whose list has its findings.
        pub branch: Option<String>,
        /// Why the run waits or failed, and what to do.
        pub message: Option<String>,
        pub workers: Vec<WorkerNow>,
        pub findings: Vec<FindingNow>,
    }

    #[derive(Deserialize)]
    pub struct WorkerNow {
        pub worker: WorkerId,
        /// A built-in provider's name, or `command`.
        pub adapter: String,
        pub model: Option<String>,
        pub attempts: Vec<AttemptNow>,
    }

    #[derive(Clone, Deserialize)]
    pub struct AttemptNow {
        #[serde(flatten)]
        pub row: AttemptRow,
        /// The number of findings in its result.
        pub findings: usize,
        /// The folder with `stdout.log`, `stderr.log` and `activity` (one line on what the worker is doing).
        pub logs: PathBuf,
    }

    #[derive(Deserialize)]
    pub struct FindingNow {
        pub id: FindingId,
        /// Once a review has ended: its number and its present state in the branch's list.
        pub number: Option<u32>,
        pub state: Option<FindingState>,
        pub summary: String,
        pub severity: Severity,
        /// `path:line`.
        pub location: Option<String>,
        /// Null until the votes have decided it.
        pub classification: Option<Class>,
        pub authors: Vec<WorkerId>,
        /// Oldest first, including votes that have arrived but are not counted yet.
        pub votes: Vec<VoteNow>,
    }

    #[derive(Deserialize)]
    pub struct VoteNow {
        pub worker: WorkerId,
        pub round: u32,
        pub verdict: Verdict,
        pub reason: String,
    }
}

async fn row(call: &Call, tx: &mut Tx, run: &Run, invocations: &[Invocation]) -> Result<RunRow> {
    let result = tx.verdict(&run.id).await?;
    Ok(RunRow {
        run: run.id.clone(),
        project: run.root.clone(),
        task_key: run.task.to_string(),
        title: run.title.clone(),
        task_type: run.task_type,
        state: call.app.shown_state(&run.id, &run.state).status(),
        token_usage: token_usage(attempt_rows(invocations).iter()),
        updated_at: Some(run.updated_at.to_string()),
        verdict: result.and_then(|result| result.verdict),
        open_findings: result.map(|result| result.open_findings),
    })
}

impl Operation for ListRuns {
    const NAME: &'static str = "runs.list";
    const ACCESS: Access = Access::Read;
    type Output = RunList;

    async fn run(self, call: Call) -> Result<RunList> {
        let (mut tx, mut runs) = (call.app.store.read().await?, Vec::new());
        for id in tx.open_and_recent_runs(RECENT_RUNS).await? {
            let (run, invocations) = (tx.run(&id).await?, tx.invocations(&id).await?);
            runs.push(row(&call, &mut tx, &run, &invocations).await?);
        }
        Ok(RunList { runs })
    }
}

fn worker_now(call: &Call, progress: &Progress, seat: &Seat) -> WorkerNow {
    let attempts_of = |invocation: &Invocation| {
        let described = attempt_rows(std::slice::from_ref(invocation)).into_iter();
        let with_logs = |(row, attempt): (AttemptRow, &Attempt)| AttemptNow {
            logs: call.app.job_dir(&progress.run.id, attempt.id.as_str()).path().into(),
            findings: if attempt.fault().is_none() { invocation.findings } else { 0 },
            row,
        };
        described.zip(&invocation.attempts).map(with_logs).collect::<Vec<_>>()
    };
    let invocations = progress.invocations.iter().filter(|invocation| invocation.worker == seat.id);
    let mut attempts: Vec<_> = invocations.flat_map(attempts_of).collect();
    // A running attempt sorts last.
    attempts.sort_by_key(|attempt| (attempt.row.ended_at.unwrap_or(Timestamp::MAX), attempt.row.started_at));
    let model = seat.model_name().map(String::from);
    WorkerNow { worker: seat.id.clone(), adapter: seat.launch.adapter.clone(), model, attempts }
}

fn finding_now(finding: &Finding) -> FindingNow {
    let votes = finding.votes.iter().cloned();
    FindingNow {
        id: finding.id.clone(),
        number: None,
        state: None,
        summary: finding.summary.clone(),
        severity: finding.severity,
        location: citations(&finding.evidence).find(|cited| cited.is_sound()).map(|cited| cited.location()),
        classification: finding.class,
        authors: finding.authors.clone(),
        votes: votes
            .map(|vote| VoteNow {
                worker: vote.worker,
                round: vote.round,
                verdict: vote.verdict,
                reason: vote.reason,
            })
            .collect(),
    }
}

async fn findings_now(tx: &mut Tx, progress: &Progress) -> Result<Vec<FindingNow>> {
    if progress.run.spec.review.is_some()
        && let Some(key) = tx.list_of(&progress.run).await?
        && let Some(report) = tx.get(&progress.run.id, records::REPORT).await?
    {
        let list = tx.finding_list(&key).await?.unwrap_or_default();
        let listed = report.findings.iter().filter_map(|finding| {
            let listed = list.get(finding.number?)?;
            let (id, number, state) = (finding.id.clone(), finding.number, Some(listed.state));
            Some(FindingNow { id, number, state, severity: finding.severity, ..finding_now(&listed.finding) })
        });
        return Ok(listed.collect());
    }
    let mut all = Vec::new();
    for (scope, state) in progress.convergences.iter().filter(|(scope, _)| scope.is_current()) {
        let (in_scope, mut state) = (progress.at(*scope), Convergence::clone(state));
        let classes: Vec<_> = state.findings.iter().map(|finding| finding.class).collect();
        // Apply the votes so far to a copy, so that they are shown as they will be counted. Classes stay unchanged
        // until the round is complete.
        if let Some(round) = in_scope.pending_round().filter(|_| !state.finalized) {
            state.apply_round(&convergence::replies(tx, in_scope, DispatchKind::Reverify(round)).await?);
        }
        let with_classes = state.findings.iter().zip(classes);
        all.extend(
            with_classes
                .map(|(finding, classification)| FindingNow { classification, ..finding_now(finding) }),
        );
    }
    Ok(all)
}

impl Operation for ShowRun {
    const NAME: &'static str = "runs.show";
    const ACCESS: Access = Access::Read;
    type Output = RunNow;

    async fn run(self, call: Call) -> Result<RunNow> {
        let id = self.selector.resolve(&call).await?.id;
        let mut tx = call.app.store.read().await?;
        let mut progress = tx.progress(&id).await?;
        progress.run.state = call.app.shown_state(&progress.run.id, &progress.run.state);
        let message = match &progress.run.state {
            RunState::Waiting { hold } => {
                let HoldText { message: why, command, .. } = explain_hold(hold, &id);
                Some(format!("{}. Next: {command}", why.trim_end_matches('.').replace('\n', ". ")))
            }
            RunState::Closed { outcome: Outcome::Failed { message, hint, .. } } => {
                Some(format!("{message}. {hint}"))
            }
            _ => None,
        };
        let list = match finding_lists::key_of(&progress.run) {
            Some(as_named) => Some(tx.list_of(&progress.run).await?.unwrap_or(as_named)),
            None => None,
        };
        Ok(RunNow {
            row: row(&call, &mut tx, &progress.run, &progress.invocations).await?,
            branch: list.map(|key| key.name),
            phase: Activity::of(&progress),
            checkout: progress.run.spec.checkout.clone(),
            message,
            workers: progress.run.spec.roster.iter().map(|seat| worker_now(&call, &progress, seat)).collect(),
            findings: if self.without_findings {
                Vec::new()
            } else {
                findings_now(&mut tx, &progress).await?
            },
        })
    }
}

//! The `stage-*` commands, which show a task's stages and change their status by hand.

use std::path::PathBuf;

use crate::commands::step_order::{out_of_order, run_step_if_ready};
use crate::commands::step_outcome::{StepOutcome, step};
use crate::commands::task_lookup::Key;
use crate::commands::task_state::TaskState;
use crate::driver::next_command::due_command;
use crate::engine::ledger::{Fact, Position, StageStatus};
use crate::engine::stages::stage::{Blocker, RoundDecision};
use crate::engine::stages::steps::StageStep;
use crate::engine::task::TaskType;
use crate::engine::work::Work;
use crate::operation::call::Call;
use crate::operation::registry::{Registry, params};
use crate::runtime::exports;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::secrets::Secrets;
use crate::support::{blocking, files, limits, text};
use crate::workflows::stages::{kept_worktrees, stage};

pub fn register(registry: &mut Registry) {
    registry
        .add::<StageMap>()
        .add::<StageReady>()
        .add::<StageDone>()
        .add::<StageClose>()
        .add::<StageReopen>();
}

params! {
    /// Show each stage's status, branch and commits
    pub struct StageMap {
        #[command(flatten)]
        #[serde(flatten)]
        pub task: Key,
    }

    pub struct StageSelector {
        #[command(flatten)]
        #[serde(flatten)]
        pub task: Key,
        #[arg(long, value_name = "N", required = true)]
        pub stage: u32,
    }

    /// Confirm that a stage's preparations have been made
    pub struct StageReady {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StageSelector,
    }

    /// Finish a stage whose gates and verifiers have passed. The daemon does this itself in runs that it drives
    pub struct StageDone {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StageSelector,
    }

    /// Mark a stage done at a commit that you made outside okstra
    pub struct StageClose {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StageSelector,
        #[arg(long, value_name = "SHA", required = true)]
        pub from_commit: String,
        /// For a failed stage: why this commit resolves it
        #[arg(long, value_name = "WHY")]
        pub supersede_failed: Option<String>,
    }

    /// Reopen a done stage. When it is done again, the stages that depend on it are rebased
    pub struct StageReopen {
        #[command(flatten)]
        #[serde(flatten)]
        pub target: StageSelector,
        /// What is wrong. It is passed to the executor
        #[arg(long, value_name = "WHY", required = true)]
        pub reason: String,
        /// A report or another file that shows the problem
        #[arg(long, value_name = "REPORT")]
        pub evidence: Option<PathBuf>,
    }
}

outputs! {
    pub struct Stages {
        pub stages: Vec<MappedStage>,
        pub source_plan: PathBuf,
        pub latest_plan: PathBuf,
        pub anchor: Option<String>,
    }

    pub struct MappedStage {
        pub number: u32,
        pub title: String,
        pub depends_on: Vec<u32>,
        pub status: StageStatus,
        /// Null, like the two commits, until the stage is started.
        pub branch: Option<String>,
        pub base_commit: Option<String>,
        pub head_commit: Option<String>,
    }
}

fn stage_map_outcome(task_state: &TaskState, message: &str) -> Result<StepOutcome<Stages>> {
    let (ledger, key) = (&task_state.ledger, &task_state.task.key);
    let mut stages = Vec::new();
    let mut rows = vec![["Stage", "Status", "Needs", "Head", "Title"].map(String::from).to_vec()];
    for stage in &task_state.plan()?.plan.stages {
        let position = ledger.stages.get(&stage.number).map(|record| &record.position);
        stages.push(MappedStage {
            number: stage.number,
            title: stage.title.clone(),
            depends_on: stage.depends_on.clone(),
            status: ledger.status(stage),
            branch: position.map(|_| key.stage_branch(stage.number)),
            base_commit: position.map(|at| at.base.clone()),
            head_commit: position.map(|at| at.head.clone()),
        });
        let needs = stage.depends_on.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        let head = position.map(|at| at.head.chars().take(12).collect()).unwrap_or_default();
        rows.push(vec![
            stage.number.to_string(),
            ledger.status(stage).to_string(),
            needs,
            head,
            text::one_line(&stage.title),
        ]);
    }
    let export = |number| exports::plan_path(&task_state.task.root, key, ledger, number);
    let (source, latest) = (ledger.source_plan.unwrap_or(ledger.plans.len()), ledger.plans.len());
    let details = Stages {
        stages,
        source_plan: export(source),
        latest_plan: export(latest),
        anchor: ledger.anchor.clone(),
    };
    Ok(StepOutcome::new(format!("{message}{}", text::table(&rows)), details))
}

fn export_carry(task_state: &TaskState, number: u32) -> Result<()> {
    let Some(record) = task_state.ledger.stages.get(&number) else { return Ok(()) };
    let carry = stage::carry(
        task_state.stage(number)?,
        &task_state.task.key.stage_branch(number),
        &record.position,
        &record.note,
        &record.declared,
    );
    files::write_json(&task_state.folder().join(format!("carry/stage-{number}.json")), &carry)
}

step!(StageMap, "stage-map", Read, Stages, |self, call| {
    stage_map_outcome(&TaskState::of(&call, &self.task.key).await?, "")
});

step!(StageReady, "stage-ready", Write, Stages, |self, call| {
    let mut task_state = TaskState::of(&call, &self.target.task.key).await?;
    let stage = task_state.stage(self.target.stage)?.number;
    task_state.record(&call, "prepared", vec![Fact::Prepared { stage }]).await?;
    Ok(stage_map_outcome(&task_state, &format!("The preparations of stage {stage} are made.\n"))?
        .then(task_state.build_command()))
});

fn blocker_lines(blockers: &[Blocker]) -> String {
    blockers.iter().map(|blocker| format!("\n  {} {}", blocker.id, blocker.summary)).collect()
}

step!(StageDone, "stage-done", Write, Stages, |self, call| {
    let (task_state, number) = (TaskState::of(&call, &self.target.task.key).await?, self.target.stage);
    let status = task_state.ledger.status(task_state.stage(number)?);
    let Some(run) = task_state.open_run().filter(|run| matches!(run.spec.work, Work::Build(_))) else {
        if status != StageStatus::Done {
            let blockers =
                blocker_lines(task_state.ledger.stages.get(&number).map_or(&[], |record| &record.blockers));
            let why =
                format!("stage {number} is {status}, and has not passed its gates and verifiers{blockers}");
            let implement = task_state.run_command(TaskType::Implementation);
            return Err(Error::new(Kind::Refused, why)
                .hint(format!("Run `{implement}`, or for work of your own use `okstra stage-close`.")));
        }
        return export_carry(&task_state, number)
            .and_then(|()| stage_map_outcome(&task_state, &format!("Stage {number} is done.\n")));
    };
    let turn = call.app.turn(&run.id).await?;
    let latest = turn.progress.workflow.stages().and_then(|state| state.latest_scope_of(number));
    let mut turn = turn.at(latest.unwrap_or_default());
    run_step_if_ready(&mut turn, StageStep::Finish).await?;
    if turn.progress.ledger.stages.get(&number).is_none_or(|record| record.status != StageStatus::Done) {
        let blockers = match turn.view().decision().filter(|_| turn.view().gates().is_some()) {
            Some(RoundDecision::Correct { blockers } | RoundDecision::Fail { blockers, .. }) => {
                blocker_lines(&blockers)
            }
            Some(RoundDecision::Pass) | None => String::new(),
        };
        return Err(out_of_order(
            &turn.progress,
            format!("stage {number} has not passed its gates and verifiers{blockers}"),
        ));
    }
    let answer = stage_map_outcome(
        &TaskState { ledger: turn.progress.ledger.clone(), ..task_state },
        &format!("Stage {number} is done.\n"),
    )?;
    Ok(StepOutcome { next: due_command(&turn.progress), ..answer })
});

impl StageClose {
    async fn facts(&self, call: &Call, task_state: &TaskState) -> Result<Vec<Fact>> {
        let (number, ledger) = (self.target.stage, &task_state.ledger);
        let (stage, git, name) = (task_state.stage(number)?, task_state.git(call), self.from_commit.clone());
        let lookup = git.clone();
        let head = blocking(move || lookup.require_commit(&name, "--from-commit")).await?;
        let recorded = ledger.stages.get(&number).map(|record| record.position.clone());
        let refuse = |why: String, hint: &str| Err(Error::new(Kind::Refused, why).hint(hint));
        match ledger.status(stage) {
            StageStatus::Done if recorded.as_ref().is_some_and(|at| at.head == head) => return Ok(Vec::new()),
            StageStatus::Done => {
                return refuse(
                    format!("stage {number} is done at another commit"),
                    "Reopen it first, or use `okstra git-reconcile`.",
                );
            }
            StageStatus::Cancelled => {
                return refuse(
                    format!("stage {number} is cancelled"),
                    "Add a new stage to the plan instead.",
                );
            }
            StageStatus::Failed if self.supersede_failed.as_ref().is_none_or(|why| why.trim().is_empty()) => {
                return refuse(
                    format!("stage {number} failed"),
                    "Say why this commit resolves it, with --supersede-failed WHY.",
                );
            }
            StageStatus::Pending | StageStatus::Started | StageStatus::Failed => {}
        }
        let Some(built_on) = ledger.foundation(&task_state.plan()?.plan, stage) else {
            return refuse(
                format!("stage {number} depends on a stage that is not done"),
                "Finish or close that one first.",
            );
        };
        let (branch, new_head, wanted) =
            (task_state.task.key.stage_branch(number), head.clone(), built_on.clone());
        let base = blocking(move || {
            if let Some(missing) =
                wanted.iter().find(|commit| !git.contains(&new_head, commit).unwrap_or(false))
            {
                return Err(Error::new(
                    Kind::Refused,
                    format!("that commit does not contain {missing}, which stage {number} is built on"),
                )
                .hint("Merge or rebase it onto that first."));
            }
            git.keep_commit(&format!("stages/closed-{new_head}"), &new_head)?;
            git.publish_branch(&branch, &new_head)?;
            Ok(recorded
                .map(|at| at.base)
                .filter(|base| git.contains(&new_head, base).unwrap_or(false))
                .unwrap_or(wanted[0].clone()))
        })
        .await?;
        let why = self
            .supersede_failed
            .as_ref()
            .map(|why| format!(": {}", Secrets::of(&call.env).hide(why)))
            .unwrap_or_default();
        let started = Fact::StageStarted {
            stage: number,
            position: Position { base, head: head.clone(), built_on, other_tip: None },
        };
        Ok(vec![
            started,
            Fact::StageDone {
                stage: number,
                head,
                note: format!("Closed by the user, without okstra's gates{why}"),
                declared: Vec::new(),
            },
        ])
    }
}

step!(StageClose, "stage-close", Write, Stages, |self, call| {
    let mut task_state = TaskState::of(&call, &self.target.task.key).await?;
    task_state.require_idle()?;
    let saved = kept_worktrees::release_kept_worktrees(&call.app, &task_state.runs, &call.env).await?;
    let saved: String = saved
        .iter()
        .map(|reference| format!("A failed run's uncommitted work was saved under {reference}.\n"))
        .collect();
    let facts = self
        .facts(&call, &task_state)
        .await
        .map_err(|error| error.reworded(|message| format!("{saved}{message}")))?;
    task_state.record(&call, "stage-closed", facts).await?;
    export_carry(&task_state, self.target.stage)?;
    Ok(stage_map_outcome(
        &task_state,
        &format!("{saved}Stage {} is done at your commit.\n", self.target.stage),
    )?
    .then(task_state.build_command()))
});

step!(StageReopen, "stage-reopen", Write, Stages, |self, call| {
    let (mut task_state, number) = (TaskState::of(&call, &self.target.task.key).await?, self.target.stage);
    task_state.require_idle()?;
    let is_reopened = task_state
        .ledger
        .stages
        .get(&number)
        .is_some_and(|record| record.status == StageStatus::Started && record.reopened_at.is_some());
    match task_state.ledger.status(task_state.stage(number)?) {
        _ if self.reason.trim().is_empty() => {
            return Err(Error::new(Kind::Usage, "--reason is empty")
                .hint("Say what is wrong. It is passed to the executor."));
        }
        StageStatus::Done => {
            let evidence = self
                .evidence
                .as_ref()
                .map(|path| call.read_text(path, "the evidence", limits::RESULT_BYTES))
                .transpose()?;
            let evidence = evidence
                .map(|text| format!("\n\nEvidence:\n{}", &text[..text.floor_char_boundary(8000)]))
                .unwrap_or_default();
            let reason = Secrets::of(&call.env).hide(&format!("{}{evidence}", self.reason.trim()));
            task_state
                .record(&call, "stage-reopened", vec![Fact::StageReopened { stage: number, reason }])
                .await?;
        }
        _ if is_reopened => {}
        status => {
            return Err(Error::new(
                Kind::Refused,
                format!("stage {number} is {status}, and only a done stage can be reopened"),
            )
            .hint(format!("See `okstra stage-map {}`.", task_state.key())));
        }
    }
    Ok(stage_map_outcome(&task_state, &format!("Stage {number} is reopened.\n"))?
        .then(task_state.build_command()))
});

//! The commands that read the ledger of stages, and write to it by hand.

use std::path::PathBuf;

use serde_json::json;

use super::{plans, stage};
use crate::engine::build::ledger::{Fact, Position, StageStatus};
use crate::engine::build::stage::{Blocker, Decision};
use crate::engine::build::work::Work;
use crate::engine::progress::Step;
use crate::engine::task::TaskType;
use crate::ops::Call;
use crate::ops::dossier::{Dossier, Key};
use crate::ops::due::{due_command, out_of_order};
use crate::ops::registry::{Registry, params};
use crate::ops::step::{StepOutcome, step};
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::{blocking, files, limits, text};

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

    pub struct OneStage {
        #[command(flatten)]
        #[serde(flatten)]
        pub task: Key,
        #[arg(long, value_name = "N", required = true)]
        pub stage: u32,
    }

    /// Say that a stage's preparations have been made
    pub struct StageReady {
        #[command(flatten)]
        #[serde(flatten)]
        pub which: OneStage,
    }

    /// Settle a stage whose gates and verifiers have passed. A run that the daemon drives does this itself
    pub struct StageDone {
        #[command(flatten)]
        #[serde(flatten)]
        pub which: OneStage,
    }

    /// Mark a stage done at a commit that you made by other means
    pub struct StageClose {
        #[command(flatten)]
        #[serde(flatten)]
        pub which: OneStage,
        #[arg(long, value_name = "SHA", required = true)]
        pub from_commit: String,
        /// For a failed stage: why this commit settles it
        #[arg(long, value_name = "WHY")]
        pub supersede_failed: Option<String>,
    }

    /// Reopen a done stage. When it is done again, the stages that depend on it are rebased
    pub struct StageReopen {
        #[command(flatten)]
        #[serde(flatten)]
        pub which: OneStage,
        /// What is wrong. The executor is told
        #[arg(long, value_name = "WHY", required = true)]
        pub reason: String,
        /// A report or another file that shows it
        #[arg(long, value_name = "REPORT")]
        pub evidence: Option<PathBuf>,
    }
}

fn map(dossier: &Dossier, said: &str) -> Result<StepOutcome> {
    let (ledger, key) = (&dossier.ledger, &dossier.task.key);
    let (mut stages, mut rows) =
        (Vec::new(), vec![["Stage", "Status", "Needs", "Head", "Title"].map(String::from).to_vec()]);
    for stage in &dossier.plan()?.plan.stages {
        let position = ledger.stages.get(&stage.number).map(|record| &record.position);
        stages.push(json!({
            "number": stage.number, "title": stage.title, "dependsOn": stage.depends_on,
            "status": ledger.status(stage), "branch": position.map(|_| key.stage_branch(stage.number)),
            "baseCommit": position.map(|at| &at.base), "headCommit": position.map(|at| &at.head),
        }));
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
    let export = |number| plans::export_path(&dossier.task.root, key, number);
    let (source, latest) = (ledger.source_plan.unwrap_or(ledger.plans.len()), ledger.plans.len());
    let details = json!({"stages": stages, "sourcePlan": export(source), "latestPlan": export(latest),
        "anchor": ledger.anchor});
    Ok(StepOutcome::new(format!("{said}{}", text::table(&rows)), details))
}

fn export_carry(dossier: &Dossier, number: u32) -> Result<()> {
    let Some(record) = dossier.ledger.stages.get(&number) else { return Ok(()) };
    let carry = stage::carry(
        dossier.stage(number)?,
        &dossier.task.key.stage_branch(number),
        &record.position,
        &record.note,
        &record.declared,
    );
    files::write_json(&dossier.folder().join(format!("carry/stage-{number}.json")), &carry)
}

step!(StageMap, "stage-map", Read, |self, call| { map(&Dossier::of(&call, &self.task.key).await?, "") });

step!(StageReady, "stage-ready", Write, |self, call| {
    let mut dossier = Dossier::of(&call, &self.which.task.key).await?;
    let stage = dossier.stage(self.which.stage)?.number;
    dossier.record(&call, "prepared", vec![Fact::Prepared { stage }]).await?;
    Ok(map(&dossier, &format!("The preparations of stage {stage} are made.\n"))?
        .then(dossier.build_command()))
});

fn listed(blockers: &[Blocker]) -> String {
    blockers.iter().map(|blocker| format!("\n  {} {}", blocker.id, blocker.summary)).collect()
}

step!(StageDone, "stage-done", Write, |self, call| {
    let (dossier, number) = (Dossier::of(&call, &self.which.task.key).await?, self.which.stage);
    let status = dossier.ledger.status(dossier.stage(number)?);
    let Some(run) = dossier.open_run().filter(|run| matches!(run.spec.work, Work::Build(_))) else {
        if status != StageStatus::Done {
            let blockers = listed(dossier.ledger.stages.get(&number).map_or(&[], |record| &record.blockers));
            let why =
                format!("stage {number} is {status}, and has not passed its gates and verifiers{blockers}");
            let implement = dossier.run_command(TaskType::Implementation);
            return Err(Error::new(Kind::Refused, why)
                .hint(format!("Run `{implement}`, or for work of your own use `okstra stage-close`.")));
        }
        return export_carry(&dossier, number)
            .and_then(|()| map(&dossier, &format!("Stage {number} is done.\n")));
    };
    let mut turn = call.app.turn(&run.id).await?;
    turn.progress.scope = turn.progress.latest_scope_of(number).unwrap_or_default();
    if turn.progress.is_due(Step::FinishStage) {
        stage::settle(&turn).await?;
        turn.reload().await?;
    } else if turn.progress.ledger.stages.get(&number).is_none_or(|record| record.status != StageStatus::Done)
    {
        let blockers =
            match turn.progress.decision().filter(|_| turn.progress.gates.contains_key(&turn.progress.scope))
            {
                Some(Decision::Correct { blockers } | Decision::Fail { blockers, .. }) => listed(&blockers),
                Some(Decision::Pass) | None => String::new(),
            };
        return Err(out_of_order(
            &turn.progress,
            format!("stage {number} has not passed its gates and verifiers{blockers}"),
        ));
    }
    let answer = map(
        &Dossier { ledger: turn.progress.ledger.clone(), ..dossier },
        &format!("Stage {number} is done.\n"),
    )?;
    Ok(StepOutcome { next: due_command(&turn.progress), ..answer })
});

impl StageClose {
    async fn facts(&self, call: &Call, dossier: &Dossier) -> Result<Vec<Fact>> {
        let (number, ledger) = (self.which.stage, &dossier.ledger);
        let (stage, git, name) = (dossier.stage(number)?, dossier.git(call), self.from_commit.clone());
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
                    "Say why this commit settles it, with --supersede-failed WHY.",
                );
            }
            StageStatus::Pending | StageStatus::Started | StageStatus::Failed => {}
        }
        let Some(built_on) = ledger.foundation(&dossier.plan()?.plan, stage) else {
            return refuse(
                format!("stage {number} depends on a stage that is not done"),
                "Finish or close that one first.",
            );
        };
        let (branch, to, wanted) = (dossier.task.key.stage_branch(number), head.clone(), built_on.clone());
        let base = blocking(move || {
            if let Some(lacking) = wanted.iter().find(|commit| !git.contains(&to, commit).unwrap_or(false)) {
                return Err(Error::new(
                    Kind::Refused,
                    format!("that commit does not contain {lacking}, which stage {number} is built on"),
                )
                .hint("Merge or rebase it onto that first."));
            }
            git.keep_commit(&format!("stages/closed-{to}"), &to)?;
            git.publish_branch(&branch, &to)?;
            Ok(recorded
                .map(|at| at.base)
                .filter(|base| git.contains(&to, base).unwrap_or(false))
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

step!(StageClose, "stage-close", Write, |self, call| {
    let mut dossier = Dossier::of(&call, &self.which.task.key).await?;
    dossier.require_idle()?;
    let saved = stage::release_kept_worktrees(&call.app, &dossier.runs, &call.env).await?;
    let saved: String = saved
        .iter()
        .map(|reference| format!("A failed run's uncommitted work was saved under {reference}.\n"))
        .collect();
    let facts = self
        .facts(&call, &dossier)
        .await
        .map_err(|error| Error { message: format!("{saved}{}", error.message), ..error })?;
    dossier.record(&call, "stage-closed", facts).await?;
    export_carry(&dossier, self.which.stage)?;
    Ok(map(&dossier, &format!("{saved}Stage {} is done at your commit.\n", self.which.stage))?
        .then(dossier.build_command()))
});

step!(StageReopen, "stage-reopen", Write, |self, call| {
    let (mut dossier, number) = (Dossier::of(&call, &self.which.task.key).await?, self.which.stage);
    dossier.require_idle()?;
    let is_reopened = dossier
        .ledger
        .stages
        .get(&number)
        .is_some_and(|record| record.status == StageStatus::Started && record.reopened_at.is_some());
    match dossier.ledger.status(dossier.stage(number)?) {
        _ if self.reason.trim().is_empty() => {
            return Err(
                Error::new(Kind::Usage, "--reason is empty").hint("Say what is wrong: the executor is told.")
            );
        }
        StageStatus::Done => {
            let shown = self
                .evidence
                .as_ref()
                .map(|path| call.read_text(path, "the evidence", limits::RESULT_BYTES))
                .transpose()?;
            let shown = shown
                .map(|text| format!("\n\nEvidence:\n{}", &text[..text.floor_char_boundary(8000)]))
                .unwrap_or_default();
            let reason = Secrets::of(&call.env).hide(&format!("{}{shown}", self.reason.trim()));
            dossier
                .record(&call, "stage-reopened", vec![Fact::StageReopened { stage: number, reason }])
                .await?;
        }
        _ if is_reopened => {}
        status => {
            return Err(Error::new(
                Kind::Refused,
                format!("stage {number} is {status}, and only a done stage is reopened"),
            )
            .hint(format!("See `okstra stage-map {}`.", dossier.key())));
        }
    }
    Ok(map(&dossier, &format!("Stage {number} is reopened.\n"))?.then(dossier.build_command()))
});

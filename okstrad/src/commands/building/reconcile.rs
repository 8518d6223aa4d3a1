//! `okstra git-reconcile`: records which commits replaced those that were rebased, amended or squashed.

use std::path::PathBuf;

use crate::commands::selector::Selector;
use crate::commands::step_outcome::{StepOutcome, step};
use crate::commands::task_state::TaskState;
use crate::engine::ledger::{Fact, Ledger, Position, StageStatus};
use crate::engine::task::{TaskKey, WorkCategory};
use crate::git::Git;
use crate::operation::call::Call;
use crate::operation::registry::{Registry, params};
use crate::support::blocking;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::workflows::stages::stale_commits::{Freshness, StageCommit, anchor_is_stale, same_change, survey};

pub fn register(registry: &mut Registry) {
    registry.add::<Reconcile>();
}

params! {
    /// Find recorded commits that a rebase, amend or squash made stale, and record what replaced them
    pub struct Reconcile {
        /// The task. Default: the task of the project's latest run
        #[arg(value_name = "KEY")]
        pub key: Option<String>,
        /// Only report. This is the default. It exits 1 if anything is stale
        #[arg(long, conflicts_with_all = ["apply", "reset_anchor"])]
        pub check: bool,
        /// Print text, as it does without --json
        #[arg(long)]
        pub text: bool,
        /// Record every replacement with an identical patch, or the one named by --stage and --use-ref
        #[arg(long)]
        pub apply: bool,
        #[arg(long, value_name = "N")]
        pub stage: Option<u32>,
        #[arg(long, value_name = "REF", requires_all = ["apply", "stage"])]
        pub use_ref: Option<String>,
        /// Make this the task's anchor (base commit). The next implementation run rebases the stages onto it
        #[arg(long, value_name = "REF")]
        pub reset_anchor: Option<String>,
        /// Name the task by a folder of one of its runs
        #[arg(long, value_name = "DIR")]
        pub plan_run_root: Option<PathBuf>,
        /// Name the task by the parts of its key, with --task-group and --task-id
        #[arg(long)]
        pub project_id: Option<String>,
        #[arg(long)]
        pub task_group: Option<String>,
        #[arg(long)]
        pub task_id: Option<String>,
        /// Refuse unless the task has this category
        #[arg(long)]
        pub work_category: Option<WorkCategory>,
    }
}

outputs! {
    pub struct Reconciliation {
        pub ok: bool,
        pub stale: bool,
        pub anchor: AnchorCommit,
        pub stages: Vec<StageCommit>,
        pub warnings: Vec<String>,
    }

    pub struct AnchorCommit {
        pub commit: Option<String>,
        pub stale: bool,
    }
}

/// Fails if a recorded commit is stale, so that a run stops before it changes anything in git.
pub fn require_fresh(git: &Git, task_state: &TaskState, ledger: &Ledger) -> Result<()> {
    let stale = survey(git, &task_state.task.key, ledger)?
        .into_iter()
        .filter(|row| row.status != Freshness::Current)
        .map(|row| format!("stage {}", row.stage));
    let stale: Vec<_> = stale.chain(anchor_is_stale(git, ledger)?.then(|| "the anchor".into())).collect();
    let refusal = Error::new(
        Kind::Refused,
        format!(
            "the recorded commit of {} is stale: its history was changed outside okstra",
            stale.join(" and ")
        ),
    );
    if stale.is_empty() {
        Ok(())
    } else {
        Err(refusal
            .hint(format!("Nothing was changed. See `okstra git-reconcile {} --check`.", task_state.key())))
    }
}

impl Reconcile {
    /// clap checks these conflicts on the command line, but API calls bypass it.
    fn validate(&self) -> Result<()> {
        let usage = |why: &str| Err(Error::new(Kind::Usage, why).hint("See `okstra git-reconcile --help`."));
        if self.check && (self.apply || self.reset_anchor.is_some()) {
            return usage("--check only reports, so it takes no --apply or --reset-anchor");
        }
        if self.use_ref.is_some() && !(self.apply && self.stage.is_some()) {
            return usage("--use-ref needs --apply and --stage");
        }
        Ok(())
    }

    async fn task_state(&self, call: &Call) -> Result<TaskState> {
        let parts = [
            self.project_id.as_ref().filter(|_| self.task_group.is_some()),
            self.task_group.as_ref(),
            self.task_id.as_ref(),
        ];
        let key = match self.key.clone().or(self
            .task_id
            .as_ref()
            .map(|_| parts.into_iter().flatten().cloned().collect::<Vec<_>>().join(":")))
        {
            Some(key) => key,
            None => Selector { run: None, run_manifest: self.plan_run_root.clone() }
                .resolve(call)
                .await?
                .task
                .to_string(),
        };
        let task_state = TaskState::of(call, &key).await?;
        match self.work_category.filter(|category| {
            *category != task_state.task.category && task_state.task.category != WorkCategory::Unknown
        }) {
            Some(other) => Err(Error::new(
                Kind::Refused,
                format!("the task's category is {}, not {other}", task_state.task.category),
            )
            .hint("Check that this is the task that you mean.")),
            None => task_state.plan().map(drop).map(|()| task_state),
        }
    }

    /// Returns the facts to record, and any warnings.
    fn find_replacements(
        &self,
        git: &Git,
        key: &TaskKey,
        ledger: &Ledger,
    ) -> Result<(Vec<Fact>, Vec<String>)> {
        let (mut facts, mut warnings) = (Vec::new(), Vec::new());
        let anchor =
            self.reset_anchor.as_ref().map(|name| git.require_commit(name, "--reset-anchor")).transpose()?;
        facts.extend(anchor.clone().map(|commit| Fact::Anchored { commit }));
        let anchor = anchor.or(ledger.anchor.clone()).unwrap_or_default();
        let rows = survey(git, key, ledger)?;
        if let Some(stage) =
            self.stage.filter(|stage| self.apply && rows.iter().all(|row| row.stage != *stage))
        {
            return Err(Error::new(Kind::NotFound, format!("stage {stage} has no recorded commit"))
                .hint("For work of your own, use `okstra stage-close`."));
        }
        for row in
            rows.into_iter().filter(|row| self.apply && self.stage.is_none_or(|stage| stage == row.stage))
        {
            let Some(record) = ledger.stages.get(&row.stage) else { continue };
            let old = &record.position;
            let named =
                self.use_ref.as_ref().map(|name| git.require_commit(name, "--use-ref")).transpose()?;
            let (base, head) = match (named, row.matched_base.zip(row.matched)) {
                (Some(head), _) if git.contains(&head, &old.head)? => (old.base.clone(), head),
                (Some(head), _)
                    if git.contains(&head, &old.base)?
                        && !git.contains(&old.base, &head)?
                        && same_change(git, old, &head)?.is_none() =>
                {
                    (old.base.clone(), head)
                }
                (Some(head), _) => match same_change(git, old, &head)?.filter(|(_, found)| *found == head) {
                    Some(range) => range,
                    None => (
                        git.run(&["merge-base", &head, &anchor])
                            .or_else(|_| git.require_commit(&format!("{head}^"), "the parent of"))?,
                        head,
                    ),
                },
                (None, Some(range)) => range,
                (None, None) => continue,
            };
            if !git.contains(&head, &anchor)? {
                warnings.push(format!(
                    "the new head of stage {} does not contain the task's anchor {anchor}",
                    row.stage
                ));
            }
            git.keep_commit(&format!("stages/reconciled-{head}"), &head)?;
            let other_tip = row.branch_tip.filter(|tip| *tip != head);
            if record.status == StageStatus::Done || head != old.head {
                facts.push(Fact::StageMoved {
                    stage: row.stage,
                    position: Position { base, head, built_on: old.built_on.clone(), other_tip },
                });
            }
        }
        Ok((facts, warnings))
    }
}

step!(Reconcile, "git-reconcile", Write, Reconciliation, |self, call| {
    self.validate()?;
    let mut task_state = self.task_state(&call).await?;
    let mut warnings = Vec::new();
    if self.apply || self.reset_anchor.is_some() {
        task_state.require_idle()?;
        let (git, key, ledger, params) =
            (task_state.git(&call), task_state.task.key.clone(), task_state.ledger.clone(), self.clone());
        let (facts, new_warnings) = blocking(move || params.find_replacements(&git, &key, &ledger)).await?;
        task_state.record(&call, "reconciled", facts).await?;
        warnings = new_warnings;
    }
    let (git, key, ledger) = (task_state.git(&call), task_state.task.key.clone(), task_state.ledger.clone());
    let (rows, anchor_stale) =
        blocking(move || Ok((survey(&git, &key, &ledger)?, anchor_is_stale(&git, &ledger)?))).await?;
    let key = task_state.key();
    let line = |row: &StageCommit| match (row.status, &row.matched) {
        (Freshness::Current, _) => format!("stage {}: current", row.stage),
        (_, Some(matched)) => format!(
            "stage {}: stale; {matched} makes the identical change. To record it: okstra git-reconcile {key} --apply",
            row.stage
        ),
        (_, None) => format!(
            "stage {0}: stale; its branch now makes a different change. Name the commit that replaced it: okstra git-reconcile {key} --apply --stage {0} --use-ref REF",
            row.stage
        ),
    };
    let anchor_line = if anchor_stale {
        format!(
            "anchor: stale; none of your branches contains it. Name the commit that replaced it: okstra git-reconcile {key} --reset-anchor REF"
        )
    } else {
        "anchor: current".into()
    };
    let lines: Vec<_> = [anchor_line]
        .into_iter()
        .chain(rows.iter().map(line))
        .chain(warnings.iter().map(|warning| format!("warning: {warning}")))
        .collect();
    let stale = anchor_stale || rows.iter().any(|row| row.status != Freshness::Current);
    // An explicitly requested change has succeeded, even if other commits are still stale.
    let is_explicit = self.use_ref.is_some() || self.reset_anchor.is_some();
    let anchor = AnchorCommit { commit: task_state.ledger.anchor, stale: anchor_stale };
    let details = Reconciliation { ok: !stale, stale, anchor, stages: rows, warnings };
    Ok(StepOutcome::new(lines.join("\n"), details).failing_if(stale && !is_explicit))
});

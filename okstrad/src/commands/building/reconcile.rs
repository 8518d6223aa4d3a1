//! Finds recorded commits that a rebase, an amend or a squash outside okstra made stale, and records their successors.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use crate::commands::call::Call;
use crate::commands::registry::{Registry, params};
use crate::commands::selector::Selector;
use crate::commands::step_outcome::{StepOutcome, step};
use crate::commands::task_state::TaskState;
use crate::engine::keyword::keywords;
use crate::engine::ledger::{Fact, Ledger, Position, StageRecord, StageStatus};
use crate::engine::task::{TaskKey, WorkCategory};
use crate::git::Git;
use crate::support::blocking;
use crate::support::error::{Error, Kind, Result};

/// How far down a branch a stage's change is looked for.
const COMMITS_SEARCHED: &str = "60";

pub fn register(registry: &mut Registry) {
    registry.add::<Reconcile>();
}

params! {
    /// Find recorded commits that a rebase, amend or squash made stale, and record what replaced them
    pub struct Reconcile {
        /// The task. Default: that of the project's latest run
        #[arg(value_name = "KEY")]
        pub key: Option<String>,
        /// Only report. This is the default. It exits 1 if anything is stale
        #[arg(long, conflicts_with_all = ["apply", "reset_anchor"])]
        pub check: bool,
        /// Print text, as it does without --json
        #[arg(long)]
        pub text: bool,
        /// Record every identical patch, or with --stage and --use-ref the commit that you name
        #[arg(long)]
        pub apply: bool,
        #[arg(long, value_name = "N")]
        pub stage: Option<u32>,
        #[arg(long, value_name = "REF", requires_all = ["apply", "stage"])]
        pub use_ref: Option<String>,
        /// Make this the task's anchor. The next implementation run rebases the stages onto it
        #[arg(long, value_name = "REF")]
        pub reset_anchor: Option<String>,
        /// Name the task by a folder of one of its runs
        #[arg(long, value_name = "DIR")]
        pub plan_run_root: Option<PathBuf>,
        /// Or by the parts of its key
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

keywords! {
    pub enum Standing {
        Current = "current",
        /// Stale, and another commit makes the identical change.
        Matched = "matched",
        /// Stale, and only the user can say what replaced it.
        NeedsRef = "needs-ref",
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    stage: u32,
    status: Standing,
    branch: String,
    recorded: String,
    branch_tip: Option<String>,
    matched: Option<String>,
    #[serde(skip)]
    matched_base: Option<String>,
}

/// The range that ends at `tip` and makes the same change, or else one such commit below it.
fn same_change(git: &Git, old: &Position, tip: &str) -> Result<Option<(String, String)>> {
    if git.commit(&old.head)?.is_none() || git.commit(&old.base)?.is_none() {
        return Ok(None);
    }
    let wanted = git.patch_digest(&old.base, &old.head)?;
    let listing = git.run(&["rev-list", "--first-parent", "--max-count", COMMITS_SEARCHED, tip, "--"])?;
    let line: Vec<_> = listing.lines().collect();
    let ranges = line
        .iter()
        .skip(1)
        .map(|base| (*base, line[0]))
        .chain(line.windows(2).skip(1).map(|pair| (pair[1], pair[0])));
    for (base, head) in ranges {
        if git.patch_digest(base, head)? == wanted {
            return Ok(Some((base.into(), head.into())));
        }
    }
    Ok(None)
}

/// The branches and tags that hold a commit, one to a line. None if the commit is gone.
fn holders(git: &Git, commit: &str) -> Result<String> {
    if git.commit(commit)?.is_none() {
        return Ok(String::new());
    }
    git.run(&[
        "for-each-ref",
        "--format=%(refname)",
        "--contains",
        commit,
        "refs/heads",
        "refs/remotes",
        "refs/tags",
    ])
}

fn survey(git: &Git, key: &TaskKey, ledger: &Ledger) -> Result<Vec<Row>> {
    let live = ledger.plan().into_iter().flat_map(|stored| stored.plan.live_stages());
    let row = |(stage, record): (u32, &StageRecord)| {
        let at = &record.position;
        let branch = key.stage_branch(stage);
        let tip = git.branch_tip(&branch)?;
        let was_added_to = tip.as_ref().map(|tip| git.contains(tip, &at.head)).transpose()?.unwrap_or(false);
        // With its branch deleted, the work may have been merged or squashed into the user's own.
        let is_current = match &tip {
            // What the user adds to an unfinished stage is judged with it. Added to a done one, it would be left out.
            Some(tip) => {
                *tip == at.head
                    || at.other_tip.as_ref() == Some(tip)
                    || (was_added_to && record.status != StageStatus::Done)
            }
            None => at.head == at.base || !holders(git, &at.head)?.is_empty(),
        };
        let found = if is_current || was_added_to {
            None
        } else {
            same_change(git, at, tip.as_deref().unwrap_or("HEAD"))?
        };
        let status = if is_current {
            Standing::Current
        } else {
            found.as_ref().map_or(Standing::NeedsRef, |_| Standing::Matched)
        };
        let (matched_base, matched) = found.unzip();
        Ok(Row { stage, status, branch, recorded: at.head.clone(), branch_tip: tip, matched, matched_base })
    };
    live.filter_map(|stage| Some((stage.number, ledger.stages.get(&stage.number)?))).map(row).collect()
}

/// Whether none of the user's own branches or tags holds the anchor any more.
fn anchor_is_stale(git: &Git, ledger: &Ledger) -> Result<bool> {
    let Some(anchor) = &ledger.anchor else { return Ok(false) };
    Ok(holders(git, anchor)?.lines().all(|name| name.contains("/okstra/"))
        && !git.contains("HEAD", anchor).unwrap_or(false))
}

/// Stops a run before it touches git.
pub fn require_fresh(git: &Git, task_state: &TaskState, ledger: &Ledger) -> Result<()> {
    let stale = survey(git, &task_state.task.key, ledger)?
        .into_iter()
        .filter(|row| row.status != Standing::Current)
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
    /// The command line checks this itself, and the API does not.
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

    /// The facts to record, and warnings.
    fn decide(&self, git: &Git, key: &TaskKey, ledger: &Ledger) -> Result<(Vec<Fact>, Vec<String>)> {
        let (mut facts, mut warnings) = (Vec::new(), Vec::new());
        let anchor =
            self.reset_anchor.as_ref().map(|name| git.require_commit(name, "--reset-anchor")).transpose()?;
        facts.extend(anchor.clone().map(|commit| Fact::Anchored { commit }));
        let (anchor, rows) =
            (anchor.or(ledger.anchor.clone()).unwrap_or_default(), survey(git, key, ledger)?);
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
            let (old, named) = (
                &record.position,
                self.use_ref.as_ref().map(|name| git.require_commit(name, "--use-ref")).transpose()?,
            );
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

step!(Reconcile, "git-reconcile", Write, |self, call| {
    self.validate()?;
    let mut task_state = self.task_state(&call).await?;
    let mut warnings = Vec::new();
    if self.apply || self.reset_anchor.is_some() {
        task_state.require_idle()?;
        let (git, key, ledger, asked) =
            (task_state.git(&call), task_state.task.key.clone(), task_state.ledger.clone(), self.clone());
        let (facts, said) = blocking(move || asked.decide(&git, &key, &ledger)).await?;
        task_state.record(&call, "reconciled", facts).await?;
        warnings = said;
    }
    let (git, key, ledger) = (task_state.git(&call), task_state.task.key.clone(), task_state.ledger.clone());
    let (rows, anchor_stale) =
        blocking(move || Ok((survey(&git, &key, &ledger)?, anchor_is_stale(&git, &ledger)?))).await?;
    let key = task_state.key();
    let line = |row: &Row| match (row.status, &row.matched) {
        (Standing::Current, _) => format!("stage {}: current", row.stage),
        (_, Some(matched)) => format!(
            "stage {}: stale; {matched} makes the identical change. To record it: okstra git-reconcile {key} --apply",
            row.stage
        ),
        (_, None) => format!(
            "stage {0}: stale; its branch now makes another change. Name its successor: okstra git-reconcile {key} --apply --stage {0} --use-ref REF",
            row.stage
        ),
    };
    let of_anchor = if anchor_stale {
        format!(
            "anchor: stale; none of your branches holds it. Name its successor: okstra git-reconcile {key} --reset-anchor REF"
        )
    } else {
        "anchor: current".into()
    };
    let lines: Vec<_> = [of_anchor]
        .into_iter()
        .chain(rows.iter().map(line))
        .chain(warnings.iter().map(|warning| format!("warning: {warning}")))
        .collect();
    let stale = anchor_stale || rows.iter().any(|row| row.status != Standing::Current);
    // A change that was asked for by name has succeeded, whatever else is still stale.
    let was_named = self.use_ref.is_some() || self.reset_anchor.is_some();
    let anchor = json!({"commit": task_state.ledger.anchor, "stale": anchor_stale});
    let details =
        json!({"ok": !stale, "stale": stale, "anchor": anchor, "stages": rows, "warnings": warnings});
    Ok(StepOutcome::new(lines.join("\n"), details).failing_if(stale && !was_named))
});

//! `okstra plan import`, `okstra plan show` and `okstra approve`.

use std::path::{Path, PathBuf};

use super::approval::{self, Proposal};
use crate::commands::step_outcome::{StepOutcome, step};
use crate::commands::task_lookup::Key;
use crate::commands::task_state::{TaskState, find_or_name_task};
use crate::contracts::readers;
use crate::engine::ledger::{Fact, Ledger, StoredPlan};
use crate::engine::planning::keys::unknown_keys;
use crate::engine::planning::plan::Plan;
use crate::engine::planning::review::{Item, PlanReview};
use crate::engine::planning::validate;
use crate::engine::task;
use crate::git::Git;
use crate::operation::call::Call;
use crate::operation::registry::{Registry, params};
use crate::runtime::exports::{plan_path, write_plan};
use crate::runtime::forecast::Forecast;
use crate::runtime::project_secrets;
use crate::store::events::Event;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::secrets::Secrets;
use crate::support::{blocking, limits};

pub fn register(registry: &mut Registry) {
    registry
        .group("plan", "Import your own plan, or show a task's plan")
        .add::<Import>()
        .add::<Show>()
        .add::<Approve>();
}

params! {
    /// Validate a plan and store it as the task's plan, creating the task if needed
    pub struct Import {
        #[command(flatten)]
        #[serde(flatten)]
        pub task: Key,
        /// The plan as JSON, or - for stdin
        #[arg(required = true)]
        pub file: PathBuf,
        /// The commit to build on. Default: HEAD
        #[arg(long, value_name = "REF")]
        pub base_ref: Option<String>,
        /// Let a stage marked user-bypass go without a failing test first. Can be repeated
        #[arg(long, value_name = "STAGE:REASON")]
        pub tdd_bypass: Vec<String>,
    }

    /// Print the task's latest plan, every command that it would run, and its digest
    pub struct Show {
        #[command(flatten)]
        #[serde(flatten)]
        pub task: Key,
    }

    /// Approve the task's plan, and so the commands in it. Any change voids the approval
    pub struct Approve {
        #[command(flatten)]
        #[serde(flatten)]
        pub task: Key,
        /// The digest of the plan that you read. Any other plan is refused. Default: the one last shown or imported
        #[arg(long)]
        pub digest: Option<String>,
        /// Let this file grow beyond the size limit, in this task. Can be repeated
        #[arg(long, value_name = "PATH")]
        pub waive_size: Vec<String>,
    }
}

outputs! {
    pub struct LatestPlan {
        pub task_key: String,
        pub digest: String,
        pub approved: bool,
        pub anchor: Option<String>,
        pub path: PathBuf,
        pub plan: Plan,
        pub items: Vec<Item>,
        pub bound_to_fail: Forecast,
    }

    pub struct Approval {
        pub digest: String,
        pub approved: bool,
    }
}

pub fn read_plan(call: &Call, path: &Path) -> Result<Plan> {
    read_plan_and_unknown_keys(call, path).map(|(plan, _)| plan)
}

fn read_plan_and_unknown_keys(call: &Call, path: &Path) -> Result<(Plan, Vec<String>)> {
    let invalid = |why: String| {
        Error::new(Kind::InvalidInput, format!("the plan {} cannot be read: {why}", path.display()))
            .hint("It must be one JSON object with `stages`.")
    };
    let secrets = Secrets::of(&call.env);
    let mut text = secrets.hide(&call.read_text(path, "the plan", limits::BRIEF_BYTES)?);
    secrets.restore_words(&mut text)?;
    let document = readers::json_object(&text, &["stages", "plan"]).map_err(invalid)?;
    let unknown = unknown_keys(&document).iter().map(ToString::to_string).collect();
    Ok((Plan::read(&document).map_err(invalid)?, unknown))
}

/// Hides the passwords that are typed only in the plan's commands, and keeps them for the runs of those.
async fn without_passwords(call: &Call, root: &Path, plan: Plan) -> Result<Plan> {
    if !project_secrets::keep_from_plan(&call.app.home, root, plan.commands())? {
        return Ok(plan);
    }
    let secrets = Secrets::of(&call.with_secrets_for_new_run(None, None).await?.env);
    let mut hidden: Plan = serde_json::from_str(&secrets.hide(&serde_json::to_string(&plan)?))?;
    secrets.restore_words(&mut hidden)?;
    Ok(hidden)
}

/// Parses each `--tdd-bypass "<stage>:<reason>"`.
pub fn parse_tdd_bypasses(call: &Call, values: &[String]) -> Result<Vec<Fact>> {
    let bypass = |text: &String| {
        let (stage, reason) = text.split_once(':').filter(|(_, reason)| !reason.trim().is_empty())?;
        Some(Fact::TddBypassed {
            stage: stage.trim().parse().ok()?,
            reason: Secrets::of(&call.env).hide(reason.trim()),
        })
    };
    let malformed = |text| {
        Error::new(Kind::Usage, format!("--tdd-bypass `{text}` is not \"<stage>:<reason>\""))
            .hint("Give the stage's number, a colon, and why.")
    };
    values.iter().map(|text| bypass(text).ok_or_else(|| malformed(text))).collect()
}

/// The commit that a plan is made against. It is never a snapshot, which may hold private files.
pub fn anchor_for(git: &Git, ledger: &Ledger, base: Option<String>, key: &str) -> Result<String> {
    match (ledger.anchor.clone().filter(|_| !ledger.stages.is_empty()), base) {
        (Some(anchor), Some(base)) if anchor != base => {
            Err(Error::new(Kind::Refused, "stages have already been built on a commit other than --base-ref")
                .hint(format!("To move them: `okstra git-reconcile {key} --reset-anchor REF`.")))
        }
        (Some(commit), _) | (None, Some(commit)) => Ok(commit),
        (None, None) => git.commit("HEAD")?.ok_or_else(|| {
            Error::new(Kind::Refused, "the repository has no commit to build on").hint("Make a first commit.")
        }),
    }
}

async fn show_latest_plan(call: &Call, task_state: &TaskState) -> Result<StepOutcome<LatestPlan>> {
    let Proposal { digest, text, forecast } = Proposal::load(call, task_state).await?;
    approval::record_shown(call, task_state, &digest).await?;
    let reports = task_state.reports(&mut call.app.store.read().await?).await?;
    let stored = task_state.plan()?;
    let approved = task_state.ledger.approval.as_ref() == Some(&digest);
    let path = plan_path(
        &task_state.task.root,
        &task_state.task.key,
        &task_state.ledger,
        task_state.ledger.plans.len(),
    );
    let details = LatestPlan {
        task_key: task_state.task.key.to_string(),
        digest: digest.clone(),
        approved,
        anchor: task_state.ledger.anchor.clone(),
        path,
        plan: stored.plan.clone(),
        items: stored.items.clone(),
        bound_to_fail: forecast,
    };
    let next = if approved {
        task_state.build_command()
    } else if let Some(question) = approval::blocking_question(&task_state.ledger, &reports) {
        approval::answer_required(task_state, &question).next_command
    } else {
        format!("okstra approve {} --digest {digest}", task_state.key())
    };
    Ok(StepOutcome::new(
        format!("{text}\nDigest {digest}, {}approved.", if approved { "" } else { "not " }),
        details,
    )
    .then(next))
}

step!(Import, "plan.import", Write, LatestPlan, |self, call| {
    let (plan, unknown_keys) = read_plan_and_unknown_keys(&call, &self.file)?;
    let repository = call.repository()?;
    let title = [&plan.title]
        .into_iter()
        .chain(plan.stages.first().map(|stage| &stage.title))
        .find(|title| !title.is_empty())
        .map(|title| task::title(title));
    let mut tx = call.app.store.read().await?;
    let (task, existing) =
        find_or_name_task(&mut tx, Some(&self.task.key), title.as_deref(), &repository.root).await?;
    drop(tx);
    existing.iter().try_for_each(TaskState::require_idle)?;

    let mut facts = parse_tdd_bypasses(&call, &self.tdd_bypass)?;
    let mut ledger = existing.as_ref().map(|task_state| task_state.ledger.clone()).unwrap_or_default();
    ledger.extend(facts.clone());
    let faults = [unknown_keys, validate::faults(&plan, &ledger)].concat();
    if !faults.is_empty() {
        return Err(Error::new(
            Kind::InvalidInput,
            format!("the plan is not valid:\n  {}", faults.join("\n  ")),
        )
        .hint("Fix those, and import it again. Nothing was stored."));
    }
    let plan = without_passwords(&call, &repository.root, plan).await?;
    let is_unchanged =
        ledger.plan().is_some_and(|stored| stored.plan == plan && stored.selection == ledger.selection);
    let git = Git::new(&repository.checkout, &call.env);
    let (before, base, key) = (ledger.clone(), self.base_ref.clone(), task.key.to_string());
    let anchor = blocking(move || {
        let base = base.map(|name| git.require_commit(&name, "--base-ref")).transpose()?;
        anchor_for(&git, &before, base.or(before.anchor.clone().filter(|_| is_unchanged)), &key)
    });
    facts.push(Fact::Anchored { commit: anchor.await? });
    if !is_unchanged {
        let PlanReview { plan, items, self_fix_spent, .. } = PlanReview::begin(plan, &ledger);
        facts.push(Fact::Planned(Box::new(StoredPlan {
            plan,
            selection: ledger.selection.clone(),
            items,
            self_fix_spent,
            run: None,
        })));
    }

    let mut tx = call.app.store.write().await?;
    if let Some(task_state) = &existing {
        task_state.require_unchanged(&mut tx).await?;
    }
    let number = tx.save_task(&task).await?;
    let (ledger, changed) = tx.add_facts(number, facts).await?;
    if changed {
        tx.commit_for(
            None,
            Event::LedgerChanged { task_key: task.key.to_string(), change: "plan-imported".into() },
        )
        .await?;
    } else {
        // Showing the plan takes the writer again.
        drop(tx);
    }
    write_plan(&task.root, &task.key, &ledger)?;
    let runs = existing.map(|task_state| task_state.runs).unwrap_or_default();
    show_latest_plan(&call, &TaskState { number, task, ledger, runs }).await
});

step!(Show, "plan.show", Read, LatestPlan, |self, call| {
    show_latest_plan(&call, &TaskState::of(&call, &self.task.key).await?).await
});

step!(Approve, "approve", Write, Approval, |self, call| {
    let mut task_state = TaskState::of(&call, &self.task.key).await?;
    let digest = approval::approve(&call, &mut task_state, self.digest.as_deref(), &self.waive_size).await?;
    let warnings = Proposal::load(&call, &task_state).await?.forecast.text(&task_state.key());
    let outcome = format!("The plan {digest} is approved.\n{warnings}").trim_end().to_owned();
    Ok(StepOutcome::new(outcome, Approval { digest, approved: true }).then(task_state.build_command()))
});

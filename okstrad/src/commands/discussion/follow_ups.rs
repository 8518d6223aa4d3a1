//! A discussion's follow-up tasks: writing their briefs, and applying a newer revision to them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::entries::label;
use super::flags::{clean_text, required};
use super::outcome::Recorded;
use super::revisions::{RevisionSelector, revision_id};
use super::selector::DiscussionSelector;
use crate::commands::step_outcome::{StepOutcome, step};
use crate::commands::task_state::{find_or_name_task, require_same_project};
use crate::engine::discussion::follow_up::{
    EndState, FollowUp, Link, LinkChange, LinkState, LinkStep, PlanState, Target, read_end_state,
};
use crate::engine::discussion::revision::Impact;
use crate::engine::discussion::{Command, RevisionChoice};
use crate::engine::ids::EntryId;
use crate::engine::progress::Progress;
use crate::engine::routing::NextPhase;
use crate::engine::task::{self, TaskName, TaskType};
use crate::operation::call::Call;
use crate::operation::registry::{Registry, params};
use crate::runtime::exports;
use crate::runtime::turn::Turn;
use crate::store::Tx;
use crate::support::error::{Error, Kind, Result};
use crate::support::files;
use crate::support::outputs::outputs;
use crate::support::text::shell_word;
use crate::workflows::discussion::change::Change;
use crate::workflows::discussion::guidance::{key_of, refused};

pub fn register(registry: &mut Registry) {
    registry
        .add::<FollowUpBrief>()
        .add::<Links>()
        .add::<ShowImpact>()
        .add::<Apply>()
        .add::<CompleteAmendment>();
}

params! {
    pub struct FollowUpTask {
        #[command(flatten)]
        #[serde(flatten)]
        pub source: RevisionSelector,
        /// The follow-up task: project:group:id, group/id or id
        #[arg(long, value_name = "KEY", required = true)]
        pub target_task: String,
        /// The follow-up task's project. Default: the discussion's project
        #[arg(long, value_name = "DIR")]
        pub target_project_root: Option<PathBuf>,
    }

    /// Write a follow-up task's brief from a revision, and link the two
    pub struct FollowUpBrief {
        #[command(flatten)]
        #[serde(flatten)]
        pub task: FollowUpTask,
        /// Which requirements apply: those with this label, and those with none
        #[arg(long, value_name = "LABEL", required = true)]
        pub follow_up: String,
        /// For each requirement: EB (expected behaviour), PB (preserved behaviour) or EO (expected outcome), and how to
        /// observe it unless the revision already says
        #[arg(long, value_name = "N-0001=EB[:HOW]")]
        pub end_state: Vec<String>,
    }

    /// List the linked tasks, whether a newer revision affects each, and its next command
    pub struct Links {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: DiscussionSelector,
    }

    /// Show how two revisions differ in requirements, scope and decisions
    pub struct ShowImpact {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: DiscussionSelector,
        /// The earlier revision
        #[arg(long, value_name = "R", required = true)]
        pub from: String,
        /// The later one
        #[arg(long, value_name = "R", required = true)]
        pub to: String,
        /// Only the requirements that apply to this follow-up
        #[arg(long, value_name = "LABEL")]
        pub follow_up: Option<String>,
    }

    /// Record whether the user wants a linked task to adopt the newest revision
    pub struct Apply {
        #[command(flatten)]
        #[serde(flatten)]
        pub task: FollowUpTask,
        /// adopt or keep
        #[arg(long, required = true)]
        pub choice: Option<RevisionChoice>,
        /// For a requirement that is new to the task. Default: EB, observed as the revision says
        #[arg(long, value_name = "N-0001=EB[:HOW]")]
        pub end_state: Vec<String>,
    }

    /// Relink a task whose amendment is pending, once an amended plan has been approved
    pub struct CompleteAmendment {
        #[command(flatten)]
        #[serde(flatten)]
        pub task: FollowUpTask,
    }
}

outputs! {
    #[derive(serde::Deserialize)]
    pub struct LinkedTask {
        pub target_task: String,
        pub target_project_root: PathBuf,
        pub follow_up: String,
        pub revision: EntryId,
        pub status: LinkState,
        pub brief: PathBuf,
        /// Whether the newest revision changes anything for it.
        pub touched: bool,
        pub pending_revision: Option<EntryId>,
    }

    pub struct ChangedLink {
        #[serde(flatten)]
        pub link: LinkedTask,
        #[serde(flatten)]
        pub recorded: Recorded,
    }

    #[derive(serde::Deserialize)]
    pub struct LinkList {
        pub latest_revision: Option<EntryId>,
        pub links: Vec<ListedLink>,
    }

    #[derive(serde::Deserialize)]
    pub struct ListedLink {
        #[serde(flatten)]
        pub link: LinkedTask,
        pub next: String,
        /// What `next` does.
        pub due: LinkStep,
    }

    pub struct RevisionImpact {
        #[serde(flatten)]
        pub impact: Impact,
        pub from: EntryId,
        pub to: EntryId,
        pub follow_up: Option<String>,
    }
}

fn end_states(call: &Call, values: &[String]) -> Result<BTreeMap<EntryId, EndState>> {
    let mut parsed = BTreeMap::new();
    for text in values {
        let text = clean_text(call, "--end-state", text)?;
        let wrong = |why: String| {
            Error::new(Kind::Usage, format!("--end-state `{text}` is wrong: {why}"))
                .hint("Write it as 'N-0001=EB' or 'N-0001=EB:how to observe it', with EB, PB or EO.")
        };
        let (id, end) = read_end_state(&text).map_err(wrong)?;
        if parsed.insert(id.clone(), end.clone()).is_some_and(|earlier| earlier != end) {
            return Err(wrong(format!("{id} already has one")));
        }
    }
    Ok(parsed)
}

async fn plan_of(tx: &mut Tx, target: &Target) -> Result<PlanState> {
    let Some((number, _)) = tx.tasks_named(Some(&target.root), &target.key.local_name()).await?.pop() else {
        return Ok(PlanState::default());
    };
    let ledger = tx.ledger(number).await?;
    Ok(PlanState { plans: ledger.plans.len(), approval: ledger.approval })
}

fn brief_path(target: &Target) -> PathBuf {
    exports::task_dir(&target.root, &target.key).join("brief.md")
}

fn next_command(progress: &Progress, link: &Link, step: LinkStep) -> String {
    let (run, discussion) = (&progress.run, progress.discussion());
    let task = shell_word(&link.target.key.to_string());
    let root = |flag: &str| {
        let elsewhere = Some(&link.target.root).filter(|root| **root != run.root);
        elsewhere.map(|root| format!(" {flag} {}", shell_word(&root.to_string_lossy()))).unwrap_or_default()
    };
    let discussion_command = |verb: &str, revision: &EntryId| {
        let target = format!("--target-task {task}{}", root("--target-project-root"));
        format!("okstra discussion {verb} {} --revision {revision} {target}", key_of(run))
    };
    let task_command = |command: &str| format!("okstra {command} {task}{}", root("--project-root"));
    let newest = discussion.newest_revision().map_or(&link.binding.revision, |(entry, _)| &entry.id);
    let pending = link.pending.map_or(newest, |amendment| &amendment.binding.revision);
    match step {
        LinkStep::AdoptOrKeep => discussion_command("apply", newest) + " --choice CHOICE",
        LinkStep::CompleteAmendment => discussion_command("complete-amendment", pending),
        LinkStep::ApprovePlan => task_command("plan show"),
        LinkStep::Plan => task_command("run --type implementation-planning --task-key"),
        LinkStep::Build => task_command("build --task-key"),
    }
}

/// Returns a sentence about the link, and its row.
async fn describe(tx: &mut Tx, progress: &Progress, link: &Link<'_>) -> Result<(String, ListedLink)> {
    let (discussion, target) = (progress.discussion(), link.target);
    let state = discussion.state_of(link);
    let due = discussion.step_for(link, &plan_of(tx, target).await?);
    let meaning = match state {
        LinkState::Current => "it is the newest",
        LinkState::Unaffected => "the newer revision does not affect it",
        LinkState::Affected => "a newer revision affects it: adopt or keep",
        LinkState::Kept => "you chose not to adopt the newer one",
        LinkState::AmendmentPending => "it needs an amended plan to be approved",
    };
    let line =
        format!("{} (`{}`) follows {}; {state}: {meaning}.", target.key, link.label, link.binding.revision);
    let row = LinkedTask {
        target_task: target.key.to_string(),
        target_project_root: target.root.clone(),
        follow_up: link.label.to_owned(),
        revision: link.binding.revision.clone(),
        status: state,
        brief: brief_path(target),
        touched: discussion.impact_on(link).is_some_and(|impact| impact.touched),
        pending_revision: link.pending.map(|amendment| amendment.binding.revision.clone()),
    };
    Ok((line, ListedLink { link: row, next: next_command(progress, link, due), due }))
}

impl FollowUpTask {
    fn root(&self, call: &Call) -> Result<Option<PathBuf>> {
        let at = |root: &PathBuf| Call { project_root: Some(root.clone()), ..call.clone() }.repository();
        Ok(self.target_project_root.as_ref().map(at).transpose()?.map(|repository| repository.root))
    }

    /// Finds the linked task that --target-task names.
    fn find_linked_task(&self, call: &Call, progress: &Progress) -> Result<Target> {
        let (root, name) = (self.root(call)?, self.target_task.parse::<TaskName>().ok());
        let is_named = |target: &&Target| {
            name.as_ref().is_some_and(|name| target.key.is_called(name))
                && root.as_ref().is_none_or(|root| *root == target.root)
        };
        let links = progress.discussion().links();
        let see_links = format!("See `okstra discussion links {}`.", key_of(&progress.run));
        match links.iter().map(|link| link.target).filter(is_named).collect::<Vec<_>>()[..] {
            [only] => Ok(only.clone()),
            [] => Err(Error::new(
                Kind::NotFound,
                format!("no task `{}` is linked to this discussion", self.target_task),
            )
            .hint(see_links)),
            _ => Err(Error::new(
                Kind::Refused,
                format!("several linked tasks are called `{}`", self.target_task),
            )
            .hint(format!("Give the whole key, or --target-project-root. {see_links}"))),
        }
    }

    /// Applies the requested change, commits, and rewrites the task's brief.
    async fn apply_change(
        &self,
        turn: &mut Turn,
        mut change: Change,
        target: Target,
        requested: LinkChange,
        end_states: BTreeMap<EntryId, EndState>,
    ) -> Result<StepOutcome<ChangedLink>> {
        let plan = plan_of(&mut change.tx, &target).await?;
        let source = turn.run().task.to_string();
        let revision = revision_id(&self.source.revision);
        let command =
            FollowUp { target: target.clone(), revision, plan, source, end_states, change: requested };
        let receipt = change.apply(Command::FollowUp(Box::new(command)), None)?;
        change.commit(turn).await?;

        let progress = &turn.progress;
        let link =
            progress.discussion().link_of(&target).ok_or_else(|| Error::internal("a link was not stored"))?;
        let (mut message, row) = describe(&mut turn.app.store.read().await?, progress, &link).await?;
        message += &match export(&target, &brief_path(&target), &link.binding.brief) {
            Ok(()) => format!("\nBrief: {}", brief_path(&target).display()),
            Err(error) => format!("\nThe brief is stored, but has no copy on disk: {}", error.message),
        };
        let recorded = Recorded { id: receipt.id, added: receipt.added };
        Ok(StepOutcome::new(message, ChangedLink { link: row.link, recorded }).then(row.next))
    }

    async fn change_existing_link(
        &self,
        call: &Call,
        requested: LinkChange,
        ends: &[String],
    ) -> Result<StepOutcome<ChangedLink>> {
        let (ends, mut turn) = (end_states(call, ends)?, self.source.selector.turn(call).await?);
        let (target, change) = (self.find_linked_task(call, &turn.progress)?, Change::begin(&turn).await?);
        self.apply_change(&mut turn, change, target, requested, ends).await
    }
}

fn export(target: &Target, path: &Path, brief: &str) -> Result<()> {
    exports::keep_out_of_git(&target.root).and_then(|()| files::write(path, brief))
}

step!(FollowUpBrief, "discussion.follow-up-brief", Write, ChangedLink, |self, call| {
    let (follow_up_task, label) = (&self.task, label(&self.follow_up)?);
    let (ends, mut turn) =
        (end_states(&call, &self.end_state)?, follow_up_task.source.selector.turn(&call).await?);
    let root = follow_up_task.root(&call)?.unwrap_or(turn.run().root.clone());
    let revision = turn.progress.discussion().revision(&revision_id(&follow_up_task.source.revision));
    let title = task::title(&format!("{} ({label})", revision.map_err(refused(turn.run()))?.content.subject));

    let mut change = Change::begin(&turn).await?;
    require_same_project(&follow_up_task.target_task, &root)
        .map_err(|error| error.hint("Pass --target-project-root."))?;
    let (mut task, _) =
        find_or_name_task(&mut change.tx, Some(&follow_up_task.target_task), Some(&title), &root).await?;
    if task.next_phase.is_none_or(|next| next == NextPhase::PendingRoutingDecision) {
        task.next_phase = Some(NextPhase::Phase(TaskType::Planning));
    }
    let number = change.tx.save_task(&task).await?;
    if let Some((_, other)) = change.tx.followed_by(number).await?.filter(|(other, _)| *other != change.task)
    {
        return Err(Error::new(
            Kind::Refused,
            format!("{} already follows the discussion {}", task.key, other.key),
        )
        .hint("A task has one brief. Name another task."));
    }
    change.tx.add_follower(change.task, number).await?;
    let target = Target { root, key: task.key };
    follow_up_task.apply_change(&mut turn, change, target, LinkChange::Link { label }, ends).await
});

step!(Links, "discussion.links", Read, LinkList, |self, call| {
    let progress = self.selector.read(&call).await?;
    let mut tx = call.app.store.read().await?;
    let (mut message, mut rows) = (String::new(), Vec::new());
    for link in progress.discussion().links() {
        let (line, row) = describe(&mut tx, &progress, &link).await?;
        message += &format!("{line}\n  Next: {}\n", row.next);
        rows.push(row);
    }
    let newest = progress.discussion().newest_revision().map(|(entry, _)| &entry.id);
    let answer = StepOutcome::new(
        if message.is_empty() { "No task is linked." } else { &message },
        LinkList { latest_revision: newest.cloned(), links: rows },
    );
    let first_link = |revision| {
        let flags = "--follow-up LABEL --target-task TASK --end-state 'N-0001=EB:HOW'";
        format!("okstra discussion follow-up-brief {} --revision {revision} {flags}", key_of(&progress.run))
    };
    Ok(StepOutcome { next: newest.filter(|_| message.is_empty()).map(first_link), ..answer })
});

step!(ShowImpact, "discussion.impact", Read, RevisionImpact, |self, call| {
    let (progress, label) =
        (self.selector.read(&call).await?, self.follow_up.as_deref().map(label).transpose()?);
    let (from, to) = (revision_id(&self.from), revision_id(&self.to));
    let revision = |id| progress.discussion().revision(id).map_err(refused(&progress.run));
    let impact = Impact::between(revision(&from)?, revision(&to)?, label.as_deref());
    Ok(StepOutcome::new(impact.text(), RevisionImpact { impact, from, to, follow_up: label }))
});

step!(Apply, "discussion.apply", Write, ChangedLink, |self, call| {
    self.task
        .change_existing_link(&call, LinkChange::Apply(required("--choice", self.choice)?), &self.end_state)
        .await
});

step!(CompleteAmendment, "discussion.complete-amendment", Write, ChangedLink, |self, call| {
    self.task.change_existing_link(&call, LinkChange::CompleteAmendment, &[]).await
});

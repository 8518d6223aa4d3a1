//! Completing and reopening a discussion, its revisions, and their summaries in the Memory Book.

use std::path::PathBuf;

use jiff::Timestamp;

use super::continuation;
use super::flags::clean_text;
use super::outcome::{Recorded, acknowledge, outcome};
use super::selector::DiscussionSelector;
use crate::commands::runs::options::RunOptions;
use crate::commands::runs::{creation, progress_view};
use crate::commands::step_outcome::{StepOutcome, step};
use crate::engine::discussion::revision::Revision;
use crate::engine::discussion::{Command, prefix};
use crate::engine::ids::EntryId;
use crate::engine::run::{Run, RunStatus};
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::operation::registry::{Registry, params};
use crate::runtime::exports::{ReportFiles, RunFiles};
use crate::store::events::Event;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::secrets::{self, Secrets};
use crate::support::{limits, text};
use crate::workflows::discussion::change::Change;
use crate::workflows::discussion::guidance::{key_of, refused};

pub fn register(registry: &mut Registry) {
    registry
        .add::<ConfirmCompletion>()
        .add::<Revisions>()
        .add::<RevisionShow>()
        .add::<Reopen>()
        .add::<MemorySync>();
}

params! {
    /// Publish the draft as a revision. Run it only when the user confirms
    pub struct ConfirmCompletion {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: DiscussionSelector,
        /// The version of the draft that the user read
        #[arg(long, value_name = "V", required = true)]
        pub draft_version: String,
        /// The direction that they chose
        #[arg(long, required = true)]
        pub direction: String,
        /// The risk that they accept
        #[arg(long, required = true)]
        pub risk: String,
    }

    /// List the published revisions, each with its digest
    pub struct Revisions {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: DiscussionSelector,
    }

    pub struct RevisionSelector {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: DiscussionSelector,
        /// Such as R-0001
        #[arg(long, value_name = "R", required = true)]
        pub revision: String,
    }

    /// Print a revision, as the exact bytes that its digest covers
    pub struct RevisionShow {
        #[command(flatten)]
        #[serde(flatten)]
        pub source: RevisionSelector,
    }

    /// Reopen a completed discussion from its newest revision, keeping its items
    pub struct Reopen {
        #[command(flatten)]
        #[serde(flatten)]
        pub source: RevisionSelector,
        /// What has changed
        #[arg(long, value_name = "WHY", required = true)]
        pub reason: String,
    }

    /// Add the revisions that are missing from the Memory Book
    pub struct MemorySync {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: DiscussionSelector,
        /// Only this revision
        #[arg(long, value_name = "R")]
        pub revision: Option<String>,
        /// A summary of your own for that revision, or - for stdin
        #[arg(long, value_name = "FILE", requires = "revision")]
        pub summary_file: Option<PathBuf>,
    }
}

outputs! {
    pub struct Completed {
        #[serde(flatten)]
        pub recorded: Recorded,
        pub revision: EntryId,
        pub digest: String,
        pub path: PathBuf,
        pub memory_registered: bool,
        pub report: Option<ReportFiles>,
    }

    pub struct RevisionList {
        pub revisions: Vec<ListedRevision>,
    }

    pub struct ListedRevision {
        pub revision: EntryId,
        pub digest: String,
        #[schemars(with = "String")]
        pub at: Timestamp,
        pub direction: String,
    }

    pub struct ShownRevision {
        #[serde(flatten)]
        pub published: Revision,
        pub revision: EntryId,
    }

    pub struct Indexed {
        /// The revisions that were added to the Memory Book.
        pub indexed: Vec<String>,
    }
}

pub fn revision_id(given: &str) -> EntryId {
    EntryId::parse_lenient(prefix::REVISION, given)
}

/// The error gives the secret's kind and location, but never the secret itself.
fn require_no_secret(
    call: &Call,
    run: &Run,
    revision: &EntryId,
    summary: &str,
    is_custom: bool,
) -> Result<()> {
    let Some((line, what)) = secrets::suspect(summary, &Secrets::of(&call.env)) else { return Ok(()) };
    let location = if is_custom { format!("line {line} of the summary") } else { "the summary".into() };
    Err(Error::new(Kind::Refused, format!("{location} of {revision} seems to hold {what}, so it is not in the Memory Book"))
        .hint(format!(
            "The revision stays published. Write a summary without it: okstra discussion memory-sync {} --revision {revision} --summary-file FILE",
            key_of(run)
        )))
}

async fn wait_for_completed_run(call: &Call, run: &Run) -> Result<()> {
    progress_view::wait_until(call, &run.id, |progress| {
        progress.discussion().completion().is_none() || progress.run.state.status() != RunStatus::Running
    })
    .await
}

step!(ConfirmCompletion, "discussion.confirm-completion", Write, Completed, |self, call| {
    let direction = clean_text(&call, "--direction", &self.direction)?;
    let risk = clean_text(&call, "--risk", &self.risk)?;
    let mut turn = self.selector.turn(&call).await?;
    let mut change = Change::begin(&turn).await?;
    let receipt =
        change.apply(Command::Complete { draft_version: self.draft_version, direction, risk }, None)?;
    let (id, run) = (&receipt.id, turn.run().clone());
    let revision = change.discussion.revision(id).map_err(refused(&run))?.clone();
    let secret = require_no_secret(&call, &run, id, &revision.summary(), false).err();
    if receipt.added && secret.is_none() {
        change.tx.remember(change.task, id, &revision.summary()).await?;
    }
    let is_in_memory_book = change.tx.registered_revisions(change.task).await?.contains(id);
    change.commit(&mut turn).await?;
    drop(turn);

    let mut message = format!("Revision {id} is published, with the digest {}.", revision.digest);
    let path = RunFiles(&run).task_dir().join(format!("revisions/{id}.md"));
    if let Err(error) = RunFiles(&run).write(&path, &revision.text) {
        message += &format!("\nIt is stored, but has no copy on disk: {}", error.message);
    }
    message.extend(
        secret
            .filter(|_| !is_in_memory_book)
            .map(|error| format!("\nBut {}.\n{}", error.message, error.hint)),
    );
    wait_for_completed_run(&call, &run).await?;
    let progress = call.app.store.progress(&run.id).await?;
    let report = (progress.run.state.status() == RunStatus::Done).then(|| ReportFiles::of(&run));
    message.extend(report.iter().map(|files| format!("\nReport: {}", files.markdown.display())));
    let details = Completed {
        recorded: Recorded { id: id.clone(), added: receipt.added },
        revision: id.clone(),
        digest: revision.digest,
        path,
        memory_registered: is_in_memory_book,
        report,
    };
    Ok(outcome(&progress, message, details))
});

step!(Revisions, "discussion.revisions", Read, RevisionList, |self, call| {
    let progress = self.selector.read(&call).await?;
    let discussion = progress.discussion();
    let (rows, listed): (Vec<_>, Vec<_>) = discussion
        .revisions()
        .map(|(entry, revision)| {
            let day = entry.at.strftime("%F").to_string();
            let row =
                vec![entry.id.to_string(), revision.digest.clone(), day, text::clip(&revision.direction, 60)];
            (
                row,
                ListedRevision {
                    revision: entry.id.clone(),
                    digest: revision.digest.clone(),
                    at: entry.at,
                    direction: revision.direction.clone(),
                },
            )
        })
        .unzip();
    let message = if rows.is_empty() { "No revision has been published.".into() } else { text::table(&rows) };
    Ok(StepOutcome::new(message, RevisionList { revisions: listed }))
});

step!(RevisionShow, "discussion.revision-show", Read, ShownRevision, |self, call| {
    let (progress, id) = (self.source.selector.read(&call).await?, revision_id(&self.source.revision));
    let revision = progress.discussion().revision(&id).map_err(refused(&progress.run))?;
    let details = ShownRevision { published: revision.clone(), revision: id.clone() };
    Ok(StepOutcome::new(format!("Revision {id}."), details).printing(revision.text.clone()))
});

step!(Reopen, "discussion.reopen", Write, Recorded, |self, call| {
    let (revision, reason) =
        (revision_id(&self.source.revision), clean_text(&call, "--reason", &self.reason)?);
    let selector = &self.source.selector;
    wait_for_completed_run(&call, &selector.latest_run(&call).await?).await?;
    let (mut turn, task_state) = (selector.turn(&call).await?, selector.task_state(&call).await?);
    let mut change = Change::begin(&turn).await?;
    let receipt = change.apply(Command::Reopen { revision, reason }, None)?;
    if receipt.added {
        task_state.require_idle()?;
    }
    change.commit(&mut turn).await?;
    let last = turn.run().clone();
    drop(turn);

    // If the call is interrupted here, sending it again or `run --type discussion` finishes the reopening.
    if !last.state.is_active() {
        let checkout = Some(last.spec.checkout.clone()).filter(|checkout| checkout.exists());
        let call_in_project = Call { project_root: checkout.or(Some(last.root.clone())), ..call.clone() };
        let task_key = Some(format!("{}/{}", last.task.group, last.task.id));
        let options = RunOptions { task_type: Some(TaskType::Discussion), task_key, ..Default::default() };
        let created = creation::create(&call_in_project, options, last.driver, Default::default()).await;
        created.map(drop).map_err(|error| {
            let hint = format!("{} The discussion is reopened, but its run did not start: run this command again afterwards.", error.hint);
            error.hint(hint)
        })?;
    }
    continuation::follow(&call, &selector.latest_run(&call).await?, true, true).await?;
    Ok(acknowledge(&*selector.read(&call).await?, &receipt))
});

step!(MemorySync, "discussion.memory-sync", Write, Indexed, |self, call| {
    let progress = self.selector.read(&call).await?;
    let (run, discussion) = (&progress.run, progress.discussion());
    let wanted = self.revision.as_deref().map(revision_id);
    wanted.iter().try_for_each(|id| discussion.revision(id).map(drop)).map_err(refused(run))?;
    let custom_summary = self
        .summary_file
        .as_ref()
        .map(|path| call.read_text(path, "the summary", limits::MIB))
        .transpose()?;
    let custom_summary = custom_summary.map(|summary| text::strip_controls(&summary));
    if custom_summary.as_ref().is_some_and(|summary| summary.trim().is_empty() || wanted.is_none()) {
        return Err(Error::new(Kind::Usage, "a summary of your own needs text, and a --revision")
            .hint("Write what was decided, and why."));
    }
    let mut tx = call.app.store.write().await?;
    let (task, _) = tx.task_of(&run.id).await?;
    let registered = tx.registered_revisions(task).await?;
    let (mut indexed, mut refusal) = (Vec::new(), None);
    for (entry, revision) in discussion.revisions() {
        if wanted.as_ref().is_some_and(|id| *id != entry.id)
            || (custom_summary.is_none() && registered.contains(&entry.id))
        {
            continue;
        }
        let summary = custom_summary.clone().unwrap_or_else(|| revision.summary());
        match require_no_secret(&call, run, &entry.id, &summary, custom_summary.is_some()) {
            Ok(()) => {
                indexed.extend(tx.remember(task, &entry.id, &summary).await?.then(|| entry.id.to_string()))
            }
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    let message = if indexed.is_empty() {
        "Nothing was left to index.".into()
    } else {
        format!("Indexed {}.", indexed.join(", "))
    };
    if !indexed.is_empty() {
        let event = Event::DiscussionChanged {
            task_key: run.task.to_string(),
            entries: Vec::new(),
            change: message.clone(),
        };
        tx.commit(&run.id, event).await?;
    }
    refusal.map_or(Ok(StepOutcome::new(message, Indexed { indexed })), Err)
});

//! The read-only commands: `okstra discussion status`, `draft` and `record`.

use super::outcome;
use super::selector::DiscussionSelector;
use crate::commands::step_outcome::{StepOutcome, step};
use crate::engine::discussion::position::{self, Side};
use crate::engine::discussion::revision::{Content, Numbered, numbered};
use crate::engine::discussion::wording::{self, section};
use crate::engine::discussion::{Claim, CycleAction, Entry, Phase};
use crate::engine::ids::{EntryId, RunId, WorkerId};
use crate::engine::run::{Driver, RunStatus};
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, Registry, params};
use crate::report::terminal::Style;
use crate::store::records;
use crate::support::error::{Error, Kind, Result};
use crate::support::outputs::outputs;
use crate::support::secrets::{self, Secrets};
use crate::support::text::{self, count};
use crate::workflows::discussion::guidance::key_of;

pub fn register(registry: &mut Registry) {
    registry.add::<Status>().add::<ShowDraft>().add::<ShowRecord>();
}

params! {
    /// Show the discussion's status: the next question, failures and disagreements
    pub struct Status {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: DiscussionSelector,
        /// First wait until `seq` has passed this
        #[arg(long, value_name = "SEQ")]
        pub after: Option<i64>,
    }

    /// Print the draft that workers will be shown, and its version
    pub struct ShowDraft {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: DiscussionSelector,
    }

    /// Print the discussion's full history
    pub struct ShowRecord {
        #[command(flatten)]
        #[serde(flatten)]
        pub selector: DiscussionSelector,
    }
}

outputs! {
    #[derive(serde::Deserialize)]
    #[schemars(rename = "Standing")]
    pub struct DiscussionStatus {
        pub task_key: String,
        pub run: RunId,
        pub run_state: RunStatus,
        pub driver: Driver,
        /// Grows with every event of the discussion's runs.
        pub seq: i64,
        pub phase: Phase,
        /// Null until the subject is confirmed.
        pub subject: Option<String>,
        pub title: String,
        /// The request that opened it, until the subject is confirmed.
        pub request: Option<String>,
        pub workers: Vec<WorkerId>,
        pub cycles: u32,
        /// What `cycle-open` would do.
        pub cycle_action: CycleAction,
        /// The oldest open question to the user.
        pub next_question: Option<Entry>,
        pub open_questions: Vec<EntryId>,
        pub failures: Vec<Entry>,
        pub disagreements: Vec<Numbered<Claim>>,
        /// What the workers would decide. More than one is the first of the `disagreements`.
        pub positions: Vec<Numbered<Side>>,
        /// What prevents the discussion from being completed.
        pub obstacles: Vec<String>,
        pub draft_version: String,
        pub latest_revision: Option<EntryId>,
        /// The revisions that the Memory Book does not have.
        pub memory_registration: Vec<Unregistered>,
        pub next: Option<String>,
    }

    #[derive(serde::Deserialize)]
    pub struct Unregistered {
        pub revision: EntryId,
        pub reason: String,
        pub next: String,
    }

    pub struct CurrentDraft {
        #[serde(flatten)]
        pub content: Content,
        pub version: String,
        pub text: String,
    }

    #[derive(serde::Deserialize)]
    pub struct Record {
        pub entries: Vec<Entry>,
    }
}

impl Status {
    async fn await_change(&self, call: &Call, after: i64) -> Result<()> {
        let mut changes = call.app.store.changes();
        loop {
            // Look the run up each time, since reopening starts a new one.
            let run = self.selector.latest_run(call).await?;
            if call.app.store.read().await?.last_event(&run.id).await? > after {
                return Ok(());
            }
            tokio::select! {
                _ = changes.next() => {}
                () = call.console.gone() => return Err(Error::new(Kind::Refused, "the caller has gone")),
            }
        }
    }
}

impl Operation for Status {
    const NAME: &'static str = "discussion.status";
    const ACCESS: Access = Access::Read;
    type Output = DiscussionStatus;

    async fn run(self, call: Call) -> Result<DiscussionStatus> {
        if let Some(after) = self.after {
            self.await_change(&call, after).await?;
        }
        let id = self.selector.latest_run(&call).await?.id;
        let mut tx = call.app.store.read().await?;
        let progress = tx.progress(&id).await?;
        let (task, _) = tx.task_of(&id).await?;
        let (run, discussion) = (&progress.run, progress.discussion());
        let registered = tx.registered_revisions(task).await?;
        let unregistered = discussion.revisions().filter(|(entry, _)| !registered.contains(&entry.id));
        let unregistered = unregistered.map(|(entry, revision)| {
            let sync = format!("okstra discussion memory-sync {}", key_of(run));
            let (reason, next) = match secrets::suspect(&revision.summary(), &Secrets::of(&call.env)) {
                Some((_, what)) => (
                    format!("its summary seems to hold {what}"),
                    format!("{sync} --revision {} --summary-file FILE", entry.id),
                ),
                None => ("it has not been indexed".into(), sync),
            };
            Unregistered { revision: entry.id.clone(), reason, next }
        });
        Ok(DiscussionStatus {
            task_key: run.task.to_string(),
            run: id.clone(),
            run_state: run.state.status(),
            driver: run.driver,
            seq: tx.last_event(&id).await?,
            phase: discussion.phase(),
            subject: discussion.subject().map(|(_, confirmed)| confirmed.subject.clone()),
            title: run.title.clone(),
            request: tx.get(&id, records::BRIEF).await?.filter(|_| discussion.subject().is_none()),
            workers: progress.seated(),
            cycles: discussion.cycles(),
            cycle_action: discussion.cycle_action(),
            next_question: discussion.next_question().map(|(entry, _)| entry.clone()),
            open_questions: discussion.open_questions().map(|(entry, _)| entry.id.clone()).collect(),
            failures: discussion.open_failures().map(|(entry, _)| entry.clone()).collect(),
            disagreements: discussion.disagreements(),
            positions: discussion.current_sides().into_iter().map(numbered).collect(),
            obstacles: discussion.obstacles(),
            draft_version: discussion.draft().version,
            latest_revision: discussion.newest_revision().map(|(entry, _)| entry.id.clone()),
            memory_registration: unregistered.collect(),
            next: outcome::next_command(&progress),
        })
    }
}

impl Present for DiscussionStatus {
    fn text(&self, style: Style) -> String {
        let entry_line = |entry: &Entry| format!("{}, {}: {}", entry.id, entry.author, entry.text());
        let failures = self.failures.iter().map(|entry| format!("{}: {}", entry.id, entry.text()));
        let claims = self.disagreements.iter().skip(usize::from(self.positions.len() > 1));
        let disputes = claims.map(|item| format!("{} {}", item.id, wording::claim(&item.value, 400)));
        let memory = self
            .memory_registration
            .iter()
            .map(|row| format!("{}: {}\n{}", row.revision, row.reason, row.next));
        let revision =
            self.latest_revision.as_ref().map(|id| format!("; newest revision {id}")).unwrap_or_default();
        let body = [
            format!("{}: {}; {}", self.task_key, self.phase, count(self.cycles as usize, "cycle")),
            format!("{revision}; workers {}\n", wording::names(&self.workers)),
            position::section(&self.positions),
            section("Disagreements", disputes),
            section("Failures", failures),
            section("Before it can be completed", self.obstacles.clone()),
            section("Not in the Memory Book", memory),
            section("Next question", self.next_question.iter().map(entry_line)),
            self.next.as_ref().map(|command| format!("\nNext: {command}\n")).unwrap_or_default(),
        ];
        let title = text::one_line(self.subject.as_ref().unwrap_or(&self.title));
        format!("{}\n{}", style.bold(&title), text::strip_controls(&body.concat()))
    }
}

step!(ShowDraft, "discussion.draft", Read, CurrentDraft, |self, call| {
    let progress = self.selector.read(&call).await?;
    let discussion = progress.discussion();
    let draft = discussion.draft();
    let details = CurrentDraft {
        content: discussion.content(),
        version: draft.version.clone(),
        text: draft.text.clone(),
    };
    Ok(StepOutcome::new("The draft.", details)
        .printing(format!("{}\nVersion: {}\n", draft.text, draft.version)))
});

step!(ShowRecord, "discussion.record", Read, Record, |self, call| {
    let progress = self.selector.read(&call).await?;
    let discussion = progress.discussion();
    let printed = Some(discussion.history()).filter(|history| !history.is_empty());
    Ok(StepOutcome::new("The record.", Record { entries: discussion.entries().to_vec() })
        .printing(printed.unwrap_or("Nothing has been recorded yet.\n".into())))
});

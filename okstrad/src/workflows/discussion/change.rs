//! Adds entries to a discussion's record. The rules are checked inside the write transaction, so concurrent callers
//! see each other's changes.

use jiff::Timestamp;

use super::guidance::{self, refused};
use crate::engine::attempt::{Fault, FaultKind};
use crate::engine::discussion::steps::DiscussStep;
use crate::engine::discussion::{Body, Command, Discussion, Entry, Receipt, prefix};
use crate::engine::ids::EntryId;
use crate::engine::run::{Hold, Run, RunState};
use crate::runtime::turn::Turn;
use crate::runtime::{dispatch, exports};
use crate::store::Tx;
use crate::store::events::Event;
use crate::store::tasks::TaskNumber;
use crate::support::error::{Error, Kind, Result};
use crate::support::text;

/// An uncommitted change to a discussion.
pub struct Change {
    pub tx: Tx,
    pub task: TaskNumber,
    /// The run as read in this transaction.
    pub run: Run,
    pub discussion: Discussion,
    /// How many entries the discussion had before this change.
    stored: usize,
}

impl Change {
    pub async fn begin(turn: &Turn) -> Result<Self> {
        let mut tx = turn.app.store.write().await?;
        let (task, _) = tx.task_of(&turn.run().id).await?;
        let run = tx.run(&turn.run().id).await?;
        let discussion = tx.discussion(task).await?;
        Ok(Self { tx, task, run, stored: discussion.entries().len(), discussion })
    }

    pub fn apply(&mut self, command: Command, seen: Option<&str>) -> Result<Receipt> {
        let needs_a_run = !matches!(command, Command::Reopen { .. } | Command::FollowUp(_));
        let receipt = self.discussion.apply(command, seen, Timestamp::now()).map_err(refused(&self.run))?;
        if receipt.added && needs_a_run && !self.run.state.is_active() {
            return Err(Error::new(
                Kind::Refused,
                format!("the discussion's run, {}, has ended", self.run.id),
            )
            .hint(format!(
                "Nothing is lost. To continue the discussion: {}",
                guidance::to_continue(&self.run)
            )));
        }
        Ok(receipt)
    }

    /// Stores what was added, if anything was, and brings `turn` up to date.
    pub async fn commit(self, turn: &mut Turn) -> Result<()> {
        let Self { mut tx, task, run, discussion, stored } = self;
        let added = &discussion.entries()[stored..];
        if added.is_empty() {
            drop(tx);
            return turn.reload().await;
        }
        tx.add_entries(task, added).await?;
        let is_closed =
            |question| discussion.closing_of(&EntryId::numbered(prefix::QUESTION, question)).is_some();
        for invocation in tx.invocations(&run.id).await? {
            if !invocation.is_settled() && is_closed(invocation.scope.question) {
                let fault = Fault::new(FaultKind::Abandoned, "its question was closed");
                dispatch::give_up(&turn.app, &mut tx, &run.id, &invocation, fault).await?;
            }
        }
        let state_changed = update_hold(&mut tx, &run).await?;
        tx.commit(&run.id, event(&run, added)).await?;
        turn.reload().await?;
        if state_changed && let Err(error) = exports::write_overview(&turn.app, turn.run()).await {
            tracing::warn!(run = %run.id, error = error.message, "the run's exports are out of date");
        }
        Ok(())
    }
}

/// Runs in the same transaction as the new entry, so that a `wait` right after the command never sees the old hold.
async fn update_hold(tx: &mut Tx, run: &Run) -> Result<bool> {
    let mut progress = tx.progress(&run.id).await?;
    if !matches!(progress.run.state, RunState::Waiting { hold: Hold::Discussion { .. } }) {
        return Ok(false);
    }
    let hold = progress.whole_run().is_due(DiscussStep::UsersTurn).then(|| guidance::hold(&progress));
    progress.run.state = hold.clone().map_or(RunState::Running, |hold| RunState::Waiting { hold });
    if progress.run.state == run.state {
        return Ok(false);
    }
    tx.update_run(&progress.run).await?;
    let event = hold.map_or(Event::RunResumed { driver: run.driver }, |hold| Event::RunWaiting { hold });
    tx.append(&run.id, &event).await.map(|_| true)
}

pub fn event(run: &Run, added: &[Entry]) -> Event {
    let claims = added.iter().filter(|entry| matches!(entry.body, Body::Claim(_))).count();
    let describe = |last: &Entry| match last.body {
        Body::CycleClosed { .. } => format!("{}, with {}", last.text(), text::count(claims, "claim")),
        Body::Research(_) => "The research was recorded".into(),
        _ => text::clip(&last.text(), 160),
    };
    Event::DiscussionChanged {
        task_key: run.task.to_string(),
        entries: added.iter().map(|entry| entry.id.to_string()).collect(),
        change: added.last().map(describe).unwrap_or_default(),
    }
}

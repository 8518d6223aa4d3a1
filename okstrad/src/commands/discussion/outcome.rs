//! The result of a discussion's command.

use crate::commands::step_outcome::StepOutcome;
use crate::driver::next_command::due_command;
use crate::engine::discussion::{Phase, Receipt};
use crate::engine::ids::EntryId;
use crate::engine::progress::Progress;
use crate::support::outputs::outputs;
use crate::support::text;
use crate::workflows::discussion::guidance::{self, to_continue};

outputs! {
    pub struct Recorded {
        /// The id of the entry in the discussion's record.
        pub id: EntryId,
        /// False if the record had it already.
        pub added: bool,
    }
}

pub fn next_command(progress: &Progress) -> Option<String> {
    match progress.discussion().phase() {
        Phase::Completed => Some(guidance::verb(&progress.run, "links", "")),
        _ if !progress.run.state.is_active() => Some(to_continue(&progress.run)),
        _ => due_command(progress),
    }
}

pub fn outcome<D>(progress: &Progress, message: impl Into<String>, details: D) -> StepOutcome<D> {
    StepOutcome { next: next_command(progress), ..StepOutcome::of(progress, message, details) }
}

pub fn acknowledge(progress: &Progress, receipt: &Receipt) -> StepOutcome<Recorded> {
    let entry_text = progress.discussion().entry(&receipt.id).map(|entry| text::clip(&entry.text(), 200));
    let status = if receipt.added { "recorded" } else { "was already recorded" };
    let message = format!("{} {status}. {}", receipt.id, entry_text.unwrap_or_default());
    outcome(progress, message, Recorded { id: receipt.id.clone(), added: receipt.added })
}

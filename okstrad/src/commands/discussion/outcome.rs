//! The result of a discussion's command.

use serde_json::json;

use crate::commands::step_outcome::StepOutcome;
use crate::driver::next_command::due_command;
use crate::engine::discussion::{Phase, Receipt};
use crate::engine::progress::Progress;
use crate::support::text;
use crate::workflows::discussion::guidance::{self, to_continue};

pub fn next_command(progress: &Progress) -> Option<String> {
    match progress.discussion().phase() {
        Phase::Completed => Some(guidance::verb(&progress.run, "links", "")),
        _ if !progress.run.state.is_active() => Some(to_continue(&progress.run)),
        _ => due_command(progress),
    }
}

pub fn outcome(progress: &Progress, said: impl Into<String>, details: serde_json::Value) -> StepOutcome {
    StepOutcome { next: next_command(progress), ..StepOutcome::of(progress, said, details) }
}

pub fn acknowledge(progress: &Progress, receipt: &Receipt) -> StepOutcome {
    let what = progress.discussion().entry(&receipt.id).map(|entry| text::clip(&entry.text(), 200));
    let how = if receipt.added { "recorded" } else { "was already recorded" };
    let said = format!("{} {how}. {}", receipt.id, what.unwrap_or_default());
    outcome(progress, said, json!({"id": receipt.id, "added": receipt.added}))
}

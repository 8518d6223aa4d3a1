//! A technical verification: each worker tests the same facts in a worktree of its own.

use serde_json::json;

use crate::engine::dispatch::DispatchKind;
use crate::engine::run::{Run, Seat};
use crate::engine::work::UnprovenFact;
use crate::runtime::prompts::{Ask, Batch};
use crate::runtime::worktrees;

pub fn batch(run: &Run, facts: &[UnprovenFact]) -> Batch {
    let ask = |seat: &Seat| {
        let material = json!({"facts": facts, "logFolder": worktrees::experiments_folder(run, &seat.id)});
        Ask { worker: seat.id.clone(), part: 1, material }
    };
    Batch::new(DispatchKind::Experiment, run.spec.roster.iter().map(ask))
}

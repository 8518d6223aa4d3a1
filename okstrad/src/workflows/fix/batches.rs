//! What the executor of a fix and its checker are given.

use serde_json::{Value, json};

use crate::engine::dispatch::DispatchKind;
use crate::engine::fix::{self, Fix, FixState, FixedBy};
use crate::engine::shorten;
use crate::runtime::fixes;
use crate::runtime::prompts::Batch;
use crate::runtime::snapshots::require_snapshot;
use crate::runtime::turn::Turn;
use crate::support::blocking;
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;

const MAX_FINDING_BYTES: usize = 8 * 1024;
const MAX_DIFF_BYTES: usize = 128 * 1024;

pub async fn compose(turn: &Turn, state: &FixState, kind: DispatchKind) -> Result<Batch> {
    let (fix, spec) = (super::prepared(state)?, &turn.run().spec);
    let mut material = json!({"findings": findings(state, fix)});
    if kind == DispatchKind::Execute {
        let executor = spec.seated().next().ok_or_else(|| {
            Error::new(Kind::Refused, "no proven edits fix it, and no agent is installed to write others")
                .hint("`okstra doctor` says what is missing. `okstra fix N --prompt` prints a brief for any agent.")
        })?;
        material["toFix"] = json!(fix.problems);
        material["projectTests"] = json!(state.spec.check);
        return Ok(Batch::same_for(kind, [executor.id.clone()], &material));
    }
    let (git, secrets) = (turn.git()?, Secrets::of(&turn.environment()?));
    let (from, to) = (require_snapshot(&turn.progress)?.filled.clone(), fix.commit.clone());
    let diff = blocking(move || fixes::diff(&git, &secrets, &from, &to)).await?;
    let checker = fix::checker(&turn.progress, fix);
    if diff.len() > MAX_DIFF_BYTES {
        return Err(Error::new(Kind::Refused, "the executor's fix is too large to be checked")
            .hint("Fix fewer findings at a time."));
    }
    let checker = checker.ok_or_else(|| Error::new(Kind::Refused, "no worker is left to check the fix"))?;
    Ok(Batch::same_for(kind, [checker], &material).with("fixDiff", diff))
}

fn findings(state: &FixState, fix: &Fix) -> Vec<Value> {
    let mut shown = Vec::new();
    for (finding, row) in state.spec.findings.iter().zip(&fix.rows) {
        let mut entry = json!({"number": finding.number, "summary": finding.summary, "detail": finding.detail,
            "places": finding.places, "suggestion": finding.suggestion});
        if let Some(ran) = &row.test {
            entry["test"] = json!({"command": ran.test.command, "files": ran.test.files});
        }
        if row.fixed_by != Some(FixedBy::Executor) {
            entry["fixedBeforeTheExecutor"] = json!(true);
        }
        shown.push(shorten::json(entry, MAX_FINDING_BYTES));
    }
    shown
}

//! The write audit after each batch of a stage. It checks the worktree, HEAD, the branch and okstra's record files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::engine::attempt::{AttemptState, Fault, FaultKind, Invocation, InvocationState};
use crate::engine::stages::stage::StageRound;
use crate::runtime::exports::RunFiles;
use crate::runtime::turn::Turn;
use crate::runtime::{audit, worktrees};
use crate::store::events::Event;
use crate::store::{Tx, records};
use crate::support::error::Result;
use crate::support::secrets::Secrets;
use crate::support::{blocking, files, limits, text};

/// The digest of a file that is not there.
const ABSENT: &str = "";

/// The records that only okstra writes, each with its digest as it is now. A plan's export is not among them, since
/// the user may edit it to import it again.
pub fn fingerprints(turn: &Turn) -> BTreeMap<PathBuf, Vec<String>> {
    let task = RunFiles(turn.run()).task_dir();
    let within = |folder: &str| {
        std::fs::read_dir(task.join(folder)).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let is_a_result =
        |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("result-"));
    let records = within("carry").chain(within("qa").filter(is_a_result));
    records.map(|path| (path.clone(), vec![digest_of(&path)])).collect()
}

fn digest_of(path: &Path) -> String {
    files::read_up_to(path, limits::RESULT_BYTES).map_or(ABSENT.into(), text::sha256)
}

/// Writes one of okstra's records. The old and the new content both pass the audit until the write is known to be done.
pub async fn write_record(turn: &Turn, path: PathBuf, value: &impl serde::Serialize) -> Result<()> {
    let (run, content) = (&turn.run().id, serde_json::to_string_pretty(value)? + "\n");
    for allowed in [vec![digest_of(&path), text::sha256(&content)], vec![text::sha256(&content)]] {
        if allowed.len() == 1 {
            RunFiles(turn.run()).write(&path, &content)?;
        }
        let mut tx = turn.write().await?;
        let mut guarded = tx.get(run, records::GUARDED).await?.unwrap_or_default();
        guarded.insert(path.clone(), allowed);
        tx.put(run, records::GUARDED, &guarded).await?;
        tx.commit(run, Event::RecordGuarded { path: path.clone() }).await?;
    }
    Ok(())
}

async fn tampered_records(turn: &Turn) -> Result<Vec<String>> {
    let guarded =
        turn.app.store.read().await?.get(&turn.run().id, records::GUARDED).await?.unwrap_or_default();
    // A record that is gone misleads nobody, and the user's `git clean` deletes them all.
    let is_forged = |(path, found): &(PathBuf, Vec<String>)| {
        found[0] != ABSENT && !guarded.get(path).is_some_and(|allowed| allowed.contains(&found[0]))
    };
    let forged = fingerprints(turn).into_iter().filter(is_forged);
    Ok(forged
        .map(|(path, _)| path.strip_prefix(&turn.run().root).unwrap_or(&path).display().to_string())
        .collect())
}

pub async fn run(turn: &Turn) -> Result<()> {
    let (violation, exported) = tokio::join!(find_violation(turn), audit::export_replies(turn));
    let violation = exported.and(violation)?;
    let mut tx = turn.write().await?;
    if let Some(violation) = &violation {
        fail_batch(turn, &mut tx, violation).await?;
    }
    audit::record(turn, tx, usize::from(violation.is_some())).await
}

/// Describes what the batch changed without permission, if anything.
/// Other refs and the user's checkout are not checked, since the user may have changed them.
async fn find_violation(turn: &Turn) -> Result<Option<String>> {
    let Some((stage, round)) = turn.view().stage_round() else { return Ok(None) };
    let tree = worktrees::of_stage(&turn.app, turn.run(), stage.number)?;
    let branch = turn.run().task.stage_branch(stage.number);
    let round = round.clone();
    let who = if round.committed.is_some() { "a verifier" } else { "the executor" };
    let mut writes = blocking(move || {
        if !tree.is_ready() {
            return Ok(Vec::new());
        }
        let (git, mut writes) = (tree.git(), Vec::new());
        let tip = git.branch_tip(&branch)?;
        writes
            .extend((tree.branch().as_ref() != Some(&branch)).then(|| format!("HEAD, which left {branch}")));
        let is_in_place = match (&round.committed, &tip) {
            (Some(committed), tip) => tip.as_ref() == Some(&committed.head),
            (None, Some(tip)) => git.contains(tip, &round.base)?,
            (None, None) => false,
        };
        writes.extend((!is_in_place).then(|| format!("the branch {branch}")));
        writes.extend(if round.committed.is_some() { tree.edits()? } else { Vec::new() });
        Ok(writes)
    })
    .await?;
    writes.extend(tampered_records(turn).await?);
    let named = text::clip(&Secrets::of(&turn.environment()?).hide(&writes.join(", ")), 600);
    Ok((!writes.is_empty()).then(|| format!("the write audit failed: {who} changed {named}")))
}

/// Fails the whole batch. There is no telling which worker wrote, so none of its results is kept.
async fn fail_batch(turn: &Turn, tx: &mut Tx, violation: &str) -> Result<()> {
    let (run, scope) = (&turn.run().id, turn.scope());
    for invocation in turn.view().to_audit() {
        for attempt in invocation.attempts.iter().filter(|attempt| attempt.fault().is_none()) {
            let Some(mut ending) = attempt.ending().cloned() else { continue };
            ending.fault = Some(Fault::new(FaultKind::WriteAudit, violation));
            tx.update_attempt(&attempt.id, &AttemptState::Ended(ending), None).await?;
        }
    }
    let is_affected = |each: &&Invocation| !each.is_settled() || turn.view().to_audit().contains(each);
    for invocation in turn.view().invocations().filter(is_affected) {
        tx.update_invocation(&Invocation { state: InvocationState::Failed, ..invocation.clone() }).await?;
    }
    if let Some((_, round)) = turn.view().stage_round() {
        tx.put_in(
            run,
            scope,
            records::ROUND,
            &StageRound { violation: Some(violation.into()), ..round.clone() },
        )
        .await?;
    }
    // Reported once, so that another stage is not blamed for it too.
    tx.put(run, records::GUARDED, &fingerprints(turn)).await
}

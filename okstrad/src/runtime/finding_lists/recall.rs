//! Works out, as a review's snapshot is taken, what it can take over from the earlier reviews of its branch.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{key_of, read_range};
use crate::engine::finding_list::identity::Known;
use crate::engine::finding_list::recall::{self, ListedReview, Recall, Recalled, Since, Subject};
use crate::engine::finding_list::{FindingList, FindingState};
use crate::engine::ids::RunId;
use crate::engine::progress::Progress;
use crate::engine::review::{Change, Process, ReviewSpec};
use crate::engine::run::{Driver, Run, RunSpec, Snapshot};
use crate::git::{Git, change};
use crate::runtime::app::App;
use crate::runtime::turn::Turn;
use crate::store::{Tx, records};
use crate::support::blocking;
use crate::support::error::Result;
use crate::support::text::{self, clip};

/// After a larger change the whole is reviewed again.
const MAX_SINCE_BYTES: usize = 48 * 1024;
const MAX_FINDINGS_IN_PROMPT: usize = 50;

/// `None` for a run that has no list.
pub async fn recall(turn: &Turn, snapshot: &Snapshot) -> Result<Option<(Recall, Recalled)>> {
    let run = turn.run().clone();
    let (Some(key), Some(review)) = (key_of(&run), run.spec.review.clone()) else { return Ok(None) };
    let mut tx = turn.app.store.read().await?;
    let (list, earlier) = (tx.finding_list(&key).await?.unwrap_or_default(), tx.listed_reviews(&key).await?);
    let request = (tx.get(&run.id, records::BRIEF).await?, tx.get(&run.id, records::EARLIER).await?);
    drop(tx);
    let options = text::sha256(serde_json::to_vec(&(request, review.process, options_that_matter(&run)))?);
    let (git, snapshot) = (turn.git()?, snapshot.clone());
    blocking(move || {
        let content = git.run(&["rev-parse", &format!("{}^{{tree}}", snapshot.filled)])?;
        let subject = Subject { base: review.base.clone(), part: review.part.clone(), content, options };
        // A lead takes every step itself.
        let earlier = if review.starts_again || run.driver == Driver::Lead { Vec::new() } else { earlier };
        let (mut recall, recalled) = decide(&git, &review, subject, &snapshot, list.clone(), &earlier)?;
        if run.spec.reproduce.is_some() {
            recall.retests = recall::retests(&list, &recalled.known);
        }
        Ok(Some((recall, recalled)))
    })
    .await
}

pub async fn store(tx: &mut Tx, id: &RunId, recall: &Recall, recalled: &Recalled) -> Result<()> {
    tx.put(id, records::RECALL, recall).await?;
    tx.put(id, records::RECALLED, recalled).await?;
    let mut run = tx.run(id).await?;
    if let Some(review) = run.spec.review.as_mut().filter(|_| recall.since.is_some()) {
        review.process = Process::FollowUp;
        tx.update_run(&run).await?;
    }
    Ok(())
}

/// The run's settings, without those that change no finding.
fn options_that_matter(run: &Run) -> RunSpec {
    let mut spec = run.spec.clone();
    (spec.checkout, spec.base_commit, spec.limits) = Default::default();
    (spec.review, spec.rules.needs_disproof_from, spec.rules.worth_a_round_from) = (None, None, None);
    spec
}

fn decide(
    git: &Git,
    review: &ReviewSpec,
    subject: Subject,
    snapshot: &Snapshot,
    mut list: FindingList,
    earlier: &[ListedReview],
) -> Result<(Recall, Recalled)> {
    let mut recall = Recall { subject, ..Recall::default() };
    let mut recalled = Recalled::default();
    let Some(change) = &snapshot.change else { return Ok((recall, recalled)) };
    // An untracked file that the snapshot lacks is no part of its tree.
    if change.unreviewed().next().is_none()
        && let Some(same) = recall::reusable(earlier, &recall.subject, review.fail_on)
    {
        (recall.reuses, recall.is_as_posted) = (same.run.clone(), same.run.is_none());
        return Ok((recall, recalled));
    }
    if review.process != Process::Deep
        && let Some(last) = recall::to_follow(earlier, &recall.subject)
        && let Some((since, diff)) = changes_since(git, last, snapshot, change, &recall.subject)?
    {
        (recall.since, recalled.diff_since) = (Some(since), diff);
    }
    let range = read_range(git, &recall.subject, snapshot, &list, BTreeSet::new())?;
    recalled.known = list.follow(&range);
    Ok((recall, recalled))
}

/// `None` where the whole change must be reviewed: it reaches further back than `last` did, the code that `last` saw
/// has been freed, or the difference is none or too much to show.
fn changes_since(
    git: &Git,
    last: &ListedReview,
    snapshot: &Snapshot,
    change: &Change,
    subject: &Subject,
) -> Result<Option<(Since, String)>> {
    if !git.contains(&subject.base, &last.subject.base)? {
        return Ok(None);
    }
    let differences = |commit: &String| {
        let then = git.changed_paths(&last.subject.base, commit).ok()?;
        Some((commit.clone(), then, git.changed_paths(commit, &snapshot.filled).ok()?))
    };
    let Some((commit, changed_then, mut files)) = last.commits.iter().find_map(differences) else {
        return Ok(None);
    };
    // A rebase brings in other people's files. One that is no longer part of the change may have held its guard.
    let left_out: BTreeSet<_> = change.left_out.iter().map(|file| &file.path).collect();
    let of_the_change: BTreeSet<_> = change.files.iter().chain(&changed_then).collect();
    files.retain(|path| {
        of_the_change.contains(path) && !left_out.contains(path) && subject.part.includes(path)
    });
    if files.is_empty() {
        return Ok(None);
    }
    let diff = change::since::diff(git, &commit, &snapshot.filled, &files, MAX_SINCE_BYTES)?;
    Ok(diff.map(|diff| (Since { run: last.run.clone(), head_commit: last.head_commit.clone(), files }, diff)))
}

/// The listed findings as they stand in this review's code, with what their tests have shown.
pub async fn recalled(app: &App, progress: &Progress) -> Result<Recalled> {
    let Some(recall) = &progress.recall else { return Ok(Recalled::default()) };
    let mut recalled =
        app.store.read().await?.get(&progress.run.id, records::RECALLED).await?.unwrap_or_default();
    recall.apply_tests(&mut recalled.known);
    Ok(recalled)
}

/// The template variable `listed`: what has changed since the last review, and the open and dismissed findings. Null if
/// there is nothing to tell.
pub async fn listed_variable(app: &App, progress: &Progress) -> Result<Value> {
    let Some(key) = key_of(&progress.run) else { return Ok(Value::Null) };
    let Recalled { mut known, diff_since } = recalled(app, progress).await?;
    known.retain(|each| each.is_in_range && !each.test_passes);
    known.sort_by_key(|each| each.severity);
    let list = app.store.read().await?.finding_list(&key).await?.unwrap_or_default();
    let row = |each: &Known| {
        let listed = list.get(each.number)?;
        let place =
            each.spots.first().map(|spot| format!("{}:{}", spot.path, spot.line)).or(each.path.clone());
        let mut row = json!({"number": each.number, "place": place, "severity": each.severity, "summary": clip(&each.summary, 300)});
        match listed.state {
            FindingState::Open => row["detail"] = json!(clip(&listed.finding.detail, 400)),
            FindingState::Dismissed => row["reason"] = json!(clip(listed.reason()?, 400)),
            FindingState::Fixed | FindingState::Refuted => return None,
        }
        Some((listed.state, row))
    };
    let rows: Vec<_> = known.iter().filter_map(row).collect();
    let in_state = |wanted| -> Vec<_> {
        rows.iter()
            .filter(|(state, _)| *state == wanted)
            .map(|(_, row)| row)
            .take(MAX_FINDINGS_IN_PROMPT)
            .collect()
    };
    if rows.is_empty() && diff_since.is_empty() {
        return Ok(Value::Null);
    }
    Ok(json!({
        "open": in_state(FindingState::Open),
        "dismissed": in_state(FindingState::Dismissed),
        "diffSince": diff_since,
    }))
}

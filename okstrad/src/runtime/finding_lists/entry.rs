//! Enters a finished review in its branch's list.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;

use super::{cited_paths, key_of, read_earlier, read_range};
use crate::engine::attempt::InvocationState;
use crate::engine::convergence::Class;
use crate::engine::dispatch::DispatchKind;
use crate::engine::evidence::citations;
use crate::engine::finding_list::FindingList;
use crate::engine::finding_list::range::Range;
use crate::engine::finding_list::recall::{ListedReview, Recall};
use crate::engine::finding_list::standing::Standing;
use crate::engine::finding_list::update::Reviewed;
use crate::engine::progress::Progress;
use crate::engine::reproduction::ReproStatus;
use crate::report::assembly::{self, Sources};
use crate::runtime::snapshots::require_snapshot;
use crate::runtime::turn::Turn;
use crate::store::Tx;
use crate::store::finding_lists::ListKey;
use crate::support::blocking;
use crate::support::error::{Error, Result};

/// The list with a review entered in it, to be stored with that review's report. Nobody else can change the list until
/// this is dropped.
pub struct Entry {
    pub standing: Standing,
    key: ListKey,
    before: FindingList,
    list: FindingList,
    /// `None` if the run reused another.
    review: Option<ListedReview>,
    _lock: OwnedMutexGuard<()>,
}

/// The state that a run's report is built from: its own, or the workers' results of the review that it reuses.
pub async fn progress_to_report(turn: &Turn) -> Result<Arc<Progress>> {
    let Some(reused) = turn.progress.reuses() else { return Ok(turn.progress.clone()) };
    let Progress { run, snapshot, recall, checks, .. } = Progress::clone(&turn.progress);
    let reused = turn.app.store.read().await?.progress(reused).await?;
    Ok(Arc::new(Progress { run, snapshot, recall, checks, ..reused }))
}

/// `None` for a run that has no list.
pub async fn enter(turn: &Turn, sources: &Sources<'_>) -> Result<Option<Entry>> {
    let run = turn.run();
    let name = run.spec.review.as_ref().and_then(|review| review.list.as_ref());
    let (Some(key), Some(name), Some(recall)) = (key_of(run), name, &turn.progress.recall) else {
        return Ok(None);
    };
    let _lock = turn.app.finding_lists.take(&key).await;
    let mut tx = turn.app.store.read().await?;
    let (before, earlier) =
        (tx.finding_list(&key).await?.unwrap_or_default(), tx.listed_reviews(&key).await?);
    let reused = match &recall.reuses {
        Some(reused) => tx.listed_review(reused).await?,
        None => recall.is_as_posted.then(ListedReview::default),
    };
    drop(tx);

    let findings = &sources.convergence.findings;
    let analyses: Vec<_> = sources.analyses.iter().map(|(_, analysis)| analysis).collect();
    let repeated = analyses.iter().flat_map(|analysis| &analysis.repeated);
    let mut cited: BTreeSet<_> = cited_paths(findings).collect();
    cited.extend(repeated.flat_map(|claim| citations(&claim.evidence)).map(|cited| cited.path.clone()));
    let fixes: Vec<_> = analyses.iter().flat_map(|analysis| &analysis.fixed).cloned().collect();
    let of_fixes = fixes.iter().flat_map(|claim| citations(&claim.evidence));
    cited.extend(of_fixes.filter(|cited| cited.is_sound()).map(|cited| cited.path.clone()));
    let (git, subject, snapshot) =
        (turn.git()?, recall.subject.clone(), require_snapshot(&turn.progress)?.clone());
    let mut list = before.clone();
    let range;
    (range, list) = blocking(move || {
        let range = read_range(&git, &subject, &snapshot, &list, cited)?;
        Ok((Range { earlier: read_earlier(&git, &list, &fixes)?, ..range }, list))
    })
    .await?;

    if let Some(reused) = reused {
        let standing = list.standing(name, &run.id, recall, &reused, &range);
        return Ok(Some(Entry { standing, key, before, list, review: None, _lock }));
    }
    let mut review = listed_review(sources, recall, &earlier)?;
    let entered = list.enter(&Reviewed {
        run: &run.id,
        at: sources.now,
        range: &range,
        recall,
        findings,
        analyses: &analyses,
        is_complete: review.is_complete,
        is_current: review.is_current,
    });
    (review.numbers, review.repeated) = (entered.numbers, entered.repeated);
    let standing = list.standing(name, &run.id, recall, &review, &range);
    Ok(Some(Entry { standing, key, before, list, review: Some(review), _lock }))
}

fn listed_review(sources: &Sources, recall: &Recall, earlier: &[ListedReview]) -> Result<ListedReview> {
    let (run, snapshot) = (&sources.progress.run, require_snapshot(sources.progress)?);
    let (Some(spec), Some(change)) = (&run.spec.review, &snapshot.change) else {
        return Err(Error::internal("this run reviewed no change"));
    };
    let head_commit = change.head_commit.clone().unwrap_or_default();
    let is_overtaken = |other: &ListedReview| {
        other.is_current
            && other.started_at > run.created_at
            && other.subject.content != recall.subject.content
    };
    let refuted =
        sources.convergence.findings.iter().filter(|finding| finding.class == Some(Class::WorkerUnique));
    let needs_no_disproof =
        |severity: &_| run.spec.rules.needs_disproof_from.is_none_or(|least| *severity > least);
    let mut analyses = sources.progress.whole_run().batch(DispatchKind::Initial);
    Ok(ListedReview {
        lacks_a_worker: analyses.any(|analysis| analysis.state != InvocationState::Accepted),
        still_failing: recall.retested(|status| status == ReproStatus::Reproduced),
        run: Some(run.id.clone()),
        started_at: run.created_at,
        subject: recall.subject.clone(),
        commits: [snapshot.filled.clone()]
            .into_iter()
            .chain((!change.uncommitted).then(|| head_commit.clone()))
            .collect(),
        head_commit,
        is_complete: assembly::is_a_complete_review(sources),
        is_current: !spec.is_of_an_earlier_commit && !earlier.iter().any(is_overtaken),
        lightly_refuted: refuted.map(|finding| finding.severity).filter(needs_no_disproof).min(),
        ..ListedReview::default()
    })
}

impl Entry {
    pub async fn save(&self, tx: &mut Tx) -> Result<()> {
        let Some(review) = &self.review else { return Ok(()) };
        tx.add_listed_review(&self.key, self.list.last_number, review).await?;
        for listed in &self.list.findings {
            if self.before.get(listed.number) != Some(listed) {
                tx.save_finding(&self.key, listed).await?;
            }
        }
        Ok(())
    }
}

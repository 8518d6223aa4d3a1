//! Finds the recorded commits that a rebase, an amend or a squash outside okstra made stale.

use crate::engine::keyword::keywords;
use crate::engine::ledger::{Ledger, Position, StageRecord, StageStatus};
use crate::engine::task::TaskKey;
use crate::git::Git;
use crate::support::error::Result;
use crate::support::outputs::outputs;

/// How many commits back from a branch's tip to search for a stage's change.
const MAX_COMMITS_SEARCHED: &str = "60";

keywords! {
    pub enum Freshness {
        Current = "current",
        /// Stale, and another commit makes the identical change.
        Matched = "matched",
        /// Stale, and only the user can say what replaced it.
        NeedsRef = "needs-ref",
    }
}

outputs! {
    pub struct StageCommit {
        pub stage: u32,
        pub status: Freshness,
        pub branch: String,
        pub recorded: String,
        pub branch_tip: Option<String>,
        pub matched: Option<String>,
        #[serde(skip)]
        pub matched_base: Option<String>,
    }
}

/// Finds a `(base, head)` with the same patch as `old`: a range that ends at `tip`, or else a single earlier commit.
pub fn same_change(git: &Git, old: &Position, tip: &str) -> Result<Option<(String, String)>> {
    if git.commit(&old.head)?.is_none() || git.commit(&old.base)?.is_none() {
        return Ok(None);
    }
    let wanted = git.patch_digest(&old.base, &old.head)?;
    let listing = git.run(&["rev-list", "--first-parent", "--max-count", MAX_COMMITS_SEARCHED, tip, "--"])?;
    let commits: Vec<_> = listing.lines().collect();
    let ranges = commits
        .iter()
        .skip(1)
        .map(|base| (*base, commits[0]))
        .chain(commits.windows(2).skip(1).map(|pair| (pair[1], pair[0])));
    for (base, head) in ranges {
        if git.patch_digest(base, head)? == wanted {
            return Ok(Some((base.into(), head.into())));
        }
    }
    Ok(None)
}

/// The branches and tags that contain a commit, one on each line. Empty if the commit no longer exists.
fn refs_containing(git: &Git, commit: &str) -> Result<String> {
    if git.commit(commit)?.is_none() {
        return Ok(String::new());
    }
    git.run(&[
        "for-each-ref",
        "--format=%(refname)",
        "--contains",
        commit,
        "refs/heads",
        "refs/remotes",
        "refs/tags",
    ])
}

/// Compares each live stage's recorded commit with its branch.
pub fn survey(git: &Git, key: &TaskKey, ledger: &Ledger) -> Result<Vec<StageCommit>> {
    let live = ledger.plan().into_iter().flat_map(|stored| stored.plan.live_stages());
    let row = |(stage, record): (u32, &StageRecord)| {
        let position = &record.position;
        let branch = key.stage_branch(stage);
        let tip = git.branch_tip(&branch)?;
        let was_added_to =
            tip.as_ref().map(|tip| git.contains(tip, &position.head)).transpose()?.unwrap_or(false);
        // If the branch was deleted, the work may have been merged or squashed into one of the user's branches.
        let is_current = match &tip {
            // Commits added to an unfinished stage are verified with it. Those added to a done stage would be left
            // out, so that is stale.
            Some(tip) => {
                *tip == position.head
                    || position.other_tip.as_ref() == Some(tip)
                    || (was_added_to && record.status != StageStatus::Done)
            }
            None => position.head == position.base || !refs_containing(git, &position.head)?.is_empty(),
        };
        let found = if is_current || was_added_to {
            None
        } else {
            same_change(git, position, tip.as_deref().unwrap_or("HEAD"))?
        };
        let status = if is_current {
            Freshness::Current
        } else {
            found.as_ref().map_or(Freshness::NeedsRef, |_| Freshness::Matched)
        };
        let (matched_base, matched) = found.unzip();
        Ok(StageCommit {
            stage,
            status,
            branch,
            recorded: position.head.clone(),
            branch_tip: tip,
            matched,
            matched_base,
        })
    };
    live.filter_map(|stage| Some((stage.number, ledger.stages.get(&stage.number)?))).map(row).collect()
}

/// Whether none of the user's own branches or tags holds the anchor any more.
pub fn anchor_is_stale(git: &Git, ledger: &Ledger) -> Result<bool> {
    let Some(anchor) = &ledger.anchor else { return Ok(false) };
    Ok(refs_containing(git, anchor)?.lines().all(|name| name.contains("/okstra/"))
        && !git.contains("HEAD", anchor).unwrap_or(false))
}

//! Finds the recorded commits that a rebase, an amend or a squash outside okstra made stale.

use crate::engine::keyword::keywords;
use crate::engine::ledger::{Ledger, Position, StageRecord, StageStatus};
use crate::engine::task::TaskKey;
use crate::git::Git;
use crate::support::error::Result;
use crate::support::outputs::outputs;

/// How far down a branch a stage's change is looked for.
const COMMITS_SEARCHED: &str = "60";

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

/// The range that ends at `tip` and makes the same change, or else one such commit below it.
pub fn same_change(git: &Git, old: &Position, tip: &str) -> Result<Option<(String, String)>> {
    if git.commit(&old.head)?.is_none() || git.commit(&old.base)?.is_none() {
        return Ok(None);
    }
    let wanted = git.patch_digest(&old.base, &old.head)?;
    let listing = git.run(&["rev-list", "--first-parent", "--max-count", COMMITS_SEARCHED, tip, "--"])?;
    let line: Vec<_> = listing.lines().collect();
    let ranges = line
        .iter()
        .skip(1)
        .map(|base| (*base, line[0]))
        .chain(line.windows(2).skip(1).map(|pair| (pair[1], pair[0])));
    for (base, head) in ranges {
        if git.patch_digest(base, head)? == wanted {
            return Ok(Some((base.into(), head.into())));
        }
    }
    Ok(None)
}

/// The branches and tags that hold a commit, one to a line. None if the commit is gone.
fn holders(git: &Git, commit: &str) -> Result<String> {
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

pub fn survey(git: &Git, key: &TaskKey, ledger: &Ledger) -> Result<Vec<StageCommit>> {
    let live = ledger.plan().into_iter().flat_map(|stored| stored.plan.live_stages());
    let row = |(stage, record): (u32, &StageRecord)| {
        let at = &record.position;
        let branch = key.stage_branch(stage);
        let tip = git.branch_tip(&branch)?;
        let was_added_to = tip.as_ref().map(|tip| git.contains(tip, &at.head)).transpose()?.unwrap_or(false);
        // With its branch deleted, the work may have been merged or squashed into the user's own.
        let is_current = match &tip {
            // What the user adds to an unfinished stage is judged with it. Added to a done one, it would be left out.
            Some(tip) => {
                *tip == at.head
                    || at.other_tip.as_ref() == Some(tip)
                    || (was_added_to && record.status != StageStatus::Done)
            }
            None => at.head == at.base || !holders(git, &at.head)?.is_empty(),
        };
        let found = if is_current || was_added_to {
            None
        } else {
            same_change(git, at, tip.as_deref().unwrap_or("HEAD"))?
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
            recorded: at.head.clone(),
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
    Ok(holders(git, anchor)?.lines().all(|name| name.contains("/okstra/"))
        && !git.contains("HEAD", anchor).unwrap_or(false))
}

//! Keeps a list with its branch when that is renamed, and from a new branch that takes an old name.

use crate::engine::finding_list::lineage::{Lineage, ReflogEntry};
use crate::git::Git;
use crate::runtime::app::App;
use crate::store::Tx;
use crate::store::events::Event;
use crate::store::finding_lists::ListKey;
use crate::support::blocking;
use crate::support::error::Result;

/// Call it before a list is looked up by a branch's name. Without a reflog, the name alone decides.
pub async fn follow(app: &App, git: Git, key: &ListKey) -> Result<()> {
    let branch = key.name.clone();
    let reflog = blocking(move || Ok(reflog(&git, &branch))).await?;
    if reflog.is_empty() {
        return Ok(());
    }
    let _lock = app.finding_lists.take(key).await;
    let mut tx = app.store.read().await?;
    let own = own_list(&mut tx, key, &Lineage::of(&key.name, &reflog)).await?;
    let holder = tx.lists_called(key).await?.into_iter().find(|name| *name == key.name);
    drop(tx);
    if own == holder {
        return Ok(());
    }
    let mut tx = app.store.write().await?;
    tx.give_name(key, own.as_deref()).await?;
    tx.commit_for(None, Event::FindingListFollowed { branch: key.name.clone() }).await
}

/// The name under which the branch's list is stored.
async fn own_list(tx: &mut Tx, key: &ListKey, lineage: &Lineage) -> Result<Option<String>> {
    for period in &lineage.periods {
        let mut names = tx.lists_called(&ListKey::new(&key.root, &period.name)).await?;
        names.sort_by_key(|name| *name != key.name);
        for name in names {
            let reviews = tx.listed_reviews(&ListKey::new(&key.root, &name)).await?;
            if reviews.iter().any(|review| lineage.includes(period, review)) {
                return Ok(Some(name));
            }
        }
    }
    Ok(None)
}

/// Empty for a name that is no branch's.
fn reflog(git: &Git, branch: &str) -> Vec<ReflogEntry> {
    let reference = format!("refs/heads/{branch}");
    let log = git.run(&["log", "--walk-reflogs", "--date=unix", "--format=%H %gd %gs", &reference, "--"]);
    let entry = |line: &str| {
        let (commit, rest) = line.split_once(' ')?;
        let (second, message) = rest.split_once("@{")?.1.split_once('}')?;
        Some(ReflogEntry {
            commit: commit.into(),
            second: second.parse().ok()?,
            message: message.trim().into(),
        })
    };
    log.unwrap_or_default().lines().filter_map(entry).collect()
}

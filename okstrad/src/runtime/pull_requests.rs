//! Brings a pull request here: its commits, and what was posted on it.

use jiff::Timestamp;

use super::app::App;
use crate::engine::finding_list::FindingList;
use crate::engine::posting::Posted;
use crate::engine::posting::memory::Memory;
use crate::forge::address::Address;
use crate::forge::pull_request::Details;
use crate::git::Git;
use crate::git::change::base::Tip;
use crate::store::events::Event;
use crate::store::finding_lists::ListKey;
use crate::support::error::Result;

/// The name of the list that its findings go to. A fork and its parent each have a pull request 1.
pub fn list_name(address: &Address) -> String {
    format!("{}/pull/{}", address.owner.to_lowercase(), address.number)
}

/// Fetches its head and its base branch, and returns the commit at which the two parted.
pub fn fetch(git: &Git, address: &Address, Details { head, base, .. }: &Details) -> Result<String> {
    git.fetch_commits(&address.site, &address.repository(), &[&head.sha, &base.sha])?;
    let tip = Tip { commits: std::slice::from_ref(&head.sha), branch: None };
    git.base_named(&base.sha, &tip).map_err(|error| {
        error.hint("A shallow clone needs `git fetch --unshallow` first, or `fetch-depth: 0` in a workflow.")
    })
}

/// Makes the list go on from the review that was posted, with the dismissals that were replied since.
pub async fn take_over(app: &App, key: &ListKey, posted: &Posted) -> Result<()> {
    update(app, key, posted, posted.memory.as_ref()).await.map(drop)
}

/// Takes only the changes of state. Returns the list.
pub async fn take_replies(app: &App, key: &ListKey, posted: &Posted) -> Result<FindingList> {
    update(app, key, posted, None).await
}

async fn update(app: &App, key: &ListKey, posted: &Posted, memory: Option<&Memory>) -> Result<FindingList> {
    let _lock = app.finding_lists.take(key).await;
    let mut tx = app.store.read().await?;
    let (before, reviews) = (tx.finding_list(key).await?.unwrap_or_default(), tx.listed_reviews(key).await?);
    drop(tx);

    let mut list = before.clone();
    let from_elsewhere = memory.filter(|memory| {
        !memory.is_known_to(&before) || reviews.iter().all(|own| own.started_at != memory.review.started_at)
    });
    if let Some(memory) = from_elsewhere {
        memory.add_to(&mut list, Timestamp::now());
    }
    posted.update(&mut list);
    if from_elsewhere.is_none() && list == before {
        return Ok(list);
    }

    let mut tx = app.store.write().await?;
    if let Some(memory) = from_elsewhere {
        tx.add_listed_review(key, list.last_number, &memory.review).await?;
    }
    for listed in &list.findings {
        if before.get(listed.number) != Some(listed) {
            tx.save_finding(key, listed).await?;
        }
    }
    tx.commit_for(None, Event::FindingsTakenOver { branch: key.name.clone() }).await?;
    Ok(list)
}

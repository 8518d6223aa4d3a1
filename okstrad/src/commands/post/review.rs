//! Finds the review to post, and refuses one that does not match the pull request's current state.

use crate::commands::runs::report;
use crate::commands::selector::Selector;
use crate::engine::finding_list::FindingList;
use crate::engine::finding_list::recall::ListedReview;
use crate::engine::posting::Posted;
use crate::engine::review::ReviewSpec;
use crate::engine::run::Run;
use crate::forge::address::Address;
use crate::forge::pull_request::PullRequest;
use crate::git::Git;
use crate::operation::call::Call;
use crate::report::{Report, assembly};
use crate::runtime::{finding_lists, pull_requests};
use crate::support::blocking;
use crate::support::error::{Error, Kind, Result};

const RUNS_SEARCHED: u32 = 200;

pub struct Review {
    pub run: Run,
    /// With each finding in the state that it has now.
    pub report: Report,
    pub list: FindingList,
    /// The baseline of the next review, with the pull request's head as its commit.
    pub listed: ListedReview,
    /// Whether the lines that it calls deleted have the numbers that they have on GitHub.
    pub has_the_same_base: bool,
}

fn refused(why: String, hint: impl std::fmt::Display) -> Error {
    Error::new(Kind::Refused, format!("nothing was posted: {why}")).hint(hint)
}

fn reviewed_pull_request(review: &ReviewSpec) -> Option<Address> {
    Address::parse(&review.pull_request.as_ref()?.url)
}

/// The review, and the pull request that it is for.
pub async fn find(call: &Call, selector: &Selector, pr: Option<&str>) -> Result<(Run, Address)> {
    let named = if selector.is_given() { Some(selector.resolve(call).await?) } else { None };
    let (root, checkout) = match &named {
        Some(run) => (run.root.clone(), run.spec.checkout.clone()),
        None => call.repository().map(|repository| (repository.root, repository.checkout))?,
    };
    let git = Git::new(&checkout, &call.env);
    let current = blocking(move || git.line_of_work()).await?;
    let given = match pr {
        Some(pr) => Some(Address::named(pr, &checkout, &call.env).await?),
        None => None,
    };

    let recent = call.app.store.read().await?.recent_runs(&root, RUNS_SEARCHED).await?;
    let is_meant = |run: &&Run| match run.spec.review.as_ref().and_then(reviewed_pull_request) {
        Some(reviewed) => {
            given.as_ref().is_none_or(|given| reviewed.url().eq_ignore_ascii_case(&given.url()))
        }
        None => finding_lists::key_of(run).is_some_and(|key| key.name == current),
    };
    let run = named.or_else(|| recent.iter().find(is_meant).cloned()).ok_or_else(|| {
        Error::new(Kind::NotFound, format!("there is no review of {current}, or of a pull request, to post"))
            .hint("Run `okstra review`, or `okstra review --pr NUMBER`.")
    })?;
    let (Some(review), Some(key)) = (&run.spec.review, finding_lists::key_of(&run)) else {
        return Err(refused(format!("run {} is not a review", run.id), "Run `okstra review` first."));
    };
    if !review.part.is_whole() {
        let why = format!("run {} reviewed only a part of the change", run.id);
        return Err(refused(why, "Review it without --staged, --commit and --path."));
    }
    let latest = recent.iter().find(|other| finding_lists::key_of(other).as_ref() == Some(&key));
    if let Some(later) = latest.filter(|latest| latest.id != run.id) {
        let why = format!("{} has had a later review", key.name);
        return Err(refused(why, format!("Post that one: `okstra post {}`.", later.id)));
    }

    let address = match given.or_else(|| reviewed_pull_request(review)) {
        Some(address) => address,
        None => {
            let branch = review.branch.as_deref().filter(|branch| *branch != current);
            Address::ask_gh(branch, &checkout, &call.env).await?
        }
    };
    Ok((run, address))
}

impl Review {
    /// Unless `is_a_dry_run`, it stores the dismissals that were replied.
    pub async fn load(
        call: &Call,
        run: Run,
        pull: &PullRequest,
        posted: &Posted,
        is_a_dry_run: bool,
    ) -> Result<Self> {
        let mut report = report::stored(call, &run).await?;
        let progress = call.app.store.progress(&run.id).await?;
        let key = finding_lists::key_of(&run).ok_or_else(|| Error::internal("the review has no list"))?;
        let mut tx = call.app.store.read().await?;
        let (list, reviews) = (tx.finding_list(&key).await?, tx.listed_reviews(&key).await?);
        drop(tx);
        let mut list = list.unwrap_or_default();
        let subject = progress.recall.as_ref().map(|recall| &recall.subject);
        let listed = reviews.into_iter().find(|listed| Some(&listed.subject) == subject);
        let listed = listed.ok_or_else(|| Error::internal("the review is not in its list"))?;

        let (address, details) = (pull.address.clone(), pull.details().await?);
        let (number, head) = (address.number, details.head.sha.clone());
        let git = Git::with_snapshots(&run.root, &call.env, &call.app.home);
        let (base, tree) = blocking(move || {
            let base = pull_requests::fetch(&git, &address, &details)?;
            Ok((base, git.run(&["rev-parse", &format!("{}^{{tree}}", details.head.sha)])?))
        })
        .await?;
        let change =
            report.header.review.as_mut().ok_or_else(|| Error::internal("the review has no change"))?;
        // With submodules the reviewed tree is not the commit's.
        let reviewed_the_head = !change.uncommitted && change.head_commit.as_ref() == Some(&head);
        if tree != listed.subject.content && !reviewed_the_head {
            let reviewed = change.head_commit.as_ref().unwrap_or(&change.head);
            let and_more = if change.uncommitted { " with uncommitted work" } else { "" };
            return Err(refused(
                format!(
                    "the review is of {reviewed:.12}{and_more}, and pull request {number} has other code, at {head:.12}"
                ),
                format!("Push what was reviewed, or review what was pushed: `okstra review --pr {number}`."),
            ));
        }
        (change.head_commit, change.uncommitted) = (Some(head.clone()), false);
        if posted.memory.as_ref().is_some_and(|memory| !memory.is_known_to(&list)) {
            return Err(refused(
                format!(
                    "pull request {number} has findings from another review, which this one did not know"
                ),
                format!("`okstra review --pr {number}` goes on from those, and keeps their numbers."),
            ));
        }

        if is_a_dry_run {
            posted.update(&mut list);
        } else {
            list = pull_requests::take_replies(&call.app, &key, posted).await?;
        }
        assembly::restate(&mut report, &progress, &list);
        let has_the_same_base = base == listed.subject.base;
        let listed = ListedReview { commits: vec![head.clone()], head_commit: head, ..listed };
        Ok(Self { run, report, list, listed, has_the_same_base })
    }
}

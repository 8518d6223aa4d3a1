//! The range of `okstra review --pr`.

use crate::engine::review::PullRequestSpec;
use crate::forge::address::Address;
use crate::forge::pull_request::PullRequest;
use crate::git::Git;
use crate::operation::call::Call;
use crate::runtime::pull_requests;
use crate::store::finding_lists::ListKey;
use crate::support::error::Result;
use crate::support::secrets::{self, Secrets};
use crate::support::{blocking, text};
use crate::workflows::review::range::{Target, TargetRequest};

/// Fetches the pull request, and takes over what this account has posted on it.
pub async fn resolve(given: &str, wanted: TargetRequest, call: &Call) -> Result<(Target, PullRequestSpec)> {
    let repository = call.repository()?;
    let address = Address::named(given, &repository.checkout, &call.env).await?;
    let pull = PullRequest::to_read(address.clone(), &call.env, &call.app.home)?;
    let (details, posted) = (pull.details().await?, pull.posted().await?);
    for warning in &posted.warnings {
        call.console.print_progress(&format!("{}\n", text::one_line(warning))).await;
    }
    let key = ListKey::new(&repository.root, &pull_requests::list_name(&address));
    pull_requests::take_over(&call.app, &key, &posted).await?;

    let description = format!("{}\n\n{}", details.title, details.body.as_deref().unwrap_or_default());
    let description = Secrets::of(&call.env).hide(&text::strip_controls(description.trim()));
    let spec = PullRequestSpec {
        url: address.url(),
        base_tip: details.base.sha.clone(),
        description: secrets::hide_pasted(&description),
    };
    let last_reviewed = posted.memory.map(|memory| memory.review.head_commit);
    let git = Git::with_snapshots(&repository.checkout, &call.env, &call.app.home);
    let target = blocking(move || {
        let base = pull_requests::fetch(&git, &address, &details)?;
        if let Some(commit) = last_reviewed {
            // After a forced push it is no longer in the history. Without it the whole change is reviewed again.
            let _ = git.fetch_commits(&address.site, &address.repository(), &[&commit]);
        }
        wanted.of_commits(&git, key.name, (base, details.base.branch), details.head.sha)
    });
    Ok((target.await?, spec))
}

//! Where a push goes: the remote, the branch's name there, and the branches that a pull request can be merged into.

use std::collections::BTreeMap;

use super::fork::Target;
use crate::git::Git;
use crate::git::outgoing::{Outgoing, RemoteBranches};
use crate::support::env::Env;
use crate::support::error::{Error, Kind, Result};

/// Offered in this order, after the remote's default branch and before its others.
const USUAL_BASES: &[&str] = &["main", "master", "develop", "dev", "staging", "preprod", "prod"];
const MAX_BASES_SHOWN: usize = 12;

/// What the user asked for.
pub struct DestinationRequest {
    pub remote: Option<String>,
    pub branch: String,
    /// The names that this task has pushed to, or always may.
    pub own_branches: Vec<String>,
    pub base: Option<String>,
    pub base_remote: Option<String>,
    pub commit: String,
    pub is_a_pull_request: bool,
}

pub struct Destination {
    pub remote: String,
    pub target: Option<Target>,
    /// The branches that a pull request can go to, the likeliest first.
    pub bases: Vec<String>,
    /// The tip of each.
    pub tips: BTreeMap<String, String>,
    pub outgoing: Outgoing,
}

impl Destination {
    /// Asks the remote, so it belongs on a blocking thread.
    pub fn find(git: &Git, env: &Env, wanted: &DestinationRequest) -> Result<Self> {
        let remote = remote_of(git, wanted.remote.clone())?;
        let outgoing = git.outgoing(&remote, &wanted.commit)?;
        let mut target = None;
        let mut branches = RemoteBranches { default: None, tips: outgoing.branches.clone() };
        if wanted.is_a_pull_request {
            target = Target::find(git, env, &remote, wanted.base_remote.as_deref())?;
            let holder = target.as_ref().map_or(&remote, |target| &target.remote);
            match git.branches_of(holder) {
                Ok(theirs) => branches = theirs,
                // Only `gh` has to reach it, and that may have a login which git lacks.
                Err(_) => branches.tips.extend(git.tracked_branches_of(holder)?),
            }
        }
        let RemoteBranches { default, tips } = branches;
        let is_from_a_fork = target.as_ref().is_some_and(|target| target.fork_owner.is_some());
        let is_a_base = |name: &&String| {
            !name.starts_with("okstra/")
                && !name.starts_with('-')
                && (is_from_a_fork || **name != wanted.branch)
        };
        let mut bases: Vec<_> = tips.keys().filter(is_a_base).cloned().collect();
        bases.sort_by_key(|name| {
            let usual = USUAL_BASES.iter().position(|usual| usual == name);
            (default.as_ref() != Some(name), usual.unwrap_or(usize::MAX))
        });
        let destination = Self { remote, target, bases, tips, outgoing };
        destination.require_free_branch(git, wanted)?;
        if let Some(base) = &wanted.base {
            destination.require_base(base)?;
        }
        Ok(destination)
    }

    /// Pushing to a branch that is not the task's, such as `main`, would merge the work with no review.
    fn require_free_branch(&self, git: &Git, wanted: &DestinationRequest) -> Result<()> {
        let name = &wanted.branch;
        let is_reserved = name.starts_with('-') || name.starts_with("refs/") || name == "HEAD";
        if is_reserved || !git.succeeds(&["check-ref-format", &format!("refs/heads/{name}")])? {
            return Err(Error::new(Kind::Usage, format!("--branch `{name}` is not a branch's name"))
                .hint("Give one such as feature/refunds."));
        }
        let is_taken = self.outgoing.branches.get(name).is_some_and(|tip| *tip != wanted.commit);
        if is_taken && !wanted.own_branches.contains(name) {
            let why = format!("{} already has a branch `{name}`, which this task did not push", self.remote);
            return Err(Error::new(Kind::Refused, why).hint("Give --branch a new name."));
        }
        Ok(())
    }

    fn remote_of_bases(&self) -> &str {
        self.target.as_ref().map_or(&self.remote, |target| &target.remote).as_str()
    }

    fn require_base(&self, base: &str) -> Result<()> {
        if self.bases.iter().any(|name| name == base) {
            return Ok(());
        }
        let why =
            format!("`{base}` is not a branch of {} that a pull request can go to", self.remote_of_bases());
        Err(Error::new(Kind::NotFound, why).hint(format!("These exist: {}.", list_of_bases(&self.bases))))
    }

    /// The local branch whose history a first push to an empty remote cannot but publish.
    pub fn trunk(git: &Git) -> Option<&'static str> {
        USUAL_BASES.iter().copied().find(|name| git.branch_tip(name).is_ok_and(|tip| tip.is_some()))
    }

    /// The changed files and their line counts, as a pull request would show them. Without a base they are counted
    /// from the task's `anchor`.
    pub fn diff_summary(
        &self,
        git: &Git,
        wanted: &DestinationRequest,
        anchor: Option<&String>,
    ) -> Result<String> {
        let base = wanted.base.as_ref().or(self.bases.first().filter(|_| wanted.is_a_pull_request));
        let fork_point = base.and_then(|base| {
            // Another repository's tip may not have been fetched yet.
            let tracked = format!("refs/remotes/{}/{base}", self.remote_of_bases());
            let mut tips = self.tips.get(base).into_iter().chain([&tracked]);
            tips.find_map(|tip| git.run(&["merge-base", tip, &wanted.commit]).ok())
        });
        fork_point
            .as_ref()
            .or(anchor)
            .map_or(Ok(String::new()), |from| git.diff_summary(from, &wanted.commit))
    }
}

pub fn list_of_bases(bases: &[String]) -> String {
    match bases.split_at_checked(MAX_BASES_SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ if bases.is_empty() => "none yet".into(),
        _ => bases.join(", "),
    }
}

fn remote_of(git: &Git, named: Option<String>) -> Result<String> {
    let listing = git.run(&["remote"])?;
    let remotes: Vec<_> = listing.lines().collect();
    let wanted =
        named.unwrap_or_else(|| if let [only] = remotes[..] { only.into() } else { "origin".into() });
    if remotes.contains(&wanted.as_str()) {
        Ok(wanted)
    } else {
        Err(Error::new(Kind::NotFound, format!("the repository has no remote `{wanted}`"))
            .hint("Add one with `git remote add`, or pass --remote."))
    }
}

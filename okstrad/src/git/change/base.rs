//! Chooses the commit that a review starts from.
//!
//! A base that is too early adds other people's commits to the review. One that is too late drops the user's own, which
//! would then pass unread. So a later base is taken only where it cannot hold the user's work.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::git::Git;
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::files;

/// In the order in which they are tried, where a remote does not say which branch is its default.
const USUAL_DEFAULTS: &[&str] = &["main", "master", "trunk", "develop", "dev", "development"];
/// The remotes that work is merged into by convention. Any other may be a colleague's, or a place to deploy to.
const PARENT: &str = "upstream";
const ORIGIN: &str = "origin";
/// How the reflog's entry for a commit that was made on the branch begins.
const MAKES_A_COMMIT: &[&str] = &["commit", "cherry-pick", "revert", "am:", "rebase"];

#[derive(Clone)]
pub struct Base {
    pub commit: String,
    /// The branch that was left there, such as `origin/main`.
    pub name: String,
}

/// What is to be reviewed.
pub struct Tip<'a> {
    /// Its commit, and then those that an unfinished merge is bringing in.
    pub commits: &'a [String],
    /// `None` on a detached HEAD.
    pub branch: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trust {
    /// Work is merged there, so whatever it holds is no longer part of the change.
    Default,
    /// The user pointed at it, but it may be a copy of the branch under review.
    Likely,
    /// Only its name suggests it.
    Guess,
}

struct Candidate {
    reference: String,
    trust: Trust,
}

/// The names of a remote's branches, or of the local ones.
#[derive(Default)]
struct Branches {
    /// What comes before a name in its ref.
    prefix: String,
    names: BTreeSet<String>,
    /// The one that the remote's `HEAD` points to.
    default: Option<String>,
}

impl Branches {
    /// The names that its default branch may have, the likeliest first.
    fn defaults(&self) -> Vec<&str> {
        match &self.default {
            Some(name) => vec![name],
            None => USUAL_DEFAULTS.iter().copied().filter(|name| self.names.contains(*name)).collect(),
        }
    }

    fn candidate(&self, name: &str, trust: Trust) -> Option<Candidate> {
        self.names.contains(name).then(|| Candidate { reference: format!("{}{name}", self.prefix), trust })
    }
}

impl Git {
    /// `None` on a detached HEAD.
    pub fn current_branch(&self) -> Result<Option<String>> {
        Ok(Some(self.run(&["branch", "--show-current"])?).filter(|name| !name.is_empty()))
    }

    /// The worktree in which a branch is checked out.
    pub fn holder_of(&self, branch: &str) -> Result<Option<String>> {
        let (listing, wanted) =
            (self.run(&["worktree", "list", "--porcelain"])?, format!("branch refs/heads/{branch}"));
        let entry = listing.split("\n\n").find(|entry| entry.lines().any(|line| line == wanted));
        Ok(entry.and_then(|entry| entry.lines().next()?.strip_prefix("worktree ")).map(String::from))
    }

    /// The commits that an unfinished merge is bringing into the working tree.
    pub fn merge_heads(&self) -> Result<Vec<String>> {
        let path = self.dir.join(self.run(&["rev-parse", "--git-path", "MERGE_HEAD"])?);
        let listed = files::if_present(std::fs::read_to_string(&path)).while_trying("read", &path)?;
        Ok(listed.unwrap_or_default().lines().map(String::from).collect())
    }

    /// Where the history of `tip` parted from the commit or branch that the user named.
    pub fn base_named(&self, name: &str, tip: &Tip) -> Result<String> {
        self.fork_point(&self.require_commit(name, "--base")?, tip)?.ok_or_else(|| no_common_commit(name))
    }

    /// Where `tip` left the branch that it is to be merged into. On that branch itself, what was last pushed.
    pub fn usual_base(&self, tip: &Tip) -> Result<Base> {
        let candidates = self.candidates(tip.branch)?;
        let mut found = Vec::new();
        for Candidate { reference, trust } in &candidates {
            if let Some(commit) = self.fork_point(reference, tip)? {
                found.push((*trust, Base { commit, name: short_name(reference).into() }));
            }
        }
        let Some(likeliest) = candidates.first() else {
            return Err(Error::new(Kind::Refused, "cannot tell which branch is the default one").hint(
                "Name the base with --base REF, or run `git remote set-head REMOTE --auto` once. \
                 A clone of a single branch must fetch the base first.",
            ));
        };
        // In a shallow clone, a less trusted branch must not stand in for one whose history is cut off.
        let mut most_trusted =
            found.iter().filter(|(trust, _)| *trust == likeliest.trust).map(|(_, base)| base);
        let mut base =
            most_trusted.next().ok_or_else(|| no_common_commit(short_name(&likeliest.reference)))?.clone();
        for other in most_trusted {
            if other.commit != base.commit && self.contains(&base.commit, &other.commit)? {
                base = other.clone();
            }
        }

        // From the earliest of those, on to each later one that drops none of the user's commits.
        let own_commits = self.commits_made_on(tip.branch)?;
        for (trust, other) in found {
            if self.contains(&base.commit, &other.commit)? {
                continue;
            }
            if trust != Trust::Default {
                let dropped = self.run(&["rev-list", &format!("{}..{}", base.commit, other.commit), "--"])?;
                if dropped.lines().any(|commit| own_commits.contains(commit)) {
                    continue;
                }
            }
            // With no commit made here, nothing shows where the user's work begins, unless all of it is uncommitted.
            let has_no_commits = tip.branch.is_some() && other.commit == tip.commits[0];
            let is_a_blind_guess = trust == Trust::Guess && own_commits.is_empty() && !has_no_commits;
            if is_a_blind_guess || !self.contains(&other.commit, &base.commit)? {
                let message = format!("the base could be {} or {}, which differ", base.name, other.name);
                return Err(Error::new(Kind::Refused, message).hint(format!(
                    "Name the one that this will be merged into, as in `--base {}`.",
                    base.name
                )));
            }
            base = other;
        }
        Ok(base)
    }

    pub fn commits_since(&self, base: &str, commits: &[String]) -> Result<usize> {
        let mut args = vec!["rev-list", "--count"];
        args.extend(commits.iter().map(String::as_str));
        args.extend(["--not", base, "--"]);
        Ok(self.run(&args)?.parse().unwrap_or(0))
    }

    /// During a merge, git answers as if the merge were committed.
    fn fork_point(&self, other: &str, tip: &Tip) -> Result<Option<String>> {
        let mut args = vec!["merge-base", other];
        args.extend(tip.commits.iter().map(String::as_str));
        if self.succeeds(&args)? { self.run(&args).map(Some) } else { Ok(None) }
    }

    /// From the branch's reflog, so none for a branch that was only fetched.
    fn commits_made_on(&self, branch: Option<&str>) -> Result<HashSet<String>> {
        let Some(branch) = branch else { return Ok(HashSet::new()) };
        let reference = format!("refs/heads/{branch}");
        let log =
            self.run(&["log", "--walk-reflogs", "--ignore-missing", "--format=%H %gs", &reference, "--"])?;
        let entries = log.lines().filter_map(|line| line.split_once(' '));
        let made = entries.filter(|(_, action)| MAKES_A_COMMIT.iter().any(|verb| action.starts_with(verb)));
        Ok(made.map(|(commit, _)| commit.into()).collect())
    }

    /// The branches that `branch` may be meant for, the most trusted first.
    fn candidates(&self, branch: Option<&str>) -> Result<Vec<Candidate>> {
        let (local, remotes) = self.branches()?;
        // `--branch origin/topic` names the branch `topic`.
        let own_name = branch.map(|branch| match branch.split_once('/') {
            Some((remote, name)) if remotes.contains_key(remote) && !local.names.contains(branch) => name,
            _ => branch,
        });
        let main_remotes = self.main_remotes(&local, &remotes)?;
        let other_remotes = remotes.keys().filter(|name| !main_remotes.contains(name));

        let mut candidates = Vec::new();
        for remote in main_remotes.iter().chain(other_remotes) {
            for (rank, name) in remotes[remote].defaults().into_iter().enumerate() {
                // The branch's own pushed copy is its base only if that is the project's default branch.
                if own_name == Some(name) && !candidates.is_empty() {
                    continue;
                }
                let is_default = rank == 0 && main_remotes.contains(remote);
                candidates.extend(
                    remotes[remote].candidate(name, if is_default { Trust::Default } else { Trust::Guess }),
                );
                if is_default && own_name == Some(name) {
                    return Ok(candidates);
                } else if is_default {
                    candidates.extend(local.candidate(name, Trust::Likely));
                }
            }
        }
        if remotes.values().all(|remote| remote.default.is_none()) {
            for name in local.defaults() {
                if candidates.is_empty() {
                    candidates.extend(local.candidate(name, Trust::Default));
                } else if own_name != Some(name) {
                    candidates.extend(local.candidate(name, Trust::Guess));
                }
            }
        }
        if let Some(tracked) = self.tracked_by(branch)? {
            let name = remotes.values().chain([&local]).find_map(|each| tracked.strip_prefix(&each.prefix));
            if name.is_some() && name != own_name {
                candidates.push(Candidate { reference: tracked, trust: Trust::Likely });
            }
        }
        candidates.sort_by_key(|candidate| candidate.trust);
        Ok(candidates)
    }

    /// The remotes that work is merged into, with a fork's parent before the fork.
    fn main_remotes(&self, local: &Branches, remotes: &BTreeMap<String, Branches>) -> Result<Vec<String>> {
        let tracked = self.tracked_by(local.defaults().first().copied())?.unwrap_or_default();
        let pulled_from = remotes.iter().find(|(_, remote)| tracked.starts_with(&remote.prefix));
        let only = remotes.keys().next().filter(|_| remotes.len() == 1);
        let mut main = Vec::new();
        for name in
            [Some(PARENT), pulled_from.map(|(name, _)| name).or(only).map(String::as_str), Some(ORIGIN)]
        {
            if let Some(name) = name.map(String::from)
                && remotes.contains_key(&name)
                && !main.contains(&name)
            {
                main.push(name);
            }
        }
        Ok(main)
    }

    /// The ref that a local branch tracks, if it still exists.
    fn tracked_by(&self, branch: Option<&str>) -> Result<Option<String>> {
        let Some(branch) = branch else { return Ok(None) };
        let listing = self.run(&["for-each-ref", "--format=%(refname) %(upstream)", "refs/heads/"])?;
        let start = format!("refs/heads/{branch} ");
        match listing.lines().find_map(|line| line.strip_prefix(&start)) {
            Some(tracked) if !tracked.is_empty() => Ok(self.commit(tracked)?.map(|_| tracked.into())),
            _ => Ok(None),
        }
    }

    /// The local branches, and those of each remote by its name.
    fn branches(&self) -> Result<(Branches, BTreeMap<String, Branches>)> {
        let listing =
            self.run(&["for-each-ref", "--format=%(refname) %(symref)", "refs/heads/", "refs/remotes/"])?;
        let under = |prefix: String| {
            let mut branches = Branches::default();
            for line in listing.lines().filter_map(|line| line.strip_prefix(&prefix)) {
                match line.split_once(' ').unwrap_or((line, "")) {
                    ("HEAD", target) => branches.default = target.strip_prefix(&prefix).map(String::from),
                    (name, _) => _ = branches.names.insert(name.into()),
                }
            }
            Branches { prefix, ..branches }
        };
        // A checkout in CI can have a remote's branches and not the remote.
        let configured = self.run(&["remote"])?;
        let names = configured.lines().chain([PARENT, ORIGIN]);
        let remotes = names.map(|name| (name.to_owned(), under(format!("refs/remotes/{name}/"))));
        Ok((under("refs/heads/".into()), remotes.filter(|(_, remote)| !remote.names.is_empty()).collect()))
    }
}

fn short_name(reference: &str) -> &str {
    reference.strip_prefix("refs/heads/").or(reference.strip_prefix("refs/remotes/")).unwrap_or(reference)
}

fn no_common_commit(base: &str) -> Error {
    Error::new(Kind::NotFound, format!("what is to be reviewed has no commit in common with {base}"))
        .hint("Name a base with --base REF. In a shallow clone, run `git fetch --unshallow` first.")
}

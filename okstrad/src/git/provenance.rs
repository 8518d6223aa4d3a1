//! Which commits are a task's own, as against those that only lie in its branch's history.

use std::collections::BTreeSet;

use super::Git;
use super::outgoing::{Commit, Outgoing};
use crate::engine::ledger::Ledger;
use crate::support::error::Result;

pub struct Provenance<'a> {
    pub ledger: &'a Ledger,
    /// The accepted commit.
    pub tip: &'a str,
    /// For each round that an executor worked: its stage, and the branch's head before and after.
    pub rounds: &'a [(u32, String, String)],
    /// The end of the subject of a merge that okstra makes for this task.
    pub merge_subject: &'a str,
    /// The project's main branch, whose history the first push to an empty remote cannot but publish.
    pub trunk: Option<&'a str>,
    /// Commits that the user has allowed, with their history.
    pub allowed: &'a [String],
}

impl Provenance<'_> {
    /// Of the outgoing commits that the user has not allowed, those that are the task's and those that are not.
    pub fn own_and_foreign(&self, git: &Git, outgoing: &Outgoing) -> Result<(Vec<Commit>, Vec<Commit>)> {
        let mut allowed = self.allowed.to_vec();
        if let Some(trunk) = self.trunk.filter(|_| outgoing.remote_is_empty) {
            allowed.extend(git.branch_tip(trunk)?);
        }
        let allowed = ids(git.commits(&allowed, &[])?);
        let inherited = ids(git.commits(self.ledger.anchor.as_slice(), &[])?);
        let made: BTreeSet<_> =
            self.made_for_the_task(git)?.into_iter().map(|commit| commit.authorship).collect();
        let is_the_tasks = |commit: &Commit| {
            let is_our_merge = commit.is_merge && commit.line.ends_with(self.merge_subject);
            !inherited.contains(&commit.id) && (made.contains(&commit.authorship) || is_our_merge)
        };
        Ok(outgoing
            .commits
            .iter()
            .filter(|commit| !allowed.contains(&commit.id))
            .cloned()
            .partition(is_the_tasks))
    }

    /// First parents only, so that a branch which was merged in does not count as the task's work.
    fn made_for_the_task(&self, git: &Git) -> Result<Vec<Commit>> {
        let between = |from: &str, to: &str| vec![format!("^{from}"), to.to_owned()];
        let mut ranges = Vec::new();
        for (_, start, head) in self.rounds {
            ranges.push([between(start, head), not_on_the_users_branches(git, head)?].concat());
        }
        // What was committed on the task's branch itself has had a final verification as the task's.
        let mut on_the_task_branch = vec![self.tip.to_owned()];
        for (number, record) in &self.ledger.stages {
            on_the_task_branch.push(format!("^{}", record.position.head));
            let was_closed_by_hand = self.rounds.iter().all(|(stage, ..)| stage != number);
            if was_closed_by_hand {
                ranges.push(between(&record.position.base, &record.position.head));
            }
        }
        ranges.push(on_the_task_branch);
        let mut made = Vec::new();
        for range in ranges {
            made.extend(git.commits(&range, &["--first-parent", "--ignore-missing"])?);
        }
        Ok(made)
    }
}

/// An executor that fast-forwards to a branch of the user's has not made its commits. A branch into which the user has
/// merged the round's `head` says nothing about who made them.
fn not_on_the_users_branches(git: &Git, head: &str) -> Result<Vec<String>> {
    if git.commit(head)?.is_none() {
        return Ok(Vec::new());
    }
    let branches = git.run(&["for-each-ref", "--format=^%(refname)", "--no-contains", head, "refs/heads"])?;
    Ok(branches.lines().filter(|name| !name.starts_with("^refs/heads/okstra/")).map(String::from).collect())
}

fn ids(commits: Vec<Commit>) -> BTreeSet<String> {
    commits.into_iter().map(|commit| commit.id).collect()
}

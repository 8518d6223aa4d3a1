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
    /// The outgoing commits that are neither the task's nor allowed.
    pub fn foreign(&self, git: &Git, outgoing: &Outgoing) -> Result<Vec<Commit>> {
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
        let foreign =
            outgoing.commits.iter().filter(|commit| !is_the_tasks(commit) && !allowed.contains(&commit.id));
        Ok(foreign.cloned().collect())
    }

    /// First parents only, so that a branch which was merged in does not count as the task's work.
    fn made_for_the_task(&self, git: &Git) -> Result<Vec<Commit>> {
        let between = |from: &str, to: &str| vec![format!("^{from}"), to.to_owned()];
        let mut ranges: Vec<_> = self.rounds.iter().map(|(_, start, head)| between(start, head)).collect();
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

fn ids(commits: Vec<Commit>) -> BTreeSet<String> {
    commits.into_iter().map(|commit| commit.id).collect()
}

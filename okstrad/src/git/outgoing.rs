//! What a push would publish. The remote itself is asked, since tracking refs may be stale in either direction.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Git;
use crate::support::error::{Error, Kind, Result};
use crate::support::secrets::Secrets;
use crate::support::text;

const REMOTE_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq)]
pub struct Commit {
    pub id: String,
    /// Its short id and its subject.
    pub line: String,
    /// Its author, date and subject, which a rebase leaves as they are.
    pub authorship: String,
    pub is_merge: bool,
}

pub struct Outgoing {
    /// Oldest first.
    pub commits: Vec<Commit>,
    pub remote_is_empty: bool,
    /// The remote's branches, each with its tip.
    pub branches: BTreeMap<String, String>,
}

pub struct RemoteBranches {
    pub default: Option<String>,
    pub tips: BTreeMap<String, String>,
}

impl Git {
    /// The commits of these revisions, oldest first, as a push sees them. `^` before one excludes its history.
    pub fn commits(&self, revisions: &[String], flags: &[&str]) -> Result<Vec<Commit>> {
        if revisions.is_empty() {
            return Ok(Vec::new());
        }
        let format = "--format=%H%x00%h %s%x00%ae %at %s%x00%P";
        let log = ["--no-replace-objects", "log", "--topo-order", "--reverse", format];
        let listed =
            self.feed(&[&log[..], flags, &["--stdin"]].concat(), (revisions.join("\n") + "\n").as_bytes())?;
        let parse = |row: &str| match row.split('\0').collect::<Vec<_>>()[..] {
            [id, line, authorship, parents] => Ok(Commit {
                id: id.into(),
                line: text::one_line(line),
                authorship: authorship.into(),
                is_merge: parents.contains(' '),
            }),
            _ => Err(Error::internal("git log printed a row of another format")),
        };
        String::from_utf8_lossy(&listed).lines().map(parse).collect()
    }

    /// The text that a commit would publish.
    pub fn message_and_patch(&self, commit: &str) -> Result<Vec<u8>> {
        let as_stored = ["--no-color", "--no-ext-diff", "--no-textconv", "--text", "--unified=0"];
        self.bytes(
            &[&["--no-replace-objects", "show", "--format=%B"], &as_stored[..], &[commit, "--"]].concat(),
        )
    }

    /// The commits up to `tip` that `remote` lacks, at any of the addresses that it is pushed to.
    pub fn outgoing(&self, remote: &str, tip: &str) -> Result<Outgoing> {
        let fetch_url = self.run(&["remote", "get-url", "--", remote])?;
        let mut outgoing = Outgoing { commits: Vec::new(), remote_is_empty: true, branches: BTreeMap::new() };
        let mut seen = BTreeSet::new();
        for url in self.run(&["remote", "get-url", "--push", "--all", "--", remote])?.lines() {
            // By name where that is the same place, so that the remote's own settings apply.
            let held = self.tips_of(if url == fetch_url { remote } else { url })?;
            outgoing.remote_is_empty &= held.is_empty();
            let revisions: Vec<_> = held.values().map(|id| format!("^{id}")).chain([tip.into()]).collect();
            let lacking = self.commits(&revisions, &["--ignore-missing"])?;
            outgoing.commits.extend(lacking.into_iter().filter(|commit| seen.insert(commit.id.clone())));
            for (name, tip) in held {
                outgoing.branches.extend(name.strip_prefix("refs/heads/").map(|branch| (branch.into(), tip)));
            }
        }
        Ok(outgoing)
    }

    /// Fetches nothing.
    pub fn branches_of(&self, remote: &str) -> Result<RemoteBranches> {
        let listing = self.ask_remote(&["ls-remote", "--symref", "--", remote, "HEAD", "refs/heads/*"])?;
        let default =
            listing.lines().find_map(|row| row.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
        let rows = listing.lines().filter(|row| !row.starts_with("ref: "));
        let tips = rows
            .filter_map(|row| row.split_once("\trefs/heads/"))
            .map(|(tip, name)| (name.into(), tip.into()));
        Ok(RemoteBranches { default: default.map(String::from), tips: tips.collect() })
    }

    /// As they were when the remote was last fetched.
    pub fn tracked_branches_of(&self, remote: &str) -> Result<BTreeMap<String, String>> {
        let folder = format!("refs/remotes/{remote}/");
        let listing = self.run(&["for-each-ref", "--format=%(objectname)%(refname)", &folder])?;
        let rows =
            listing.lines().filter_map(|row| row.split_once(&folder)).filter(|(_, name)| *name != "HEAD");
        Ok(rows.map(|(tip, name)| (name.into(), tip.into())).collect())
    }

    /// The tips of a remote's branches and tags, by their full names. A branch that has moved on is fetched, without
    /// changing any ref here: nothing else shows which of our commits it holds.
    fn tips_of(&self, remote: &str) -> Result<BTreeMap<String, String>> {
        let listing = self.ask_remote(&["ls-remote", "--heads", "--tags", "--", remote])?;
        let rows = || listing.lines().filter_map(|row| row.split_once('\t'));
        let names: BTreeMap<_, _> = rows().rev().collect();
        let ids: String = names.keys().map(|id| format!("{id}\n")).collect();
        let known = self.feed(&["cat-file", "--batch-check"], ids.as_bytes())?;
        let known = String::from_utf8_lossy(&known);
        let unknown = known.lines().filter_map(|row| names.get(row.strip_suffix(" missing")?).copied());
        let branches: Vec<_> = unknown.filter(|name| name.starts_with("refs/heads/")).collect();
        let fetch = ["fetch", "--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head", "--refmap="];
        for some in branches.chunks(500) {
            self.ask_remote(&[&fetch[..], &["--recurse-submodules=no", "--", remote], some].concat())?;
        }
        Ok(rows().map(|(id, name)| (name.into(), id.into())).collect())
    }

    /// Must be called on one of the runtime's blocking threads.
    fn ask_remote(&self, args: &[&str]) -> Result<String> {
        let mut command = tokio::process::Command::from(self.command(args)?);
        let answer = tokio::runtime::Handle::current().block_on(async {
            tokio::time::timeout(REMOTE_TIMEOUT, command.kill_on_drop(true).output()).await
        });
        let why = match answer {
            Ok(Ok(output)) if output.status.success() => {
                return Ok(String::from_utf8_lossy(&output.stdout).into());
            }
            Ok(Ok(output)) => {
                text::clip(&Secrets::of(&self.env).hide(&String::from_utf8_lossy(&output.stderr)), 400)
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {} seconds", REMOTE_TIMEOUT.as_secs()),
        };
        Err(Error::new(
            Kind::Git,
            format!("the remote cannot be asked which commits it has, so nothing was pushed: {why}"),
        )
        .hint("Check the remote's address and your access with `git ls-remote`, then try again."))
    }
}

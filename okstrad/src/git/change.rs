//! The range that a review covers, and its diff as files for the workers.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use super::history::PLAIN_DIFF;
use super::{Git, nul_separated};
use crate::engine::review::LeftOut;
use crate::support::error::{IoContext, Result};
use crate::support::limits::MIB;
use crate::support::secrets::Secrets;

/// One file's patch is held in memory while its secrets are hidden.
const PATCH_BYTES: usize = 16 * MIB;
const DIFF_BYTES: usize = 128 * MIB;
const USUAL_DEFAULTS: &[&str] = &["main", "master", "trunk", "develop"];

pub struct ChangedFile {
    pub path: String,
    /// Lines added and removed. `None` for a binary file.
    pub lines: Option<(u64, u64)>,
    /// The line of the diff at which its patch begins, or why it has none.
    pub patch: Result<usize, &'static str>,
}

impl ChangedFile {
    pub fn left_out(&self) -> Option<LeftOut> {
        Some(LeftOut { path: self.path.clone(), reason: self.patch.err()?.into() })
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

    pub fn merge_base(&self, one: &str, other: &str) -> Result<Option<String>> {
        let args = ["merge-base", one, other];
        if self.holds(&args)? { self.run(&args).map(Some) } else { Ok(None) }
    }

    /// Where `head` left the default branch. Of that branch here and on `origin`, the later place counts, so that one
    /// which is out of date adds nobody else's commits. On the default branch itself, it is what was last pushed.
    pub fn fork_point(&self, head: &str, branch: Option<&str>) -> Result<Option<String>> {
        let named = self.run(&["symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"]).unwrap_or_default();
        for name in
            named.strip_prefix("refs/remotes/origin/").into_iter().chain(USUAL_DEFAULTS.iter().copied())
        {
            let remote = self.commit(&format!("refs/remotes/origin/{name}"))?;
            let local = self.branch_tip(name)?.filter(|_| remote.is_none() || branch != Some(name));
            let mut latest: Option<String> = None;
            for tip in remote.iter().chain(&local) {
                latest = match (self.merge_base(head, tip)?, latest) {
                    (Some(point), Some(before)) if !self.contains(&point, &before)? => Some(before),
                    (point, before) => point.or(before),
                };
            }
            if latest.is_some() {
                return Ok(latest);
            }
        }
        Ok(None)
    }

    pub fn commits_between(&self, base: &str, head: &str) -> Result<usize> {
        Ok(self.run(&["rev-list", "--count", &format!("{base}..{head}"), "--"])?.parse().unwrap_or(0))
    }

    /// Writes the diff to `to`, a file's patch at a time.
    pub fn write_diff(&self, base: &str, head: &str, to: &Path) -> Result<Vec<ChangedFile>> {
        let range = ["--find-renames", "--submodule=short", "--ignore-submodules=none", base, head, "--"];
        let mut changed = numstat(&self.bytes(&[PLAIN_DIFF, &["--numstat", "-z"], &range].concat())?);
        let mut command =
            self.command(&[PLAIN_DIFF, &["--src-prefix=a/", "--dst-prefix=b/"], &range].concat())?;
        let mut child = command.spawn().while_trying("run git in", &self.dir)?;
        let copied = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe.into()).and_then(|diff| {
            copy_patches(
                BufReader::new(diff),
                BufWriter::new(File::create(to)?),
                &mut changed,
                &Secrets::of(&self.env),
            )
        });
        let ended = child.wait_with_output();
        copied.while_trying("write", to)?;
        self.checked(ended).map(|_| changed)
    }
}

fn numstat(listing: &[u8]) -> Vec<ChangedFile> {
    let (mut fields, mut changed) = (nul_separated(listing).map(String::from_utf8_lossy), Vec::new());
    while let Some(entry) = fields.next() {
        let [added, removed, path] = entry.splitn(3, '\t').collect::<Vec<_>>()[..] else { continue };
        // A rename's two paths follow as fields of their own.
        let path = if path.is_empty() { fields.nth(1).unwrap_or_default().into() } else { path.into() };
        changed.push(ChangedFile { path, lines: added.parse().ok().zip(removed.parse().ok()), patch: Ok(0) });
    }
    changed
}

fn copy_patches(
    mut diff: impl BufRead,
    mut out: impl Write,
    changed: &mut [ChangedFile],
    secrets: &Secrets,
) -> io::Result<()> {
    let mut next_line = |line: &mut Vec<u8>| {
        line.clear();
        diff.by_ref().take(PATCH_BYTES as u64 + 1).read_until(b'\n', line)?;
        if line.len() > PATCH_BYTES && !line.ends_with(b"\n") { diff.skip_until(b'\n') } else { Ok(0) }
    };
    let (mut line, mut lines_written, mut bytes_written) = (Vec::new(), 0, 0);
    next_line(&mut line)?;
    for file in changed {
        let (header, mut patch) = (line.clone(), Vec::new());
        // A file that became a link has two patches under one header.
        while !line.is_empty() && (line == header || !line.starts_with(b"diff --git ")) {
            patch.extend(line.iter().take((PATCH_BYTES + 1).saturating_sub(patch.len())));
            next_line(&mut line)?;
        }
        file.patch = match patch.len() {
            _ if file.lines.is_none() => Err("it is binary"),
            size if size > PATCH_BYTES => Err("its diff is over 16 MiB"),
            size if bytes_written + size > DIFF_BYTES => Err("the whole diff is over 128 MiB"),
            _ => Ok(lines_written + 1),
        };
        if file.patch.is_ok() {
            let patch = secrets.hide_bytes(patch);
            lines_written += memchr::memchr_iter(b'\n', &patch).count();
            bytes_written += patch.len();
            out.write_all(&patch)?;
        }
    }
    out.flush()
}

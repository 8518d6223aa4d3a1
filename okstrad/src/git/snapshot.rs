//! A commit of the working tree as it is, made through a copy of the index.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::unistd::{AccessFlags, access};

use super::{Git, both, nul_separated, project};
use crate::engine::run::{Omission, OmissionReason, Snapshot};
use crate::support::error::{IoContext, Result};
use crate::support::limits::MIB;
use crate::support::{files, new_id};

const MAX_UNTRACKED_BYTES: u64 = 5 * MIB as u64;

const OTHERS: &[&str] = &["ls-files", "-z", "--others", "--exclude-standard"];

fn is_ours(path: &[u8]) -> bool {
    path.starts_with(b".okstra/")
}

struct Builder<'a> {
    top: &'a Git,
    scratch: &'a Path,
    omitted: Vec<Omission>,
}

/// Snapshots the checkout, or `base` if given, and keeps the result under `reference`.
pub fn take(git: &Git, base: Option<&str>, reference: &str, scratch: &Path) -> Result<Snapshot> {
    files::create_private_dir(scratch)?;
    let mut builder = Builder { top: git, scratch, omitted: Vec::new() };
    let (head, staged) = both(|| git.commit("HEAD"), || builder.stage(git, "", base));
    let (head, (index, tree)) = (head?, staged?);
    let commit = || match base {
        Some(base) => Ok(base.into()),
        None => {
            commit_tree(git, &tree, head.as_deref(), "okstra: the working tree, uncommitted work included")
        }
    };
    let (commit, with_submodules) = both(commit, || builder.fill_submodules(&index, "", base.is_none()));
    let commit = commit?;
    let filled = match with_submodules? {
        Some(tree) => commit_tree(git, &tree, Some(&commit), "okstra: submodules filled in")?,
        None => commit.clone(),
    };
    git.run(&["-c", "core.filesRefLockTimeout=5000", "update-ref", reference, &filled])?;
    Ok(Snapshot { commit, filled, head, omitted: builder.omitted, change: None })
}

fn commit_tree(git: &Git, tree: &str, parent: Option<&str>, message: &str) -> Result<String> {
    let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", message, tree];
    args.extend(parent.into_iter().flat_map(|parent| ["-p", parent]));
    git.run(&args)
}

impl Builder<'_> {
    fn omit(&mut self, prefix: &str, path: &[u8], reason: OmissionReason) {
        self.omitted.push(Omission { path: format!("{prefix}{}", String::from_utf8_lossy(path)), reason });
    }

    /// Fills a private index with `commit`, or else with the working tree. Returns it and its tree.
    fn stage(&mut self, git: &Git, prefix: &str, commit: Option<&str>) -> Result<(Git, String)> {
        let copy = self.scratch.join(format!("index-{}", new_id()));
        let index = git.with_var("GIT_INDEX_FILE", &copy);
        match commit {
            Some(commit) => drop(index.run(&["read-tree", commit])?),
            None => {
                if let Some(own) = project::git_dir(&git.dir) {
                    files::if_present(files::copy_with_time(&own.join("index"), &copy))
                        .while_trying("write", &copy)?;
                }
                let (ignored, untracked) = both(
                    || git.bytes(&[OTHERS, &["--ignored", "--directory"]].concat()),
                    || {
                        look_at_every_file(&index)?;
                        index.run(&["add", "--update"])?;
                        index.bytes(OTHERS)
                    },
                );
                for path in nul_separated(&ignored?).filter(|path| !is_ours(path)) {
                    self.omit(prefix, path, OmissionReason::Ignored);
                }
                self.add_untracked(&index, prefix, &untracked?)?;
            }
        }
        let (pointers, tree) = both(
            || index.bytes(&["ls-files", "-z", "--", ":(attr:filter=lfs)"]),
            || index.run(&["write-tree"]),
        );
        for path in nul_separated(&pointers?) {
            self.omit(prefix, path, OmissionReason::LfsPointer);
        }
        Ok((index, tree?))
    }

    fn add_untracked(&mut self, index: &Git, prefix: &str, untracked: &[u8]) -> Result<()> {
        let mut wanted = Vec::new();
        for path in nul_separated(untracked).filter(|path| !is_ours(path)) {
            let file = index.dir.join(OsStr::from_bytes(path));
            match file.symlink_metadata() {
                Ok(found) if found.is_dir() => self.omit(prefix, path, OmissionReason::NestedRepository),
                Ok(found) if found.len() > MAX_UNTRACKED_BYTES => {
                    self.omit(prefix, path, OmissionReason::TooLarge)
                }
                Ok(found) if found.is_symlink() || access(&file, AccessFlags::R_OK).is_ok() => {
                    wanted.extend(path.iter().chain(b"\0"));
                }
                Ok(_) | Err(_) => self.omit(prefix, path, OmissionReason::Unreadable),
            }
        }
        if !wanted.is_empty() {
            index.feed(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &wanted)?;
        }
        Ok(())
    }

    /// Puts each initialised submodule's files in place of its link. `None` if there was none to fill.
    fn fill_submodules(&mut self, index: &Git, prefix: &str, as_it_is: bool) -> Result<Option<String>> {
        let mut filled = false;
        for entry in nul_separated(&index.bytes(&["ls-files", "-z", "--stage"])?) {
            let Some(link) = entry.strip_prefix(b"160000 ").map(String::from_utf8_lossy) else { continue };
            let Some((commit, path)) = link.split_once(" 0\t") else { continue };
            let module = self.top.in_dir(&index.dir.join(path));
            if project::git_dir(&module.dir).is_none() || !(as_it_is || module.commit(commit)?.is_some()) {
                self.omit(prefix, path.as_bytes(), OmissionReason::UninitialisedSubmodule);
                continue;
            }
            let inner = format!("{prefix}{path}/");
            let (module_index, tree) = self.stage(&module, &inner, (!as_it_is).then_some(commit))?;
            let tree = self.fill_submodules(&module_index, &inner, as_it_is)?.unwrap_or(tree);
            let pack = module
                .feed(&["pack-objects", "--quiet", "--revs", "--stdout"], format!("{tree}\n").as_bytes())?;
            index.feed(&["unpack-objects", "-q"], &pack)?;
            index.run(&["update-index", "--force-remove", "--", path])?;
            index.run(&["read-tree", &format!("--prefix={path}/"), &tree])?;
            filled = true;
        }
        filled.then(|| index.run(&["write-tree"])).transpose()
    }
}

/// Git does not look for edits in a file marked `assume-unchanged` or `skip-worktree`. One that is marked so
/// and absent, as in a sparse checkout, keeps its mark and with it its committed content.
fn look_at_every_file(index: &Git) -> Result<()> {
    let mut marked = Vec::new();
    for entry in nul_separated(&index.bytes(&["ls-files", "-z", "-v"])?) {
        if let [b'h' | b's' | b'S', b' ', path @ ..] = entry
            && index.dir.join(OsStr::from_bytes(path)).symlink_metadata().is_ok()
        {
            marked.extend(path.iter().chain(b"\0"));
        }
    }
    if !marked.is_empty() {
        for unmark in ["--no-assume-unchanged", "--no-skip-worktree"] {
            index.feed(&["update-index", unmark, "-z", "--stdin"], &marked)?;
        }
    }
    Ok(())
}

/// Commits everything in a checkout that is not ignored, whatever its size, under `reference`. False if nothing differs from `unless`.
pub fn rescue(git: &Git, unless: &str, reference: &str, scratch: &Path) -> Result<bool> {
    files::create_private_dir(scratch)?;
    let index = git.with_var("GIT_INDEX_FILE", &scratch.join(format!("index-{}", new_id())));
    index.run(&["read-tree", unless])?;
    index.run(&["add", "--all"])?;
    let tree = index.run(&["write-tree"])?;
    if tree == git.run(&["rev-parse", &format!("{unless}^{{tree}}")])? {
        return Ok(false);
    }
    let commit =
        commit_tree(git, &tree, git.commit("HEAD")?.as_deref(), "okstra: uncommitted work from a worktree")?;
    git.run(&["update-ref", reference, &commit]).map(|_| true)
}
